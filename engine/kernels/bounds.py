"""The kernel that tests a call's coordinates for NaN, infinity and overflow in one pass."""

import numpy as np

from ..checks import MAX_COORDINATE
from .lanes import like
from .runtime import Array, kernel, over_rows


@kernel()
def _in_range(first: int, last: int, values: Array, out: Array) -> None:
    limit = like(values, MAX_COORDINATE)
    for row in range(first, last):
        good = True
        for i in range(values.shape[1]):
            good &= abs(values[row, i]) <= limit
        if not good:
            out[0] = False


def in_range(vectors: Array) -> bool:
    """Whether contiguous `vectors`, [B, N, 3], would pass `check_values`."""
    rows, count, width = vectors.shape
    out = np.array([True])
    over_rows(_in_range, rows, count // 4, vectors.reshape(rows, count * width), out)
    return bool(out[0])
