"""A data set as one run uses it: its chosen classes, its subset, and its splits."""

import functools
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch

from ...engine.cloud import Cloud
from ...engine.compose import Compose
from ...engine.operators import Rotate, Scale
from ...engine.options import Axis, nearest
from ..config import Config, Mismatch
from .dataset import Array, Dataset, Split, divided, subset
from .folders import load_dataset
from .residency import rows_of

_MODELNET10 = ["bathtub", "bed", "chair", "desk", "dresser", "monitor", "night_stand", "sofa", "table", "toilet"]
_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Task:
    """`holdout`, `validation` and `test` are held without the mismatch: pass them through `mismatched`."""

    train: Split
    holdout: Split | None  # chooses the best epoch, and is never trained on
    validation: Split | None  # for AdaPC's outer step, if it was given a set of its own
    test: Split
    classes: list[str]
    class_parts: list[list[int]] | None  # for segmentation, the parts that each class has
    up: Axis
    mismatch: Mismatch
    fingerprint: int  # of the data set's labels, by which a run notices that it has changed

    def mismatched(self, split: Split) -> Split:
        return mismatched(split, self.mismatch, self.up)

    def summary(self) -> str:
        sizes = {
            "to train on": self.train,
            "held out": self.holdout,
            "for validation": self.validation,
            "to test on": self.test,
        }
        shapes = ", ".join(f"{len(split):,} {role}" for role, split in sizes.items() if split)
        return f"{len(self.classes)} classes, {self.up} up; shapes: {shapes}"


def part_count(class_parts: list[list[int]] | None) -> int | None:
    """How many logits a segmenter gives each point. None for classification."""
    return None if class_parts is None else 1 + max(part for parts in class_parts for part in parts)


def mismatched(split: Split, mismatch: Mismatch, up: Axis) -> Split:
    """`split` as it is validated or tested on."""
    if mismatch == Mismatch():
        return split
    change = Compose(Scale(mismatch.scale, mismatch.scale), Rotate((mismatch.degrees, mismatch.degrees)), up=up)
    return replace(split, points=change(split.points, seed=0))


def _posed(split: Split, config: Config, up: Axis, seed: int) -> Split:
    if (pose := config.pose) is None:
        return split
    turn = Rotate(
        (pose.degrees - 6 * pose.std_degrees, pose.degrees + 6 * pose.std_degrees), std_degrees=pose.std_degrees
    )
    return replace(split, points=turn.with_up(up)(split.points, seed))


def as_cloud(split: Split, rows: Array | slice, device: torch.device) -> Cloud:
    """`rows` of `split` on `device`. A GPU keeps the whole split from the first call on, if it fits."""
    points, parts, target = rows_of(split, rows, device)
    assert points is not None
    return Cloud(points, labels=parts, target=target)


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


def _foreign(
    config: Config, source: str, split: Split, names: list[str], known: list[str], classes: list[str]
) -> Split:
    """Shapes from another folder, whose classes `names` are matched to the run's by name."""
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{source} has the class {unknown[0]!r}, which the run lacks: {nearest(unknown[0], known)}")
    if not len(chosen := _relabelled(split, names, classes, config)):
        raise ValueError(f"{source} has no shape of the run's classes: {', '.join(classes)}")
    return chosen


def _check_parts(source: str, split: Split, classes: list[str], class_parts: list[list[int]] | None) -> None:
    """Parts are matched by number, and a folder with other classes may number them otherwise."""
    if split.parts is None or class_parts is None:
        return
    for label, owned in enumerate(class_parts):
        if (strange := np.setdiff1d(split.parts[split.target == label], [-1, *owned])).size:
            raise ValueError(
                f"{source} gives {classes[label]!r} the part {strange[0]}, but in the run that class has the parts "
                f"{owned}; both must number them alike"
            )


def _check_up(source: str, found: str | None, up: str) -> None:
    if found not in (None, up):
        raise ValueError(f"{source} has {found} up, but the training data has {up} up; turn one of them first")


def checksum(arrays: Iterable[Array]) -> int:
    return functools.reduce(lambda total, array: zlib.crc32(array.tobytes(), total), arrays, 0)


def _fingerprint(dataset: Dataset) -> int:
    """The splits are drawn by class and position, so they stay the same for as long as this does."""
    return checksum([dataset.train.target.astype("<i8")])


def _load_data(config: Config) -> Dataset:
    return load_dataset(config.data, config.points, config.validation)


def load_test(config: Config, record: dict[str, Any], other_data: bool) -> Split:
    """What to score the run with this `record` on. Of `other_data` with no test set, that is every shape."""
    dataset, classes = _load_data(config), record["classes"]
    _check_up(config.data, config.up or dataset.up, record["up"])
    if dataset.test is None and _fingerprint(dataset) == record["data"] and set(classes) <= set(dataset.classes):
        test = _task_of(dataset, config.model_copy(update={"up": record["up"], "validation": None})).test
    elif dataset.test is None and not other_data:
        raise ValueError(f"{config.data} has changed since training, so the shapes set aside for testing are unknown")
    else:
        known = classes + dataset.classes * bool(config.classes)
        test = _foreign(config, config.data, dataset.test or dataset.train, dataset.classes, known, classes)
        if other_data:
            _check_parts(config.data, test, classes, record["class_parts"])
        test = _posed(test, config, record["up"], 1)
    return mismatched(test, config.mismatch, record["up"])


def load_task(config: Config) -> Task:
    """No split here depends on the run's seed or method, so all runs on a data set are comparable."""
    return _task_of(_load_data(config), config)


def _task_of(dataset: Dataset, config: Config) -> Task:
    up = config.up or cast(Axis | None, dataset.up)
    if up is None:
        raise ValueError(f"the layout of {config.data} does not tell which axis is vertical; pass --up x, y or z")
    classes, rng = _chosen_classes(config, dataset), np.random.default_rng(0)
    if len(classes) < 2 and not config.segmentation:
        raise ValueError(f"{config.data} has only the class {classes[0]!r}; is the data set in a folder inside it?")
    train = _relabelled(dataset.train, dataset.classes, classes, config)
    if dataset.test is None:
        train, test = (train[rows] for rows in divided(train.target, _TEST_SHARE, rng))
    else:
        test = _relabelled(dataset.test, dataset.classes, classes, config)
    if not len(test):
        raise ValueError(f"{config.data} has no shapes to test on")

    class_parts = None
    if train.parts is not None and test.parts is not None:
        owned = [np.union1d(train.parts[train.target == c], test.parts[test.target == c]) for c in range(len(classes))]
        class_parts = [parts[parts >= 0].tolist() for parts in owned]

    train, test = _posed(train, config, up, 0), _posed(test, config, up, 1)
    train, validation = train[subset(train.target, config.fraction, config.per_class, rng)], None
    if config.validation is None:
        train, holdout = (train[rows] for rows in divided(train.target, config.holdout, rng))
    else:
        given = load_dataset(config.validation, config.points)
        _check_up(config.validation, config.up or given.up, up)
        pool = _foreign(config, config.validation, given.train, given.classes, dataset.classes, classes)
        _check_parts(config.validation, pool, classes, class_parts)
        pool = _posed(pool, config, up, 2)
        validation, holdout = (pool[rows] for rows in divided(pool.target, 0.5 if config.holdout else 0, rng))
    return Task(
        train, holdout or None, validation, test, classes, class_parts, up, config.mismatch, _fingerprint(dataset)
    )
