"""A comparison's table and picture."""

import re
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.figure import Figure

from ...engine.files.atomic import atomic_write

Scores = dict[str, list[dict[str, float | None]]]
"""For each entry, each seed's scores by name."""

# A score's heading, factor and decimals.
_COLUMNS = {
    "accuracy": ("accuracy, %", 100, 1),
    "class_accuracy": ("class accuracy, %", 100, 1),
    "miou": ("mIoU, %", 100, 1),
    "class_miou": ("class mIoU, %", 100, 1),
    "mce": ("mCE", 1, 3),
    "seconds": ("seconds", 1, 0),
}


def _values(runs: list[dict[str, float | None]], key: str) -> list[float]:
    return [_COLUMNS[key][1] * value for run in runs if (value := run.get(key)) is not None]


def _present(scores: Scores) -> list[str]:
    return [key for key in _COLUMNS if any(_values(runs, key) for runs in scores.values())]


def _cell(values: list[float], decimals: int) -> str:
    if len(values) < 2:
        return "".join(f"{value:.{decimals}f}" for value in values)
    return f"{fmean(values):.{decimals}f} ± {stdev(values):.{decimals}f}"


def _as_text(name: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(name.split()))


def table(scores: Scores, baseline: str) -> str:
    """Markdown, with the mean and standard deviation over the seeds."""
    keys = _present(scores)
    rows = [["entry", "seeds", *(_COLUMNS[key][0] for key in keys)], ["---"] * (2 + len(keys))]
    for name, runs in scores.items():
        rows.append([_as_text(name), str(len(runs)), *(_cell(_values(runs, key), _COLUMNS[key][2]) for key in keys)])
    note = f" mCE is against the mean of {_as_text(baseline)}; lower is better." if "mce" in keys else ""
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"{lines}\nMean ± standard deviation over the seeds, on the test set.{note}\n"


def save_plot(path: Path, scores: Scores) -> None:
    """Each seed as a dot, and their mean as a bar."""
    present = _present(scores)
    keys = ["miou" if "miou" in present else "accuracy", *(key for key in ["mce"] if key in present)]
    figure = Figure(figsize=(2 + 3.5 * len(keys), 1 + 0.35 * len(scores)), layout="constrained")
    panels = figure.subplots(1, len(keys), sharey=True, squeeze=False)[0]
    for key, panel in zip(keys, panels, strict=True):
        for row, runs in enumerate(scores.values()):
            if values := _values(runs, key):
                panel.plot(values, [row] * len(values), "o", color="tab:blue", alpha=0.5)
                panel.plot(fmean(values), row, "k|", markersize=14, markeredgewidth=2)
        panel.set_xlabel(_COLUMNS[key][0])
        panel.grid(alpha=0.3)
    panels[0].set_yticks(range(len(scores)), list(scores), parse_math=False)
    panels[0].set_ylim(len(scores) - 0.5, -0.5)
    with atomic_write(path, overwrite=True) as scratch:
        figure.savefig(scratch, dpi=100)
