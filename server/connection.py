"""uvicorn's HTTP connection, with the limits that it lacks: on slow senders, slow readers and endless headers."""

import asyncio
import math
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .exchange import IS_GONE
from .replies import Refusal
from .settings import Settings
from .statistics import Tally

SLOWEST_SENDER = 2**16
"""Bytes a second. A client that falls a whole time-out behind this rate gets a 408."""

_LONGEST_HEAD = 2**16


class Connection(HttpToolsProtocol):
    """One timer watches a connection for its whole life, which is cheaper than one for each request."""

    def __init__(self, *args: Any, settings: Settings, tally: Tally, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._settings, self._tally = settings, tally
        self._receive_by = self._a_timeout_from_now()
        self._send_by = math.inf
        self._in_head = False
        self._overhead = 0  # bytes in a row that were not part of a body

    def _a_timeout_from_now(self) -> float:
        return self.loop.time() + self._settings.timeout_seconds

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that any unread byte starts the reader's clock
        self.app_state = {**self.app_state, IS_GONE: transport.is_closing}
        self._watch()
        if len(self.connections) > self._settings.max_connections:
            self._refuse(Refusal(503, "the server has too many connections (see --max-connections)"))

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._overhead += len(data)
        super().data_received(data)
        if self._overhead > _LONGEST_HEAD:
            self._refuse(Refusal(431, f"the headers have more than {_LONGEST_HEAD:,} bytes"))

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._receive_by, self._in_head = self._a_timeout_from_now(), True

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._in_head = False
        if sum(len(name) + len(value) for name, value in self.headers) + len(self.url) <= _LONGEST_HEAD:
            self._overhead = 0

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._overhead = 0
        if not self.cycle.response_complete:  # the rest of a refused body earns no time
            self._receive_by = min(self._receive_by + len(body) / SLOWEST_SENDER, self._a_timeout_from_now())

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.pipeline:
            self.flow.resume_reading()  # or a client that leaves would go unnoticed

    def pause_writing(self) -> None:
        super().pause_writing()
        self._send_by = self._a_timeout_from_now()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._send_by = math.inf

    def send_400_response(self, msg: str) -> None:
        self._refuse(Refusal(400, "the request is not valid HTTP"))

    def _watch(self) -> None:
        self._timer = self.loop.call_later(min(self._settings.timeout_seconds / 4, 1), self._watch)
        now, cycle = self.loop.time(), self.cycle
        answering = cycle is not None and not cycle.response_complete and (self.pipeline or not cycle.more_body)
        if now > self._send_by:
            self.transport.abort()
        elif answering or self.timeout_keep_alive_task is not None:  # the client owes nothing
            self._receive_by = self._a_timeout_from_now()
        elif now > self._receive_by:
            if self._in_head or (cycle is not None and not cycle.response_started):
                self._refuse(Refusal(408, "the request came too slowly (see --timeout-seconds)"))
            self.transport.close()

    def _refuse(self, refusal: Refusal) -> None:
        """Answers, unless that would cut into another answer, and hangs up."""
        if self.transport.is_closing():
            return
        cycle, (headers, (body,), status) = self.cycle, refusal.reply()
        self._tally.statuses[status] += 1
        if cycle is None or cycle.response_complete or not (cycle.response_started or self.pipeline):
            headers += [(b"content-length", b"%d" % len(body)), (b"connection", b"close")]
            lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode(), *map(b": ".join, headers), b"", body]
            self.transport.write(b"\r\n".join(lines))
        if cycle is not None:
            cycle.disconnected = True
        self.transport.close()
