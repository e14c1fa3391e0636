"""One process's event loop: it listens at once, loads its models, serves, and drains."""

import asyncio
import selectors
import socket
import time
from collections.abc import Callable
from functools import partial

import uvicorn

from .connection import SCRATCH_BYTES, Connection
from .gateway import Gateway
from .listening import BACKLOG
from .logs import log
from .service import Service
from .settings import api_key

_QUIET_TURNS, _QUIET_SECONDS = 5, 0.02  # in turns of the loop, as one slow turn would use up a span of time


class Worker(uvicorn.Server):
    """Run it with `work`. It stops, once its requests are answered, at SIGTERM, SIGINT or `stop`."""

    def __init__(self, service: Service, on_ready: Callable[[], object], *, strict: bool = True) -> None:
        settings, gateway = service.settings, Gateway(service, api_key())
        config = uvicorn.Config(
            gateway.app,
            http=partial(Connection, gateway, memoryview(bytearray(SCRATCH_BYTES))),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_config=None,
            server_header=False,
            backlog=BACKLOG,
            timeout_graceful_shutdown=settings.drain_seconds,  # type: ignore[arg-type]
        )
        super().__init__(config)
        self._service, self._on_ready, self._strict = service, on_ready, strict
        self._failure: Exception | None = None

    def work(self, listener: socket.socket) -> None:
        """Raises whatever kept the models from loading."""
        try:
            self.run([listener])
        finally:
            self._service.close()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        self.should_exit = True

    async def main_loop(self) -> None:
        async with self._service.peers.listening():
            upkeep = asyncio.create_task(self._keep_models())
            await super().main_loop()
            upkeep.cancel()
        if not self._failure:
            log("draining", requests=len(self.server_state.tasks))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Takes in what has been sent first: uvicorn would reset the backlog, and close connections yet to be read."""
        deadline = time.monotonic() + self._service.settings.drain_seconds
        with selectors.DefaultSelector() as backlog:
            for listener in sockets or ():
                backlog.register(listener, selectors.EVENT_READ)
            for pause in [0.0] * BACKLOG + [_QUIET_SECONDS] * _QUIET_TURNS:  # a turn may accept only one connection
                if time.monotonic() < deadline and (pause or backlog.select(0)):
                    await asyncio.sleep(pause)
        self.config.timeout_graceful_shutdown = max(deadline - time.monotonic(), 0)  # type: ignore[assignment]
        await super().shutdown(sockets)

    async def _keep_models(self) -> None:
        try:
            await self._service.start(self._strict)
            self._on_ready()
            await self._service.follow_files()
        except Exception as error:  # raised again once the loop has stopped
            self._failure = error
            self.stop()
