"""Small training runs."""

import json
import os

import numpy as np

import pointmorph as pm
from tests.clouds import blobs

SMALL = {"data": "shapes", "model": "pointnet-small", "points": 32, "epochs": 3, "per_class": 12, "batch_size": 12}


def train(out, **settings):
    return pm.train(out, quiet=True, **SMALL | settings)


def history(out):
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


def one_thread():
    """The environment of a process that computes as the tests' own does."""
    return os.environ | {"OMP_NUM_THREADS": "1"}


def write_two_classes(folder, count, seed=0):
    for n in range(count):
        (folder / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
        np.save(folder / "ab"[n % 2] / f"{n}.npy", blobs(1, 9, n + seed)[0])
