"""The two inference routes. They speak ASGI directly: a framework's layers would cost more than a small cloud does."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from starlette.types import Receive, Scope, Send

from .admission import Cost, admit
from .batching import Job
from .calls import Call
from .compression import compressed, decompressed, reply_coding, request_coding
from .exchange import Exchange, send_reply
from .logs import log
from .models import Model
from .plain import PlainCall, is_npy
from .protocol import HEADER_LENGTH, InferCall, header_length
from .replies import GONE, Refusal, Reply
from .service import Service
from .settings import MIB
from .statistics import NO_MODEL

_Result = TypeVar("_Result")

# More than these would hold the event loop for longer than a thread takes to wake.
_INLINE_BYTES, _INLINE_TEXT = 2 * MIB, MIB // 8


class Inference:
    """The ASGI application of the protocol's infer route or, if `plain`, of the plain one."""

    def __init__(self, service: Service, *, plain: bool) -> None:
        self._service, self._settings, self._plain = service, service.settings, plain

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, service, key, call, problem = time.perf_counter_ns(), self._service, NO_MODEL, None, None
        with Exchange(scope, receive, service.room) as exchange:
            try:
                model = service.repository.find(scope["path_params"]["name"], scope["path_params"].get("version"))
                key = model.name, model.version
                call, cost = await self._read(model, exchange, scope["query_string"])
                reply = await self._answer(model, exchange, call, cost)
            except Exception as error:
                refusal = _as_refusal(error, key)
                reply, problem = refusal.reply(), refusal.message
            elapsed = time.perf_counter_ns() - start
            service.statistics.tallies[key].count_request(reply.status, elapsed)
            if self._settings.access_log:
                fields = {"path": scope["path"], "client": scope["client"], "id": call and call.id, "error": problem}
                log("request", status=reply.status, model=key[0], version=key[1], ms=round(elapsed / 1e6, 3), **fields)
            if reply.status != GONE:
                await send_reply(send, reply)

    async def _read(self, model: Model, exchange: Exchange, query: bytes) -> tuple[Call, Cost]:
        limit = self._settings.max_body_mib * MIB
        coding = request_coding(exchange.headers.get(b"content-encoding"))
        length = None if self._plain else header_length(exchange.headers.get(HEADER_LENGTH))
        body = await exchange.body(limit, "--max-body-mib", length or 0)
        if coding:
            body = memoryview(await self._aside(exchange, lambda: decompressed(body, coding, limit)))
            exchange.hold(len(body))

        def parse() -> tuple[Call, Cost]:
            json_limit = self._settings.max_json_mib * MIB
            call = PlainCall(body, query, json_limit) if self._plain else InferCall(body, length, json_limit)
            return call, admit(model, call, self._settings)

        text = length if length is not None else 0 if is_npy(body) else len(body)
        return parse() if len(body) <= _INLINE_BYTES and text <= _INLINE_TEXT else await self._aside(exchange, parse)

    async def _answer(self, model: Model, exchange: Exchange, call: Call, cost: Cost) -> Reply:
        exchange.hold(cost.binary + cost.text)
        job = Job(model, cost.signature, call.inputs, cost.points, cost.memory, exchange.is_gone)
        outputs = await self._service.batcher.submit(job)
        exchange.check_present()
        coding = reply_coding(exchange.headers.get(b"accept-encoding"))

        def render() -> Reply:
            reply = call.reply(model.name, model.version, outputs)
            return compressed(reply, coding) if coding else reply

        return await self._aside(exchange, render) if coding or cost.text > _INLINE_TEXT else render()

    async def _aside(self, exchange: Exchange, work: Callable[[], _Result]) -> _Result:
        """Does `work` on a thread, if its client is still there when its turn comes."""

        def if_wanted() -> _Result:
            exchange.check_present()
            return work()

        return await asyncio.get_running_loop().run_in_executor(self._service.codecs, if_wanted)


def _as_refusal(error: Exception, key: tuple[str, int]) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, ValueError | OverflowError):
        return Refusal(400, str(error))
    log("request failed", logging.ERROR, error, model=key[0], version=key[1])
    if isinstance(error, MemoryError) or "out of memory" in str(error):
        return Refusal(503, "the server ran out of memory")
    return Refusal(500, f"the model failed with {type(error).__name__}; the server's log has the details")
