"""Operators that mix each cloud with a partner from its batch, and their targets in the same proportion.

A mixer keeps the count, and a point that stays keeps its row. A point from the partner brings its normal, features
and label, and has `index` -1, as it is no row of this cloud. The parameters hold draws alone, so any `partner` can
be put in their place before `transform`.
"""

from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from ..checks import check_mixable
from ..cloud import Cloud
from ..operator import Operator
from ..options import Count, Positive, Probability
from ..primitives import (
    beta,
    beta_table,
    bits,
    distances,
    integers,
    interpolated,
    mark_ball,
    mark_lowest,
    marked_rows,
    marked_share,
    matching,
    matching_plan,
    other_rows,
    scale_shift,
    soft_targets,
    splice,
    take,
    tally,
)
from ..primitives.dispatch import is_exporting

Alpha = Annotated[float, Field(ge=0.01, le=1e4)]
Sweeps = Annotated[int, Field(ge=1, le=1024)]


def _spliced(field: Tensor | None, partner: Tensor, rows: Tensor, taken: Tensor) -> Tensor | None:
    return None if field is None else splice(field, field[partner], rows, taken)


class Mixer(Operator):
    """Draws a partner and a Beta(`alpha`, `alpha`) value for each cloud, on streams 0 to 2, and mixes the fields."""

    mixes = True
    quantiles: Tensor

    def __init__(self, alpha: float, classes: int | None, p: float) -> None:
        super().__init__(p=p)
        self.name = type(self).__name__
        self.width = classes or 0
        self.register_constant("quantiles", beta_table(alpha))

    def blend_obstacle(self) -> str:
        return f"{self.name}, which mixes clouds"

    def draw(self, cloud: Cloud, seeds: Tensor) -> tuple[Tensor, Tensor]:
        """Each cloud's partner, int64 [B], and its Beta value, [B]."""
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a block with this exact test)
            if not is_exporting():
                check_mixable(self.name, len(seeds))
        return other_rows(seeds, 0), beta(seeds, self.quantiles, 1)

    def mixed(self, cloud: Cloud, points: Tensor, partner: Tensor, rows: Tensor, taken: Tensor, share: Tensor) -> Cloud:
        """`cloud` at `points`, with the fields of the partner's `rows` where `taken`, and a `share` of its target."""
        target, index = cloud.target, cloud.index
        if target is not None:
            target = soft_targets(target, self.width, points)
            target = interpolated(target, target[partner], share)
        return Cloud(
            points,
            _spliced(cloud.normals, partner, rows, taken),
            _spliced(cloud.features, partner, rows, taken),
            _spliced(cloud.labels, partner, rows, taken),
            target,
            None if index is None else splice(index, index * 0 - 1, rows, taken),
        )


def mixers_in(pipeline: Operator) -> list[Mixer]:
    """The built-in mixers anywhere in `pipeline`."""
    return [module for module in pipeline.modules() if isinstance(module, Mixer)]


def mixes(pipeline: Operator) -> bool:
    """Whether any operator in `pipeline`, or in what it wraps, says that it mixes."""
    return any(module.mixes for module in pipeline.modules() if isinstance(module, Operator))


def check_fit_for_samples(pipeline: Operator, holder: str) -> None:
    """Raises ValueError if `pipeline` mixes, for a `holder` of clouds that each go through by themselves."""
    if mixes(pipeline):
        raise ValueError(
            f"this pipeline mixes the clouds of a batch, but those of {holder} are augmented one by one. "
            "Collate them into [B, N, 3] first, and call the pipeline or pm.Augment on that"
        )


class RSMixParams(NamedTuple):
    partner: Tensor  # int64 [B], rows of the batch
    centres: Tensor  # int64 [B, 2]: a row of the cloud, and a row of its partner
    size: Tensor  # [B]: the ball's radius, or the share of the points that are nearest
    lots: Tensor  # int32 [B, N], or [B, 0] with no ball. Of a ball that holds too many points, the highest are taken


