"""The weighted blend of local affine maps, which is the heart of PointWOLF."""

import torch
from torch import Tensor

from ..kernels import blend as kernels
from ..kernels import warp_adjoints
from .affine import carried_normals, planes_of
from .dispatch import is_for_onnx, primitive
from .sphere import radius_of


def product(left: Tensor, right: Tensor) -> Tensor:
    """A matrix product in the type of `right`. Torch does it in float64, out of reach of TF32 and autocast."""
    if is_for_onnx():
        return left.to(right.dtype) @ right
    return (left.double() @ right.double()).to(right.dtype)


@primitive(kernels.blend, warp_adjoints.blend)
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
    """Points and normals under `p' = sum_j w_j(p) (matrix_j (p - a_j) + a_j + shift_j)`, in the unit sphere.

    Args:
        points: [B, N, 3]. They are moved into their unit sphere first, and the result is moved back.
        normals: [B, N, 3] or None.
        anchors: int64 [B, M], the rows of the points `a_j`.
        matrix: [B, M, 3, 3].
        shift: [B, M, 3].
        falloff: [B, M or 1, 3]. The weights are `softmax_j(-sum(falloff_j * (p - a_j)**2) / 2)`.
        normalize: whether to centre the blend and scale it to radius 1 before it is moved back.
        double: whether to work in float64, which a steep falloff needs.
    """
    dtype = torch.float64 if double else points.dtype
    planes = planes_of(points).to(dtype)
    low = planes.detach().amin(2, keepdim=True)
    centre = low + (planes - low).mean(2, keepdim=True)  # from a corner, so that a far cloud keeps its digits
    offsets = planes - centre
    radius, inverse = radius_of(offsets)
    # The division by the radius is folded into the small tensors, which saves a pass over the points.
    anchor = (offsets.gather(2, anchors.unsqueeze(1).expand(-1, 3, -1)) * inverse).transpose(1, 2)
    matrix, falloff = matrix.to(dtype), falloff.to(dtype)
    pull = falloff * anchor

    logits = product(pull * inverse, offsets) - 0.5 * (pull * anchor).sum(2, keepdim=True)
    if falloff.size(1) > 1:  # otherwise the quadratic term is the same for every anchor
        logits = logits - product(0.5 * falloff * inverse * inverse, offsets * offsets)
    if double or not is_for_onnx():  # an exported falloff is fixed, and cannot underflow unless it is steep
        logits = logits - logits.detach().amax(1, keepdim=True)
    weights = logits.exp()
    total = weights.sum(1, keepdim=True)

    image = anchor + shift.to(dtype) - (matrix * anchor.unsqueeze(2)).sum(3)
    field = product((matrix.flatten(2) * inverse).transpose(1, 2), weights).unflatten(1, [3, 3])
    moved = ((field * offsets.unsqueeze(1)).sum(2) + product(image.transpose(1, 2), weights)) / total

    if normals is not None:
        unit, shares = offsets * inverse, weights / total
        mapped = product(matrix.transpose(1, 2).flatten(1, 2), unit).unflatten(1, [3, -1])
        gaps = (mapped + image.transpose(1, 2).unsqueeze(3) - moved.unsqueeze(2)) * shares.unsqueeze(1)
        bending = product(pull.transpose(1, 2).unsqueeze(1), gaps)
        if falloff.size(1) > 1:  # otherwise this is a multiple of the gaps' sum, which is 0
            bending = bending - product(falloff.transpose(1, 2).unsqueeze(1), gaps) * unit.unsqueeze(1)
        jacobian = product(matrix.flatten(2).transpose(1, 2), shares).unflatten(1, [3, 3]) + bending
        normals = carried_normals(normals, jacobian)

    if normalize:
        moved = moved - moved.mean(2, keepdim=True)
        radius = radius * radius_of(moved)[1]
    return (moved * radius + centre).to(points.dtype).transpose(1, 2), normals
