"""Scale, Translate, Shear and Flip: one affine map for each cloud."""

import itertools
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..cloud import Cloud, moved
from ..operator import Blendable
from ..options import Factors, Magnitude, Probability, Span, ends
from ..primitives import beside, between, choice, choice_table, linear, linear_normals, scale_shift


def mapped(cloud: Cloud, matrix: Tensor) -> Cloud:
    """`cloud` under a linear map, [B, 3, 3]."""
    normals = cloud.normals
    return moved(cloud, linear(cloud.points, matrix), None if normals is None else linear_normals(normals, matrix))


class ScaleParams(NamedTuple):
    factors: Tensor  # [B, 3], or [B, 1] for all axes


class _Scaling(Blendable):
    """Multiplies each axis by a factor."""

    identity: Tensor

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.register_constant("identity", np.eye(3))

    def transform(self, cloud: Cloud, params: ScaleParams) -> Cloud:
        normals = cloud.normals
        if normals is not None:
            normals = linear_normals(normals, params.factors[:, :, None] * beside(normals, self.identity))
        return moved(cloud, scale_shift(cloud.points, params.factors, None), normals)


class Scale(_Scaling, arrays=True, checks_points=True):
    """`p' = s * p`, with `s` uniform from `low` to `high`.

    Args:
        low, high: a number, or one for each axis.
        isotropic: whether all axes share one factor.
    """

    bounds: Tensor

    def __init__(
        self, low: Factors = 2 / 3, high: Factors = 1.5, *, isotropic: bool = False, p: Probability = 1.0
    ) -> None:
        super().__init__(p=p)
        if isotropic and (np.ndim(low) or np.ndim(high)):
            raise ValueError("Scale: isotropic=True needs one number for each of low and high")
        if np.greater(low, high).any():
            raise ValueError(f"Scale: low={low} is above high={high}")
        self.register_constant("bounds", [np.full(1 if isotropic else 3, end).tolist() for end in (low, high)])

    def sample(self, cloud: Cloud, seeds: Tensor) -> ScaleParams:
        return ScaleParams(between(seeds, self.bounds, 0))


class TranslateParams(NamedTuple):
    shift: Tensor  # [B, 3]


class Translate(Blendable, arrays=True, checks_points=True):
    """`p' = p + t`, with `t` uniform on each axis.

    Args:
        distance: the largest shift either way, or a (low, high) pair; or three of either, one for each axis.
    """

    bounds: Tensor

    def __init__(self, distance: Span = 0.2, *, p: Probability = 1.0) -> None:
        super().__init__(p=p)
        self.register_constant("bounds", ends(distance, 3))

    def sample(self, cloud: Cloud, seeds: Tensor) -> TranslateParams:
        return TranslateParams(between(seeds, self.bounds, 0))

    def transform(self, cloud: Cloud, params: TranslateParams) -> Cloud:
        return moved(cloud, scale_shift(cloud.points, None, params.shift), cloud.normals)


class ShearParams(NamedTuple):
    matrix: Tensor  # [B, 3, 3]


class Shear(Blendable, arrays=True):
    """`p' = A p`, where `A` has ones on its diagonal and each other entry is uniform within `amount` of 0."""

    bounds: Tensor

    def __init__(self, amount: Magnitude = 0.2, *, p: Probability = 1.0) -> None:
        super().__init__(p=p)
        self.register_constant("bounds", np.where(np.eye(3), 1.0, [[[-amount]], [[amount]]]))

    def sample(self, cloud: Cloud, seeds: Tensor) -> ShearParams:
        return ShearParams(between(seeds, self.bounds, 0))

    def transform(self, cloud: Cloud, params: ShearParams) -> Cloud:
        return mapped(cloud, params.matrix)


class Flip(_Scaling, arrays=True, checks_points=True):
    """Mirrors each of `axes` through the origin, independently, with probability `axis_p`.

    Args:
        axes: "horizontal" for the two that are not up, "up", or the axes' letters.
    """

    signs: Tensor

    def __init__(
        self,
        axes: Literal["horizontal", "up", "x", "y", "z", "xy", "xz", "yz", "xyz"] = "horizontal",
        *,
        axis_p: Probability = 0.5,
        p: Probability = 1.0,
    ) -> None:
        super().__init__(p=p)
        letters = [{"horizontal": "xyz".replace(up, ""), "up": up}.get(axes, axes) for up in "xyz"]
        signs = list(itertools.product((1, -1), repeat=3))
        chances = [[axis_p * (axis in row) for axis in "xyz"] for row in letters]
        weights = [np.where(np.less(signs, 0), row, np.subtract(1, row)).prod(1) for row in chances]
        self.register_constant(
            "signs", torch.stack([choice_table(row, signs) for row in weights])
        )  # one for each up axis

    def blend_obstacle(self) -> str:
        return "Flip: half way to its mirror image, a cloud is flat"

    def sample(self, cloud: Cloud, seeds: Tensor) -> ScaleParams:
        return ScaleParams(choice(seeds, beside(seeds, self.signs)["xyz".index(self.up)], 1, 0)[:, 0])
