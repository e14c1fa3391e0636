"""A quick test of a call's coordinates for NaN, infinity and overflow: the sum of their squares shows all three."""

from contextvars import ContextVar
from typing import Any

from ..checks import MAX_COORDINATE
from .lanes import like
from .runtime import Array, flat_row, kernel, over_rows

checking = ContextVar("checking", default=False)
"""Whether `scale_shift` is to test its points as it reads them. A pass of their own would add half to its time."""


@kernel(inline=True)
def vouches(squares: Any) -> Any:
    """Whether coordinates with this sum of squares are certainly in range.

    If not, a loop raises OverflowError as its very last step: Numba never frees an array that is in use at a `raise`.
    """
    return squares < MAX_COORDINATE**2 / 2


@kernel("reassoc", "contract")
def _check(first: int, last: int, vectors: Array) -> None:
    sound = True
    for row in range(first, last):
        values, squares = flat_row(vectors, row), like(vectors, 0)
        for i in range(len(values)):
            squares += values[i] * values[i]
        sound &= vouches(squares)
    if not sound:
        raise OverflowError


def surely_in_range(vectors: Array) -> bool:
    """Whether contiguous `vectors`, [B, N, 3], can be spared `check_values`."""
    rows, count, _ = vectors.shape
    try:
        over_rows(_check, rows, count // 4, vectors)
    except OverflowError:
        return False
    return True
