"""Rotations about the origin."""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np
from torch import Tensor

from ..cloud import Cloud
from ..operator import Operator
from ..options import Learnable, Positive, Probability, Span, ends
from ..primitives import beside, between, joined, normal_between, rotation
from .linear import mapped


def _arcsine_degrees(x: Tensor) -> Tensor:
    """For x other than 0, to 2e-8 radians (Abramowitz and Stegun, 4.4.46). onnxruntime has no Asin on CUDA."""
    size = abs(x)
    series = size * -0.0012624911 + 0.0066700901
    for term in [-0.0170881256, 0.0308918810, -0.0501743046, 0.0889789874, -0.2145988016, 1.5707963050]:
        series = series * size + term
    return x / size * (90 - (1 - size) ** 0.5 * series * (180 / math.pi))


def turn_obstacle(name: str, degrees: float) -> str | None:
    """Half way to a turned copy, a cloud has shrunk by the cosine of half the angle."""
    return f"{name}, whose turns of up to {degrees:.0f} degrees pass 90" if degrees > 90 else None


class RotateParams(NamedTuple):
    degrees: Tensor  # [B, 3], about x, y and z


class Rotate(Operator, arrays=True):
    """`p' = Rz Ry Rx p`, anticlockwise seen from the positive end of each axis.

    Args:
        degrees: the largest angle either way, or a (low, high) pair. For "euler", also three of either.
        axis: "up", "x", "y" or "z" for a turn about that axis; "euler" for three independent angles; "uniform"
            for a draw that is uniform over all rotations.
        std_degrees: if given, angles are normal about the middle of their range, and clipped to it.
    """

    bounds: Tensor

    def __init__(
        self,
        degrees: Span = 180.0,
        *,
        axis: Literal["up", "x", "y", "z", "euler", "uniform"] = "up",
        std_degrees: Annotated[Positive | None, Learnable()] = None,
        p: Probability = 1.0,
    ) -> None:
        super().__init__(p=p)
        if axis == "uniform" and (degrees != 180 or std_degrees is not None):
            raise ValueError('Rotate: axis="uniform" covers all rotations, so it takes no degrees or std_degrees')
        if axis != "euler" and np.shape(degrees)[:1] == (3,):
            raise ValueError('Rotate: three ranges of degrees need axis="euler"')
        self.uniform = axis == "uniform"
        self.std = std_degrees or 0.0
        # Over all rotations, the sine of the middle angle is uniform.
        bounds = ends((180, 1, 180) if self.uniform else degrees, 3)
        letters = [{"up": up, "euler": "xyz", "uniform": "xyz"}.get(axis, axis) for up in "xyz"]
        turning = np.array([[name in row for name in "xyz"] for row in letters])
        self.register_constant("bounds", turning[:, None] * bounds)  # [up axis, low or high, 3]

    def blend_obstacle(self) -> str | None:
        return turn_obstacle("Rotate", min(180, float(self.bounds[0].abs().amax(0).norm())))

    def sample(self, cloud: Cloud, seeds: Tensor) -> RotateParams:
        bounds = beside(seeds, self.bounds)["xyz".index(self.up)]
        if self.std > 0:
            return RotateParams(normal_between(seeds, bounds, self.std, 0))
        degrees = between(seeds, bounds, 0)
        if self.uniform:
            degrees = joined(joined(degrees[:, :1], _arcsine_degrees(degrees[:, 1:2])), degrees[:, 2:])
        return RotateParams(degrees)

    def transform(self, cloud: Cloud, params: RotateParams) -> Cloud:
        return mapped(cloud, rotation(params.degrees))
