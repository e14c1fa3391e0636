"""Noise on the points, and points that are noise."""

from typing import NamedTuple

from torch import Tensor

from ..cloud import Cloud, extended, moved
from ..operator import Blendable, Operator
from ..options import Count, Magnitude, NonNegative, Positive, Probability
from ..primitives import directions, normal, scale_shift, uniform, unit_sphere


class JitterParams(NamedTuple):
    offsets: Tensor  # [B, N, 3]


class Jitter(Blendable, arrays=True):
    """Adds N(0, `std`**2) to each coordinate, clipped to within `clip` unless that is None.

    The noise stands for a sensor's, and leaves the surface's normals as they are.
    """

    spread: Tensor

    def __init__(self, std: Magnitude = 0.01, *, clip: NonNegative | None = None, p: Probability = 1.0) -> None:
        super().__init__(p=p)
        self.register_constant("spread", [std, 1e30 if clip is None else clip])

    def sample(self, cloud: Cloud, seeds: Tensor) -> JitterParams:
        points = cloud.points
        values = normal(seeds, 3 * points.shape[1], self.spread, 0, points.itemsize == 8)
        return JitterParams(values.reshape(points.shape))

    def transform(self, cloud: Cloud, params: JitterParams) -> Cloud:
        return moved(cloud, cloud.points + params.offsets, cloud.normals)


class OutliersParams(NamedTuple):
    directions: Tensor  # [B, K, 3], of unit length
    distances: Tensor  # [B, K], in radii of the cloud


class Outliers(Operator, arrays=True):
    """Appends `count` points, uniform in a ball about the centroid. Their normals point outwards.

    Args:
        radius: the ball's radius, in radii of the cloud.
    """

    def __init__(self, count: Count = 32, *, radius: Positive = 1.0) -> None:
        super().__init__()
        self.count = count
        self.radius = radius

    def blend_obstacle(self) -> str:
        return "Outliers, which adds points"

    def output_count(self, count: int) -> int:
        return count + self.count

    def sample(self, cloud: Cloud, seeds: Tensor) -> OutliersParams:
        distances = self.radius * uniform(seeds, self.count, 1) ** (1 / 3)
        return OutliersParams(directions(seeds, self.count, 0), distances)

    def transform(self, cloud: Cloud, params: OutliersParams) -> Cloud:
        _, radius, centre = unit_sphere(cloud.points)
        points = scale_shift(params.directions * params.distances[:, :, None], radius, centre)
        return extended(cloud, points, params.directions)
