"""The kernel that tests a call's coordinates for NaN, infinity and overflow in one pass."""

from ..checks import MAX_COORDINATE
from .lanes import like
from .runtime import Array, flat_row, kernel, over_rows


@kernel()
def _check(first: int, last: int, vectors: Array) -> None:
    limit = like(vectors, MAX_COORDINATE)
    for row in range(first, last):
        values, good = flat_row(vectors, row), True
        for i in range(len(values)):
            good &= abs(values[i]) <= limit
        if not good:
            raise OverflowError


def in_range(vectors: Array) -> bool:
    """Whether contiguous `vectors`, [B, N, 3], would pass `check_values`."""
    rows, count, _ = vectors.shape
    try:
        over_rows(_check, rows, count // 4, vectors)
    except OverflowError:
        return False
    return True
