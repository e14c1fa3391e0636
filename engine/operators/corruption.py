"""ModelNet-C: Ren et al., "Benchmarking and Analyzing Point Cloud Classification under Corruptions", ICML 2022."""

import typing
from typing import Annotated, Any, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from ..cloud import Cloud, extended, into_sphere, out_of_sphere
from ..operator import Operator
from ..options import Probability
from ..primitives import (
    between,
    bits,
    carve,
    directions,
    integers,
    marked_share,
    normal,
    permutation,
    rotation,
    take,
    thin,
    uniform,
)
from .dropout import Dropout
from .linear import Scale, mapped
from .noise import Jitter, Outliers, OutliersParams
from .rotate import Rotate, RotateParams
from .sampling import Selection, SelectionParams

Kind = Literal["scale", "jitter", "rotate", "drop_global", "drop_local", "add_global", "add_local"]
CORRUPTIONS: tuple[Kind, ...] = typing.get_args(Kind)
"""The kinds of `Corruption`, in the paper's order."""


def _scaled(count: int, size: int) -> int:
    """A `count` that is meant for 1,024 points, for a cloud of `size`: the nearest whole number, and at least 1."""
    scaled = max((count * size + 512) // 1024, 1)
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a block with this exact test)
        if isinstance(size, torch.SymInt):
            return _opaque(scaled)
    return scaled


@torch.jit.unused
def _opaque(count: int) -> int:
    """`count` as a value that an exporter cannot see through. It would otherwise rule out the N that make it 1."""
    value = torch.full([1], count, dtype=torch.int64).sum().item()
    torch._check(value >= 1)
    return typing.cast(int, value)


def _clusters(seeds: Tensor, count: int) -> Tensor:
    """int64 [B, count]: a cluster for each of `count` points, of 1 to 7 in the cloud. Draws on streams 0 and 1."""
    return integers(seeds, count, 420, 0) % (integers(seeds, 1, 7, 1) + 1)  # each of 1 to 7 divides 420


class _Tilt(Rotate, arrays=True):
    """The benchmark multiplies row vectors by `Rz Ry Rx`, so its turn about z comes first."""

    def transform(self, cloud: Cloud, params: RotateParams) -> Cloud:
        return mapped(cloud, rotation(params.degrees).swapaxes(1, 2))


