"""Takes the per-point fields out of whatever a data set gives, and puts new ones in their place."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from ..engine.files.layout import POINT_NAMES
from .fields import Fields

ARRAYS = (Tensor, np.ndarray)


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
        items = dict(zip(getattr(sample, "_fields", range(len(sample))), sample, strict=True))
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
