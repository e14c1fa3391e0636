"""The numbers of a pipeline that can be learned, and the same pipeline with other values for them."""

import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

from .compose import Compose
from .operator import Operator
from .options import learnable_options

Path = tuple[str | int, ...]


class Range(NamedTuple):
    """One number among the `Learnable` options of a pipeline's operators."""

    name: str  # such as "0.PointWOLF.degrees" or "1.Scale.low.2"
    path: Path
    start: float
    factor: bool

    def at(self, strength: float) -> float:
        """The value `exp(strength)` times as far from the identity as the start, to four readable digits."""
        if self.factor:
            return round(self.start ** math.exp(strength), 4)
        return float(f"{self.start * math.exp(strength):.4g}")


def _walk(value: Any, name: str, path: Path, factor: bool | None) -> Iterator[Range]:
    if isinstance(value, Operator):
        marks = learnable_options(inspect.unwrap(type(value).__init__))
        for key, option in value.options().items():
            label = name if key == "steps" else f"{name}{type(value).__name__}.{key}."
            yield from _walk(option, label, (*path, key), marks[key].factor if key in marks else None)
    elif isinstance(value, tuple | list):
        for position, item in enumerate(value):
            yield from _walk(item, f"{name}{position}.", (*path, position), factor)
    elif factor is not None and type(value) in (int, float) and value != (1 if factor else 0):
        yield Range(name.rstrip("."), path, value, factor)


def _replaced(value: Any, changes: dict[Path, float]) -> Any:
    if not changes:
        return value
    if () in changes:
        return changes[()]

    def under(key: str | int) -> dict[Path, float]:
        return {path[1:]: number for path, number in changes.items() if path[0] == key}

    if not isinstance(value, Operator):
        return type(value)(_replaced(item, under(position)) for position, item in enumerate(value))
    options = {key: _replaced(option, under(key)) for key, option in value.options().items()}
    parameters = inspect.signature(type(value)).parameters.values()
    steps = [step for item in parameters if item.kind == item.VAR_POSITIONAL for step in options.pop(item.name)]
    twin = type(value)(*steps, **options).with_up(value.up)
    if weights := value.state_dict():
        twin.load_state_dict(weights)
    return twin


def with_values(pipeline: Compose, ranges: Sequence[Range], strengths: Sequence[float]) -> Compose | None:
    """`pipeline` with `ranges` at `strengths`, or None if an operator refuses that, as Scale does a low above high."""
    changes = {item.path: item.at(strength) for item, strength in zip(ranges, strengths, strict=True)}
    try:
        return cast(Compose, _replaced(pipeline, changes))
    except ValueError:
        return None


def ranges_of(pipeline: Compose) -> list[Range]:
    """All that can be learned. A number at the identity stays there, as does one that its operator holds fixed."""
    return [
        item
        for item in _walk(pipeline, "", (), None)
        if any(with_values(pipeline, [item], [nudge]) is not None for nudge in (-0.01, 0.01))
    ]
