"""PointWOLF: Kim et al., "Point Cloud Augmentation with Weighted Local Transformations", ICCV 2021."""

import itertools
import math
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field
from torch import Tensor

from ..cloud import Cloud, moved
from ..operator import Blendable
from ..options import Learnable, Magnitude, Probability, SmallCount
from ..primitives import between, blend, choice, choice_table, farthest_points, integers, permutation, rotation
from .rotate import turn_obstacle

_SUBSETS = list(itertools.product((0, 1), repeat=3))  # the empty one is first, and the full one last

# Under a narrower kernel, float32's rounding shows in the weights and runtimes drift apart.
_NARROW_BANDWIDTH = 0.25


def _bernoulli(subset: tuple[int, ...], chance: float) -> float:
    return math.prod(chance if member else 1 - chance for member in subset)


def _mask_table(transform_p: float, mask_axes: bool) -> Tensor:
    """Which of an anchor's three angles, three scales and three shifts are in effect."""
    cases = list(itertools.product(_SUBSETS, _SUBSETS[1:] if mask_axes else _SUBSETS[-1:]))
    rows = [[turn] * 3 + [on * axis for on in (scale, shift) for axis in axes] for (turn, scale, shift), axes in cases]
    return choice_table([_bernoulli(switches, transform_p) for switches, _ in cases], rows)


def _projection_table(projection: str, axis_p: float, bandwidth: float) -> Tensor:
    """The diagonal of the projection, over the squared bandwidth."""
    subsets = {"shared": _SUBSETS[1:], "per_anchor": _SUBSETS, "none": _SUBSETS[-1:]}[projection]
    weights = [_bernoulli(subset, axis_p) if projection == "per_anchor" else 1.0 for subset in subsets]
    return choice_table(weights, (np.array(subsets) / bandwidth**2).tolist())


class PointWOLFParams(NamedTuple):
    anchors: Tensor  # int64 [B, M], rows of the cloud
    degrees: Tensor  # [B, M, 3], about x, y and z
    scale: Tensor  # [B, M, 3]
    shift: Tensor  # [B, M, 3], in radii of the cloud
    falloff: Tensor  # [B, M or 1, 3]: 1 / bandwidth**2 on the axes that the weights measure, else 0


class PointWOLF(Blendable, arrays=True):
    """A smooth warp that blends one random affine map for each of a few anchor points `a_j`:

        p' = sum_j w_j(p) (S_j R_j (p - a_j) + a_j + b_j),   w(p) = softmax_j(-|P_j (p - a_j)|^2 / (2 h^2))

    It works in the cloud's own unit sphere, and gives the result the input's centre and radius.

    Args:
        anchors: how many anchors there are.
        bandwidth: `h`, in radii of the cloud.
        degrees: each Euler angle of `R_j` is uniform within this of 0.
        scale: each factor of `S_j` is uniform from 1 to this.
        shift: each component of `b_j` is uniform within this many radii of 0.
        anchor_sampling: farthest-point sampling from a random point, or a random choice.
        projection: the axes on which `P_j` measures distance. "shared" is one non-empty subset for the cloud;
            "per_anchor" takes each axis for each anchor with probability `projection_p`; "none" takes them all.
        transform_p: the probability of each of an anchor's rotation, scaling and shift.
        mask_axes: whether an anchor's scaling and shift are limited to a random non-empty subset of the axes.
        normalize: whether the blend is centred and scaled to radius 1 again.
    """

    bounds: Tensor
    masks: Tensor
    falloffs: Tensor

    def __init__(
        self,
        *,
        anchors: SmallCount = 4,
        bandwidth: Annotated[float, Field(ge=1e-4, le=1e4), Learnable()] = 0.5,
        degrees: Magnitude = 10.0,
        scale: Annotated[float, Field(ge=1), Learnable(factor=True)] = 3.0,
        shift: Magnitude = 0.25,
        anchor_sampling: Literal["fps", "random"] = "fps",
        projection: Literal["shared", "per_anchor", "none"] = "shared",
        projection_p: Probability = 0.5,
        transform_p: Probability = 0.5,
        mask_axes: bool = True,
        normalize: bool = True,
        p: Probability = 1.0,
    ) -> None:
        super().__init__(p=p)
        self.anchors = anchors
        self.farthest = anchor_sampling == "fps"
        self.projections = anchors if projection == "per_anchor" else 1
        self.normalize = normalize
        self.narrow = bandwidth < _NARROW_BANDWIDTH
        departures = np.repeat([[-degrees, 0, -shift], [degrees, scale - 1, shift]], 3, axis=1)
        self.register_constant("bounds", departures[:, None].repeat(anchors, axis=1))
        self.register_constant("masks", _mask_table(transform_p, mask_axes))
        self.register_constant("falloffs", _projection_table(projection, projection_p, bandwidth))

    def blend_obstacle(self) -> str | None:
        return turn_obstacle("PointWOLF", math.sqrt(3) * self.options()["degrees"])

    def normalizes(self) -> bool:
        return self.normalize

    def sample(self, cloud: Cloud, seeds: Tensor) -> PointWOLFParams:
        points = cloud.points
        if self.farthest:
            anchors = farthest_points(points, integers(seeds, 1, points.shape[1], 0), self.anchors)
        else:
            anchors = permutation(seeds, points.shape[1], self.anchors, 0)
        departures = between(seeds, self.bounds, 1) * choice(seeds, self.masks, self.anchors, 2)
        degrees, scale, shift = departures[:, :, :3], departures[:, :, 3:6] + 1, departures[:, :, 6:]
        return PointWOLFParams(anchors, degrees, scale, shift, choice(seeds, self.falloffs, self.projections, 3))

    def transform(self, cloud: Cloud, params: PointWOLFParams) -> Cloud:
        matrix = params.scale[:, :, :, None] * rotation(params.degrees)
        points, normals = blend(
            cloud.points,
            cloud.normals,
            params.anchors,
            matrix,
            params.shift,
            params.falloff,
            self.normalize,
            self.narrow,
        )
        return moved(cloud, points, normals)
