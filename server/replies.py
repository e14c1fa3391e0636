"""What goes back to a client: a reply, or a refusal that becomes one."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from ..export.devices import is_out_of_memory
from .logs import log

Headers = list[tuple[bytes, bytes]]
Buffer = bytes | bytearray | memoryview

JSON = (b"content-type", b"application/json")
BINARY = (b"content-type", b"application/octet-stream")

_LONGEST_MESSAGE = 2000
_ADVICE = {
    401: [(b"www-authenticate", b'Basic realm="pointmorph"')],
    405: [(b"allow", b"POST")],
    503: [(b"retry-after", b"1")],
}


class Reply(NamedTuple):
    headers: Headers
    parts: Sequence[Buffer]  # the body, in pieces so that large tensors need no copy
    status: int = 200


class Refusal(Exception):
    """A request that will not be served, with the HTTP status and the reason to give."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message[:_LONGEST_MESSAGE].encode(errors="replace").decode()

    def __str__(self) -> str:
        return self.message

    def reply(self) -> Reply:
        return Reply([JSON, *_ADVICE.get(self.status, ())], [orjson.dumps({"error": self.message})], self.status)


def gone() -> Refusal:
    """The status, after nginx, under which a request counts if its client left. It is never sent."""
    return Refusal(499, "the client has gone")


def as_refusal(error: Exception) -> Refusal:
    """What to tell the client of `error`. It has no traceback, which would keep the request's arrays alive."""
    if isinstance(error, Refusal):
        return Refusal(error.status, error.message)
    if isinstance(error, ValueError | OverflowError):
        return Refusal(400, str(error))
    log("request failed", logging.ERROR, error)
    if is_out_of_memory(error):
        return Refusal(503, "the server ran out of memory")
    return Refusal(500, f"the request failed with {type(error).__name__}; the server's log has the details")


def check_limit(what: str, amount: int, limit: int, option: str) -> None:
    """Refuses an `amount` beyond the `limit` that `option` sets. `what` is a sentence with a place for the amount."""
    if amount > limit:
        raise Refusal(413, f"{what.format(f'{amount:,}')}, but the limit is {limit:,} (set by {option})")
