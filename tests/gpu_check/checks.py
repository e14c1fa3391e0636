"""What a check is, and how a section of them runs in its own process."""

import contextlib
import json
import time
import traceback
from typing import NamedTuple

import torch

from pointmorph.engine import triton_kernels
from pointmorph.engine.primitives.dispatch import using_triton


class Skipped(Exception):
    """This machine lacks what the check needs."""


class Missed(Exception):
    """A measurement fell short of its target, which is no fault in a result."""


class Setting(NamedTuple):
    device: str  # "cpu" for a rehearsal

    @property
    def rehearsing(self):
        return self.device == "cpu"

    def sized(self, real, rehearsed):
        return rehearsed if self.rehearsing else real

    def need_gpu(self):
        if self.rehearsing:
            raise Skipped("it needs a GPU")

    def triton(self):
        """A block in which all Triton kernels run: in the interpreter, for a rehearsal."""
        if not triton_kernels.is_installed():
            raise Skipped("Triton is not installed")
        return using_triton(device=self.device)

    @contextlib.contextmanager
    def never_waiting(self):
        """A block in which torch raises an error if the host waits for the GPU."""
        mode = self.sized(torch.cuda.set_sync_debug_mode, lambda _: None)
        mode("error")
        try:
            yield
        finally:
            mode("default")

    def captured(self, job):
        """A function that replays `job` as a CUDA graph and gives its result. A rehearsal just calls it."""
        job()
        if self.rehearsing:
            return job
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = job()

        def replay():
            graph.replay()
            return result

        return replay


def run_checks(checks, path):
    """Runs (name, function) pairs, and writes each outcome at once, so that a crash or a kill loses no earlier one."""
    with path.open("w", encoding="utf-8") as file:
        for name, check in checks:
            start = time.perf_counter()
            try:
                status, detail = "passed", check() or ""
            except (Skipped, Missed) as reason:
                status, detail = type(reason).__name__.lower(), str(reason)
            except Exception as error:
                traceback.print_exc()
                status, detail = "failed", f"{type(error).__name__}: {error}"
            print(json.dumps([name, status, time.perf_counter() - start, detail]), file=file, flush=True)
