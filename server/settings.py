"""What an operator can choose about a server. The command line reads its defaults here, so this imports little."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..engine.cores import core_count

MIB = 2**20
API_KEY_VARIABLE = "POINTMORPH_API_KEY"
Loader = Callable[[Path], Any]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A server's options. Limits hold for each worker.

    Attributes:
        host: the address to listen on. Any but loopback needs an API key, or `no_auth`.
        port: 0 picks a free one.
        device: "auto", "cpu", "cuda" for every GPU, or some of them, as in "cuda:0,cuda:2".
        workers: processes that serve.
        threads: batches that a worker computes at once on the CPU; 0 shares out the cores.
        no_auth: whether any address may be served without a key.
        poll_seconds: how often files are checked for changes; 0 for never.
        access_log: whether to log every inference request.
        imports: modules with operators of your own, which each worker imports.
        loader: opens a pipeline file or a run, in place of the engine's `load`.
        max_body_mib: of a request, both before and after decompression.
        max_json_mib: of the JSON in a request or a reply, which holds the interpreter while it is read or written.
        max_points: in all clouds of a request.
        max_output_mib: of a reply.
        max_memory_mib: of working memory for all batches that run on one device.
        max_queued_mib: of all requests and replies that are being received, waiting, or being sent.
        max_connections: that may be open at once.
        timeout_seconds: how long a client may stall while it sends or reads.
        drain_seconds: how long requests may take to finish once the server is told to stop.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    device: str = "auto"
    workers: int = 1
    threads: int = 0
    no_auth: bool = False
    poll_seconds: float = 2.0
    access_log: bool = False
    imports: tuple[str, ...] = ()
    loader: Loader | None = None
    max_body_mib: int = 256
    max_json_mib: int = 8
    max_points: int = 2**24
    max_output_mib: int = 512
    max_memory_mib: int = 4096
    max_queued_mib: int = 1024
    max_connections: int = 4096
    timeout_seconds: float = 30.0
    drain_seconds: float = 25.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if (name.startswith("max_") or name in ("workers", "timeout_seconds")) and not value > 0:
                raise ValueError(f"{name} must be positive, got {value}")
            if name in ("threads", "poll_seconds", "drain_seconds") and not value >= 0:
                raise ValueError(f"{name} must not be negative, got {value}")
        if not 0 <= self.port < 2**16:
            raise ValueError(f"port must be from 0 to 65535, got {self.port}")

    @property
    def cpu_threads(self) -> int:
        return self.threads or max(1, core_count() // self.workers)


DEFAULTS = Settings()


def api_key() -> str | None:
    """The key in the environment, which both the server and the client use."""
    return os.environ.get(API_KEY_VARIABLE, "").strip() or None
