"""The threads that share a kernel's work. A ThreadPoolExecutor's futures would cost as much as a small kernel."""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

_Outcomes = SimpleQueue[BaseException | None]
_jobs: SimpleQueue[tuple[Callable[[], None], _Outcomes]] = SimpleQueue()
_threads: list[threading.Thread] = []


def _serve() -> None:
    while True:
        job, outcomes = _jobs.get()
        outcome = None
        try:
            job()
        except BaseException as error:
            outcome = error
        del job  # it holds the caller's arrays
        outcomes.put(outcome)


def share(jobs: list[Callable[[], None]]) -> None:
    """Runs the last of `jobs` on this thread and the others beside it, and waits for them all."""
    *others, own = jobs
    while len(_threads) < len(others):
        _threads.append(thread := threading.Thread(target=_serve, name="pointmorph", daemon=True))
        thread.start()
    outcomes: _Outcomes = SimpleQueue()
    for job in others:
        _jobs.put((job, outcomes))
    own()
    for _ in others:
        if (error := outcomes.get()) is not None:
            raise error


def _forget() -> None:
    """Threads do not survive a fork, so the child starts its own (which OpenMP cannot do)."""
    global _jobs
    _jobs = SimpleQueue()
    _threads.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
