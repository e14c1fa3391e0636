"""Runs tasks on a Ray cluster, whose machines all see the input and the output at the same paths."""

import logging
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..adapters.ray_pool import import_ray, map_on_actors, worker_device
from .local import Work
from .plan import Task
from .work import Job, Outcome

_MOST_IN_A_BLOCK = 64


class _Worker:
    def __init__(self, job: Job, tasks: Any) -> None:
        self._job, self._tasks = job.in_worker(1, worker_device()), import_ray().get(tasks[0])

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        # Ray runs a dead worker's block again, so an output that has appeared since the plan is the task's own.
        outcomes = [self._job.do(self._tasks[number], overwrite=True) for number in batch["id"]]
        return {
            "id": batch["id"],
            **dict(zip(Outcome._fields, map(np.array, zip(*outcomes, strict=True)), strict=True)),
        }


def run_on_ray(
    job: Job, work: list[Work], workers: int | None, address: str
) -> Generator[tuple[Task, Outcome], None, None]:
    """Each task's outcome, as it finishes. `address` is that of a running cluster, or "auto"."""
    ray = import_ray()
    if address == "local":
        raise ValueError("--ray needs the address of a running cluster, or auto; without it, all local cores are used")
    if not work:
        return
    tasks = [task._replace(source=task.source.absolute(), target=task.target.absolute()) for task, _ in work]
    with ExitStack() as stack:
        if not ray.is_initialized():
            ray.init(address, logging_level="WARNING", log_to_driver=False)
            stack.callback(ray.shutdown)
            context = ray.data.DataContext.get_current()
            context.enable_progress_bars = context.print_on_execution_start = False
            logging.getLogger("ray.data").setLevel(logging.ERROR)
        cores = workers or int(ray.cluster_resources().get("CPU", 1))
        blocks = min(len(tasks), max(4 * cores, len(tasks) // _MOST_IN_A_BLOCK))
        numbers = ray.data.range(len(tasks), override_num_blocks=blocks)
        arguments, pipeline = (job, [ray.put(tasks)]), getattr(job.transform, "pipeline", None)
        outcomes = map_on_actors(numbers, _Worker, arguments, pipeline, min(cores, len(tasks)), None, None)
        for row in outcomes.iter_rows():
            yield work[row["id"]][0], Outcome(int(row["dropped"]), str(row["failure"]), bool(row["is_cloud"]))
