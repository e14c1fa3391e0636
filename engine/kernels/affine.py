"""Kernels of the affine maps, and of their action on normals."""

from typing import Any

import numpy as np

from ..constants import SMALLEST_SQUARE
from .bounds import checking, vouches
from .lanes import larger, like, sincos
from .runtime import Array, fitted, flat_row, kernel, launch, over_rows
from .vectors import dot, place, plus, store, triple, vector_at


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


@kernel(inline=True)
def _for_row(model: Any, values: Array | None, row: int, otherwise: int) -> Any:
    """A row of `values`, [B, 3 or 1]."""
    if values is None:
        return triple(model, (otherwise, otherwise, otherwise))
    given = values[row]
    return triple(model, (given[0], given[len(given) // 2], given[-1]))


@kernel()
def _scale_shift(
    first: int, last: int, points: Array, scale: Array | None, shift: Array | None, check: bool, out: Array
) -> None:
    sound = True
    for row in range(first, last):
        factors, shifts = _for_row(out, scale, row, 1), _for_row(out, shift, row, 0)
        squares = place(flat_row(points, row), triple(out, (0, 0, 0)), factors, shifts, flat_row(out, row))
        sound &= vouches(squares)
    if check and not sound:
        raise OverflowError


def scale_shift(points: Array, scale: Array | None, shift: Array | None) -> Array:
    rows, count, _ = shape = points.shape
    out = np.empty(shape, points.dtype)
    if scale is not None:
        scale = fitted(scale, (rows, 1) if scale.shape == (rows, 1) else (rows, 3))
    if shift is not None:
        shift = fitted(shift, (rows, 3))
    over_rows(_scale_shift, rows, count // 2, points, scale, shift, checking.get(), out)
    return out


@kernel(inline=True)
def _exact_dot(a: Any, b: Any) -> Any:
    """Rounds as the definition does, so that a choice made after a rotation is the same in every runtime."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel(inline=True)
def _divided(model: Any, vector: Any, size: float) -> Any:
    return triple(model, (vector[0] / size, vector[1] / size, vector[2] / size))


@kernel()
def _linear(first: int, last: int, vectors: Array, matrix: Array, normals: bool, out: Array) -> None:
    for row in range(first, last):
        source, target, rows = flat_row(vectors, row), flat_row(out, row), matrix[row]
        if normals:
            size = SMALLEST_SQUARE
            for entry in rows.flat:
                size = max(size, abs(entry))
            top, middle, bottom = (
                _divided(out, rows[0], size),
                _divided(out, rows[1], size),
                _divided(out, rows[2], size),
            )
            for i in range(len(source) // 3):
                store(target, i, carried_normal(top, middle, bottom, vector_at(source, i)))
        else:
            top, middle, bottom = triple(out, rows[0]), triple(out, rows[1]), triple(out, rows[2])
            for i in range(len(source) // 3):
                point = vector_at(source, i)
                store(target, i, (_exact_dot(top, point), _exact_dot(middle, point), _exact_dot(bottom, point)))


def linear(points: Array, matrix: Array, normals: bool = False) -> Array:
    rows, count, _ = shape = points.shape
    out = np.empty(shape, points.dtype)
    over_rows(_linear, rows, count, points, fitted(matrix, (rows, 3, 3)), normals, out)
    return out


def linear_normals(normals: Array, matrix: Array) -> Array:
    return linear(normals, matrix, True)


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
    launch(_rotation, fitted(degrees, shape).ravel(), out.ravel())
    return out


@kernel()
def _scale_then_turn(log_scale: Array, radians: Array, axis: int, out: Array) -> None:
    i, j = (axis + 1) % 3, (axis + 2) % 3
    for row in range(len(out)):
        sin, cos = sincos(radians[row] / np.pi)
        for column, entries in ((axis, (1.0, 0.0, 0.0)), (i, (0.0, cos, sin)), (j, (0.0, -sin, cos))):
            scale = np.exp(log_scale[row, column])
            out[row, axis, column], out[row, i, column], out[row, j, column] = plus((0.0, 0.0, 0.0), scale, entries)


def scale_then_turn(log_scale: Array, radians: Array, axis: int) -> Array:
    out = np.empty((rows := len(log_scale), 3, 3))
    launch(_scale_then_turn, fitted(log_scale, (rows, 3)), fitted(radians, (rows,)), axis % 3, out)
    return out


@kernel()
def _dense(inputs: Array, weight: Array, bias: Array, rectify: bool, out: Array) -> None:
    for row in range(len(out)):
        for column in range(len(bias)):
            total = 0.0
            for i in range(len(weight)):
                total += inputs[row, i] * weight[i, column]
            total += bias[column]
            out[row, column] = 0.0 if rectify and total < 0 else total


def dense(inputs: Array, weight: Array, bias: Array, rectify: bool) -> Array:
    (width, columns), rows = weight.shape, len(inputs)
    out = np.empty((rows, columns))
    launch(_dense, fitted(inputs, (rows, width)), weight, fitted(bias, (columns,), bias.dtype), rectify, out)
    return out
