"""The speed targets, on data that is already on the device, through the public call."""

import json
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import torch

import pointmorph as pm
from benchmarks.timing import duration
from pointmorph.engine.shapes import make_shapes
from pointmorph.training.folder import METRICS

from .checks import Missed


def _seconds(setting, job):
    """The median time of a call, over runs of calls that each end with a wait for the GPU."""

    def timed(calls):
        start = time.perf_counter()
        for _ in range(calls):
            job()
        if not setting.rehearsing:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    if setting.rehearsing:
        return timed(1)
    timed(3)
    calls = max(1, round(0.1 / timed(3)))
    return statistics.median(timed(calls) for _ in range(9))


def _judged(setting, met, text):
    if not met and not setting.rehearsing:
        raise Missed(text)
    return text


def _job(setting, operator, rows):
    shapes = torch.from_numpy(make_shapes(setting.sized(32, 1), setting.sized(1024, 32)).points).to(setting.device)
    points = shapes.repeat(setting.sized(rows // 32, 1), 1, 1)
    return partial(operator.to(setting.device), points, torch.arange(len(points), device=setting.device)), points


def _against_definition(setting, operator, target):
    job, _ = _job(setting, operator, 32)
    with setting.triton():
        ours = _seconds(setting, job)
    with pm.unfused():
        eager = _seconds(setting, job)
    text = f"{duration(ours)} against the definition's {duration(eager)}: {eager / ours:.1f}× (target {target}×)"
    return _judged(setting, eager / ours >= target, text)


def _replay(setting):
    job, _ = _job(setting, pm.PointWOLF(), 32)
    with setting.triton():
        seconds = _seconds(setting, setting.captured(job))
    return _judged(setting, seconds < 30e-6, f"{duration(seconds)} (target 30 µs)")


def _throughput(setting):
    job, points = _job(setting, pm.PointWOLF(), 16_384)
    with setting.triton():
        seconds = _seconds(setting, job)
    copy = _seconds(setting, partial(torch.empty_like(points).copy_, points))
    rate, bandwidth = len(points) / seconds, 2 * points.nbytes / copy
    text = f"{rate / 1e6:.3g} million clouds a second (target 20); {copy / seconds:.0%} of a copy's "
    return _judged(setting, rate >= 20e6, f"{text}{bandwidth / 1e9:.0f} GB/s")


def _modelnet40(setting, scratch):
    """Its folder, or else that of a stand-in of the same size; and which it is."""
    if (root := os.environ.get("POINTMORPH_DATA")) and (Path(root) / "modelnet40").is_dir() and not setting.rehearsing:
        return Path(root) / "modelnet40", "ModelNet40"
    shapes, folder = make_shapes(40, setting.sized(1024, 16)).points, scratch / "data"
    folder.mkdir()
    for split, size in {"train": setting.sized(9840, 40), "test": setting.sized(2468, 40)}.items():
        with h5py.File(folder / f"ply_data_{split}0.h5", "w") as file:
            file["label"] = labels = np.arange(size) % 40
            file["data"] = shapes[labels]
    return folder, "synthetic data in place of ModelNet40, which POINTMORPH_DATA does not hold"


def _epoch(setting):
    options = {"model": setting.sized("pointnet", "pointnet-small"), "points": setting.sized(1024, 16)}
    options |= {"epochs": setting.sized(5, 2), "batch_size": 32, "holdout": 0, "device": setting.device, "up": "y"}
    seconds = []
    with tempfile.TemporaryDirectory() as folder, setting.sized(setting.triton, pm.unfused)():
        data, source = _modelnet40(setting, Path(folder))
        for method in ("none", "fixed"):
            run = Path(folder) / method
            pm.train(run, data=data, method=method, quiet=True, **options)
            records = map(json.loads, (run / METRICS).read_text().splitlines()[1:])  # the first epoch warms up
            seconds.append(statistics.median(record["seconds"] for record in records))
    plain, augmented = seconds
    text = f"{duration(augmented)} against {duration(plain)}: {augmented / plain - 1:+.1%} (target 3%), on {source}"
    return _judged(setting, augmented <= 1.03 * plain, text)


def speed(setting):
    sampler = pm.FarthestPointSample(setting.sized(512, 4))
    yield "PointWOLF, 32 × 1,024, eager", partial(_against_definition, setting, pm.PointWOLF(), 10)
    yield "PointWOLF, 32 × 1,024, replayed", partial(_replay, setting)
    yield "PointWOLF, 16,384 × 1,024", partial(_throughput, setting)
    yield "FPS, 512 of 1,024, 32 clouds", partial(_against_definition, setting, sampler, 20)
    yield "a PointNet epoch with PointWOLF", partial(_epoch, setting)
