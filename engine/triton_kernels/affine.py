"""Kernels of the affine maps, and of their action on normals."""

import math

import torch
import triton.language as tl
from torch import Tensor

from .. import constants
from .runtime import TILE, Pointer, Vector, fitted, inline, kernel, program_number, sizes_of, tile_of, tiles
from .vectors import (
    cast,
    cross,
    dot,
    largest,
    load,
    load_matrix,
    load_one,
    mapped,
    plus,
    reciprocal,
    root,
    scaled,
    store,
    times,
)

_SMALLEST_SQUARE = tl.constexpr(constants.SMALLEST_SQUARE)
_RADIANS = tl.constexpr(math.pi / 180)
_ROTATIONS = 128


@inline
def carried_normal(jacobian: Vector, normal: Vector) -> Vector:
    """A unit normal under the inverse transpose of `jacobian`."""
    top, middle, bottom = jacobian
    first = cross(middle, bottom)
    moved = mapped((first, cross(bottom, top), cross(top, middle)), normal)
    scale = reciprocal(root(tl.maximum(dot(moved, moved), _SMALLEST_SQUARE)))
    return scaled(moved, tl.where(dot(first, top) < 0, -scale, scale))


@kernel()
def _scale_shift(
    base: tl.int64, points: Pointer, out: Pointer, count: tl.int32,
    scale: Pointer, scale_row: tl.int64, scale_axis: tl.int64,
    shift: Pointer, shift_row: tl.int64, shift_axis: tl.int64,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    row, index = tile_of(base, count, BLOCK)
    at = (row * count + index) * 3
    point = load(points + at, index < count)
    if scale is not None:
        point = times(point, load_one(scale + row * scale_row, scale_axis, out.dtype.element_ty))
    if shift is not None:
        point = plus(point, load_one(shift + row * shift_row, shift_axis, out.dtype.element_ty))
    store(out + at, point, index < count)


def _strided(values: Tensor | None, rows: int) -> tuple[Tensor | int | None, ...]:
    return (None, 0, 0) if values is None else (values, *fitted(values, rows, 3).stride())


def scale_shift(points: Tensor, scale: Tensor | None, shift: Tensor | None) -> Tensor:
    (rows, count), out = sizes_of(points), points.new_empty(points.shape)
    maps = *_strided(scale, rows), *_strided(shift, rows)
    _scale_shift(rows * tiles(count, TILE), points.contiguous(), out, count, *maps, TILE)
    return out


@kernel()
def _linear(
    base: tl.int64, vectors: Pointer, out: Pointer, count: tl.int32, matrices: Pointer,
    NORMALS: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    dtype: tl.constexpr = out.dtype.element_ty
    row, index = tile_of(base, count, BLOCK)
    at = (row * count + index) * 3
    vector = load(vectors + at, index < count)
    if NORMALS:
        top, middle, bottom = load_matrix(matrices + row * 9, tl.float64)
        shrink = 1 / tl.maximum(largest((largest(top), largest(middle), largest(bottom))), _SMALLEST_SQUARE)
        top, middle, bottom = scaled(top, shrink), scaled(middle, shrink), scaled(bottom, shrink)
        vector = carried_normal((cast(top, dtype), cast(middle, dtype), cast(bottom, dtype)), vector)
    else:
        vector = mapped(load_matrix(matrices + row * 9, dtype), vector)
    store(out + at, vector, index < count)


def linear(points: Tensor, matrix: Tensor, normals: bool = False) -> Tensor:
    (rows, count), out = sizes_of(points), points.new_empty(points.shape)
    matrix = fitted(matrix, rows, 3, 3).contiguous()
    _linear(rows * tiles(count, TILE), points.contiguous(), out, count, matrix, normals, TILE)
    return out


def linear_normals(normals: Tensor, matrix: Tensor) -> Tensor:
    return linear(normals, matrix, normals=True)


@kernel()
def _rotation(
    base: tl.int64, degrees: Pointer, out: Pointer, count: tl.int64, stride: tl.int64, axis_stride: tl.int64,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    index = program_number(base) * BLOCK + tl.arange(0, BLOCK)
    x, y, z = load_one(degrees + tl.minimum(index, count - 1) * stride, axis_stride, tl.float64)
    x, y, z = x * _RADIANS, y * _RADIANS, z * _RADIANS
    sx, sy, sz, cx, cy, cz = tl.sin(x), tl.sin(y), tl.sin(z), tl.cos(x), tl.cos(y), tl.cos(z)
    sysx, sycx = sy * sx, sy * cx
    store(out + index * 9, (cz * cy, cz * sysx - sz * cx, cz * sycx + sz * sx), index < count)
    store(out + index * 9 + 3, (sz * cy, sz * sysx + cz * cx, sz * sycx - cz * sx), index < count)
    store(out + index * 9 + 6, (-sy, cy * sx, cy * cx), index < count)


def rotation(degrees: Tensor) -> Tensor:
    shape = degrees.shape[:-1]
    count, out = shape.numel(), degrees.new_empty((*shape, 3, 3), dtype=torch.float64)
    angles = fitted(degrees, *shape, 3).reshape(count, 3)
    _rotation(tiles(count, _ROTATIONS), angles, out, count, *angles.stride(), _ROTATIONS)
    return out
