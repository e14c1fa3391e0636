"""AdaPC's learned augmentors: Zhang et al., "On Automatic Data Augmentation for 3D Point Cloud Classification", 2021.

An augmentor maps noise to eight numbers, theta, and never sees the cloud: a jitter offset, an angle about the up
axis in radians, three log-scales and three shifts. Zero is the identity, and scales are always positive.
"""

import math
from typing import Annotated, NamedTuple, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from ..cloud import Cloud, moved
from ..operator import Operator
from ..options import Axis, Probability
from ..primitives import (
    beside,
    choice,
    choice_table,
    dense,
    exponential,
    joined,
    normal,
    scale_shift,
    scale_then_turn,
    typed_like,
    uniform,
)
from .linear import mapped

THETA_NAMES = ("jitter", "angle", "scale x", "scale y", "scale z", "shift x", "shift y", "shift z")
_LETTERS = "JRSSSTTT"  # the operation that each entry of theta belongs to
_UNITS = (0.002, 1.0, 0.2, 0.2, 0.2, 0.05, 0.05, 0.05)  # each entry's standard deviation at a spread of 1

Operations = Annotated[str, Field(pattern="^[STRJ]{1,4}$", description="some of the letters S, T, R and J")]
Spread = Annotated[float, Field(gt=0, le=10)]


class AugmentorParams(NamedTuple):
    theta: Tensor  # [B, 8]; 0 where an operation is off
    jitter: Tensor  # [B, N, 3] in [0, 0.002), added to theta's offset; [B, 1, 3] zeros without J


def _rolled(vectors: Tensor, places: int) -> Tensor:
    return vectors if places == 0 else joined(vectors[:, 3 - places :], vectors[:, : 3 - places])


class Augmentor(Operator):
    """`p' = R S (p + jitter) + t`, with learned distributions. A subclass says how noise becomes theta.

    Args:
        operations: which of scale, translation, rotation and jitter are learned. The others are left out.
        drop: the probability that each operation is skipped for a cloud.
        spread: how wide the draws start, as a multiple of 1 radian, 0.2 in log-scale and 0.05 in shift.
        learned_up: the vertical axis of the data that it learns on. For other data, theta's axes roll round.
    """

    units: Tensor
    switches: Tensor
    standard: Tensor

    def __init__(
        self,
        operations: Operations = "STR",
        *,
        drop: Probability = 0.0,
        spread: Spread = 0.1,
        learned_up: Axis = "y",
        p: Probability = 1.0,
    ) -> None:
        super().__init__(p=p)
        self.learned_up = learned_up
        self.jitters = "J" in operations
        self.drops = drop > 0
        cases = [{letter for bit, letter in enumerate("STRJ") if case >> bit & 1} for case in range(16)]
        weights = [(1 - drop) ** len(case) * drop ** (4 - len(case)) for case in cases]
        rows = [[letter in case and letter in operations for letter in _LETTERS] for case in cases]
        self.register_constant("switches", choice_table(weights, rows))
        self.register_constant(
            "units", [unit * (letter in operations) for unit, letter in zip(_UNITS, _LETTERS, strict=True)]
        )
        self.register_constant("standard", [1, 1e30])
        self._initialize(spread)

    def with_drop(self, drop: float) -> Self:
        """This augmentor, sharing its weights, with another probability of skipping each operation."""
        options = self.options()
        options["drop"] = drop
        with torch.random.fork_rng([]):
            twin = type(self)(**options).to(self.units.device)
        twin._parameters = self._parameters
        return twin.with_up(self.up)

    def _initialize(self, spread: float) -> None:
        raise NotImplementedError

    def shaped(self, seeds: Tensor) -> Tensor:
        """float64 [B, 8]: theta in its `units`, which makes one learning rate suit all its entries."""
        raise NotImplementedError

    def theta(self, seeds: Tensor) -> Tensor:
        """float64 [B, 8], before any operation is dropped."""
        return self.shaped(seeds) * beside(seeds, self.units)

    def centres(self, seeds: Tensor) -> Tensor:
        """[B or 1, 8]: what the regulariser pulls towards the identity."""
        return self.theta(seeds)

    def gap(self, seeds: Tensor) -> Tensor:
        """The regulariser: the squared gap to the identity, with scales as factors."""
        theta = self.centres(seeds)
        return torch.cat([theta[:, :2], theta[:, 2:5].exp() - 1, theta[:, 5:]], 1).square().sum(1).mean()

    def sample(self, cloud: Cloud, seeds: Tensor) -> AugmentorParams:
        theta = self.theta(seeds)
        jitter = theta[:, None, :3] * 0.0
        if self.jitters:
            jitter = uniform(seeds, 3 * cloud.points.shape[1], 2).reshape(cloud.points.shape) * 0.002
        if not self.drops:
            return AugmentorParams(theta, jitter)
        on = choice(seeds, self.switches, 1, 1)
        return AugmentorParams(theta * on[:, 0], jitter * on[:, :, :1])

    def transform(self, cloud: Cloud, params: AugmentorParams) -> Cloud:
        theta = params.theta
        if self.jitters:
            noise = typed_like(cloud.points, params.jitter + theta[:, :1, None])
            cloud = moved(cloud, cloud.points + noise, cloud.normals)
        up = "xyz".index(self.up)
        turn = (up - "xyz".index(self.learned_up)) % 3
        log_scale, shift = _rolled(theta[:, 2:5], turn), _rolled(theta[:, 5:], turn)
        cloud = mapped(cloud, scale_then_turn(log_scale, theta[:, 1], up))
        return moved(cloud, scale_shift(cloud.points, None, shift), cloud.normals)


