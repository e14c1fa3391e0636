"""The backward passes of the affine maps, the unit sphere and gathering.

An adjoint takes `wanted`, which says for each argument whether it needs a gradient; then the gradient of each result,
None for one that was not used; and then the arguments. It returns the gradients of the leading arguments, in
memory of their own, since autograd adds to them in place; or None to leave the work to the definition.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import affine
from .lanes import larger, like
from .runtime import Array, checked_row, fitted, flat, kernel, over_rows
from .sphere import inverse, length_of
from .vectors import centroid, dot, offset_at, place, plus, store, summed, triple, vector_at

Gradients = Sequence[Array | None]


@kernel()
def _moments(first: int, last: int, grad: Array, points: Array, out: Array) -> None:
    for row in range(first, last):
        pulls, cloud = grad[row], points[row]
        top = middle = bottom = total = (0.0, 0.0, 0.0)
        for i in range(len(cloud) // 3):
            pull, point = triple(0.0, vector_at(pulls, i)), triple(0.0, vector_at(cloud, i))
            top, middle = summed(top, pull[0], point), summed(middle, pull[1], point)
            bottom, total = summed(bottom, pull[2], point), summed(total, 1.0, pull)
        for line, sums in enumerate((top, middle, bottom, total)):
            store(out[row], line, sums)


def _affine_gradients(grad: Array, points: Array) -> tuple[Array, Array]:
    """Those of the matrix, [B, 3, 3], and the shift, [B, 3], of an affine map."""
    rows, count, _ = points.shape
    out = np.empty((rows, 4, 3))
    over_rows(_moments, rows, count, flat(fitted(grad, points.shape, points.dtype)), flat(points), flat(out))
    return out[:, :3], out[:, 3]


def scale_shift(wanted: Sequence[bool], grad: Array, points: Array, scale: Array | None, _: Array | None) -> Gradients:
    to_points = affine.scale_shift(grad, scale, None) if wanted[0] else None
    if not any(wanted[1:]):
        return [to_points]
    to_matrix, to_shift = _affine_gradients(grad, points)
    return to_points, to_matrix.diagonal(0, 1, 2).copy(), to_shift


def linear(wanted: Sequence[bool], grad: Array, points: Array, matrix: Array) -> Gradients:
    to_points = affine.linear(grad, matrix.swapaxes(-1, -2)) if wanted[0] else None
    return to_points, _affine_gradients(grad, points)[0] if wanted[1] else None


@kernel("reassoc", "contract")
def _pull_on_sphere(pulls: Array, cloud: Array, centre: Any) -> Any:
    """The sum of `pulls`, and that of their products with the points' offsets."""
    total, work = (0.0, 0.0, 0.0), 0.0
    for i in range(len(cloud) // 3):
        pull = triple(0.0, vector_at(pulls, i))
        total = summed(total, 1.0, pull)
        work += dot(pull, offset_at(cloud, i, centre))
    return total, work


@kernel()
def _farthest(cloud: Array, centre: Any, squares: Array, rows: Array) -> Any:
    """The radius, and the rows that set it. They share its gradient equally, as they do under torch's `amax`."""
    top, count = 0.0, 0
    for i in range(len(squares)):
        x, y, z = offset_at(cloud, i, centre)
        squares[i] = square = x * x + y * y + z * z
        top = larger(top, square)
    for i in range(len(squares)):
        if squares[i] == top:
            rows[count] = i
            count += 1
    return length_of(top), rows[:count]


@kernel()
def _unit_sphere(first: int, last: int, grad: Array, radii: Array, centres: Array, points: Array, out: Array) -> None:
    size = points.shape[1] // 3
    squares, found = np.empty(size), np.empty(size, np.int64)
    for row in range(first, last):
        cloud, target, centre = points[row], out[row], centroid(points[row])
        radius, farthest = _farthest(cloud, centre, squares, found)
        scale, (total, work) = inverse(radius), _pull_on_sphere(grad[row], cloud, centre)
        outward = (radii[row].sum() - work * scale * scale) * scale / len(farthest)
        to_centre = plus(triple(0.0, centres[row]), -scale, total)
        for i in farthest:
            to_centre = plus(to_centre, -outward, offset_at(cloud, i, centre))
        factor, share = like(out, scale), triple(out, plus((0.0, 0.0, 0.0), 1 / size, to_centre))
        place(grad[row], triple(out, (0, 0, 0)), (factor, factor, factor), share, target)
        for i in farthest:
            store(target, i, triple(out, plus(vector_at(target, i), outward, offset_at(cloud, i, centre))))


def unit_sphere(
    _: Sequence[bool], grad: Array | None, to_radius: Array | None, to_centre: Array | None, points: Array
) -> list[Array]:
    def given(values: Array | None, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
        return np.zeros(shape, dtype) if values is None else fitted(values, shape, dtype)

    rows, count, _ = points.shape
    out, small = np.empty(points.shape, points.dtype), ((rows, 3), np.dtype(np.float64))
    grads = flat(given(grad, points.shape, points.dtype)), given(to_radius, *small), given(to_centre, *small)
    over_rows(_unit_sphere, rows, 4 * count, *grads, flat(points), flat(out))
    return [out]


@kernel(inline=True)
def _add_rows(source: Array, index: Array, width: int, target: Array) -> None:
    count = len(target) // width
    for i in range(len(index)):
        start = np.uint64(width * checked_row(index[i], count))
        for column in range(width):
            target[start + np.uint64(column)] += source[width * i + column]


@kernel()
def _take(first: int, last: int, grad: Array, index: Array, width: int, out: Array) -> None:
    for row in range(first, last):
        out[row] = 0
        if width == 3:  # a constant width needs no loop
            _add_rows(grad[row], index[row], 3, out[row])
        else:
            _add_rows(grad[row], index[row], width, out[row])


def take(_: Sequence[bool], grad: Array, field: Array, index: Array) -> Gradients | None:
    if field.dtype.kind != "f" or not grad.size:
        return None
    rows, count = grad.shape[:2]
    out, index = np.empty(field.shape, field.dtype), fitted(index, (rows, count), np.int64)
    over_rows(_take, rows, grad[0].size, grad.reshape(rows, -1), index, field[0, 0].size, out.reshape(rows, -1))
    return [out]
