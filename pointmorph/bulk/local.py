"""Runs tasks on this machine's cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool

from ..engine.cores import core_count
from .plan import Task
from .work import Job, Outcome, died

Work = tuple[Task, bool]  # and whether it may replace its output
_MOST_AT_ONCE = 16  # tasks in one message to a worker

_job: Job


def run_locally(job: Job, work: list[Work], workers: int | None) -> Generator[tuple[Task, Outcome], None, None]:
    """Each task's outcome, as it finishes. If a worker dies, the tasks in hand are tried again one at a time."""
    cores = workers or core_count()
    workers = min(cores, len(work))
    if workers <= 1:
        yield from ((task, job.do(task, overwrite)) for task, overwrite in work)
        return
    size = max(1, min(_MOST_AT_ONCE, len(work) // (16 * workers)))
    waiting = deque(work[first : first + size] for first in range(0, len(work), size))
    threads = max(1, min(cores, core_count()) // workers)
    while waiting:
        lost: list[Work] = []
        yield from _until_broken(job, waiting, workers, threads, lost)
        suspects = deque([(task, True)] for task, _ in lost)  # an output that has appeared since is the task's own
        while suspects:
            guilty: list[Work] = []
            yield from _until_broken(job, suspects, 1, threads, guilty)
            yield from ((task, died(task)) for task, _ in guilty)


def _until_broken(
    job: Job, waiting: deque[list[Work]], workers: int, threads: int, lost: list[Work]
) -> Generator[tuple[Task, Outcome], None, None]:
    """Works through `waiting` until it is empty or a worker dies. The tasks then in hand are added to `lost`."""
    # A fork spares each worker the seconds of importing torch, but only on Linux is it safe.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    running: dict[Future[list[Outcome]], list[Work]] = {}
    with ProcessPoolExecutor(workers, context, _start_worker, (job, threads)) as pool:
        while running or (waiting and not lost):
            try:
                while waiting and not lost and len(running) < 2 * workers - 1:
                    running[pool.submit(_do, waiting[0])] = waiting[0]
                    waiting.popleft()
            except BrokenProcessPool:
                if not running:
                    return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                chunk = running.pop(future)
                try:
                    yield from zip([task for task, _ in chunk], future.result(), strict=True)
                except BrokenProcessPool:
                    lost += chunk


def _start_worker(job: Job, threads: int) -> None:
    global _job
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the whole group, and the parent reports it
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _job = job.in_worker(threads)


def _end_with_parent() -> None:
    """Else the workers of a run that was killed would wait for ever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _do(chunk: list[Work]) -> list[Outcome]:
    return [_job.do(task, overwrite) for task, overwrite in chunk]
