"""A smooth random displacement field."""

import math
from typing import NamedTuple

from torch import Tensor

from ..cloud import Cloud, moved
from ..operator import Blendable
from ..options import Length, Magnitude, Probability, SmallCount
from ..primitives import directions, uniform, waves


class ElasticParams(NamedTuple):
    frequency: Tensor  # [B, K, 3], in cycles per unit of length
    phase: Tensor  # [B, K], in cycles
    amplitude: Tensor  # [B, K, 3]


class Elastic(Blendable, arrays=True):
    """`p' = p + sum_k a_k sin(2 pi (f_k . (p - centroid) + phase_k))`, with `a_k` and `f_k` in random directions.

    Args:
        magnitude: the root-mean-square displacement along each axis.
        wavelength: the size of the bumps. Each wave's frequency is within half of `1 / wavelength`.
        waves: how many plane waves are summed.
    """

    def __init__(
        self, magnitude: Magnitude = 0.03, wavelength: Length = 1.0, *, waves: SmallCount = 12, p: Probability = 1.0
    ) -> None:
        super().__init__(p=p)
        self.waves = waves
        self.frequency = 1 / wavelength
        self.amplitude = magnitude * math.sqrt(6 / waves)  # a mean of 1/2 for the sine, and 1/3 for an axis

    def sample(self, cloud: Cloud, seeds: Tensor) -> ElasticParams:
        cycles = (uniform(seeds, self.waves, 0)[:, :, None] + 0.5) * self.frequency
        return ElasticParams(
            directions(seeds, self.waves, 1) * cycles,
            uniform(seeds, self.waves, 2),
            directions(seeds, self.waves, 3) * self.amplitude,
        )

    def transform(self, cloud: Cloud, params: ElasticParams) -> Cloud:
        points, normals = waves(cloud.points, cloud.normals, params.frequency, params.phase, params.amplitude)
        return moved(cloud, points, normals)
