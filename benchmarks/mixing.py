"""The mixers' times, and their matching against SciPy's exact assignment. Times are the process's CPU time, at best."""

import time
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import pointmorph as pm

from . import baseline
from .timing import Job, clouds, duration, row, table

_PAIRS = 16


def least_time(job: Job, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def speeds() -> None:
    points, rng = clouds(32, 1024), np.random.default_rng(0)
    cloud = pm.Cloud(points, target=np.eye(40, dtype=np.float32)[:32])
    yardstick = least_time(lambda: [baseline.pointwolf(each, rng) for each in points], 30) / 32
    table("Mixers, 32 × 1,024 points with soft labels", "job", "a cloud", "times faster than the baseline's PointWOLF")
    row("`baseline.py`'s PointWOLF", duration(yardstick), "1×")
    mixers = [pm.RSMix(), pm.RSMix(shape="ball"), pm.PointCutMix(), pm.PointCutMix(shape="nearest"), pm.PointMixup()]
    for name, mixer in [*((repr(mixer), mixer) for mixer in mixers), ("wolfmix", pm.load("wolfmix"))]:
        seconds = least_time(partial(mixer, cloud, 7), 60) / 32
        row(f"`{name}`", duration(seconds), f"{yardstick / seconds:.3g}×")
    scans = clouds(2, 120_000)
    for mixer in (pm.RSMix(), pm.PointMixup()):
        row(f"`{mixer!r}`, 2 × 120,000", duration(least_time(partial(mixer, scans, 7), 5) / 2), "")


def _exact(points: NDArray[Any], others: NDArray[Any], metric: str) -> NDArray[Any]:
    return np.stack([linear_sum_assignment(cdist(*pair, metric))[1] for pair in zip(points, others, strict=True)])


def _lengths(points: NDArray[Any], others: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    return np.linalg.norm(points - pm.primitives.take(others, rows), axis=2)


def costs() -> None:
    columns = "points", "matching", "a pair", "squared distance", "its worst pair", "distance"
    table(f"The matching's cost over the least possible, for {_PAIRS} pairs of shapes", *columns)
    for count in (256, 1024):
        pairs = np.split(clouds(2 * _PAIRS, count), 2)
        start = time.process_time()
        least_squares = np.square(_lengths(*pairs, _exact(*pairs, "sqeuclidean"))).sum(1)
        row(f"{count:,}", "SciPy", duration((time.process_time() - start) / _PAIRS), "1", "1", "")
        least_lengths = _lengths(*pairs, _exact(*pairs, "euclidean")).sum(1)
        for sweeps in (4, 8, 16, 32):
            job = partial(pm.primitives.matching, *pairs, pm.primitives.matching_plan(sweeps))
            lengths = _lengths(*pairs, job())
            squares = np.square(lengths).sum(1) / least_squares
            ratios = squares.mean(), squares.max(), (lengths.sum(1) / least_lengths).mean()
            seconds = least_time(job, 20) / _PAIRS
            row(f"{count:,}", f"{sweeps} sweeps", duration(seconds), *(f"{ratio:.3f}" for ratio in ratios))


def main() -> None:
    speeds()
    costs()
