"""Fits a process that does nothing but serve."""

import importlib
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .logs import log_as_json
from .settings import Settings


def prepare_process(settings: Settings) -> None:
    log_as_json()
    for module in settings.imports:
        importlib.import_module(module)


@contextmanager
def on_stop_signals(stop: Callable[[], object]) -> Iterator[None]:
    """Within this block, SIGTERM and SIGINT call `stop`, so a process that has drained ends with status 0."""
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: stop()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
