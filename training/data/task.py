"""A data set as one run uses it: its chosen classes, its subset, and its splits."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ...engine.cloud import Cloud
from ...engine.compose import Compose
from ...engine.operators import Rotate, Scale
from ...engine.options import nearest
from ..config import Config
from .dataset import Array, Dataset, Split, divided, subset
from .folders import load_dataset

_MODELNET10 = ["bathtub", "bed", "chair", "desk", "dresser", "monitor", "night_stand", "sofa", "table", "toilet"]
_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Task:
    train: Split
    holdout: Split | None  # chooses the best epoch, and is never trained on
    validation: Split | None  # for AdaPC's outer step, if it was given a set of its own
    test: Split
    classes: list[str]
    class_parts: list[list[int]] | None  # for segmentation, the parts that each class has
    up: str
    mismatch: Compose | None

    @property
    def parts(self) -> int | None:
        return None if self.class_parts is None else 1 + max(part for parts in self.class_parts for part in parts)

    def mismatched(self, split: Split) -> Split:
        """`split` as it would be validated or tested on."""
        return split if self.mismatch is None else replace(split, points=self.mismatch(split.points, seed=0))


def as_cloud(split: Split, rows: Array | slice, device: torch.device) -> Cloud:
    def tensor(array: Array) -> Tensor:
        return torch.from_numpy(array[rows]).to(device)

    return Cloud(
        tensor(split.points), labels=None if split.parts is None else tensor(split.parts), target=tensor(split.target)
    )


def _relabelled(split: Split, names: list[str], classes: list[str], config: Config) -> Split:
    """The shapes of `classes`, numbered in that order, with parts only for segmentation."""
    if config.segmentation and split.parts is None:
        raise ValueError("task: segmentation needs part labels (`pid`, or .seg files), and this data has none")
    target = np.array([classes.index(name) if name in classes else -1 for name in names])[split.target]
    return Split(split.points, target, split.parts if config.segmentation else None)[np.flatnonzero(target >= 0)]


def _chosen_classes(config: Config, dataset: Dataset) -> list[str]:
    classes = _MODELNET10 if isinstance(config.classes, str) else config.classes or dataset.classes
    for name in classes:
        if name not in dataset.classes:
            raise ValueError(f"{config.data} has no class {name!r}: {nearest(name, dataset.classes)}")
    return list(classes)


def _separate_validation(config: Config, source: str, known: list[str], classes: list[str]) -> Split:
    given = load_dataset(source, config.points)
    if unknown := [name for name in given.classes if name not in known]:
        raise ValueError(
            f"the validation set has the class {unknown[0]!r}, which the data lacks: {nearest(unknown[0], known)}"
        )
    return _relabelled(given.train, given.classes, classes, config)


def load_task(config: Config) -> Task:
    """No split here depends on the run's seed or method, so all runs on a data set are comparable."""
    dataset = load_dataset(config.data, config.points)
    up = config.up or dataset.up
    if up is None:
        raise ValueError(f"the layout of {config.data} does not tell which axis is vertical; pass --up x, y or z")
    classes, rng = _chosen_classes(config, dataset), np.random.default_rng(0)
    train = _relabelled(dataset.train, dataset.classes, classes, config)
    if dataset.test is None:
        train, test = (train[rows] for rows in divided(train.target, _TEST_SHARE, rng))
    else:
        test = _relabelled(dataset.test, dataset.classes, classes, config)

    class_parts = None
    if train.parts is not None and test.parts is not None:
        owned = [np.union1d(train.parts[train.target == c], test.parts[test.target == c]) for c in range(len(classes))]
        class_parts = [parts[parts >= 0].tolist() for parts in owned]

    train, validation = train[subset(train.target, config.fraction, config.per_class, rng)], None
    if config.validation is None:
        train, holdout = (train[rows] for rows in divided(train.target, config.holdout, rng))
    else:
        given = _separate_validation(config, config.validation, dataset.classes, classes)
        validation, holdout = (given[rows] for rows in divided(given.target, 0.5 if config.holdout else 0, rng))

    degrees, scale = config.mismatch.degrees, config.mismatch.scale
    mismatch = Compose(Scale(scale, scale), Rotate((degrees, degrees)), up=up) if degrees or scale != 1 else None  # type: ignore[arg-type]
    return Task(train, holdout if len(holdout) else None, validation, test, classes, class_parts, up, mismatch)
