"""The array forms of the mixers' small steps, for which NumPy is fast enough."""

import numpy as np

from ..checks import check_class_numbers
from .draws import integers
from .runtime import Array


def other_rows(seeds: Array, stream: int) -> Array:
    count = len(seeds)
    rows: Array = (np.arange(1, count + 1) + integers(seeds, 1, count - 1, stream)[:, 0]) % count
    return rows


def soft_targets(target: Array, classes: int, model: Array) -> Array:
    if target.dtype.kind == "f":
        return target
    check_class_numbers(target, classes)
    rows: Array = (target[:, None] == np.arange(classes)).astype(model.dtype)
    return rows


def interpolated(start: Array, end: Array, weight: Array) -> Array:
    result: Array = start + weight.astype(start.dtype).reshape(-1, *[1] * (start.ndim - 1)) * (end - start)
    return result
