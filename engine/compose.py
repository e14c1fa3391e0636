"""Operators that hold other operators."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, cast

from torch import Tensor, nn

from .cloud import Cloud, into_sphere, out_of_sphere, selected
from .operator import Operator
from .operators.normalize import Normalize
from .options import Axis, Count, NonNegative, Probability
from .primitives import choice, choice_table, split

_PROBES = (1009, 100_003)  # two operators that agree on these counts are taken to agree on all


def _stated_up(steps: Iterable[Operator]) -> str:
    """The up axis that pipelines among `steps`, or operators turned by `with_up`, already have."""
    inner = [module for step in steps for module in step.modules() if isinstance(module, Operator)]
    axes = {module.up for module in inner if isinstance(module, Compose) or module.up != "y"}
    if len(axes) > 1:
        raise ValueError(f"the steps disagree on the up axis ({', '.join(sorted(axes))}); give Compose an `up`")
    return axes.pop() if axes else "y"


class _Container(Operator):
    def __init__(self, steps: tuple[Operator, ...], up: str | None, p: float) -> None:
        super().__init__(p=p)
        if wrappers := [type(step).__name__ for step in steps if step.extra_names()]:
            raise ValueError(f"{wrappers[0]} wraps a whole pipeline: put the other steps inside it, after `tuned`")
        self.up = up or _stated_up(steps)
        self.steps = nn.ModuleList(step.with_up(self.up) for step in steps)
        self.mixes = any(step.mixes for step in steps)

    def options(self) -> dict[str, Any]:
        return super().options() | {"steps": tuple(self.steps)}

    def takes_arrays(self, differentiable: bool = True) -> bool:
        for step in self._operators():
            if not step.takes_arrays(differentiable):
                return False
        return super().takes_arrays(differentiable)

    def blend_obstacle(self) -> str | None:
        return next(filter(None, (step.blend_obstacle() for step in self._operators())), None)

    def required_fields(self) -> tuple[str, ...]:
        return tuple(field for step in self._operators() for field in step.required_fields())

    def _operators(self) -> Iterator[Operator]:
        return cast(Iterator[Operator], iter(self.steps))

    def _check_p(self) -> None:
        if self.p < 1 and any(self.output_count(count) != count for count in _PROBES):
            raise ValueError(f"{type(self).__name__}: p={self.p} needs steps that keep the number of points")


class Compose(_Container, arrays=True):
    """A pipeline: `steps` in order, each with draws of its own.

    Args:
        steps: operators, or other pipelines.
        frame: with "object", the steps run in each cloud's unit sphere about its centroid and the result is
            mapped back, so lengths are in radii. With "world" they act on the coordinates given.
        up: the vertical axis, for all steps. By default that of the pipelines among them, or else "y".
        tuned: how many of the leading steps AugTune blends. By default all.
        p: the probability that a cloud goes through the pipeline at all.
    """

    def __init__(
        self,
        *steps: Operator,
        frame: Literal["world", "object"] = "world",
        up: Axis | None = None,
        tuned: Count | None = None,
        p: Probability = 1.0,
    ) -> None:
        super().__init__(steps, up, p)
        self.frame = frame
        self.streams = max(len(steps), 1)
        if tuned is not None and tuned > len(steps):
            raise ValueError(f"Compose: tuned={tuned}, but there are only {len(steps)} steps")
        self._check_p()
        if frame == "object" and any(isinstance(module, Normalize) for module in self.modules()):
            raise ValueError(
                'Compose: frame="object" would undo Normalize when it maps the result back. '
                'Put it outside: Compose(Compose(..., frame="object"), Normalize())'
            )

    def options(self) -> dict[str, Any]:
        return super().options() | {"up": self.up}

    def output_count(self, count: int) -> int:
        for step in self._operators():
            count = step.output_count(count)
        return count

    def blend_obstacle(self) -> str | None:
        if len(self.tuned_steps()) < len(self.steps):
            return "a nested pipeline that tunes only some of its steps; list its steps in the outer one"
        return super().blend_obstacle()

    def tuned_steps(self) -> list[Operator]:
        """The leading steps that AugTune blends."""
        return list(self._operators())[: self.options()["tuned"]]

    def normalizes(self) -> bool:
        return any(step.normalizes() for step in list(self._operators())[-1:])

    def enter(self, cloud: Cloud) -> tuple[Cloud, tuple[Tensor, Tensor] | None]:
        """`cloud` in this pipeline's frame, and what `leave` needs to map it back."""
        if self.frame == "world":
            return cloud, None
        cloud, frame = into_sphere(cloud)
        return cloud, frame

    def run(self, cloud: Cloud, seeds: Tensor, first: int, last: int) -> Cloud:
        """Steps `first` to `last - 1`, or to the end if `last` is -1, on a cloud that has entered the frame."""
        step_seeds = split(seeds, self.streams)
        for position, step in enumerate(self.steps):
            if position >= first and (last < 0 or position < last):
                cloud = step.forward(cloud, step_seeds[position])
        return cloud

    def leave(self, cloud: Cloud, frame: tuple[Tensor, Tensor] | None) -> Cloud:
        return cloud if frame is None else out_of_sphere(cloud, frame)

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        cloud, frame = self.enter(cloud)
        return self.leave(self.run(cloud, seeds, 0, -1), frame)


class OneOf(_Container, arrays=True):
    """One of `steps` for each cloud. All of them run, so that no branch depends on a random value.

    Args:
        steps: operators that give the same number of points.
        weights: how likely each is, in any unit. Equal by default.
        p: the probability that a cloud is changed at all.
    """

    table: Tensor

    def __init__(self, *steps: Operator, weights: tuple[NonNegative, ...] | None = None, p: Probability = 1.0) -> None:
        super().__init__(steps, None, p)
        weights = (1.0,) * len(steps) if weights is None else weights
        if not steps:
            raise ValueError("OneOf needs at least one step")
        if len(weights) != len(steps) or not any(weights):
            raise ValueError(f"OneOf: weights must hold {len(steps)} numbers, one for each step, and not all 0")
        if any(len({step.output_count(count) for step in steps}) > 1 for count in _PROBES):
            raise ValueError("OneOf needs steps that all give the same number of points")
        self.register_constant("table", choice_table(weights, [[position] for position in range(len(steps))]))
        self._check_p()

    def output_count(self, count: int) -> int:
        return next(self._operators()).output_count(count)

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        chosen = choice(seeds, self.table, 1, 0)[:, 0, 0]
        step_seeds = split(seeds, len(self.steps))
        result = cloud
        for position, step in enumerate(self.steps):
            option = step.forward(cloud, step_seeds[position])
            result = option if position == 0 else selected(chosen == position, option, result)
        return result
