"""The operators that PyTorch Geometric has too. It takes one cloud a call; both sides get tensors."""

from functools import partial
from typing import Any

import torch
import torch_geometric.transforms as pyg
from torch_geometric.data import Data

import pointmorph as pm

from .timing import clouds, race, row, table

PAIRS = {
    "Scale / RandomScale": (pm.Scale(isotropic=True), pyg.RandomScale((2 / 3, 1.5))),
    "Rotate / RandomRotate": (pm.Rotate(), pyg.RandomRotate(180, axis=1)),
    "Shear / RandomShear": (pm.Shear(), pyg.RandomShear(0.2)),
    "Flip / RandomFlip": (pm.Flip("x"), pyg.RandomFlip(0)),
    "Jitter / RandomJitter": (pm.Jitter(), pyg.RandomJitter(0.01)),
    "Normalize / NormalizeScale": (pm.Normalize(), pyg.NormalizeScale()),
    "RandomSample / FixedPoints": (pm.RandomSample(512), pyg.FixedPoints(512, replace=False)),
}
SIZES = [(1, 777), (48, 2048), (3, 120_000)]


def _each(transform: Any, graphs: list[Data]) -> list[Data]:
    return [transform(graph) for graph in graphs]


def main() -> None:
    table("Times faster than PyTorch Geometric", "operators", *(f"{rows} × {count:,}" for rows, count in SIZES))
    batches = [torch.from_numpy(clouds(*size)) for size in SIZES]
    for name, (ours, theirs) in PAIRS.items():
        times = [race(partial(ours, b, 7), partial(_each, theirs, [Data(pos=cloud) for cloud in b])) for b in batches]
        row(name, *(f"{peer / own:.1f}×" for own, peer in times))
