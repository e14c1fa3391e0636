"""The headline jobs against `baseline.py` and fpsample, through the public call, draws included."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import fpsample
import numpy as np
import torch

import pointmorph as pm
from pointmorph.export.runtime import open_session

from . import baseline
from .timing import Job, clouds, race, ratio_row, table


def each_cloud(function: Callable[..., Any], points: Any) -> Job:
    rng = np.random.default_rng(0)
    return lambda: [function(cloud, rng) for cloud in points]


def on_threads(count: int, job: Job) -> None:
    torch.set_num_threads(count)
    job()


def main() -> None:
    table("Targets", "job", "pointmorph", "yardstick", "ratio", "target")
    wolf = pm.PointWOLF()
    for rows, count, target in [(32, 1024, 25), (256, 1024, 25), (1, 1024, 4), (1, 100_000, 12), (1, 1_000_000, 12)]:
        points = clouds(rows, count)
        times = race(partial(wolf, points if rows > 1 else points[0], 7), each_cloud(baseline.pointwolf, points))
        ratio_row(f"PointWOLF, {rows} × {count:,}", *times, target)

    points = clouds(32, 1024)
    with tempfile.TemporaryDirectory() as folder:
        session = open_session(pm.export_graph(wolf, Path(folder) / "wolf.onnx"), threads=1)
    graph = partial(session.run, None, {"points": points, "seed": pm.seeds(7, 32)})
    ratio_row("its ONNX graph, 32 × 1,024", *race(graph, each_cloud(baseline.pointwolf, points)), 10)
    times = race(partial(pm.load("conventional"), points, 7), each_cloud(baseline.conventional, points))
    ratio_row("`conventional`, 32 × 1,024", *times, 5)

    for samples, count in [(512, 1024), (4096, 100_000)]:
        cloud = clouds(1, count)[0]
        peers = [partial(fpsample.bucket_fps_kdline_sampling, cloud, samples, height) for height in range(2, 10)]
        peers += [
            partial(method, cloud, samples) for method in (fpsample.fps_sampling, fpsample.bucket_fps_kdtree_sampling)
        ]
        _, fastest = min(zip(race(*peers, rounds=3), peers, strict=True), key=lambda pair: pair[0])
        ratio_row(
            f"FPS, {samples:,} of {count:,}", *race(partial(pm.FarthestPointSample(samples), cloud, 7), fastest), 2
        )

    job = partial(wolf, clouds(256, 1024), 7)
    ratio_row("two threads, 256 × 1,024", *race(partial(on_threads, 2, job), partial(on_threads, 1, job)), 1.7)
