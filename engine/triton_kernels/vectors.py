"""Arithmetic inside programs. A vector is a tuple (x, y, z), and a matrix is a tuple of its three rows."""

import triton.language as tl

from .runtime import Block, Pointer, Vector, inline


@inline
def offset_of(index: Block) -> Block:
    """Where vector `index` starts. An index fits in 32 bits, but three times it may not."""
    return index.to(tl.int64) * 3


@inline
def load(at: Pointer, mask: Block) -> Vector:
    """The vectors that start at `at`, with zeros where `mask` is false."""
    return tl.load(at, mask, 0), tl.load(at + 1, mask, 0), tl.load(at + 2, mask, 0)


@inline
def load_one(at: Pointer, stride: Block, dtype: tl.constexpr) -> Vector:
    return tl.load(at).to(dtype), tl.load(at + stride).to(dtype), tl.load(at + 2 * stride).to(dtype)


@inline
def load_matrix(at: Pointer, dtype: tl.constexpr) -> Vector:
    return load_one(at, 1, dtype), load_one(at + 3, 1, dtype), load_one(at + 6, 1, dtype)


@inline
def store(at: Pointer, vector: Vector, mask: Block) -> None:
    for axis in tl.static_range(3):
        tl.store(at + axis, vector[axis], mask)


@inline
def cast(a: Vector, dtype: tl.constexpr) -> Vector:
    return a[0].to(dtype), a[1].to(dtype), a[2].to(dtype)


@inline
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def scaled(a: Vector, factor: Block) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def dot(a: Vector, b: Vector) -> Block:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def mapped(matrix: Vector, a: Vector) -> Vector:
    return dot(matrix[0], a), dot(matrix[1], a), dot(matrix[2], a)


@inline
def largest(a: Vector) -> Block:
    """The largest magnitude along any axis."""
    return tl.maximum(tl.maximum(tl.abs(a[0]), tl.abs(a[1])), tl.abs(a[2]))


@inline
def reciprocal(value: Block) -> Block:
    """Correctly rounded, which Triton's `/` is only in float64."""
    return 1 / value if value.dtype == tl.float64 else tl.div_rn(1.0, value)


@inline
def root(value: Block) -> Block:
    """Correctly rounded, which `tl.sqrt` is only in float64."""
    return tl.sqrt(value) if value.dtype == tl.float64 else tl.sqrt_rn(value)
