"""What goes back to a client: a reply, or a refusal that becomes one."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson

Headers = list[tuple[bytes, bytes]]
Buffer = bytes | bytearray | memoryview

JSON = (b"content-type", b"application/json")
BINARY = (b"content-type", b"application/octet-stream")
GONE = 499
"""The status, after nginx, under which a request counts if its client left. It is never sent."""

_LONGEST_MESSAGE = 2000
_ADVICE = {401: [(b"www-authenticate", b'Basic realm="pointmorph"')], 503: [(b"retry-after", b"1")]}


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


def check_limit(what: str, amount: int, limit: int, option: str) -> None:
    """Refuses an `amount` beyond the `limit` that `option` sets. `what` is a sentence with a place for the amount."""
    if amount > limit:
        raise Refusal(413, f"{what.format(f'{amount:,}')}, but the limit is {limit:,} (set by {option})")
