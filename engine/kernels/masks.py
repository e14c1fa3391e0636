"""Kernels that mark some of a cloud's points, and act on the marked ones."""

import numpy as np

from .grid import FAR, approach, cell_at, snap
from .rows import as_words, cut_off
from .runtime import Array, checked_row, fitted, flat, kernel, over_rows


@kernel()
def _mark_lowest(first: int, last: int, scores: Array, count: Array, out: Array) -> None:
    for row in range(first, last):
        values, marks = scores[row], out[row]
        limit, ties = cut_off(values, min(max(int(np.rint(count[row])), 0), len(values)))
        for i in range(len(values)):
            marks[i] = values[i] < limit
        for i in range(len(values) if ties else 0):
            if values[i] == limit and ties > 0:
                marks[i] = True
                ties -= 1


def mark_lowest(scores: Array, count: Array) -> Array:
    rows, size = scores.shape
    out = np.empty((rows, size), np.bool_)
    over_rows(_mark_lowest, rows, 2 * size, fitted(scores, scores.shape, np.int32), fitted(count, (rows,)), out)
    return out


@kernel()
def _mark_ball(first: int, last: int, points: Array, centre: Array, radius: Array, out: Array) -> None:
    size = out.shape[1]
    cells, squares = np.empty((3, size), np.int32), np.empty(size, np.int32)
    for row in range(first, last):
        reach = snap(points[row], cells) * radius[row]
        squares[:] = FAR
        approach(cells, squares, 0, size, cell_at(cells, checked_row(centre[row, 0], size)))
        for i in range(size):
            out[row, i] = squares[i] <= reach * reach


def mark_ball(points: Array, centre: Array, radius: Array) -> Array:
    rows, size = points.shape[:2]
    out = np.empty((rows, size), np.bool_)
    over_rows(
        _mark_ball, rows, 2 * size, flat(points), fitted(centre, (rows, 1), np.int64), fitted(radius, (rows,)), out
    )
    return out


@kernel()
def _tally(first: int, last: int, marks: Array, out: Array) -> None:
    for row in range(first, last):
        total = 0
        for i in range(marks.shape[1]):
            total += marks[row, i]
            out[row, i] = total


def tally(marks: Array) -> Array:
    out = np.empty(marks.shape, np.int64)
    over_rows(_tally, len(marks), marks.shape[1], fitted(marks, marks.shape, np.bool_), out)
    return out


@kernel()
def _marked_rows(first: int, last: int, marks: Array, places: Array, out: Array) -> None:
    found = np.zeros(marks.shape[1] + 1, np.int64)
    for row in range(first, last):
        count = 0
        for i in range(marks.shape[1]):
            found[np.uint64(count)] = i
            count += marks[row, i]
        if count == 0:
            found[0], count = 0, 1
        for i in range(places.shape[1]):
            place = places[row, i]
            out[row, i] = found[np.uint64(place if 0 <= place < count else place % count)]


def marked_rows(marks: Array, places: Array) -> Array:
    rows, size = marks.shape
    out = np.empty((rows, places.shape[1]), np.int64)
    over_rows(
        _marked_rows, rows, 2 * size, fitted(marks, marks.shape, np.bool_), fitted(places, out.shape, np.int64), out
    )
    return out


@kernel()
def _splice(first: int, last: int, donor: Array, index: Array, marks: Array, out: Array) -> None:
    size, width = donor.shape[1:]
    found = np.empty(size + 1, np.uint64)
    for row in range(first, last):
        count = 0
        for i in range(size):  # listing the marked points first spares a branch that cannot be predicted
            found[np.uint64(count)] = i
            count += marks[row, i]
        for at in found[:count]:
            source = checked_row(index[row, at], size)
            for column in range(width):
                out[row, at, column] = donor[row, source, column]


def splice(field: Array, donor: Array, index: Array, marks: Array) -> Array:
    out, shape = field.copy(), field.shape[:2]
    if out.size:
        arguments = as_words(fitted(donor, out.shape, out.dtype)), fitted(index, shape, np.int64)
        over_rows(_splice, len(out), out[0].size, *arguments, fitted(marks, shape, np.bool_), as_words(out))
    return out


def marked_share(marks: Array) -> Array:
    share: Array = marks.sum(1) / marks.shape[1]
    return share
