"""What a training step costs under each method, in plain steps."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import torch

from pointmorph import Compose, GaussianAugmentor
from pointmorph.engine.pipeline_file import with_weights
from pointmorph.training.config import make_config, merged, read_settings
from pointmorph.training.data.task import load_task
from pointmorph.training.trainer import Trainer

from .timing import duration, race, row, table

SETUPS = [("pointnet-small", 128), ("pointnet-small", 1024), ("pointnet", 256)]
METHODS: dict[str, dict[str, Any]] = {
    "none": {"method": "none"},
    "augtune": {"method": "augtune"},
    "adapc, searching": {"method": "adapc"},
    "adapc, frozen": {"pipeline": with_weights(Compose(GaussianAugmentor(), frame="object"))},
    "adapc, Algorithm 1": read_settings("adapc-pose"),
    "fixed": {"method": "fixed"},
}


def _trainer(model: str, points: int, settings: dict[str, Any]) -> tuple[Trainer, Any]:
    """A trainer on the built-in shapes, and an endless supply of its batches."""
    settings = merged(settings, {"data": "shapes", "model": model, "points": points})
    trainer = Trainer(config := make_config(settings), load_task(config), torch.device("cpu"))
    rows, seed = trainer.begin_epoch(0)
    return trainer, itertools.chain.from_iterable(trainer.batches(rows, seed + n) for n in itertools.count())


def _stepper(trainer: Trainer, batches: Any, steps: int) -> Callable[[], object]:
    return lambda: [trainer.step(*next(batches)) for _ in range(steps)]


def _loading_share(trainer: Trainer, batches: Any, steps: int) -> float:
    loading, start = 0.0, time.perf_counter()
    for _ in range(steps):
        before = time.perf_counter()
        batch = next(batches)
        loading += time.perf_counter() - before
        trainer.step(*batch)
    return loading / (time.perf_counter() - start)


def main() -> None:
    shown = [name for name in METHODS if name != "none"]
    table("Steps of 24 clouds", "model", "plain step", *shown, "adapc, mean", "`fixed`: loading and augmenting")
    for model, points in SETUPS:
        steps = 11 if points == 128 else 1
        trainers = [_trainer(model, points, settings) for settings in METHODS.values()]
        plain, *others = race(
            *(_stepper(*trainer, steps) for trainer in trainers), rounds=5 if model == "pointnet" else 15
        )
        cost = {name: seconds / plain for name, seconds in zip(shown, others, strict=True)}
        search = trainers[0][0].config.adapc.search
        mean = search * cost["adapc, searching"] + cost["adapc, frozen"]  # the search is extra
        share = _loading_share(*trainers[-1], 22 * steps)
        row(
            f"{model}, {points} points",
            duration(plain / steps),
            *(f"{c:.2f}" for c in [*cost.values(), mean]),
            f"{share:.1%}",
        )
