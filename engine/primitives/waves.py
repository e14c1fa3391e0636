"""Displacement by a sum of plane waves: a smooth field that costs the same however large the scene."""

import math

import torch
from torch import Tensor

from ..kernels import warp_adjoints
from ..kernels import waves as kernels
from .affine import carried_normals, planes_of
from .blend import product
from .dispatch import primitive
from .sphere import centroid


@primitive(kernels.waves, warp_adjoints.waves)
def waves(
    points: Tensor, normals: Tensor | None, frequency: Tensor, phase: Tensor, amplitude: Tensor
) -> tuple[Tensor, Tensor | None]:
    """Points and normals under `p' = p + sum_k amplitude_k sin(2 pi (frequency_k . (p - centroid) + phase_k))`.

    `frequency` and `amplitude` are [B, K, 3], and `phase` is [B, K]. The work is in float64, as
    float32 would lose the phase across a scene of many wavelengths.
    """
    planes = planes_of(points).double()
    frequency, amplitude = 2 * math.pi * frequency.double(), amplitude.double()
    angles = product(frequency, planes - centroid(planes)) + 2 * math.pi * phase.double().unsqueeze(2)
    if normals is not None:
        slopes = (amplitude.unsqueeze(3) * frequency.unsqueeze(2)).flatten(2).transpose(1, 2)
        identity = torch.eye(3, dtype=torch.float64, device=points.device).unsqueeze(2)
        normals = carried_normals(normals, product(slopes, angles.cos()).unflatten(1, [3, 3]) + identity)
    moved = planes + product(amplitude.transpose(1, 2), angles.sin())
    return moved.to(points.dtype).transpose(1, 2), normals
