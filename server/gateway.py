"""Decides what becomes of each request: inference is answered directly, and all else by the FastAPI application."""

import asyncio
import time
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import unquote

import httptools
from starlette.routing import compile_path
from starlette.types import Message

from .access import Guard
from .app import LONGEST_BODY, create_app
from .exchange import Exchange
from .inference import Inference
from .logs import log
from .openapi import INFER, PLAIN
from .replies import Refusal, Reply, as_refusal
from .service import Service
from .statistics import NO_MODEL

_ROUTES = [(compile_path(path)[0], paths is PLAIN) for paths in (INFER, PLAIN) for path in paths]


class _Target(NamedTuple):
    path: str
    query: bytes
    model: tuple[str, str | None] | None = None  # the name and version, on an inference route
    plain: bool = False


@lru_cache(maxsize=128)
def _target(url: bytes) -> _Target:
    try:
        parsed = httptools.parse_url(url)
    except httptools.HttpParserError:
        raise Refusal(400, "the URL is not valid") from None
    target = _Target(unquote((parsed.path or b"/").decode("latin-1")), parsed.query or b"")
    for pattern, plain in _ROUTES:
        if match := pattern.fullmatch(target.path):
            return target._replace(model=(match["name"], match.groupdict().get("version")), plain=plain)
    return target


class Gateway:
    """With a `key`, every route but the health checks asks for it."""

    def __init__(self, service: Service, key: str | None) -> None:
        self.settings, self.room = service.settings, service.room
        self.app = create_app(service, keyed=key is not None)
        self._service, self._guard = service, Guard(service.settings, key)

    def begin(self, exchange: Exchange) -> None:
        """Looks at a request's head, and refuses it at once if that is enough to tell."""
        if exchange.refusal:
            return
        try:
            target = _target(exchange.url)
            self._guard.check(target.path, exchange.headers)
            if target.model is None:
                exchange.expect(LONGEST_BODY, "the server, which accepts no uploads")
                exchange.handler = partial(self._ask_app, target)
            elif exchange.method != b"POST":
                raise Refusal(405, f"{target.path} takes only POST")
            else:
                model = self._service.repository.find(*target.model)
                exchange.model = model.name, model.version
                exchange.handler = Inference(self._service, model, exchange, target.query, target.plain).answer
        except Exception as error:
            exchange.refuse(as_refusal(error))

    async def answer(self, exchange: Exchange, transport: asyncio.Transport) -> Reply:
        """The reply to a request that is all there, or refused. Every request passes here once."""
        start = time.perf_counter_ns()
        try:
            outcome = exchange.refusal or await exchange.handler(exchange)
        except Exception as error:
            outcome = as_refusal(error)
        reply = outcome.reply() if isinstance(outcome, Refusal) else outcome
        if exchange.model or reply.status != 200:
            elapsed, key = time.perf_counter_ns() - start, exchange.model or NO_MODEL
            self._service.statistics.tallies[key].count_request(reply.status, elapsed)
            if self.settings.access_log:
                log(
                    "request",
                    status=reply.status,
                    url=exchange.url[:256].decode("latin-1"),
                    version=key[1] or None,
                    id=exchange.id,
                    client=transport.get_extra_info("peername"),
                    ms=round(elapsed / 1e6, 3),
                    reason=outcome.message if isinstance(outcome, Refusal) else None,
                )
        return reply

    async def _ask_app(self, target: _Target, exchange: Exchange) -> Reply:
        scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "http_version": "1.1",
            "method": exchange.method.decode(),
            "path": target.path,
            "query_string": target.query,
            "headers": list(exchange.headers.items()),
        }
        messages: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request", "body": bytes(exchange.body)}

        async def send(message: Message) -> None:
            messages.append(message)

        await self.app(scope, receive, send)
        start, *bodies = messages
        headers = [header for header in start["headers"] if header[0] != b"content-length"]
        return Reply(headers, [message["body"] for message in bodies], start["status"])