class RSMix(Mixer, arrays=True):
    """Replaces the neighbourhood of a random point by one of the partner's, moved there rigidly.

    From Lee et al., "Regularization Strategy for Point Cloud via Rigidly Mixed Sample", CVPR 2021.

    Args:
        shape: for a draw `u` from Beta(`alpha`, `alpha`), "nearest" takes the share `u * max_share` of the points
            from both clouds. "ball" takes those within `u * radius`, and thins or repeats the partner's to fit.
        max_share: the largest share of the points that is replaced.
        radius: the largest ball.
        classes: how many there are, if targets come as class numbers.
    """

    def __init__(
        self,
        *,
        shape: Literal["nearest", "ball"] = "nearest",
        alpha: Alpha = 1.0,
        max_share: Probability = 0.5,
        radius: Positive = 1.0,
        classes: Count | None = None,
        p: Probability = 1.0,
    ) -> None:
        super().__init__(alpha, classes, p)
        self.ball = shape == "ball"
        self.max_share = max_share
        self.largest = radius if self.ball else max_share

    def sample(self, cloud: Cloud, seeds: Tensor) -> RSMixParams:
        count = cloud.points.shape[1]
        partner, size = self.draw(cloud, seeds)
        lots = bits(seeds, count if self.ball else 0, 4)
        return RSMixParams(partner, integers(seeds, 2, count, 3), size * self.largest, lots)

    def transform(self, cloud: Cloud, params: RSMixParams) -> Cloud:
        points, others = cloud.points, cloud.points[params.partner]
        here, there = params.centres[:, :1], params.centres[:, 1:]
        if self.ball:
            most = (params.size * 0 + self.max_share) * points.shape[1]  # [B], as an array or a tensor
            taken = _drawn(mark_ball(points, here, params.size), params.lots, most)
            given = _drawn(mark_ball(others, there, params.size), params.lots, taken.sum(1))
        else:
            count = params.size * points.shape[1]
            taken = mark_lowest(distances(points, here, False), count)
            given = mark_lowest(distances(others, there, False), count)
        rows = marked_rows(given, tally(taken))
        others = scale_shift(others, None, (take(points, here) - take(others, there))[:, 0])
        return self.mixed(cloud, splice(points, others, rows, taken), params.partner, rows, taken, marked_share(taken))


def _drawn(marks: Tensor, lots: Tensor, most: Tensor) -> Tensor:
    """The marked points with the highest `lots`, `most` of them at most."""
    return marks & mark_lowest((-1 - lots) * marks, most)


class _Matcher(Mixer):
    """A mixer that first matches the points of the two clouds one to one."""

    plan: Tensor

    def __init__(self, alpha: float, sweeps: int, classes: int | None, p: float) -> None:
        super().__init__(alpha, classes, p)
        self.register_constant("plan", matching_plan(sweeps))


class PointCutMixParams(NamedTuple):
    partner: Tensor  # int64 [B], rows of the batch
    share: Tensor  # [B], of the points that are replaced
    scores: Tensor  # int32 [B, N]: the points with the lowest are replaced


class PointCutMix(_Matcher, arrays=True):
    """Replaces a Beta(`alpha`, `alpha`) share of the points by the partner's points that match them.

    From Zhang et al., "PointCutMix: Regularization Strategy for Point Cloud Classification", Neurocomputing 2022.

    Args:
        shape: which are replaced: points at "random" (the paper's R), or those "nearest" to a random one (its K).
        sweeps: the effort of the matching.
        classes: how many there are, if targets come as class numbers.
    """

    def __init__(
        self,
        *,
        shape: Literal["random", "nearest"] = "random",
        alpha: Alpha = 1.0,
        sweeps: Sweeps = 16,
        classes: Count | None = None,
        p: Probability = 1.0,
    ) -> None:
        super().__init__(alpha, sweeps, classes, p)
        self.local = shape == "nearest"

    def sample(self, cloud: Cloud, seeds: Tensor) -> PointCutMixParams:
        points = cloud.points
        partner, share = self.draw(cloud, seeds)
        if self.local:
            return PointCutMixParams(partner, share, distances(points, integers(seeds, 1, points.shape[1], 3), False))
        return PointCutMixParams(partner, share, bits(seeds, points.shape[1], 3))

    def transform(self, cloud: Cloud, params: PointCutMixParams) -> Cloud:
        points, others = cloud.points, cloud.points[params.partner]
        rows, taken = matching(points, others, self.plan), mark_lowest(params.scores, params.share * points.shape[1])
        return self.mixed(cloud, splice(points, others, rows, taken), params.partner, rows, taken, marked_share(taken))


class PointMixupParams(NamedTuple):
    partner: Tensor  # int64 [B], rows of the batch
    share: Tensor  # [B], of the way to the partner


class PointMixup(_Matcher, arrays=True):
    """Moves each point a Beta(`alpha`, `alpha`) share of the way to the partner's point that matches it.

    From Chen et al., "PointMixup: Augmentation for Point Clouds", ECCV 2020. A point has the normal, features and
    label of the end that it is nearer to.

    Args:
        sweeps: the effort of the matching.
        classes: how many there are, if targets come as class numbers.
    """

    def __init__(
        self, *, alpha: Alpha = 0.4, sweeps: Sweeps = 16, classes: Count | None = None, p: Probability = 1.0
    ) -> None:
        super().__init__(alpha, sweeps, classes, p)

    def sample(self, cloud: Cloud, seeds: Tensor) -> PointMixupParams:
        partner, share = self.draw(cloud, seeds)
        return PointMixupParams(partner, share)

    def transform(self, cloud: Cloud, params: PointMixupParams) -> Cloud:
        points, others = cloud.points, cloud.points[params.partner]
        rows = matching(points, others, self.plan)
        taken = (rows >= 0) & (params.share > 0.5)[:, None]
        points = interpolated(points, take(others, rows), params.share)
        return self.mixed(cloud, points, params.partner, rows, taken, params.share)
