"""`serve`: the server as a whole."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any

from .listening import listen, url_of
from .logs import log
from .placement import choose_devices
from .process import abandon_at_exit, fit_open_files, on_stop_signals, prepare_process, settle_process
from .service import THREAD_NAMES, Service
from .settings import Settings, api_key
from .sources import Argument, Sources
from .supervisor import supervise
from .worker import Worker


def serve(*models: Argument, **options: Any) -> None:
    """Serves until SIGTERM or SIGINT, and then until the requests that it has are answered.

    Args:
        models: presets, pipeline files, runs, exported graphs or repository folders. By default all presets.
        options: any of `Settings`, such as `port`, `device` and `workers`.
    """
    settings = Settings(**options)
    placement = choose_devices(settings.device)
    sources = Sources(models)
    prepare_process(settings)
    plan = sources, placement, fit_open_files(settings)
    with ExitStack() as stack:
        listeners = [stack.enter_context(listener) for listener in listen(settings)]
        url = url_of(listeners[0])
        log("listening", url=url, workers=settings.workers, needs_key=api_key() is not None)
        log("devices chosen", devices=placement.gpus or ["cpu"], reason=placement.reason)

        def announce() -> None:
            settle_process()
            print(f"Serving at {url}", flush=True)

        if settings.workers > 1:
            supervise(plan, listeners, announce)
        else:
            worker = Worker(Service(*plan), announce)
            with on_stop_signals(worker.stop):
                worker.work(listeners[0])
            abandon_at_exit(THREAD_NAMES)
    log("stopped")


@contextmanager
def serving(*models: Argument, **options: Any) -> Iterator[str]:
    """Serves `models` from a thread, on a free port, for the length of a block. Yields the URL once they are ready."""
    settings = Settings(port=0, workers=1, **options)
    ready: Future[None] = Future()
    worker = Worker(Service(Sources(models), choose_devices(settings.device), settings), lambda: ready.set_result(None))
    with listen(settings)[0] as listener, ThreadPoolExecutor(1) as thread:
        url, running = url_of(listener), thread.submit(worker.work, listener)
        try:
            wait([ready, running], return_when=FIRST_COMPLETED)
            if not ready.done():
                running.result()
            yield url
        finally:
            worker.stop()
