"""Pose and scale mismatch on ModelNet40: every method, three seeds. Resumable; about an hour on one core.

    POINTMORPH_DATA=... python -m benchmarks.pose FOLDER [METHOD ...]

The training clouds are as published, and those that are validated or tested on are turned or stretched.
"""

import json
import math
import os
import statistics
import sys
from pathlib import Path
from typing import Any

import torch

import pointmorph as pm

from .timing import row, table

SEEDS = (1, 2, 3)
METHODS = ("none", "random", "paper", "default", "truth")
COMMON = {
    "model": "pointnet-small",
    "points": 128,
    "epochs": 12,
    "holdout": 0.1,
    "learning_rate": 0.005,
    "halve_every": None,
    "label_smoothing": 0.2,
}
MISMATCHES: dict[str, dict[str, Any]] = {
    f"{angle:.2f} rad": {"degrees": math.degrees(angle)} for angle in (0.35, 0.70, 1.05, 1.40, -0.70)
} | {"scale 1.4, 0.7, 1": {"scale": (1.4, 0.7, 1.0)}}


def plan(method: str, number: int, mismatch: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """A run's name and settings. Only "truth" is told the mismatch, and the blind methods share their runs."""
    scale, degrees = mismatch.get("scale"), mismatch.get("degrees", 0)
    if method == "none":
        return "none", {"method": "none"}
    if method == "random":
        return f"random-{'scale' if scale else 'turn'}", {"pipeline": pm.Compose(pm.Scale() if scale else pm.Rotate())}
    if method == "paper" and degrees <= 0:  # the paper's algorithm runs at the paper's angles
        return None
    truth = pm.Compose(pm.Scale(scale, scale) if scale else pm.Rotate((degrees, degrees)))
    settings = {"paper": {"config": "adapc-pose"}, "default": {"method": "adapc"}, "truth": {"pipeline": truth}}
    return f"mismatch{number}-{method}", settings[method] | {"mismatch": mismatch}


def outcome(folder: Path, settings: dict[str, Any], mismatch: dict[str, Any]) -> tuple[float, list[float]]:
    """Trains a run if it is unfinished. Returns its test accuracy, and the mean that it learned."""
    if not (folder / "test.json").exists():
        data = Path(os.environ["POINTMORPH_DATA"]) / "modelnet40"
        print(folder, pm.train(folder, resume=True, quiet=True, data=data, **COMMON, **settings), file=sys.stderr)
    test = (
        json.loads((folder / "test.json").read_text())
        if "mismatch" in settings
        else pm.evaluate(folder, mismatch=mismatch)
    )
    learned = []
    for augmentor in [step for step in pm.load(folder).steps if hasattr(step, "theta")]:
        theta = augmentor.theta(torch.arange(20_000))
        learned = theta[:, 2:5].exp().mean(0).tolist() if "scale" in mismatch else [theta[:, 1].mean().item()]
    return 100 * test["accuracy"], learned


def spread(values: Any, digits: int) -> str:
    return f"{statistics.mean(values):.{digits}f} ± {statistics.stdev(values):.{digits}f}" if values else ""


def main(root: Path, methods: list[str]) -> None:
    torch.set_num_threads(1)
    results: dict[tuple[str, str], list[Any]] = {}
    for number, (name, mismatch) in enumerate(MISMATCHES.items()):
        for method in methods:
            if planned := plan(method, number, mismatch):
                stem, settings = planned
                results[name, method] = [
                    outcome(root / f"{stem}-seed{seed}", settings | {"seed": seed}, mismatch) for seed in SEEDS
                ]

    table("Test accuracy, in percent", "mismatch", *methods)
    for name in MISMATCHES:
        row(name, *(spread([accuracy for accuracy, _ in results.get((name, method), [])], 1) for method in methods))
    learners = [method for method in methods if method in ("paper", "default")]
    table("The learned mean, for each seed", "mismatch", *learners)
    for name in MISMATCHES:
        means = [[", ".join(f"{x:.2f}" for x in mean) for _, mean in results.get((name, m), [])] for m in learners]
        row(name, *("; ".join(cell) for cell in means))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(METHODS))
