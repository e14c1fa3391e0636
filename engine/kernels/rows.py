"""Kernels that choose and gather the rows of a cloud."""

import numpy as np

from .draws import fill_integers, keys_of
from .lanes import copy_run
from .runtime import Array, checked_row, fitted, kernel, over_rows
from .selection import list_marked, mark_lowest_of

_WORDS = {size: np.dtype(f"u{min(size, 8)}") for size in (1, 2, 4, 8, 16, 32)}


@kernel(inline=True)
def _copy_rows(source: Array, index: Array, width: int, target: Array) -> None:
    for i in range(len(index)):
        copy_run(source, width * checked_row(index[i], len(source)), width, target, width * i)


@kernel()
def _take(first: int, last: int, field: Array, index: Array, out: Array) -> None:
    width = field.shape[2]
    for row in range(first, last):
        source, rows, target = field[row], index[row], out[row]
        if width == 3:  # a constant width needs no call
            _copy_rows(source, rows, 3, target)
        elif width == 1:
            _copy_rows(source, rows, 1, target)
        else:
            _copy_rows(source, rows, width, target)


def as_words(field: Array) -> Array:
    """A per-point field as unsigned [B, N, C], so that one compiled loop serves every type of a size."""
    if field.ndim != 3:
        field = field.reshape(*field.shape[:2], -1)
    return field.view(_WORDS[field.itemsize])


def take(field: Array, index: Array) -> Array:
    shape = len(field), index.shape[1]
    index, out = fitted(index, shape, np.int64), np.empty(shape + field.shape[2:], field.dtype)
    if out.size:
        over_rows(_take, shape[0], out.size // shape[0], as_words(np.ascontiguousarray(field)), index, as_words(out))
    return out


@kernel()
def _thin(first: int, last: int, scores: Array, share: Array, seeds: Array, stream: int, out: Array) -> None:
    count = scores.shape[1]
    marks, places = np.empty(count, np.bool_), np.empty(count, np.int32)
    for row in range(first, last):
        kept = min(max(int(np.rint(share[row, 0] * count)), 1), count)
        mark_lowest_of(scores[row], kept, marks)
        list_marked(marks, out[row])
        index, repeats = out[row], out[row, kept:]
        fill_integers(keys_of(seeds[row], stream), kept, kept, places[: len(repeats)])
        for i in range(len(repeats)):
            repeats[i] = index[np.uint32(places[i])]


def thin(scores: Array, share: Array, seeds: Array, stream: int) -> Array:
    rows, count = scores.shape
    out = np.empty((rows, count), np.int64)
    arguments = fitted(scores, scores.shape, np.int32), fitted(share, (rows, 1)), fitted(seeds, (rows,), np.int64)
    over_rows(_thin, rows, 5 * count, *arguments, stream, out)
    return out
