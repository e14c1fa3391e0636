"""The sockets that the server listens on."""

import socket
import sys

from .access import check_exposure
from .settings import Settings

BACKLOG = 2048


def listen(settings: Settings) -> list[socket.socket]:
    """A socket for each worker, all on one port.

    On Linux the kernel then spreads connections evenly. From a shared socket, one worker may take them all.
    """
    try:
        found = socket.getaddrinfo(
            settings.host or None, settings.port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        check_exposure(str(address[0]), settings)
        first = socket.create_server(address, family=family, backlog=BACKLOG)  # fails if the port is taken at all
        if settings.workers == 1 or sys.platform != "linux":
            return [first] * settings.workers
        with first:
            address = first.getsockname()
        return [
            socket.create_server(address, family=family, backlog=BACKLOG, reuse_port=True)
            for _ in range(settings.workers)
        ]
    except OSError as error:
        raise OSError(f"cannot listen on {settings.host} port {settings.port}: {error.strerror}") from None


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"
