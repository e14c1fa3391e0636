"""All that one worker holds, and the operations that concern every worker."""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from .batching import GPU_THREADS, Batcher
from .exchange import Room
from .peers import Peers, Team
from .placement import Placement
from .repository import Repository
from .settings import MIB, Settings
from .sources import Sources
from .statistics import Statistics, combined

THREAD_NAMES = ("compute_", "codec_", "file_", "loader_")
"""How the names of its pools' threads begin."""

_CODEC_THREADS = 2  # each may hold a decompressed body or a parsed document beyond what `Room` counts


class Service:
    def __init__(self, sources: Sources, placement: Placement, settings: Settings, team: Team | None = None) -> None:
        self.settings = settings
        self.repository = Repository(sources, placement, settings.loader)
        self.statistics = Statistics()
        self.room = Room(settings.max_queued_mib * MIB)
        threads = dict.fromkeys(placement.gpus, GPU_THREADS) | {"cpu": settings.cpu_threads}
        self.batcher = Batcher(threads, settings.max_memory_mib * MIB, self.statistics)
        self.codecs = ThreadPoolExecutor(_CODEC_THREADS, thread_name_prefix="codec")
        self.files = ThreadPoolExecutor(_CODEC_THREADS, thread_name_prefix="file")
        self._loader = ThreadPoolExecutor(1, thread_name_prefix="loader")
        changes = {name: partial(self._change, getattr(self.repository, name)) for name in ("load", "unload")}
        self.peers = Peers(team, {**changes, "unloaded": self._unloaded, "statistics": self._statistics})

    async def start(self, strict: bool) -> None:
        """Loads and warms the models, but for those that the other workers were told to unload."""
        self.repository.unloaded = frozenset().union(*await self.peers.everywhere("unloaded"))
        await self._change(self.repository.start, strict)

    async def follow_files(self) -> None:
        while self.settings.poll_seconds:
            await asyncio.sleep(self.settings.poll_seconds)
            await self._change(self.repository.poll)

    async def all_statistics(self) -> Statistics:
        return combined(await self.peers.everywhere("statistics"))

    def close(self) -> None:
        self.batcher.close()
        for pool in (self.codecs, self.files, self._loader):
            pool.shutdown(wait=False, cancel_futures=True)

    async def _change(self, change: Callable[..., None], *args: Any) -> None:
        await asyncio.get_running_loop().run_in_executor(self._loader, change, *args)

    async def _unloaded(self) -> frozenset[str]:
        return self.repository.unloaded

    async def _statistics(self) -> Statistics:
        gauges = Counter(queued_bytes=self.room.held, queued_requests=self.batcher.waiting, workers=1)
        return Statistics(self.statistics.tallies, gauges)
