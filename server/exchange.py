"""One request and its bytes, counted against the room that all requests share."""

from collections.abc import Awaitable, Callable

import numpy as np

from .replies import Buffer, Refusal, Reply, as_refusal, check_limit

_ALIGNMENT = 16


class Room:
    """The bytes that requests and replies hold, from a request's first byte to its reply's last."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0


class Exchange:
    """A request. Its connection fills in the body, and the gateway what is to be done about it."""

    handler: Callable[["Exchange"], Awaitable[Reply | Refusal]]  # unless it is refused
    model: tuple[str, int] | None = None
    id: str | None = None
    on_gone: Callable[[], None] | None = None  # called if its client leaves while it is being answered
    _limit: tuple[int, str]

    def __init__(
        self, method: bytes, url: bytes, headers: dict[bytes, bytes], room: Room, is_gone: Callable[[], bool]
    ) -> None:
        self.method, self.url, self.headers, self.is_gone = method, url, headers, is_gone
        self.refusal: Refusal | None = None
        self.missing = int(headers.get(b"content-length", 0))
        """Bytes of the body that are announced and yet to come. A chunked body announces none."""
        self._room, self._held = room, 0
        self._body: bytearray | memoryview = bytearray()

    @property
    def body(self) -> memoryview:
        return memoryview(self._body)

    def expect(self, limit: int, option: str, aligned_at: int = 0) -> None:
        """Makes space for the body, so that tensors from byte `aligned_at` on can be used where they lie.

        Neither memory nor room is taken until bytes arrive, so a client cannot take them by announcing a body.
        """
        self._limit = limit, option
        if self.missing:
            check_limit("the body has {} bytes", self.missing, limit, option)
            self._check_room(self.missing)
            padding = -aligned_at % _ALIGNMENT
            self._body = np.empty(padding + self.missing, np.uint8).data[padding:]

    def space(self) -> memoryview:
        """Where the missing bytes belong."""
        return memoryview(self._body)[-self.missing :]

    def append(self, chunk: Buffer) -> None:
        """Takes the body's next bytes."""
        if self.refusal is None:
            if self.missing:
                self.space()[: len(chunk)] = chunk
            else:
                self._body += chunk  # type: ignore[operator]
        self.count(len(chunk))

    def count(self, size: int) -> None:
        """Notes that `size` more bytes are in their place, or were dropped."""
        self.missing = max(self.missing - size, 0)
        if self.refusal is None:
            try:
                check_limit("the body has at least {} bytes", self._held + size, *self._limit)
                self.hold(size)
            except Refusal as refusal:
                self.refuse(as_refusal(refusal))

    def hold(self, size: int) -> None:
        """Takes room for `size` more bytes, or raises Refusal."""
        self._check_room(size)
        self._held += size
        self._room.held += size

    def _check_room(self, size: int) -> None:
        # A lone request is always let in, or one within its own limits might be told to retry for ever.
        if self._room.held + size > self._room.limit and self._room.held > self._held:
            raise Refusal(503, f"the server is busy: {self._room.held:,} bytes are queued (see --max-queued-mib)")

    def refuse(self, refusal: Refusal) -> None:
        """Settles the answer, unless it is settled. The rest of the body is dropped."""
        self.refusal = self.refusal or refusal
        self.release()

    def release(self) -> None:
        self._room.held -= self._held
        self._held, self._body = 0, bytearray()
