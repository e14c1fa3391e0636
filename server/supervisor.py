"""Runs several workers on one port, replaces any that dies, and drains them all at the end."""

import logging
import multiprocessing
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from .logs import log
from .peers import Team
from .placement import Placement
from .process import on_stop_signals, prepare_process, settle_process
from .service import Service
from .settings import Settings
from .sources import Sources
from .worker import Worker

Plan = tuple[Sources, Placement, Settings]

_CONTEXT = multiprocessing.get_context("spawn")  # CUDA and threads do not survive a fork
_GRACE_SECONDS = 3


@dataclass
class _Child:
    process: BaseProcess
    pipe: Connection  # brings None once it is ready, or why it failed; and closes when either side ends
    ready: bool = False


def _work(plan: Plan, team: Team, listener: socket.socket, pipe: Connection, strict: bool) -> None:
    """A worker process."""

    def announce() -> None:
        settle_process()
        pipe.send(None)

    def stop_with_supervisor() -> None:
        wait([pipe])
        worker.stop()

    try:
        prepare_process(plan[2])
        worker = Worker(Service(*plan, team), announce, strict=strict)
        threading.Thread(target=stop_with_supervisor, daemon=True).start()
        with on_stop_signals(worker.stop):
            worker.work(listener)
    except (ValueError, OSError, ImportError) as error:
        with suppress(ConnectionError):  # another worker failed first, and the supervisor has stopped listening
            pipe.send(str(error))


def supervise(plan: Plan, listeners: list[socket.socket], on_ready: Callable[[], object]) -> None:
    """Serves until SIGTERM or SIGINT. Raises ChildProcessError if a worker fails before it is ready."""
    if sys.platform == "win32":
        raise ValueError("Windows has only one worker; use --threads, or run several servers")
    children: list[_Child] = []
    stopping, announced = threading.Event(), False

    def start(number: int) -> _Child:
        ours, theirs = _CONTEXT.Pipe()
        team = Team(Path(folder), len(listeners), number)
        process = _CONTEXT.Process(target=_work, args=(plan, team, listeners[number], theirs, not announced))
        with theirs:
            process.start()
        return _Child(process, ours)

    with tempfile.TemporaryDirectory(prefix="pointmorph-") as folder, on_stop_signals(stopping.set):
        try:
            children.extend(map(start, range(len(listeners))))
            while not stopping.is_set():
                speaking = wait([child.pipe for child in children], timeout=0.1)
                for number, child in enumerate(children):
                    if child.pipe in speaking and not stopping.is_set() and not _hear(child):
                        children[number] = start(number)
                if not announced and all(child.ready for child in children):
                    announced = True
                    on_ready()
        finally:
            for listener in listeners:
                listener.close()
            _stop(children, plan[2].drain_seconds + _GRACE_SECONDS)


def _hear(child: _Child) -> bool:
    """Takes a child's news, and tells whether it is still running."""
    try:
        failure = child.pipe.recv()
    except (EOFError, OSError):
        failure = "it ended without a word"
    if failure is None:
        child.ready = True
        return True
    _stop([child], _GRACE_SECONDS)
    if not child.ready:
        raise ChildProcessError(f"a worker could not start: {failure}")
    log("worker died", logging.ERROR, worker=child.process.pid, status=child.process.exitcode, reason=failure)
    return False


def _stop(children: list[_Child], seconds: float) -> None:
    for child in children:
        child.pipe.close()
    deadline = time.monotonic() + seconds
    for child in children:
        child.process.join(max(deadline - time.monotonic(), 0))
        child.process.kill()
        child.process.join()
