"""One request's bytes, in and out, counted against the room that all requests share."""

from collections.abc import Callable

from starlette.types import Receive, Scope, Send

from .replies import GONE, Refusal, Reply, check_limit

IS_GONE = "is_gone"
"""The key, in a request's ASGI state, of a function that tells whether its client has left."""

_ALIGNMENT = 16
_JOINED_BYTES = 2**16  # a smaller reply is cheaper to copy than to write in parts
_PIECE_BYTES = 2**20  # a client has one time-out to read each piece of a reply


class Room:
    """The bytes that requests and replies hold, from a request's first byte to its reply's last."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0


class Exchange:
    """A request and its reply. As a context manager, it gives back the room that it took."""

    def __init__(self, scope: Scope, receive: Receive, room: Room) -> None:
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.is_gone: Callable[[], bool] = scope["state"][IS_GONE]
        self._receive, self._room, self._held = receive, room, 0

    def __enter__(self) -> "Exchange":
        return self

    def __exit__(self, *_: object) -> None:
        self._room.held -= self._held

    def check_present(self) -> None:
        if self.is_gone():
            raise Refusal(GONE, "the client has gone")

    def _check_room(self, size: int) -> None:
        # A lone request is always let in, or one within its own limits might be told to retry for ever.
        if self._room.held + size > self._room.limit and self._room.held > self._held:
            raise Refusal(503, f"the server is busy: {self._room.held:,} bytes are queued (see --max-queued-mib)")

    def hold(self, size: int) -> None:
        """Takes room for `size` more bytes, or refuses."""
        self._check_room(size)
        self._held += size
        self._room.held += size

    async def body(self, limit: int, option: str, aligned_at: int = 0) -> memoryview:
        """The body, laid out so that tensors from byte `aligned_at` on can be used where they lie.

        Room is taken as bytes arrive, so a client cannot take it by merely announcing them.
        """
        declared = int(self.headers.get(b"content-length", 0))
        check_limit("the body has {} bytes", declared, limit, option)
        self._check_room(declared)
        padding = -aligned_at % _ALIGNMENT
        body, more = bytearray(padding), True
        while more:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise Refusal(GONE, "the client has gone")
            chunk, more = message["body"], message["more_body"]
            check_limit("the body has at least {} bytes", len(body) - padding + len(chunk), limit, option)
            self.hold(len(chunk))
            body += chunk
        return memoryview(body)[padding:]


async def send_reply(send: Send, reply: Reply) -> None:
    """Returns once a large reply has left the process, so that it counts as held until then."""
    size = sum(map(len, reply.parts))
    headers = [*reply.headers, (b"content-length", b"%d" % size)]
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    if size <= _JOINED_BYTES:
        await send({"type": "http.response.body", "body": b"".join(reply.parts)})
        return
    for part in [memoryview(part) for part in reply.parts]:
        for start in range(0, len(part), _PIECE_BYTES):
            await send({"type": "http.response.body", "body": part[start : start + _PIECE_BYTES], "more_body": True})
    await send({"type": "http.response.body"})
