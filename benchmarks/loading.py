"""One DataLoader epoch of ModelNet40's training set with PointWOLF, on one core."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

import pointmorph as pm

from . import baseline
from .timing import clouds, race, ratio_row, table

_SHAPES = 9843


class Shapes(Dataset[Any]):
    def __init__(self, points: Any, transform: Any = None) -> None:
        self.points, self.labels, self.transform = points, np.arange(len(points)) % 40, transform

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: int) -> Any:
        points = self.points[index]
        return self.transform(points) if self.transform else points, self.labels[index]


def epoch(dataset: Dataset[Any], on_batch: Any = None) -> None:
    for batch in DataLoader(dataset, 32, shuffle=True):
        if on_batch:
            on_batch(batch)


def main() -> None:
    torch.set_num_threads(1)
    if folder := os.environ.get("POINTMORPH_DATA"):
        files = sorted(Path(folder, "modelnet40").glob("ply_data_train*.h5"))
        points = np.concatenate([pm.read(path).points for path in files]).astype(np.float32)
    else:
        points = clouds(_SHAPES, 1024)
    wolf = pm.PointWOLF()
    theirs, *ours = race(
        partial(epoch, Shapes(points, partial(baseline.pointwolf, rng=np.random.default_rng(0)))),
        partial(epoch, pm.AugmentedDataset(Shapes(points), wolf, seed=7)),
        partial(epoch, Shapes(points), pm.Augment(wolf)),
        partial(epoch, Shapes(points, wolf)),
        rounds=3,
    )
    table(
        f"An epoch of {len(points):,} × 1,024 points in batches of 32",
        "job",
        "pointmorph",
        "baseline",
        "ratio",
        "target",
    )
    ratio_row("`AugmentedDataset`, per batch", ours[0], theirs, 10)
    ratio_row("`Augment` on each collated batch", ours[1], theirs, 10)
    ratio_row("a pipeline per sample", ours[2], theirs)