def _parameter(value: float) -> nn.Parameter:
    return nn.Parameter(torch.full([8], float(value)))


class GaussianAugmentor(Augmentor, arrays=True):
    """Each entry of theta is normal, with a learned mean and standard deviation."""

    def _initialize(self, spread: float) -> None:
        self.mean, self.log_std = _parameter(0), _parameter(math.log(spread))

    def shaped(self, seeds: Tensor) -> Tensor:
        noise = normal(seeds, 8, self.standard, 0, True)
        return typed_like(noise, self.mean) + exponential(typed_like(noise, self.log_std)) * noise

    def centres(self, seeds: Tensor) -> Tensor:
        return self.mean.unsqueeze(0) * self.units


class UniformAugmentor(Augmentor, arrays=True):
    """Each entry of theta is uniform between learned bounds."""

    def _initialize(self, spread: float) -> None:
        self.low, self.high = _parameter(-math.sqrt(3) * spread), _parameter(math.sqrt(3) * spread)

    def shaped(self, seeds: Tensor) -> Tensor:
        noise = uniform(seeds, 8, 0)
        low = typed_like(noise, self.low)
        return low + noise * (typed_like(noise, self.high) - low)

    def centres(self, seeds: Tensor) -> Tensor:
        return (self.low + self.high).unsqueeze(0) / 2 * self.units


class NeuralAugmentor(Augmentor, arrays=True):
    """A 9-9-8 network turns normal noise into theta. It has no BatchNorm, which would tie a draw to its batch."""

    def _initialize(self, spread: float) -> None:
        hidden = nn.init.orthogonal_(torch.empty(9, 9))
        # A rectified standard normal has this mean and standard deviation.
        mean, std = 1 / math.sqrt(2 * math.pi), math.sqrt(0.5 - 0.5 / math.pi)
        output = nn.init.orthogonal_(torch.empty(9, 8)) * spread / std
        self.hidden, self.hidden_bias = nn.Parameter(hidden), nn.Parameter(torch.zeros(9))
        self.output, self.output_bias = nn.Parameter(output), nn.Parameter(-mean * output.sum(0))

    def shaped(self, seeds: Tensor) -> Tensor:
        noise = normal(seeds, 9, self.standard, 0, True)
        return dense(dense(noise, self.hidden, self.hidden_bias, True), self.output, self.output_bias, False)
