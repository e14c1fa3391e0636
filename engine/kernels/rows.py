"""Kernels that choose and gather the rows of a cloud."""

import numpy as np

from ..constants import WORD
from .draws import keys_of, unit_at
from .runtime import Array, checked_row, fitted, kernel, over_rows


@kernel()
def _take(first: int, last: int, field: Array, index: Array, out: Array) -> None:
    count, width = field.shape[1:]
    for row in range(first, last):
        source, target = field[row].reshape(-1), out[row].reshape(-1)
        for i in range(index.shape[1]):
            at = checked_row(index[row, i], count)
            if width == 3:
                for column in range(3):  # unrolled
                    target[3 * i + column] = source[3 * at + column]
            else:
                for column in range(width):
                    out[row, i, column] = field[row, at, column]


def as_words(field: Array) -> Array:
    """A per-point field as unsigned [B, N, C], so that one compiled loop serves every type of a size."""
    return field.reshape(*field.shape[:2], -1).view(f"u{min(field.itemsize, 8)}")


def take(field: Array, index: Array) -> Array:
    rows, _, *rest = field.shape
    index = fitted(index, (rows, index.shape[1]), np.int64)
    out = np.empty((*index.shape, *rest), field.dtype)
    if out.size:
        over_rows(_take, rows, out[0].size, as_words(field), index, as_words(out))
    return out


@kernel()
def _count_up_to(scores: Array, limit: np.int32) -> int:
    count = np.int32(0)
    for i in range(len(scores)):
        count = np.int32(count + (scores[i] <= limit))
    return int(count)


@kernel()
def cut_off(scores: Array, count: int) -> tuple[int, int]:
    """A limit, and a number of ties: the lowest `count` scores are those below it, and so many that equal it."""
    low, high, below = -WORD, WORD - 1, 0
    while low < high:  # a bisection, in which each count is one vectorised pass
        middle = (low + high) >> 1
        reached = _count_up_to(scores, np.int32(middle))
        if reached > count:
            high = middle
        else:
            low, below = middle + 1, reached
            if reached == count:
                break
    return low, count - below


@kernel()
def _thin(first: int, last: int, scores: Array, share: Array, seeds: Array, stream: int, out: Array) -> None:
    count = scores.shape[1]
    for row in range(first, last):
        values, index = scores[row], out[row]
        kept = min(max(int(np.rint(share[row, 0] * count)), 1), count)
        (low, ties), filled = cut_off(values, kept), 0
        for i in range(count):
            index[np.uint64(filled)] = i
            tie = (values[i] == low) & (ties > 0)
            filled += (values[i] < low) | tie
            ties -= tie
        keys = keys_of(seeds[row], stream)
        for i in range(kept, count):
            index[i] = index[np.uint64(unit_at(keys, i) * kept)]


def thin(scores: Array, share: Array, seeds: Array, stream: int) -> Array:
    rows, count = scores.shape
    out = np.empty((rows, count), np.int64)
    arguments = fitted(scores, scores.shape, np.int32), fitted(share, (rows, 1)), fitted(seeds, (rows,), np.int64)
    over_rows(_thin, rows, 5 * count, *arguments, stream, out)
    return out
