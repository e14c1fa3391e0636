"""Takes the per-point fields out of whatever a data set gives, and puts new ones in their place."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..engine.files.layout import POINT_NAMES
from ..engine.files.transform import find_labels
from ..engine.files.writing import as_numpy
from .fields import Fields, find_normals

ARRAYS = (Tensor, np.ndarray)
_TARGET_NAMES = ("target", "label", "labels", "y")


def is_list_of_samples(data: Any) -> bool:
    """Whether a list holds several samples or clouds, and not the parts of one, as a loader's lists do."""
    if not isinstance(data, list) or not data:
        return False
    if not isinstance(first := data[0], ARRAYS):
        return True
    if not all(isinstance(item, ARRAYS) and item.ndim == 2 and item.shape[1:] == first.shape[1:] for item in data):
        return False
    if any(len(item) != len(first) for item in data):
        return True
    normals = find_normals(_items(data))
    return _is_float(data[-1]) and (normals is None or normals.key == 0)


def _is_float(values: Any) -> bool:
    return bool(values.is_floating_point() if isinstance(values, Tensor) else np.asarray(values).dtype.kind == "f")


def _items(sample: Any) -> Fields:
    if isinstance(sample, tuple | list):
        return dict(zip(getattr(sample, "_fields", range(len(sample))), sample, strict=True))
    return {} if isinstance(sample, ARRAYS) else dict(sample.items())


def labels_of(sample: Any, needed: Iterable[str], points: Any) -> Fields:
    """The `target` and `labels` that a pipeline needs, as for a batch, and of the same kind as `points`.

    They are found by name. A tuple's integers and `y` count as either, by their shape.
    """
    batch = points[None] if points.ndim == 2 else points
    beside: Fields = {}
    for key, item in _items(sample).items():
        if isinstance(item, (*ARRAYS, int, np.integer)) and not _is_float(item):
            values = as_numpy(item)[None] if points.ndim == 2 else as_numpy(item)
            by_shape = "labels" if values.shape[:2] == batch.shape[:2] else "target"
            beside.setdefault(by_shape if isinstance(key, int) or key == "y" else str(key), values)
    found = find_labels(needed, beside, batch)
    if isinstance(points, Tensor):
        return {name: torch.tensor(values, device=points.device) for name, values in found.items()}
    return found


def target_of(batch: Any, fields: Fields) -> Fields:
    """The target of a collated batch under its key, for a mixer; or nothing, if there are only per-point `fields`.

    It is found by name, or is a tuple's first array with a value for each cloud.
    """
    rows = len(next(iter(fields.values())))
    per_cloud = {
        key: item
        for key, item in _items(batch).items()
        if key not in fields and isinstance(item, ARRAYS) and item.shape[:1] == (rows,)
    }
    for key, item in per_cloud.items():
        if isinstance(key, int) or key in _TARGET_NAMES:
            return {key: item[:, 0] if item.shape[1:] == (1,) and not _is_float(item) else item}
    if per_cloud:
        raise ValueError(
            f"this pipeline mixes targets, but cannot tell which of {', '.join(map(str, per_cloud))} holds them; "
            f"name it one of {', '.join(_TARGET_NAMES)}"
        )
    return {}


def fields_of(sample: Any) -> Fields:
    """The points of a sample or a batch, then every other array in it that has a value for each point.

    In a tuple or list the points are the first item, and in a dictionary they have one of the usual names.
    """
    first: Hashable
    items: Fields
    if isinstance(sample, ARRAYS):
        items, first = {0: sample}, 0
    elif isinstance(sample, Mapping):
        first, items = next((name for name in POINT_NAMES if name in sample), None), dict(sample)
        if first is None:
            raise ValueError(f"the points must be named one of {', '.join(POINT_NAMES)}; the keys are {list(sample)}")
        if "index_valid_keys" in sample:  # Pointcept's list of what follows the points
            items = {key: sample[key] for key in (first, *sample["index_valid_keys"]) if key in sample}
    elif isinstance(sample, tuple | list) and sample:
        items = _items(sample)
        first = next(iter(items))
    else:
        raise TypeError(f"a sample must be an array, a tuple, a dictionary or a graph, got {type(sample).__name__}")
    points = items[first]
    if not isinstance(points, ARRAYS) or points.ndim not in (2, 3):
        found = list(points.shape) if isinstance(points, ARRAYS) else type(points).__name__
        raise TypeError(f"a sample's points must be a tensor or an array, [N, 3] or [B, N, 3], got {found}")
    leading = points.shape[:-1]
    fields = {first: points}
    for key, values in items.items():
        if isinstance(values, ARRAYS) and values.shape[: len(leading)] == leading:
            fields[key] = values
    return fields


def with_fields(sample: Any, fields: Fields) -> Any:
    """A sample of the same kind, with `fields` in place of its own."""
    if isinstance(sample, ARRAYS):
        return fields[0]
    if isinstance(sample, dict):
        result = copy.copy(sample)
        result.update(fields)
        return result
    if isinstance(sample, Mapping):
        return {**sample, **fields}
    if hasattr(sample, "_replace"):
        return sample._replace(**fields)
    return type(sample)([fields.get(place, item) for place, item in enumerate(sample)])
