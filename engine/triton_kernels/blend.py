"""The kernel of the weighted blend. A cloud that fits one program is read once and written once, in one launch."""

import torch
import triton.language as tl
from torch import Tensor

from .affine import carried_normal
from .runtime import TILE, Block, Pointer, Vector, block_for, fitted, inline, kernel, sizes_of, tile_of, tiles
from .sphere import MOST_HELD, held_sphere, measure, measured_sphere, sphere_of
from .vectors import cast, dot, load, load_matrix, load_one, mapped, minus, plus, reciprocal, scaled, store, times


@inline
def _pull(unit: Vector, frame: Vector, anchors: Vector, j: Block) -> tuple[Vector, Vector, Vector]:
    """Anchor `j` in the unit sphere, each point's offset from it, and that offset times the anchor's falloff.

    An anchor that is no point of the cloud is not read, and spoils the cloud.
    """
    cloud, count, centre, inverse = frame
    index = tl.load(anchors[0] + j).to(tl.int64)
    exists = (index >= 0) & (index < count)
    position = cast(load(cloud + index * 3, exists), inverse.dtype)
    anchor = scaled(minus(position, centre), tl.where(exists, inverse, float("nan")))
    offset = minus(unit, anchor)
    return anchor, offset, times(offset, load_one(anchors[1] + j * anchors[2], 1, inverse.dtype))


@inline
def _image(anchor: Vector, offset: Vector, maps: Vector, j: Block) -> tuple[Vector, Vector]:
    """Anchor `j`'s matrix, and where its map takes each point."""
    matrices, shifts, stride = maps
    matrix = load_matrix(matrices + j * 9, anchor[0].dtype)
    return matrix, plus(mapped(matrix, offset), plus(anchor, load_one(shifts + j * stride, 1, anchor[0].dtype)))


@inline
def _warp(unit: Vector, frame: Vector, anchors: Vector, maps: Vector, M: tl.constexpr) -> tuple[Vector, Block, Block]:
    """The blended points, then what makes a weight a share: the least exponent, and the reciprocal of their sum."""
    total = tl.zeros_like(unit[0])
    least, moved = total + float("inf"), (total, total, total)
    for j in range(M):
        _anchor, offset, pull = _pull(unit, frame, anchors, j)
        least = tl.minimum(least, dot(offset, pull))
    for j in range(M):
        anchor, offset, pull = _pull(unit, frame, anchors, j)
        weight = tl.exp((least - dot(offset, pull)) * 0.5)
        moved = plus(moved, scaled(_image(anchor, offset, maps, j)[1], weight))
        total += weight
    share = reciprocal(total)
    return scaled(moved, share), least, share


@inline
def _jacobian(unit: Vector, warp: Vector, frame: Vector, anchors: Vector, maps: Vector, M: tl.constexpr) -> Vector:
    moved, least, share = warp
    zero = tl.zeros_like(least)
    top, middle, bottom = (zero, zero, zero), (zero, zero, zero), (zero, zero, zero)
    for j in range(M):
        anchor, offset, pull = _pull(unit, frame, anchors, j)
        weight = tl.exp((least - dot(offset, pull)) * 0.5) * share
        matrix, image = _image(anchor, offset, maps, j)
        gap = minus(image, moved)
        top = plus(top, scaled(minus(matrix[0], scaled(pull, gap[0])), weight))
        middle = plus(middle, scaled(minus(matrix[1], scaled(pull, gap[1])), weight))
        bottom = plus(bottom, scaled(minus(matrix[2], scaled(pull, gap[2])), weight))
    return top, middle, bottom


@inline
def _first(point: Vector, index: Block) -> Vector:
    """The point in lane 0, in float64."""
    x, y, z = point
    lead = index == 0
    return cast((tl.sum(tl.where(lead, x, 0)), tl.sum(tl.where(lead, y, 0)), tl.sum(tl.where(lead, z, 0))), tl.float64)


