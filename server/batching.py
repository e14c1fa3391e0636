"""Merges requests that wait at the same time, and runs the batches on threads.

Nothing ever waits for company. A batch is whatever has gathered when a thread is free, so an idle server starts
at once, and batches grow with the load. All bookkeeping happens on the event loop, and needs no lock.
"""

import asyncio
import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..export.devices import is_out_of_memory, release_cached_memory
from ..export.inputs import Arrays, check_inputs
from .admission import Cost
from .logs import log
from .models import Model
from .replies import Refusal, as_refusal, gone
from .statistics import Statistics

Outcome = Arrays | Refusal

GPU_THREADS = 2
"""One batch can then be copied while another is computed."""

_CPU_BATCH_POINTS, _GPU_BATCH_POINTS = 2**17, 2**21  # a larger batch is no faster, and delays its first request
_BRIEF_BYTES = 3 * 2**20  # a batch that needs less spends its time in the interpreter, so two at once gain nothing


@dataclass(slots=True, eq=False)
class Job:
    """One request that has been admitted."""

    model: Model
    cost: Cost
    inputs: Arrays
    is_gone: Callable[[], bool]
    queued_ns: int = field(default_factory=time.perf_counter_ns)
    result: asyncio.Future[Outcome] = field(init=False)

    @property
    def clouds(self) -> int:
        return len(self.inputs["points"])

    @property
    def alone(self) -> bool:
        return not self.model.mergeable or self.cost.clouds_at_once < self.clouds


class _OutOfMemory(Refusal):
    """A job's outcome once it has been tried in every way. A 503, as another program may yet free some memory."""

    def __init__(self, job: Job, device: str) -> None:
        size = f"{job.cost.clouds_at_once:,} × {job.inputs['points'].shape[1]:,} points"
        super().__init__(503, f"{device} ran out of memory for {size}, even alone; send fewer points")


@dataclass(slots=True)
class _Device:
    name: str
    threads: int
    running: int = 0
    memory: int = 0


