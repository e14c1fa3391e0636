"""Augments a batch whose per-point fields have any names, as tensors on any device or as arrays."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..engine.cloud import Cloud
from ..engine.files.columns import find_unit_columns
from ..engine.files.layout import NORMAL_NAMES
from ..engine.files.transform import Moved, follow, is_measurement
from ..engine.files.writing import as_numpy
from ..engine.operator import Operator

Fields = dict[Any, Any]
"""Values for each point, by name or by place in a tuple. The points come first."""

_SAMPLED_POINTS = 64


class Place(NamedTuple):
    """Three columns of a field."""

    key: Hashable
    column: int


def find_normals(fields: Fields) -> Place | None:
    """A field named as normals; or else unit vectors after x, y and z, or in a field that has no name."""
    first, *others = fields
    points = fields[first]
    for key in others:
        if key in NORMAL_NAMES and fields[key].shape == (*points.shape[:-1], 3):
            return Place(key, 0)
    if points.shape[-1] >= 6 and (column := _unit_column(points[..., 3:], points)) is not None:
        return Place(first, 3 + column)
    for key in others:
        fits = isinstance(key, int) and fields[key].shape == (*points.shape[:-1], 3)
        if fits and _unit_column(fields[key], points) == 0:
            return Place(key, 0)
    return None


def _unit_column(values: Any, points: Any) -> int | None:
    step = max(1, values.shape[-2] // _SAMPLED_POINTS)
    sample = as_numpy(values[..., ::step, :])
    return find_unit_columns(sample, as_numpy(points[..., ::step, :3])) if sample.dtype.kind == "f" else None


def augment_fields(
    pipeline: Operator, fields: Fields, normals: Place | None, labels: Fields, seeds: Any, *, indexed: bool = False
) -> tuple[Fields, Any]:
    """The fields of a batch, each [B, N, ...], after `pipeline`; and each point's source row, if anything needs it.

    Args:
        labels: those that the pipeline reads, by their names in a `Cloud`.
    """
    first = next(iter(fields))
    points = fields[first]
    if len(fields) == 1 and points.shape[-1] <= 3 and not (indexed or labels):
        return {first: pipeline(points, seeds)}, None
    cloud = _run(pipeline, fields, normals, labels, seeds)
    return _assembled(fields, normals, cloud, cloud.index, _follow), cloud.index


def mix_fields(
    pipeline: Operator, fields: Fields, normals: Place | None, labels: Fields, seeds: Any
) -> tuple[Fields, Any]:
    """`augment_fields` for a pipeline that mixes. Gives the fields, and the mixed target if `labels` has one."""
    points = next(iter(fields.values()))
    rows, count = points.shape[:2]
    # `index` does not reach into other clouds, so each point carries its place in the batch. New points get 0.
    places: Any = np.arange(1, rows * count + 1).reshape(rows, count)
    places = torch.from_numpy(places).to(points.device) if isinstance(points, Tensor) else places
    cloud = _run(pipeline, fields, normals, labels | {"features": places}, seeds)
    return _assembled(fields, normals, cloud, cloud.features - 1, _follow_across), cloud.target


def _vector_places(fields: Fields, normals: Place | None) -> list[Place]:
    return [Place(next(iter(fields)), 0), *([normals] if normals else [])]


def _run(pipeline: Operator, fields: Fields, normals: Place | None, others: Fields, seeds: Any) -> Any:
    shape = next(iter(fields.values())).shape
    if shape[-2] == 3 < 9 < shape[-1]:
        raise ValueError(f"points of shape {list(shape)} look channels-first, so swap the last two axes")
    vectors = (fields[key][..., column : column + 3] for key, column in _vector_places(fields, normals))
    return pipeline(Cloud(*vectors, **others), seeds)


def _assembled(fields: Fields, normals: Place | None, cloud: Any, index: Any, gather: Callable[..., Any]) -> Fields:
    """`fields` with the points and normals of `cloud`, and all else as `gather` finds it by `index`."""
    places = _vector_places(fields, normals)
    results = {key: vectors for (key, _), vectors in zip(places, cloud, strict=False) if fields[key].shape[-1] == 3}
    adds_points = len(results) < len(fields) and bool((index < 0).any())
    moved = {
        key: results[key] if key in results else gather(key, values, index, adds_points)
        for key, values in fields.items()
    }
    for (key, column), vectors in zip(places, cloud, strict=False):
        if key not in results:
            moved[key][..., column : column + 3] = vectors
    return moved


def _follow_across(key: Hashable, field: Any, index: Any, adds_points: bool) -> Any:
    """`_follow` for an `index` that counts through the whole batch."""
    channels = field.shape[2:]
    return _follow(key, field.reshape(1, -1, *channels), index.reshape(1, -1), adds_points).reshape(
        *index.shape, *channels
    )


def _follow(key: Hashable, field: Any, index: Any, adds_points: bool) -> Any:
    """A new array or tensor of the field at the output's points."""
    if not isinstance(field, Tensor):
        return follow(str(key), field, Moved(field, None, as_numpy(index), adds_points))
    index = torch.as_tensor(index, device=field.device)
    gathered = field[torch.arange(len(field), device=field.device)[:, None], index]
    if adds_points:
        is_integer = not (field.is_floating_point() or field.dtype == torch.bool)
        is_label = is_integer and field[0, 0].numel() == 1 and not is_measurement(str(key))
        gathered = gathered.long() if is_label and not field.dtype.is_signed else gathered
        gathered[index < 0] = -1 if is_label else 0
    return gathered


def stacked(values: list[Any]) -> Any:
    return torch.stack(values) if isinstance(values[0], Tensor) else np.stack(values)


def joined(values: list[Any]) -> Any:
    return torch.cat(values) if isinstance(values[0], Tensor) else np.concatenate(values)
