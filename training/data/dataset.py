"""Labelled clouds in memory, and the ways of dividing them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...engine.cloud import Cloud
from ...engine.compose import Compose
from ...engine.operators import Normalize, RandomSample

Array = NDArray[Any]


@dataclass(frozen=True)
class Split:
    points: Array  # float32 [n, N, 3], each in its unit sphere
    target: Array  # int64 [n]
    parts: Array | None = None  # int64 [n, N]

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: Array) -> Self:
        return replace(
            self,
            points=self.points[rows],
            target=self.target[rows],
            parts=None if self.parts is None else self.parts[rows],
        )


@dataclass(frozen=True)
class Dataset:
    train: Split
    test: Split | None  # None if the folder has no test set
    classes: list[str]
    up: str | None  # None if the layout does not tell


def standardized(points: Array, target: Array, parts: Array | None, count: int, seeds: Array) -> Split:
    """Clouds [n, any, 3] as `count` random points each, in the unit sphere."""
    given: Any = Cloud(points if points.dtype == np.float64 else points.astype(np.float32), labels=parts)  # type: ignore[arg-type]
    cloud = Compose(RandomSample(count), Normalize())(given, seeds)
    return Split(
        cloud.points.astype(np.float32),
        np.asarray(target, np.int64),
        None if parts is None else cloud.labels.astype(np.int64),
    )


def joined(splits: list[Split]) -> Split:
    """One after another, with parts only if all have them."""
    parts = [split.parts for split in splits if split.parts is not None]
    points, target = np.concatenate([s.points for s in splits]), np.concatenate([s.target for s in splits])
    return Split(points, target, np.concatenate(parts) if len(parts) == len(splits) else None)


def shuffled_classes(target: Array, rng: np.random.Generator) -> list[Array]:
    """The rows of each class that occurs, in a random order."""
    return [rng.permutation(np.flatnonzero(target == label)) for label in np.unique(target)]


def divided(target: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The rows that stay, and `share` of each class that is set aside: at least one row, but never all."""
    groups = shuffled_classes(target, rng)
    sizes = [min(max(round(share * len(rows)), share > 0), len(rows) - 1) for rows in groups]
    aside = np.concatenate([rows[:size] for rows, size in zip(groups, sizes, strict=True)])
    return np.setdiff1d(np.arange(len(target)), aside), np.sort(aside)


def subset(target: Array, fraction: float, per_class: int | None, rng: np.random.Generator) -> Array:
    """The rows of `fraction` of each class, with at least one and at most `per_class`."""
    groups = shuffled_classes(target, rng)
    return np.sort(np.concatenate([rows[: max(1, round(fraction * len(rows)))][:per_class] for rows in groups]))


def read_lines(path: Path) -> list[str]:
    """A list file's lines, without blank ones."""
    return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
