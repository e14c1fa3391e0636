"""Runs tasks on a Ray cluster, whose machines all see the input and the output at the same paths."""

import logging
import tempfile
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ..adapters.ray_pool import import_ray, map_on_actors, worker_device
from .local import Work
from .plan import Task
from .work import Job, Outcome, died

_MOST_IN_A_BLOCK = 64
_ATTEMPTS = 3


class _Worker:
    def __init__(self, job: Job, tasks: list[Any], attempts: Path) -> None:
        self._job, self._attempts = job.in_worker(1, worker_device()), attempts
        self._tasks: list[Task] = import_ray().get(tasks[0])

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        columns = map(np.array, zip(*map(self._do, batch["id"]), strict=True))
        return {"id": batch["id"], **dict(zip(Outcome._fields, columns, strict=True))}

    def _do(self, number: int) -> Outcome:
        """Ray runs a dead worker's block again without end, so each attempt leaves a mark until it is over."""
        marks = self._attempts / str(number)
        with marks.open("ab") as file:
            if file.tell() >= _ATTEMPTS:
                return died(self._tasks[number])
            file.write(b".")
        outcome = self._job.do(self._tasks[number], overwrite=True)  # an output that has appeared since is its own
        marks.unlink()
        return outcome


def run_on_ray(
    job: Job, work: list[Work], workers: int | None, address: str, shared: Path
) -> Generator[tuple[Task, Outcome], None, None]:
    """Each task's outcome, as it finishes.

    Args:
        address: that of a running cluster, or "auto".
        shared: a folder in which all workers can write.
    """
    ray = import_ray()
    if address == "local":
        raise ValueError("--ray needs the address of a running cluster, or auto; without it, all local cores are used")
    if not work:
        return
    tasks = [task._replace(source=task.source.absolute(), target=task.target.absolute()) for task, _ in work]
    with ExitStack() as stack:
        attempts = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=shared))).absolute()
        if not ray.is_initialized():
            ray.init(address, logging_level="WARNING", log_to_driver=False)
            stack.callback(ray.shutdown)
            context = ray.data.DataContext.get_current()
            context.enable_progress_bars = context.print_on_execution_start = False
            logging.getLogger("ray.data").setLevel(logging.ERROR)
        cores = min(len(tasks), workers or max(1, int(ray.cluster_resources().get("CPU", 1))))
        blocks = min(len(tasks), max(4 * cores, len(tasks) // _MOST_IN_A_BLOCK))
        numbers = ray.data.range(len(tasks), override_num_blocks=blocks)
        arguments, pipeline = (job, [ray.put(tasks)], attempts), getattr(job.transform, "pipeline", None)
        for row in map_on_actors(numbers, _Worker, arguments, pipeline, cores, None, None).iter_rows():
            yield work[row["id"]][0], Outcome(int(row["dropped"]), str(row["failure"]), bool(row["is_cloud"]))
