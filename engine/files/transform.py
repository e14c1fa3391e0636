"""What files and adapters need of a pipeline or an exported graph, and how fields follow points. Needs no torch."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .columns import COLOURS
from .scan import Array

_MEASUREMENTS = (*COLOURS, "alpha", "intensity", "strength", "ring")


@dataclass(frozen=True)
class Moved:
    """A batch after augmentation.

    Attributes:
        index: each point's row in the input, or -1 for a new point. None if no point changed its row, or if
            nobody asked.
        adds_points: whether any draw may hold new points.
    """

    points: Array
    normals: Array | None
    index: Array | None
    adds_points: bool


class Transform(Protocol):
    @property
    def up(self) -> str: ...

    @property
    def may_mirror(self) -> bool:
        """False only if no draw can turn a mesh inside out."""

    def with_up(self, up: str) -> "Transform": ...

    def document(self) -> dict[str, Any]:
        """The pipeline as plain data."""

    def fingerprint(self) -> str:
        """Equal for transforms that give equal results."""

    def move(self, points: Array, normals: Array | None, seeds: Array, *, indexed: bool) -> Moved:
        """Augments a batch. `indexed` says whether anything has to follow the points."""

    def in_worker(self, threads: int, device: str = "cpu") -> "Transform":
        """This transform for a worker process, which has `threads` cores to itself."""


def moved_rows(index: Array, count: int) -> Array | None:
    """`index`, [B, K], unless it leaves each of `count` points in its row."""
    if index.shape[1] != count or index[:, 0].any() or (index[:, -1] != count - 1).any():
        return index
    return None if (index[:, 1:] > index[:, :-1]).all() else index


def is_measurement(name: str) -> bool:
    return name.lower() in _MEASUREMENTS


def follow(name: str, field: Array, moved: Moved, *, labels: bool = True) -> Array:
    """A per-point field, [B, N, ...], at the output's points.

    At a new point a label is -1, for which an unsigned type widens, and all else is zero. Any single integer
    is taken for a label, unless `labels` is false or it is named like a measurement.
    """
    if moved.index is None:
        return field
    gathered = field[np.arange(len(field))[:, None], moved.index]
    is_label = labels and field.dtype.kind in "iu" and field[0, 0].size == 1 and not is_measurement(name)
    if is_label and moved.adds_points and field.dtype.kind == "u":
        gathered = gathered.astype(f"i{min(2 * field.itemsize, 8)}")
    if moved.adds_points:
        blank = np.array(-1 if is_label else "") if is_label or field.dtype.kind in "OSU" else np.zeros((), field.dtype)
        gathered[moved.index < 0] = blank
    return gathered


def move_with_gaps(transform: Transform, points: Array, normals: Array | None, seeds: Array, *, indexed: bool) -> Moved:
    """`transform.move`, for normals that are NaN where a tool could not estimate them. Those stay NaN."""
    if normals is None or np.isfinite(normals).all():
        return transform.move(points, normals, seeds, indexed=indexed)
    gaps = np.asarray(~np.isfinite(normals).all(-1))
    moved = transform.move(points, np.where(gaps[..., None], 0, normals), seeds, indexed=True)
    assert moved.normals is not None
    return replace(moved, normals=np.where(follow("", gaps, moved)[..., None], np.nan, moved.normals))
