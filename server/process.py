"""Fits a process that does nothing but serve."""

import ctypes
import gc
import importlib
import platform
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .logs import log_as_json
from .settings import MIB, Settings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def prepare_process(settings: Settings) -> None:
    log_as_json()
    _keep_freed_memory()
    for module in settings.imports:
        importlib.import_module(module)


def _keep_freed_memory() -> None:
    """glibc returns a freed tensor's pages at once, and the next request then pays a fault for each of them."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 64 * MIB)
        mallopt(_M_MMAP_THRESHOLD, 8 * MIB)


def settle_process() -> None:
    """Hides all that has been loaded from the garbage collector, which would stall requests to look through it."""
    gc.collect()
    gc.freeze()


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
