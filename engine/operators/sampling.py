"""Operators that choose and reorder points."""

from typing import NamedTuple

from torch import Tensor

from ..cloud import Cloud, gathered
from ..operator import Operator
from ..options import Count
from ..primitives import farthest_points, integers, permutation


class SelectionParams(NamedTuple):
    rows: Tensor  # int64 [B, K]


class Selection(Operator):
    """An operator whose parameters are the rows to keep."""

    def blend_obstacle(self) -> str:
        return f"{type(self).__name__}, which reorders or drops points"

    def transform(self, cloud: Cloud, params: SelectionParams) -> Cloud:
        return gathered(cloud, params.rows)


class Shuffle(Selection, arrays=True):
    """Puts the points in a random order."""

    def sample(self, cloud: Cloud, seeds: Tensor) -> SelectionParams:
        count = cloud.points.shape[1]
        return SelectionParams(permutation(seeds, count, count, 0))


class RandomSample(Selection, arrays=True):
    """`count` points at random. None repeats until all have been taken."""

    def __init__(self, count: Count) -> None:
        super().__init__()
        self.count = count

    def output_count(self, count: int) -> int:
        return self.count

    def sample(self, cloud: Cloud, seeds: Tensor) -> SelectionParams:
        return SelectionParams(permutation(seeds, cloud.points.shape[1], self.count, 0))


class FarthestPointSample(Selection, arrays=True):
    """`count` points, each the farthest from all before it. None repeats until all have been taken.

    Args:
        random_start: whether to begin at a random point, or else at the first.
    """

    def __init__(self, count: Count, *, random_start: bool = True) -> None:
        super().__init__()
        self.count = count
        self.random_start = random_start

    def output_count(self, count: int) -> int:
        return self.count

    def sample(self, cloud: Cloud, seeds: Tensor) -> SelectionParams:
        start = integers(seeds, 1, cloud.points.shape[1] if self.random_start else 1, 0)
        return SelectionParams(farthest_points(cloud.points, start, self.count))