class _Holes(Selection, arrays=True):
    """Removes clusters one after another, each the nearest neighbours of a random point among those left."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def sample(self, cloud: Cloud, seeds: Tensor) -> SelectionParams:
        points = cloud.points
        gone = carve(points, bits(seeds, 7, 2), _clusters(seeds, _scaled(self.count, points.shape[1])))
        return SelectionParams(thin(gone * 1, 1 - marked_share(gone)[:, None], seeds, 3))


class _Strays(Outliers, arrays=True):
    """`Outliers` whose count follows the size of the cloud."""

    def output_count(self, count: int) -> int:
        return count + _scaled(self.count, count)

    def sample(self, cloud: Cloud, seeds: Tensor) -> OutliersParams:
        count = _scaled(self.count, cloud.points.shape[1])
        return OutliersParams(directions(seeds, count, 0), uniform(seeds, count, 1) ** (1 / 3))


class _BlobsParams(NamedTuple):
    centres: Tensor  # int64 [B, K], the row that each new point lies about
    offsets: Tensor  # [B, K, 3]
    normals: Tensor  # [B, K, 3]


class _Blobs(Operator, arrays=True):
    """Appends Gaussian clusters about random points of a cloud in the unit sphere. Their normals are random."""

    spreads: Tensor
    standard: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count
        self.register_constant("spreads", [[0.075] * 7, [0.125] * 7])
        self.register_constant("standard", [1, 1e30])

    def output_count(self, count: int) -> int:
        return count + _scaled(self.count, count)

    def sample(self, cloud: Cloud, seeds: Tensor) -> _BlobsParams:
        size = cloud.points.shape[1]
        count = _scaled(self.count, size)
        clusters = _clusters(seeds, count)
        normals = directions(seeds, count, 2)
        noise = normal(seeds, 3 * count, self.standard, 3, True).reshape(normals.shape)
        offsets = take(between(seeds, self.spreads, 4), clusters)[:, :, None] * noise
        return _BlobsParams(take(permutation(seeds, size, 7, 5), clusters), offsets, normals)

    def transform(self, cloud: Cloud, params: _BlobsParams) -> Cloud:
        points = take(cloud.points, params.centres) + params.offsets
        squares = points * points
        lengths = squares[:, :, 0] + squares[:, :, 1] + squares[:, :, 2]  # NumPy sums a short axis slowly
        # A point that falls outside the unit sphere is inverted in it.
        return extended(cloud, points / lengths.clip(1.0)[:, :, None], params.normals)


def _step(kind: Kind, level: int) -> Operator:
    match kind:
        case "scale":
            return Scale(10 / (15 + level), (15 + level) / 10)
        case "jitter":
            return Jitter(level / 100)
        case "rotate":
            return _Tilt(6 * level, axis="euler")
        case "drop_global":
            return Dropout((level + 1) / 8)
        case "drop_local":
            return _Holes(100 * level)
        case "add_global":
            return _Strays(10 * level)
        case "add_local":
            return _Blobs(100 * level)


class Corruption(Operator, arrays=True):
    """One of the seven corruptions of ModelNet-C, which are for measuring robustness and not for training on.

    It works in the cloud's own unit sphere, so lengths are in radii. Counts are for 1,024 points, and follow N in
    proportion. The drops keep the count by repeating survivors; the additions append their points.

    Args:
        kind: from level 1 to level 5,
            "scale": a factor from 1/S to S for each axis, S = 1.6 to 2; the centre and radius are then restored.
            "jitter": Gaussian noise of 0.01 to 0.05.
            "rotate": three Euler angles within 6 to 30 degrees.
            "drop_global": removes a quarter to three quarters of the points, at random.
            "drop_local": removes 100 to 500 points, in 1 to 7 clusters.
            "add_global": adds 10 to 50 points, uniform in the unit ball.
            "add_local": adds 100 to 500 points, in 1 to 7 Gaussian clusters about points of the cloud.
        level: the severity.
    """

    def __init__(self, kind: Kind, level: Annotated[int, Field(ge=1, le=5)], *, p: Probability = 1.0) -> None:
        super().__init__(p=p)
        if p < 1 and kind in ("add_global", "add_local"):
            raise ValueError(f"Corruption: p={p} needs a kind that keeps the number of points, which {kind} does not")
        self.step = _step(kind, level)
        self.needs_sphere = kind in ("scale", "jitter", "rotate", "add_local")
        self.restores_sphere = kind == "scale"

    def takes_arrays(self, differentiable: bool = True) -> bool:
        return self.step.takes_arrays(differentiable) and super().takes_arrays(differentiable)

    def blend_obstacle(self) -> str:
        return "Corruption, which is for measuring robustness"

    def output_count(self, count: int) -> int:
        return self.step.output_count(count)

    def sample(self, cloud: Cloud, seeds: Tensor) -> Any:
        return self.step.sample(cloud, seeds)

    def transform(self, cloud: Cloud, params: Any) -> Cloud:
        if not self.needs_sphere:
            return self.step.transform(cloud, params)
        cloud, frame = into_sphere(cloud)
        return self._restored(self.step.transform(cloud, params), frame)

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        # TorchScript cannot compile the two steps, as the type of their parameters depends on the kind.
        if not self.needs_sphere:
            return self.step.augment(cloud, seeds)
        cloud, frame = into_sphere(cloud)
        return self._restored(self.step.augment(cloud, seeds), frame)

    def _restored(self, cloud: Cloud, frame: tuple[Tensor, Tensor]) -> Cloud:
        return out_of_sphere(into_sphere(cloud)[0] if self.restores_sphere else cloud, frame)
