"""Affine maps, and their action on normals.

Definitions work on planes, [B, 3, N], where a runtime's inner loops are long; the transposes between
consecutive primitives cancel in an exported graph. They avoid matrix products, which TF32 and autocast round.
"""

import math

import torch
from torch import Tensor

from .. import constants
from ..kernels import adjoints
from ..kernels import affine as kernels
from .dispatch import primitive


def planes_of(vectors: Tensor) -> Tensor:
    """[B, N, 3] as [B, 3, N]. It costs no copy on another primitive's output."""
    return vectors.transpose(1, 2).contiguous()


@primitive(kernels.scale_shift, adjoints.scale_shift)
def scale_shift(points: Tensor, scale: Tensor | None, shift: Tensor | None) -> Tensor:
    """`points * scale + shift`, with `scale` and `shift` of shape [B, 3], or None."""
    planes = planes_of(points)
    if scale is not None:
        planes = planes * scale.to(points.dtype).unsqueeze(-1)
    if shift is not None:
        planes = planes + shift.to(points.dtype).unsqueeze(-1)
    return planes.transpose(1, 2)


@primitive(kernels.linear, adjoints.linear)
def linear(points: Tensor, matrix: Tensor) -> Tensor:
    """Each point times its cloud's `matrix`, [B, 3, 3], as a column vector."""
    return (matrix.to(points.dtype).unsqueeze(-1) * planes_of(points).unsqueeze(1)).sum(2).transpose(1, 2)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    ax, ay, az = a.unbind(1)
    bx, by, bz = b.unbind(1)
    return torch.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], 1)


def carried_normals(normals: Tensor, jacobian: Tensor) -> Tensor:
    """Unit normals under a `jacobian` of shape [B, 3, 3, N or 1], by its inverse transpose.

    That is the matrix of cofactors times the determinant's sign, which also exists where the map is singular.
    """
    top, middle, bottom = jacobian.unbind(1)
    first = _cross(middle, bottom)
    cofactors = torch.stack([first, _cross(bottom, top), _cross(top, middle)], 1)
    moved = (cofactors * planes_of(normals).unsqueeze(1).to(jacobian.dtype)).sum(2)
    length = (moved * moved).sum(1, keepdim=True).clamp(min=constants.SMALLEST_SQUARE).sqrt()
    length = torch.where((first * top).sum(1, keepdim=True) < 0, -length, length)
    return (moved / length).to(normals.dtype).transpose(1, 2)


@primitive(kernels.linear_normals)
def linear_normals(normals: Tensor, matrix: Tensor) -> Tensor:
    """The unit normals of a surface whose points were multiplied by `matrix`, [B, 3, 3]."""
    size = matrix.abs().amax([-2, -1], keepdim=True).clamp(min=constants.SMALLEST_SQUARE)
    return carried_normals(normals, (matrix / size).to(normals.dtype).unsqueeze(-1))


@primitive(kernels.rotation)
def rotation(degrees: Tensor) -> Tensor:
    """float64 [..., 3, 3]: Rz @ Ry @ Rx for Euler angles [..., 3] about x, y and z."""
    radians = degrees.double() * (math.pi / 180)
    sx, sy, sz = radians.sin().split(1, -1)
    cx, cy, cz = radians.cos().split(1, -1)
    sysx, sycx = sy * sx, sy * cx
    top = [cz * cy, cz * sysx - sz * cx, cz * sycx + sz * sx]
    middle = [sz * cy, sz * sysx + cz * cx, sz * sycx - cz * sx]
    return torch.cat(top + middle + [-sy, cy * sx, cy * cx], -1).unflatten(-1, [3, 3])


@primitive(kernels.scale_then_turn)
def scale_then_turn(log_scale: Tensor, radians: Tensor, axis: int) -> Tensor:
    """float64 [B, 3, 3]: a scaling by `exp(log_scale)`, [B, 3], and then a turn by `radians`, [B], about one axis."""
    sin, cos = radians.double().sin(), radians.double().cos()
    zero = torch.zeros_like(sin)
    about_x = [zero + 1, zero, zero, zero, cos, -sin, zero, sin, cos]
    entries = [about_x[(entry // 3 - axis) % 3 * 3 + (entry - axis) % 3] for entry in range(9)]
    return torch.stack(entries, 1).unflatten(1, [3, 3]) * log_scale.double().exp().unsqueeze(1)


@primitive(kernels.dense)
def dense(inputs: Tensor, weight: Tensor, bias: Tensor, rectify: bool) -> Tensor:
    """float64 [B, K]: `inputs @ weight + bias`, a small network's layer. `rectify` makes negative values 0."""
    out = inputs.double() @ weight.double() + bias.double()
    return out * (out > 0) if rectify else out
