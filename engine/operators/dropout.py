"""Operators that remove points.

Each keeps the count: the survivors come first, in their order, and random repeats of them fill the rest. A share
of the points is one number, or a (low, high) pair to draw it from for each cloud. One point always survives.
"""

from typing import Literal

import numpy as np
from torch import Tensor

from ..cloud import Cloud
from ..options import Probability, Share, SmallCount
from ..primitives import between, bits, directions, distances, heights, integers, thin
from .sampling import Selection, SelectionParams


class _Thinning(Selection):
    """Keeps the points with the lowest `scores`."""

    kept: Tensor

    def __init__(self, kept: np.ndarray, p: float) -> None:
        super().__init__(p=p)
        self.register_constant("kept", np.sort(np.broadcast_to(kept, 2))[:, None])

    def scores(self, points: Tensor, seeds: Tensor) -> Tensor:
        """int32 [B, N], drawn from stream 0."""
        raise NotImplementedError

    def sample(self, cloud: Cloud, seeds: Tensor) -> SelectionParams:
        scores = self.scores(cloud.points, seeds)
        return SelectionParams(thin(scores, between(seeds, self.kept, 1), seeds, 2))


class Dropout(_Thinning, arrays=True):
    """Removes a share `drop` of the points, at random."""

    def __init__(self, drop: Share = (0.0, 0.875), *, p: Probability = 1.0) -> None:
        super().__init__(1 - np.array(drop, ndmin=1), p)

    def scores(self, points: Tensor, seeds: Tensor) -> Tensor:
        return bits(seeds, points.shape[1], 0)


class LocalDropout(_Thinning, arrays=True):
    """Removes the share `drop` of the points that lie nearest to any of `holes` random ones."""

    def __init__(self, drop: Share = (0.1, 0.3), *, holes: SmallCount = 3, p: Probability = 1.0) -> None:
        super().__init__(1 - np.array(drop, ndmin=1), p)
        self.holes = holes

    def scores(self, points: Tensor, seeds: Tensor) -> Tensor:
        return -distances(points, integers(seeds, self.holes, points.shape[1], 0), False)


class Crop(_Thinning, arrays=True):
    """Keeps a region that holds the share `keep` of the points.

    Args:
        shape: "plane" for one side of a random plane; "ball" or "box" (an upright cube) about a random point.
    """

    def __init__(
        self, keep: Share = (0.6, 0.9), *, shape: Literal["plane", "ball", "box"] = "plane", p: Probability = 1.0
    ) -> None:
        super().__init__(np.array(keep, ndmin=1), p)
        self.shape = shape

    def scores(self, points: Tensor, seeds: Tensor) -> Tensor:
        if self.shape == "plane":
            return heights(points, directions(seeds, 1, 0)[:, 0])
        return distances(points, integers(seeds, 1, points.shape[1], 0), self.shape == "box")
