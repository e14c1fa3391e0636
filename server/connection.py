"""An HTTP/1.1 connection, for uvicorn to use in place of its own.

It reads a body from the socket straight into the memory that the model will use, and writes a reply with one
call. It also has the limits that uvicorn's lacks: on slow senders, slow readers and endless headers.
"""

import asyncio
from collections import deque
from http import HTTPStatus
from typing import Any

import httptools
from uvicorn.server import ServerState

from .exchange import Exchange
from .gateway import Gateway
from .replies import Refusal, Reply, gone

SLOWEST_CLIENT = 2**16
"""Bytes a second. A client that falls a whole time-out behind this rate, sending or reading, is cut off."""

SCRATCH_BYTES = 2**15

_LONGEST_HEAD = 2**16
_IDLE_SECONDS = 75  # longer than a load balancer's usual 60, so that it is the one to hang up
_STATUS_LINES = {status: f"HTTP/1.1 {status.value} {status.phrase}".encode() for status in HTTPStatus}


class Connection(asyncio.BufferedProtocol):
    """Answers its requests one at a time, in order. `scratch` is shared by the connections of one event loop."""

    _transport: asyncio.Transport
    _timer: asyncio.TimerHandle

    def __init__(self, gateway: Gateway, scratch: memoryview, server_state: ServerState, **_: Any) -> None:
        self._gateway, self._scratch, self._server = gateway, scratch, server_state
        self._loop, self._timeout = asyncio.get_running_loop(), gateway.settings.timeout_seconds
        self._parser: Any = httptools.HttpRequestParser(self)
        self._url = b""
        self._headers: dict[bytes, bytes] | None = None  # while a head is arriving
        self._overhead = 0  # bytes in a row that were not part of a body
        self._incoming: Exchange | None = None  # while its body is arriving
        self._queue: deque[Exchange] = deque()  # yet to be answered
        self._task: asyncio.Task[None] | None = None
        self._sent: asyncio.Future[None] | None = None  # while the client has a reply to read
        self._unsent = 0
        self._deadline = self._loop.time() + self._timeout  # for whatever the client owes
        self._last = self._surplus = False

    # The transport's side.

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        transport.set_write_buffer_limits(0)
        self._server.connections.add(self)  # type: ignore[arg-type]
        if len(self._server.connections) > self._gateway.settings.max_connections:
            self._surplus, self._deadline = True, self._loop.time() + 1
        self._watch()

    def connection_lost(self, _: Exception | None) -> None:
        self._server.connections.discard(self)
        self._timer.cancel()
        self._parser = None
        for exchange in list(self._queue)[self._task is not None :]:
            exchange.refuse(gone())
        if self._queue and (on_gone := self._queue[0].on_gone):
            on_gone()
        self.resume_writing()
        self._advance()

    def get_buffer(self, _: int) -> memoryview:
        incoming = self._incoming
        if incoming is None or not incoming.missing:
            return self._scratch
        return self._scratch[: incoming.missing] if incoming.refusal else incoming.space()

    def buffer_updated(self, size: int) -> None:
        if self._incoming and self._incoming.missing:
            self._incoming.count(size)
            self._passed_parser(self._incoming, size)
        else:
            self._overhead += size
            self._parse(self._scratch[:size])
            if self._overhead > _LONGEST_HEAD:
                self._fail(Refusal(431, f"the headers have more than {_LONGEST_HEAD:,} bytes"))
        self._advance()

    def pause_writing(self) -> None:
        self._sent, self._unsent = self._loop.create_future(), self._transport.get_write_buffer_size()
        self._deadline = self._loop.time() + self._timeout

    def resume_writing(self) -> None:
        sent, self._sent = self._sent, None
        if sent and not sent.done():
            sent.set_result(None)

    def shutdown(self) -> None:
        """uvicorn's call as it drains: close once the requests that have begun are answered."""
        self._last = True
        self._advance()

    # The parser's side.

    def _parse(self, data: memoryview) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:  # an offer of HTTP/2, say; it is declined by going on
            self._parser = httptools.HttpRequestParser(self)
            if b"transfer-encoding" in self._queue[-1].headers:  # the parser has skipped the chunks
                self._incoming = self._queue[-1]
                self._fail(Refusal(411, "a request with an Upgrade header needs a Content-Length, and no chunks"))
            elif self._incoming:
                body = data[upgrade.args[0] :][: self._incoming.missing]
                self._incoming.append(body)
                self._passed_parser(self._incoming, len(body))
        except httptools.HttpParserError:
            self._fail(Refusal(400, "the request is not valid HTTP"))

    def _passed_parser(self, incoming: Exchange, size: int) -> None:
        """Follows bytes of a body that the parser did not see. It would wait for them, so it is replaced."""
        self._credit(size)
        if not incoming.missing:
            self._parser, self._incoming = httptools.HttpRequestParser(self), None

    def on_message_begin(self) -> None:
        self._url, self._headers = b"", {}
        if not self._surplus:
            self._deadline = self._loop.time() + self._timeout

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._headers is not None:  # or else it is a trailer
            self._headers[name.lower()] = value.rstrip()

    def on_headers_complete(self) -> None:
        exchange = self._incoming = self._enqueue(self._parser.get_method(), self._headers or {})
        self._last |= self._surplus or not self._parser.should_keep_alive() or self._parser.get_http_version() != "1.1"
        if self._surplus:
            exchange.refuse(Refusal(503, "the server has too many connections (see --max-connections)"))
        self._gateway.begin(exchange)
        if exchange.headers.get(b"expect", b"").lower() == b"100-continue":
            if exchange.refusal:
                self._last = True
            elif len(self._queue) == 1:
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, chunk: bytes) -> None:
        assert self._incoming is not None
        self._incoming.append(chunk)
        self._overhead = 0
        self._credit(len(chunk))

    def on_message_complete(self) -> None:
        if self._incoming and not self._incoming.missing:
            self._incoming = None

    # Answering.

    def _enqueue(self, method: bytes, headers: dict[bytes, bytes]) -> Exchange:
        exchange = Exchange(method, self._url, headers, self._gateway.room, self._transport.is_closing)
        self._queue.append(exchange)
        self._headers, self._overhead = None, 0
        return exchange

    def _fail(self, refusal: Refusal) -> None:
        """Refuses the request that is arriving, and reads no more."""
        (self._incoming or self._enqueue(b"", {})).refuse(refusal)
        self._incoming, self._last = None, True
        self._parser = None

    def _advance(self) -> None:
        """Starts on the next request, if it is all there or already refused."""
        transport, queue = self._transport, self._queue
        if self._task is None and queue and (queue[0] is not self._incoming or queue[0].refusal):
            self._task = self._loop.create_task(self._answer(queue[0]))
            self._server.tasks.add(self._task)
        if transport.is_closing():
            return
        if self._last and not queue and self._incoming is None and self._headers is None:
            transport.close()
        elif len(queue) > 1 or self._parser is None:
            transport.pause_reading()
        else:
            transport.resume_reading()  # also while a request is computed, to see its client leave

    async def _answer(self, exchange: Exchange) -> None:
        try:
            reply = await self._gateway.answer(exchange, self._transport)
            if not self._transport.is_closing():
                self._write(reply, exchange.method == b"HEAD")
            if self._sent:
                await self._sent  # the reply holds its room until it has left
        except BaseException:  # cancelled at the end of a drain
            self._transport.abort()
            raise
        finally:
            exchange.release()
            self._server.tasks.discard(self._task)
            self._queue.popleft()
            self._task = None
            idle = not self._queue and self._incoming is None and self._headers is None
            self._deadline = self._loop.time() + (_IDLE_SECONDS if idle else self._timeout)
            self._advance()

    def _write(self, reply: Reply, head_only: bool) -> None:
        lines = [_STATUS_LINES[reply.status], *map(b": ".join, self._server.default_headers + reply.headers)]  # type: ignore[index]
        if self._last and len(self._queue) == 1:
            lines.append(b"connection: close")
        lines.append(b"content-length: %d\r\n\r\n" % sum(map(len, reply.parts)))
        self._transport.writelines([b"\r\n".join(lines), *(() if head_only else reply.parts)])

    # Time-outs. One timer watches a connection for its whole life, which is cheaper than one for each request.

    def _credit(self, size: int) -> None:
        """Gives the client time for `size` bytes that it has moved. The rest of a refused body earns none."""
        if self._incoming is None or self._incoming.refusal is None:
            self._deadline = min(self._deadline + size / SLOWEST_CLIENT, self._loop.time() + self._timeout)

    def _watch(self) -> None:
        self._timer = self._loop.call_later(min(self._timeout / 4, 1), self._watch)
        if self._sent:
            before, self._unsent = self._unsent, self._transport.get_write_buffer_size()
            self._credit(before - self._unsent)
        elif self._task:  # the server's turn
            return
        if self._loop.time() <= self._deadline:
            return
        if not self._sent and (self._queue or self._headers is not None):
            self._fail(Refusal(408, "the request came too slowly (see --timeout-seconds)"))
            self._advance()
        else:
            self._transport.abort()