@kernel(contract=True)
def _blend(
    base: tl.int64, points: Pointer, out: Pointer, normals: Pointer, normals_out: Pointer, spheres: Pointer,
    count: tl.int32, rows: Pointer, matrices: Pointer,
    shifts: Pointer, shift_row: tl.int64, shift_stride: tl.int64,
    falloffs: Pointer, falloff_row: tl.int64, falloff_stride: tl.int64,
    M: tl.constexpr, NORMALIZE: tl.constexpr, DOUBLE: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """To normalise a cloud of many tiles, it leaves the blend in the unit sphere for `_restore`."""
    dtype: tl.constexpr = tl.float64 if DOUBLE else tl.float32
    row, index = tile_of(base, count, BLOCK)
    start, at, mask = row * count * 3, (row * count + index) * 3, index < count
    point = cast(load(points + at, mask), dtype)
    centre, radius, inverse = sphere_of(points + start, point, mask, count, spheres, row)
    unit, frame = scaled(minus(point, centre), inverse), (points + start, count, centre, inverse)
    anchors = rows + row * M, falloffs + row * falloff_row, falloff_stride
    maps = matrices + row * M * 9, shifts + row * shift_row, shift_stride
    warp = _warp(unit, frame, anchors, maps, M)
    moved = warp[0]

    if normals is not None:
        normal = cast(load(normals + at, mask), dtype)
        normal = carried_normal(_jacobian(unit, warp, frame, anchors, maps, M), normal)
        store(normals_out + at, normal, mask)

    if not NORMALIZE:
        moved = plus(scaled(moved, radius), centre)
    elif spheres is None:
        middle, _size, shrink = held_sphere(moved, _first(moved, index), mask, count)
        moved = plus(scaled(minus(moved, middle), radius * shrink), centre)
    store(out + at, moved, mask)


@kernel(contract=True)
def _restore(
    base: tl.int64, moved: Pointer, out: Pointer, before: Pointer, after: Pointer, count: tl.int32, BLOCK: tl.constexpr
) -> None:
    """Takes each cloud from its sphere `after` to its sphere `before`."""
    row, index = tile_of(base, count, BLOCK)
    at, mask = (row * count + index) * 3, index < count
    centre, radius, _inverse = measured_sphere(before, row)
    middle, _size, shrink = measured_sphere(after, row)
    store(out + at, plus(scaled(minus(load(moved + at, mask), middle), radius * shrink), centre), mask)


def _per_anchor(vectors: Tensor, rows: int, anchors: int) -> tuple[Tensor, int, int]:
    """[B, M, 3] with adjacent axes, and its other two strides. A slice of a wider draw needs no copy."""
    vectors = fitted(vectors, rows, anchors, 3)
    vectors = vectors if vectors.stride(2) == 1 else vectors.contiguous()
    return vectors, vectors.stride(0), vectors.stride(1)


def blend(
    points: Tensor,
    normals: Tensor | None,
    anchors: Tensor,
    matrix: Tensor,
    shift: Tensor,
    falloff: Tensor,
    normalize: bool,
    double: bool,
) -> tuple[Tensor, Tensor | None]:
    (rows, count), width, points = sizes_of(points), anchors.size(1), points.contiguous()
    double = double or points.dtype == torch.float64
    dtype = torch.float64 if double else torch.float32
    normals = None if normals is None else fitted(normals, rows, count, 3).contiguous()
    out, normals_out = torch.empty_like(points), None if normals is None else torch.empty_like(normals)
    parameters = (
        fitted(anchors, rows, width).contiguous(),
        fitted(matrix, rows, width, 3, 3).contiguous(),
        *_per_anchor(shift, rows, width),
        *_per_anchor(falloff, rows, width),
    )

    weight = (2 if double else 1) * (1 if normals is None else 2)  # of a point on its thread's registers
    block, spheres = (block_for(count), None) if count * weight <= MOST_HELD else (TILE, measure(points, dtype))
    programs, unfinished = rows * tiles(count, block), normalize and spheres is not None
    moved = torch.empty_like(points, dtype=dtype) if unfinished and dtype != points.dtype else out
    fields = points, moved, normals, normals_out, spheres
    _blend(programs, *fields, count, *parameters, width, normalize, double, block, warps=block * weight // 256)
    if unfinished:
        _restore(programs, moved, out, spheres, measure(moved, dtype), count, block)
    return out, normals_out
