"""Fits a process that does nothing but serve."""

import ctypes
import gc
import importlib
import logging
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from .logs import log, log_as_json
from .settings import MIB, Settings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_SPARE_FILES = 128  # for models, peers, and the connections that are being refused
_PARTING_SECONDS = 0.5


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


def fit_open_files(settings: Settings) -> Settings:
    """Raises the limit on open files, for workers too, and gives settings whose connections fit within it."""
    if sys.platform == "win32":
        return settings
    import resource

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for soft in (min(settings.max_connections + _SPARE_FILES, 2**20), hard):  # macOS refuses an endless one
        if soft > resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    fitting = max(files - _SPARE_FILES, files // 2)
    if files == resource.RLIM_INFINITY or settings.max_connections <= fitting:
        return settings
    log("max connections lowered", logging.WARNING, max_connections=fitting, open_file_limit=files)
    return replace(settings, max_connections=fitting)


def abandon_at_exit(prefixes: tuple[str, ...]) -> None:
    """Python waits at exit for a pool's threads, however long. If one so named is still busy, the process just ends."""

    def leave() -> None:
        for thread in threading.enumerate():
            if thread.name.startswith(prefixes):
                thread.join(_PARTING_SECONDS)
                if thread.is_alive():
                    log("work abandoned", logging.WARNING, thread=thread.name)
                    sys.stdout.flush()
                    os._exit(0)

    threading._register_atexit(leave)  # type: ignore[attr-defined]  # `atexit` comes only after that wait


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