class Batcher:
    """Shapes take turns, and so do models. On each device, the batches that run need at most `memory` bytes."""

    def __init__(self, threads: dict[str, int], memory: int, statistics: Statistics) -> None:
        self._devices = {name: _Device(name, count) for name, count in threads.items()}
        self._memory, self._statistics = memory, statistics
        self._pool = ThreadPoolExecutor(sum(threads.values()), thread_name_prefix="compute")
        self._free_threads = sum(threads.values())
        self._queues: dict[Hashable, deque[Job]] = {}  # whose turn it is first
        self._brief: set[Model] = set()
        self._dispatch_due = False

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    def submit(self, job: Job) -> asyncio.Future[Outcome]:
        loop = asyncio.get_running_loop()
        job.result = loop.create_future()
        self._queues.setdefault((job.model, job.cost.layout), deque()).append(job)
        if not self._dispatch_due:  # after the other requests that arrived in this turn of the loop
            self._dispatch_due = True
            loop.call_soon(self._dispatch)
        return job.result

    def withdraw(self, job: Job) -> None:
        """Drops a job whose client has gone, unless it has started, so that its room is free at once."""
        key = job.model, job.cost.layout
        if job in (queue := self._queues.get(key, deque())):
            queue.remove(job)
            if not queue:
                del self._queues[key]
            _settle(job, gone())
            self._dispatch()  # others may have waited behind it for memory

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _dispatch(self) -> None:
        self._dispatch_due = False
        while self._free_threads and self._start_next():
            pass

    def _start_next(self) -> bool:
        reserved = set()  # devices whose memory a job waits for, which later jobs must not take
        for key, queue in self._queues.items():
            first = queue[0]
            devices = [self._devices[name] for name in first.model.instances if name not in reserved]
            free = [device for device in devices if device.running < device.threads]
            if not free or first.model in self._brief:
                continue
            device = min(free, key=lambda device: device.memory)
            if device.memory + first.cost.memory > self._memory:
                reserved.add(device.name)
                continue
            batch = self._take(queue, device)
            del self._queues[key]
            if queue:
                self._queues[key] = queue
            if batch:
                self._start(batch, device)
            return True
        return False

    def _take(self, queue: deque[Job], device: _Device) -> list[Job]:
        """The first jobs of `queue` that fit in one batch, without those whose clients have gone."""
        points = _CPU_BATCH_POINTS if device.name == "cpu" else _GPU_BATCH_POINTS
        memory = self._memory - device.memory
        batch: list[Job] = []
        while queue:
            job = queue[0]
            if job.is_gone() or job.result.done():
                _settle(queue.popleft(), gone())
            elif job.cost.memory > memory or (batch and (job.cost.points > points or job.alone or batch[0].alone)):
                break
            else:
                batch.append(queue.popleft())
                points, memory = points - job.cost.points, memory - job.cost.memory
        return batch

    def _start(self, batch: list[Job], device: _Device) -> None:
        memory, loop = sum(job.cost.memory for job in batch), batch[0].result.get_loop()
        self._account(batch[0].model, device, memory, +1)
        finish = partial(self._finish, batch, device, memory, time.perf_counter_ns())
        running = self._pool.submit(_compute, batch, device.name)
        running.add_done_callback(lambda ran: loop.is_closed() or loop.call_soon_threadsafe(finish, ran))

    def _account(self, model: Model, device: _Device, memory: int, sign: int) -> None:
        self._free_threads -= sign
        device.running += sign
        device.memory += sign * memory
        if memory < _BRIEF_BYTES:
            (self._brief.add if sign > 0 else self._brief.discard)(model)

    def _finish(
        self, batch: list[Job], device: _Device, memory: int, start_ns: int, ran: Future[list[Outcome]]
    ) -> None:
        model, compute_ns = batch[0].model, time.perf_counter_ns() - start_ns
        self._account(model, device, memory, -1)
        if ran.cancelled():
            return
        ended = [
            (job, outcome)
            for job, outcome in zip(batch, ran.result(), strict=True)
            if not (isinstance(outcome, _OutOfMemory) and self._requeue(job))
        ]
        self._dispatch()
        served = [job for job, outcome in ended if _settle(job, outcome)]
        if served:
            clouds = sum(job.clouds for job in served)
            points = clouds * served[0].inputs["points"].shape[1]
            queue_ns = sum(start_ns - job.queued_ns for job in served)
            tally = self._statistics.tallies[model.name, model.version]
            tally.count_batch(len(served), clouds, points, queue_ns, compute_ns)

    def _requeue(self, job: Job) -> bool:
        """Gives a job that ran out of memory a better chance, if there is one.

        Another batch may have been to blame, so it first gets a device to itself, and then half its clouds at a time.
        """
        if job.cost.memory < self._memory:
            job.cost = job.cost._replace(memory=self._memory)
        elif job.model.divisible and job.cost.clouds_at_once > 1:
            job.cost = job.cost._replace(clouds_at_once=(job.cost.clouds_at_once + 1) // 2)
        else:
            return False
        self._queues.setdefault((job.model, job.cost.layout), deque()).appendleft(job)
        return True


def _settle(job: Job, outcome: Outcome) -> bool:
    """Hands a job its outcome, and tells whether that is a success."""
    if not job.result.done():  # or else it was cancelled, as the server stops
        job.result.set_result(outcome)
    return not isinstance(outcome, Refusal)


def _compute(batch: list[Job], device: str) -> list[Outcome]:
    """If a merged batch fails, its jobs run alone, so that only the guilty one does."""
    try:
        return [*_run(batch, device)]
    except Exception as error:  # whatever it is, it belongs to a request
        if is_out_of_memory(error):
            facts = {"model": batch[0].model.name, "device": device, "requests": len(batch), "reason": str(error)}
            log("out of memory", logging.WARNING, **facts)
        elif len(batch) == 1:
            return [as_refusal(error)]
    if len(batch) == 1:
        release_cached_memory()  # not before the error has gone, whose traceback holds the batch's tensors
        return [_OutOfMemory(batch[0], device)]
    return [_compute([job], device)[0] for job in batch]


def _run(batch: list[Job], device: str) -> list[Arrays]:
    instance, cost = batch[0].model.instances[device], batch[0].cost
    if len(batch) > 1:
        outputs = instance(cost.signature, _joined([job.inputs for job in batch]))
        return _split(outputs, itertools.accumulate((job.clouds for job in batch), initial=0))
    inputs, step = batch[0].inputs, cost.clouds_at_once
    if step == batch[0].clouds:
        return [instance(cost.signature, inputs)]
    check_inputs(cost.signature, inputs)  # as a whole, so that an error numbers clouds as the request does
    parts = []
    for part in _split(inputs, range(0, batch[0].clouds + step, step)):
        if batch[0].is_gone():
            raise gone()
        parts.append(instance(cost.signature, part))
    return [_joined(parts)]


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _split(arrays: Arrays, edges: Iterable[int]) -> list[Arrays]:
    return [{name: array[start:stop] for name, array in arrays.items()} for start, stop in itertools.pairwise(edges)]
