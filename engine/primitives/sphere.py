"""A cloud's centroid and radius, and the move into the unit sphere."""

import torch
from torch import Tensor

from .. import constants
from ..kernels import adjoints
from ..kernels import sphere as kernels
from .affine import planes_of
from .dispatch import primitive


def centroid(planes: Tensor) -> Tensor:
    """float64 [B, 3, 1] for planes [B, 3, N]. Identical points give exactly that point."""
    # On CUDA, torch would multiply by the reciprocal of a plain number, which rounds twice.
    count = torch.full([1], planes.size(2), dtype=torch.int64, device=planes.device)
    if planes.dtype != torch.float64:
        return planes.double().sum(2, keepdim=True) / count
    origin = planes[:, :, :1]
    return origin + (planes - origin).sum(2, keepdim=True) / count


def radius_of(offsets: Tensor) -> tuple[Tensor, Tensor]:
    """The length of the longest of `offsets`, [B, 3, N], and its reciprocal, both [B, 1, 1].

    For a cloud of no size both are 0, with finite gradients.
    """
    square = (offsets * offsets).sum(1, keepdim=True).amax(2, keepdim=True)
    sized = (square > constants.SMALLEST_SQUARE).to(offsets.dtype)
    radius = square.clamp(min=constants.SMALLEST_SQUARE).sqrt()
    return radius * sized, sized / radius


@primitive(kernels.unit_sphere, adjoints.unit_sphere)
def unit_sphere(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The points centred and scaled to radius 1, then the `scale` and `shift` that `scale_shift` undoes it with.

    The work is in float64 and rounded once, so runtimes agree to the bit and later choices agree too.
    """
    planes = planes_of(points)
    centre = centroid(planes)
    offsets = planes.double() - centre
    radius, inverse = radius_of(offsets)
    return (offsets * inverse).to(points.dtype).transpose(1, 2), radius[:, 0].expand(-1, 3), centre[:, :, 0]
