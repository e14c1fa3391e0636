"""Pose and scale mismatch on ModelNet40: every method, three seeds. Resumable; about an hour on one core.

    POINTMORPH_DATA=... python -m benchmarks.pose FOLDER [SEED ...]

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
COMMON = {
    "model": "pointnet-small",
    "points": 128,
    "epochs": 8,
    "holdout": 0.1,
    "learning_rate": 0.005,
    "halve_every": None,
    "label_smoothing": 0.2,
}
MISMATCHES: dict[str, dict[str, Any]] = {
    f"{angle:.2f} rad": {"degrees": math.degrees(angle)} for angle in (0.35, 0.70, 1.05, 1.40, -0.70)
} | {"scale 1.4, 0.7, 1": {"scale": (1.4, 0.7, 1.0)}}


def methods(mismatch: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Only the last of these is told the mismatch."""
    if "scale" in mismatch:
        blind, truth = pm.Scale(), pm.Scale(mismatch["scale"], mismatch["scale"])
    else:
        blind, truth = pm.Rotate(180), pm.Rotate((mismatch["degrees"],) * 2)
    return {
        "none": {"method": "none"},
        "random": {"pipeline": blind},
        "paper": {"config": "adapc-pose", "adapc": {"operations": "S" if "scale" in mismatch else "R"}},
        "default": {"method": "adapc"},
        "truth": {"pipeline": truth},
    }


def run(folder: Path, settings: dict[str, Any]) -> None:
    if "pipeline" in settings:
        pm.save(pm.Compose(settings["pipeline"], frame="object"), folder.with_name(f"{folder.name}.yaml"))
        settings = settings | {"pipeline": folder.with_name(f"{folder.name}.yaml")}
    data = Path(os.environ["POINTMORPH_DATA"]) / "modelnet40"
    print(folder, pm.train(folder, resume=True, quiet=True, data=data, **COMMON, **settings), file=sys.stderr)


def spread(values: list[float], digits: int) -> str:
    return f"{statistics.mean(values):.{digits}f} ± {statistics.stdev(values):.{digits}f}"


def outcome(folder: Path) -> tuple[float, dict[str, Any]]:
    """A run's test accuracy, and what it had learned by its chosen epoch."""
    test = json.loads((folder / "test.json").read_text())
    record = json.loads((folder / "metrics.jsonl").read_text().splitlines()[test["epoch"] - 1])
    return 100 * test["accuracy"], record.get("learned", {})


def main(root: Path, seeds: list[int]) -> None:
    torch.set_num_threads(1)
    folders = {
        (name, method, seed): root / f"mismatch{number}-{method}-seed{seed}"
        for number, (name, mismatch) in enumerate(MISMATCHES.items())
        for method in methods(mismatch)
        for seed in SEEDS
    }
    for (name, method, seed), folder in sorted(
        folders.items(), key=lambda item: item[0][1] not in ("default", "truth")
    ):
        if seed in seeds and not (folder / "test.json").exists():
            run(folder, methods(MISMATCHES[name])[method] | {"mismatch": MISMATCHES[name], "seed": seed})
    if not all((folder / "test.json").exists() for folder in folders.values()):
        return

    names = list(methods({"degrees": 0}))
    table("Test accuracy, in percent", "mismatch", *names)
    for name in MISMATCHES:
        row(name, *(spread([outcome(folders[name, method, seed])[0] for seed in SEEDS], 1) for method in names))
    table("Learned means", "mismatch", "paper", "default")
    for name, mismatch in MISMATCHES.items():
        keys = ["scale x", "scale y", "scale z"] if "scale" in mismatch else ["angle"]
        learned = [[outcome(folders[name, method, seed])[1] for seed in SEEDS] for method in ("paper", "default")]
        row(name, *(", ".join(spread([one[key]["mean"] for one in runs], 2) for key in keys) for runs in learned))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]] or list(SEEDS))
