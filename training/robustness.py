"""Scores on corrupted test sets, as in ModelNet-C (Ren et al., ICML 2022), and on turned and scaled ones."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any, get_args

import numpy as np

from ..engine.cloud import Cloud
from ..engine.operator import Operator
from ..engine.operators import Corruption, Rotate, Scale
from ..engine.operators.corruption import CORRUPTIONS
from ..engine.options import Axis
from ..engine.repeats import first_copies
from .data.dataset import Split

LEVELS = range(1, 6)
DGCNN: dict[str, list[float]] = {
    kind: [accuracy]
    for kind, accuracy in zip(CORRUPTIONS, (0.906, 0.684, 0.785, 0.752, 0.793, 0.705, 0.725), strict=True)
}
"""DGCNN's published accuracy on ModelNet-C, averaged over the levels."""

_TURN_DEGREES = 30  # the PointWOLF supplement's Table 2 names the axes, but not the angles


def _changed(split: Split, operator: Operator, seed: int) -> Split:
    given: Any = Cloud(split.points, labels=split.parts)  # type: ignore[arg-type]
    cloud = operator(given, seed)
    # A drop refills each cloud with repeats, which would crowd a model's neighbourhoods. All clouds lose as many.
    kept = len(first_copies(cloud.index[0], cloud.points[0]))
    parts = None if cloud.labels is None else np.ascontiguousarray(cloud.labels[:, :kept])
    return Split(np.ascontiguousarray(cloud.points[:, :kept]), split.target, parts)


def robustness_scores(score: Callable[[Split], float], test: Split, up: str) -> dict[str, Any]:
    """`score` by corruption and level, and under each global change. Every run meets the same draws."""
    corruptions = {
        kind: [score(_changed(test, Corruption(kind, level), 10 * number + level)) for level in LEVELS]
        for number, kind in enumerate(CORRUPTIONS)
    }
    changes: dict[str, Operator] = {f"rotate_{axis}": Rotate(_TURN_DEGREES, axis=axis) for axis in get_args(Axis)}
    changes |= {f"scale_{factor}": Scale(factor, factor) for factor in (0.6, 2.0)}
    return {
        "corruptions": corruptions,
        "transforms": {name: score(_changed(test, step.with_up(up), 0)) for name, step in changes.items()},
    }


def corruption_errors(scores: Mapping[str, list[float]], baseline: Mapping[str, list[float]]) -> dict[str, Any]:
    """Each corruption's error over the baseline's as "ce", and their mean as "mce". None if that made no error."""
    ratios: dict[str, float | None] = {
        kind: (1 - fmean(scores[kind])) / errors if (errors := 1 - fmean(baseline[kind])) else None
        for kind in CORRUPTIONS
    }
    known = [ratio for ratio in ratios.values() if ratio is not None]
    return {"ce": ratios, "mce": fmean(known) if len(known) == len(ratios) else None}
