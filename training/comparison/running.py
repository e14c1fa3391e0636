"""Trains what a plan still lacks, and gathers its scores."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console

from ...engine import runs
from .. import folder as files
from ..config import Config
from ..evaluation import evaluate
from ..loop import train
from ..methods.base import pipeline_of
from ..robustness import corruption_errors
from .plan import folder_name, make_plan
from .report import Scores, save_plot, table

VERSION = 1
TABLE, PLOT, RESULTS, RUNS = "comparison.md", "comparison.png", "comparison.json", "runs"


def _outcome(folder: Path, config: Config, robustness: bool) -> dict[str, Any]:
    """Finishes a run. Resuming one that is finished only checks that its settings and data are unchanged."""
    outcome: dict[str, Any] = dict(train(folder, resume=True, quiet=True, **config.model_dump()))
    stages = [stage for stage in (folder / files.SEARCH, folder) if runs.is_run(stage)]
    outcome["seconds"] = sum(record["seconds"] for stage in stages for record in files.read_history(stage))
    if not robustness:
        return outcome
    if not (path := folder / files.ROBUSTNESS).is_file():
        scores = evaluate(folder, robustness=True, device=config.device)
        files.write_text(path, json.dumps({key: scores[key] for key in ("corruptions", "transforms")}) + "\n")
    return outcome | json.loads(path.read_text(encoding="utf-8"))


def _with_mce(scores: dict[str, list[dict[str, Any]]], baseline: str) -> Scores:
    known = [run["corruptions"] for run in scores[baseline] if "corruptions" in run]
    if not known:
        return scores
    mean = {kind: np.mean([run[kind] for run in known], 0).tolist() for kind in known[0]}
    return {name: [run | corruption_errors(run["corruptions"], mean) for run in done] for name, done in scores.items()}


def compare(
    out: str | os.PathLike[str],
    entries: Iterable[str] | Mapping[str, Any] = (),
    *,
    plan: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    seeds: int | None = None,
    robustness: bool | None = None,
    baseline: str | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Scores:
    """Trains each entry over several seeds, and writes a table and a plot to `out`. Call it again to resume.

    Returns each entry's scores on the test set, seed by seed.

    Args:
        entries: methods, pipelines or "METHOD:PIPELINE"; or a mapping of names to those, to a Compose or to settings.
        plan: a YAML file that holds entries and any of the other arguments, or the name of a shipped one.
        config: a file or recipe of settings that all entries share. `settings` override it.
        seeds: how many, 3 by default.
        robustness: whether to score on corrupted test sets too.
        baseline: the entry that mCE is relative to, by default the first.
    """
    given = {"config": config and os.fspath(config), "seeds": seeds, "robustness": robustness, "baseline": baseline}
    changes = {key: value for key, value in given.items() if value is not None}
    checked, out = make_plan(plan, entries, changes | {"settings": settings}), Path(out)
    configs, baseline = checked.configs(), checked.baseline or next(iter(checked.entries))
    for one in configs.values():  # a slip in the last entry should not show only after hours
        pipeline_of(one.pipeline)
    if not (out / RESULTS).is_file():
        files.check_free(out, (RUNS,), "comparison")

    console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)
    done: dict[str, list[dict[str, Any]]] = {name: [] for name in configs}
    for seed in range(1, checked.seeds + 1):  # seed by seed, so that a stopped comparison is still a fair one
        for name, one in configs.items():
            folder = out / RUNS / f"{folder_name(name)}-seed{seed}"
            outcome = _outcome(folder, one.model_copy(update={"seed": seed}), checked.robustness)
            done[name].append({"seed": seed} | outcome)
            key = "miou" if one.segmentation else "accuracy"
            console.print(f"{name}, seed {seed} of {checked.seeds}: {key} {outcome[key]:.3f}")
            scores = _with_mce(done, baseline)
            record = {"version": VERSION, "baseline": baseline, "entries": scores}
            files.write_text(out / RESULTS, json.dumps(record) + "\n")
            files.write_text(out / TABLE, table(scores, baseline))
        save_plot(out / PLOT, scores)
    return scores
