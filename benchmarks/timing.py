"""Timing and reporting that the benchmarks share."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from pointmorph.engine.shapes import make_shapes

Job = Callable[[], object]


def race(*jobs: Job, rounds: int = 15) -> list[float]:
    """Each job's median seconds a call. The jobs take turns, so a slow spell of the machine reaches them all."""
    calls = []
    for job in jobs:
        job()
        calls.append(max(1, int(0.03 / _seconds(job, 1))))
    samples = [[_seconds(job, count) for job, count in zip(jobs, calls, strict=True)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def sprint(*jobs: Job) -> list[float]:
    """A short `race` for large tables: seven turns of 3 ms, and fewer for a job that has used up 100 ms."""
    samples: list[list[float]] = [[_seconds(job, 1)] for job in jobs]  # the warm-up, which is left out
    for _ in range(7):
        for job, times in zip(jobs, samples, strict=True):
            if sum(times[1:]) < 0.1:
                if times[-1] < 0.003:
                    job()  # the other jobs have emptied the caches
                times.append(_seconds(job, max(1, int(0.003 / min(times)))))
    return [statistics.median(times[1:]) for times in samples]


def _seconds(job: Job, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        job()
    return (time.perf_counter() - start) / calls


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def ratio_row(job: str, ours: float, theirs: float, target: float | None = None) -> None:
    goal = [] if target is None else [f"{target}×" + ("" if theirs / ours >= target else " (missed)")]
    row(job, duration(ours), duration(theirs), f"{theirs / ours:.2f}×", *goal)


def clouds(rows: int, count: int) -> NDArray[Any]:
    """float32 shapes: ModelNet40's if POINTMORPH_DATA has them at this size, else the built-in ones."""
    if count <= 1024 and (folder := os.environ.get("POINTMORPH_DATA")):
        with h5py.File(Path(folder) / "modelnet40" / "ply_data_train0.h5") as file:
            return np.array(file["data"][:rows, :count], np.float32)
    return make_shapes(rows, count).points
