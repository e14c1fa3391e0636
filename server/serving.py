"""Runs the server on the loopback address."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from .app import create_app
from .models import Source, load_models

_HOST = "127.0.0.1"


@contextmanager
def _listening(sources: tuple[Source, ...], port: int) -> Iterator[tuple[uvicorn.Server, socket.socket, str]]:
    app = create_app(load_models(sources))
    with socket.create_server((_HOST, port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield (
            uvicorn.Server(uvicorn.Config(app, log_level="warning")),
            listener,
            f"http://{_HOST}:{listener.getsockname()[1]}",
        )


def serve(*models: Source, port: int = 8000) -> None:
    """Serves exported graphs, pipeline files or presets until interrupted; with no `models`, all presets."""
    with _listening(models, port) as (server, listener, url):
        print(f"Serving at {url}", flush=True)
        server.run([listener])


@contextmanager
def serving(*models: Source) -> Iterator[str]:
    """Serves `models` from a thread, on a free port, for the length of a block. Yields the URL."""
    with _listening(models, 0) as (server, listener, url):
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
