"""The move into the unit sphere."""

from torch import Tensor

from ..cloud import Cloud, moved
from ..operator import Blendable
from ..primitives import unit_sphere


class Normalize(Blendable, arrays=True):
    """Moves the centroid to the origin and scales the radius to 1. Identical points all become zeros."""

    def normalizes(self) -> bool:
        return True

    def sample(self, cloud: Cloud, seeds: Tensor) -> None:
        return None

    def transform(self, cloud: Cloud, params: None) -> Cloud:
        return moved(cloud, unit_sphere(cloud.points)[0], cloud.normals)
