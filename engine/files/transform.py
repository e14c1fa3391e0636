"""What files and adapters need of a pipeline or an exported graph, and how fields follow points. Needs no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .columns import COLOURS, exactly
from .scan import Array

_MEASUREMENTS = (*COLOURS, "alpha", "intensity", "strength", "ring")
_LABEL_NAMES = {"target": ("target", "label"), "labels": ("labels", "pid", "label", "seg", "segment")}

Beside = Mapping[str, Array] | None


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

    @property
    def mixes(self) -> bool:
        """Whether a cloud's result depends on the others in its batch."""

    def with_up(self, up: str) -> "Transform": ...

    def document(self) -> dict[str, Any]:
        """The pipeline as plain data."""

    def move(
        self, points: Array, normals: Array | None, seeds: Array, *, indexed: bool, beside: Beside = None
    ) -> Moved:
        """Augments a batch.

        Args:
            indexed: whether anything has to follow the points.
            beside: the batch's other arrays, among which a pipeline that reads labels finds them.
        """


class PortableTransform(Transform, Protocol):
    """One that a run over many files can record, and send to its workers."""

    def with_up(self, up: str) -> "PortableTransform": ...

    def fingerprint(self) -> str:
        """Equal for transforms that give equal results."""

    def in_worker(self, device: str = "cpu") -> "PortableTransform":
        """This transform for a worker process. It keeps to one thread, for OpenMP would hang after a fork."""


def check_fit_for_files(transform: Transform) -> None:
    """Raises ValueError for a pipeline that mixes clouds."""
    if transform.mixes:
        raise ValueError(
            "this pipeline mixes the clouds of a batch, and their labels, so it cannot augment a file or a Scan. "
            "Call it on batches, [B, N, 3], as you train"
        )


def find_labels(needed: Iterable[str], beside: Beside, points: Array) -> dict[str, Array]:
    """The `target` of each cloud and the `labels` of each point, as far as they are needed."""
    found, arrays = {}, {name.lower(): values for name, values in (beside or {}).items()}
    for field in needed:
        shape, names = points.shape[: 1 if field == "target" else 2], _LABEL_NAMES.get(field, (field,))
        fitting = [arrays[name] for name in names if name in arrays and arrays[name].shape in (shape, (*shape, 1))]
        if not fitting or (labels := exactly(fitting[0], np.int64)) is None:
            each = "cloud" if field == "target" else "point"
            raise ValueError(f"this pipeline needs a whole number for each {each}, named {' or '.join(names)}")
        found[field] = labels.reshape(shape)
    return found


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


def move_with_gaps(
    transform: Transform, points: Array, normals: Array | None, seeds: Array, *, indexed: bool, beside: Beside
) -> Moved:
    """`transform.move`, for normals that are NaN where a tool could not estimate them. Those stay NaN."""
    if normals is None or np.isfinite(normals).all():
        return transform.move(points, normals, seeds, indexed=indexed, beside=beside)
    gaps = np.asarray(~np.isfinite(normals).all(-1))
    moved = transform.move(points, np.where(gaps[..., None], 0, normals), seeds, indexed=True, beside=beside)
    assert moved.normals is not None
    return replace(moved, normals=np.where(follow("", gaps, moved)[..., None], np.nan, moved.normals))
