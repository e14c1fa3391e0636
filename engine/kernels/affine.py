"""Kernels of the affine maps, and of their action on normals."""

from typing import Any

import numpy as np

from ..constants import SMALLEST_SQUARE
from .lanes import larger, like, sincos
from .runtime import Array, fitted, flat, kernel, over_rows
from .vectors import dot, place, store, triple, vector_at

_ONES, _ZEROS = np.ones((1, 3)), np.zeros((1, 3))


@kernel("contract", inline=True)
def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel("contract", inline=True)
def carried_normal(top: Any, middle: Any, bottom: Any, normal: Any) -> Any:
    """A unit normal under the Jacobian with these three rows."""
    cofactors = _cross(middle, bottom)
    moved = dot(cofactors, normal), dot(_cross(bottom, top), normal), dot(_cross(top, middle), normal)
    square = dot(moved, moved)
    scale = like(square, 1) / np.sqrt(larger(square, like(square, SMALLEST_SQUARE)))
    scale = -scale if dot(cofactors, top) < 0 else scale
    return moved[0] * scale, moved[1] * scale, moved[2] * scale


@kernel()
def _scale_shift(first: int, last: int, points: Array, scale: Array, shift: Array, out: Array) -> None:
    zero = triple(out, (0, 0, 0))
    for row in range(first, last):
        place(points[row], zero, triple(out, scale[row % len(scale)]), triple(out, shift[row % len(shift)]), out[row])


def scale_shift(points: Array, scale: Array | None, shift: Array | None) -> Array:
    rows, out = len(points), np.empty(points.shape, points.dtype)
    scale = _ONES if scale is None else fitted(scale, (rows, 3))
    shift = _ZEROS if shift is None else fitted(shift, (rows, 3))
    over_rows(_scale_shift, rows, points.shape[1] // 2, flat(points), scale, shift, flat(out))
    return out


@kernel(inline=True)
def _exact_dot(a: Any, b: Any) -> Any:
    """Rounds as the definition does, so that a choice made after a rotation is the same in every runtime."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel()
def _linear(first: int, last: int, vectors: Array, matrix: Array, normals: bool, out: Array) -> None:
    for row in range(first, last):
        source, target, rows = vectors[row], out[row], matrix[row]
        top, middle, bottom = triple(out, rows[0]), triple(out, rows[1]), triple(out, rows[2])
        if normals:
            for i in range(len(source) // 3):
                store(target, i, carried_normal(top, middle, bottom, vector_at(source, i)))
        else:
            for i in range(len(source) // 3):
                point = vector_at(source, i)
                store(target, i, (_exact_dot(top, point), _exact_dot(middle, point), _exact_dot(bottom, point)))


def linear(points: Array, matrix: Array, normals: bool = False) -> Array:
    rows, out = len(points), np.empty(points.shape, points.dtype)
    over_rows(_linear, rows, points.shape[1], flat(points), fitted(matrix, (rows, 3, 3)), normals, flat(out))
    return out


def linear_normals(normals: Array, matrix: Array) -> Array:
    size = np.abs(matrix).max((-2, -1), keepdims=True)
    return linear(normals, matrix / np.maximum(size, SMALLEST_SQUARE), normals=True)


@kernel()
def _rotation(degrees: Array, out: Array) -> None:
    for i in range(len(degrees) // 3):
        sx, cx = sincos(degrees[3 * i] / 180)
        sy, cy = sincos(degrees[3 * i + 1] / 180)
        sz, cz = sincos(degrees[3 * i + 2] / 180)
        store(out, 3 * i, (cz * cy, cz * sy * sx - sz * cx, cz * sy * cx + sz * sx))
        store(out, 3 * i + 1, (sz * cy, sz * sy * sx + cz * cx, sz * sy * cx - cz * sx))
        store(out, 3 * i + 2, (-sy, cy * sx, cy * cx))


def rotation(degrees: Array) -> Array:
    shape = (*degrees.shape[:-1], 3)
    out = np.empty((*shape, 3))
    _rotation(fitted(degrees, shape).ravel(), out.ravel())
    return out
