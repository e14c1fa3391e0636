"""A request to one of the two inference routes, from its head to its reply."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import TypeVar

from ..export.inputs import Arrays
from .admission import Cost, admit
from .batching import Job
from .calls import Call
from .compression import compressed, decompressed, reply_coding, request_coding
from .exchange import Exchange
from .files import WORKING_COPIES, answer_file, is_file
from .models import Model
from .plain import PlainCall, is_npy, parse_query
from .protocol import HEADER_LENGTH, InferCall, header_length
from .replies import Refusal, Reply, gone
from .service import Service
from .settings import MIB

_Result = TypeVar("_Result")

# Parsing or writing more than these would hold up the event loop, so a thread does it.
_INLINE_BYTES, _INLINE_TEXT = 2 * MIB, MIB // 8


class Inference:
    """Made from a request's head. The model stays the same from then on, whatever is loaded or unloaded."""

    def __init__(self, service: Service, model: Model, exchange: Exchange, query: bytes, plain: bool) -> None:
        self._service, self._model, self._query, self._plain = service, model, query, plain
        self._coding = request_coding(exchange.headers.get(b"content-encoding"))
        self._length = None if plain else header_length(exchange.headers.get(HEADER_LENGTH))
        self._limit = service.settings.max_body_mib * MIB
        exchange.expect(self._limit, "--max-body-mib", self._length or 0)

    async def answer(self, exchange: Exchange) -> Reply | Refusal:
        body, model = exchange.body, self._model
        if packing := self._coding:
            body = memoryview(await self._aside(exchange, lambda: decompressed(exchange.body, packing, self._limit)))
            exchange.hold(len(body))

        if self._plain and is_file(body, query := parse_query(self._query)):
            return await self._answer_file(exchange, body, query)

        text = self._length if self._length is not None else 0 if is_npy(body) else len(body)
        brief = len(body) <= _INLINE_BYTES and text <= _INLINE_TEXT
        call, cost = self._parse(body) if brief else await self._aside(exchange, lambda: self._parse(body))
        exchange.id = call.id
        outputs = await self._submit(exchange, cost, call.inputs)
        if isinstance(outputs, Refusal):
            return outputs
        if exchange.is_gone():
            return gone()

        coding = reply_coding(exchange.headers.get(b"accept-encoding"))

        def render() -> Reply:
            reply = call.reply(model.name, model.version, outputs)
            return compressed(reply, coding) if coding else reply

        return await self._aside(exchange, render) if coding or cost.text > _INLINE_TEXT else render()

    async def _submit(self, exchange: Exchange, cost: Cost, inputs: Arrays) -> Arrays | Refusal:
        if exchange.is_gone():
            return gone()
        exchange.hold(cost.binary + cost.text)
        batcher, job = self._service.batcher, Job(self._model, cost, inputs, exchange.is_gone)
        exchange.on_gone = partial(batcher.withdraw, job)
        return await batcher.submit(job)

    async def _answer_file(self, exchange: Exchange, body: memoryview, query: dict[str, str]) -> Reply:
        """A mesh takes several runs, so the file has a thread from start to end, which waits for each."""
        loop, service = asyncio.get_running_loop(), self._service
        coding = reply_coding(exchange.headers.get(b"accept-encoding"))
        exchange.hold(WORKING_COPIES * len(body))

        async def submit(cost: Cost, inputs: Arrays) -> Arrays:
            outputs = await self._submit(exchange, cost, inputs)
            if isinstance(outputs, Refusal):
                raise outputs
            return outputs

        def compute(cost: Cost, inputs: Arrays) -> Arrays:
            return asyncio.run_coroutine_threadsafe(submit(cost, inputs), loop).result()

        def work() -> Reply:
            reply = answer_file(body, query, self._model, service.settings, compute)
            return compressed(reply, coding) if coding else reply

        return await self._aside(exchange, work, service.files)

    def _parse(self, body: memoryview) -> tuple[Call, Cost]:
        settings = self._service.settings
        json_limit = settings.max_json_mib * MIB
        call = PlainCall(body, self._query, json_limit) if self._plain else InferCall(body, self._length, json_limit)
        return call, admit(self._model, call, settings)

    async def _aside(self, exchange: Exchange, work: Callable[[], _Result], pool: Executor | None = None) -> _Result:
        """Does `work` on a thread, if its client is still there when its turn comes."""

        def if_wanted() -> _Result:
            if exchange.is_gone():
                raise gone()
            return work()

        return await asyncio.get_running_loop().run_in_executor(pool or self._service.codecs, if_wanted)
