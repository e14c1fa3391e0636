"""Trains what a plan still lacks, and gathers its scores."""

import copy
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ...engine import runs
from ...engine.operators.corruption import CORRUPTIONS
from .. import folder as files
from ..config import Config
from ..data.task import Task, checksum, load_task
from ..distributed import choose_device, keeping_generators, process_group
from ..evaluation import Scorer
from ..loop import finish_run
from ..progress import make_console
from ..robustness import corruption_errors
from ..trainer import Trainer
from .plan import AUGMENTATION, folder_name, make_plan
from .report import Scores, save_plot, table

VERSION = 1
TABLE, PLOT, RESULTS, RUNS = "comparison.md", "comparison.png", "comparison.json", "runs"
Outcomes = dict[str, list[dict[str, Any]]]


def _fresh(model: Any, seed: int) -> nn.Module | None:
    """A run's own copy of the user's module, or a new one from their function."""
    if model is None or isinstance(model, nn.Module):
        return copy.deepcopy(model)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return model()


def _outcome(folder: Path, config: Config, task: Task, model: nn.Module | None, robustness: bool) -> dict[str, Any]:
    """Finishes a run, if it is not finished, and scores it."""
    device = choose_device(config.device)
    with process_group(device), keeping_generators(device):
        outcome: dict[str, Any] = {"seed": config.seed, **finish_run(folder, config, task, device, model, quiet=True)}
    stages = [stage for stage in (folder / files.SEARCH, folder) if runs.is_run(stage)]
    outcome["seconds"] = sum(record["seconds"] for stage in stages for record in files.read_history(stage))
    path = folder / files.ROBUSTNESS
    if robustness and not path.is_file():
        scores = Scorer(folder, device, config.batch_size, model).robustness(task.mismatched(task.test))
        files.write_text(path, json.dumps(scores) + "\n")
    return outcome | (json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {})


def _with_mce(outcomes: Outcomes, baseline: str) -> Scores:
    """Adds to each run its errors under corruption, against the mean of the baseline's runs."""
    known = [run["corruptions"] for run in outcomes[baseline] if "corruptions" in run]
    mean: dict[str, Any] = (
        {kind: np.mean([run[kind] for run in known], 0).tolist() for kind in CORRUPTIONS} if known else {}
    )
    return {
        name: [
            run | corruption_errors(run["corruptions"], mean) if mean and "corruptions" in run else run for run in done
        ]
        for name, done in outcomes.items()
    }


def _check_entries(configs: dict[str, Config], task: Task, model: Any) -> None:
    """Sets each entry up, so that a slip in the last does not show only after hours."""
    for name, config in configs.items():
        try:
            with torch.random.fork_rng([]):
                Trainer(config, task, torch.device("cpu"), _fresh(model, 0))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None


def _shared(config: Config, task: Task) -> dict[str, Any]:
    """What all runs of a comparison have in common."""
    arrays = [array for split in (task.train, task.test) for array in vars(split).values() if array is not None]
    shared = config.model_dump(mode="json", exclude={*AUGMENTATION, *files.FREE_TO_CHANGE, "seed"})
    return shared | {"checksum of the data": checksum(arrays)}


def _earlier(out: Path, shared: dict[str, Any]) -> Outcomes:
    """The runs that `out` holds already, which must have been trained alike."""
    if not (out / RESULTS).is_file():
        files.check_free(out, "comparison")
        return {}
    record = json.loads((out / RESULTS).read_text(encoding="utf-8"))
    if record.get("version") != VERSION:
        raise ValueError(f"{out / RESULTS} has format version {record.get('version')}, but this one reads {VERSION}")
    for key, value in record["shared"].items():
        if shared[key] != value:
            raise ValueError(f"cannot resume {out} with {key}={shared[key]!r}: it was started with {value!r}")
    return {
        name: [{key: value for key, value in run.items() if key not in ("ce", "mce")} for run in done]
        for name, done in record["entries"].items()
    }


def _publish(out: Path, shared: dict[str, Any], outcomes: Outcomes, baseline: str) -> Scores:
    scores = _with_mce(outcomes, baseline)
    record = {"version": VERSION, "shared": shared, "baseline": baseline, "entries": scores}
    files.write_text(out / RESULTS, json.dumps(record) + "\n")
    files.write_text(out / TABLE, table(scores, baseline))
    return scores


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
        settings: as for `train`. `model` may also be a function that makes a module, or a module to copy.
    """
    given = {"config": config and os.fspath(config), "seeds": seeds, "robustness": robustness, "baseline": baseline}
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    model = settings["model"] if callable(settings.get("model")) else None
    changes["settings"] = settings | ({} if model is None else {"model": "custom"})
    checked, out = make_plan(plan, entries, changes), Path(out)
    configs = checked.configs()
    first = next(iter(configs.values()))
    task = load_task(first)  # which no entry or seed changes
    _check_entries(configs, task, model)
    shared = _shared(first, task)
    outcomes = _earlier(out, shared)
    jobs = [  # seed by seed, so that a stopped comparison is still a fair one
        (name, out / RUNS / f"{folder_name(name)}-seed{seed}", one.model_copy(update={"seed": seed}))
        for seed in range(1, checked.seeds + 1)
        for name, one in configs.items()
    ]
    for name, folder, one in jobs:
        files.check_usable(folder, one, resume=True, overwrite=False)
        outcomes.setdefault(name, [])
    baseline = checked.baseline or next(iter(outcomes))
    _publish(out, shared, outcomes, baseline)

    console = make_console(quiet)
    for name, folder, one in jobs:
        outcome = _outcome(folder, one, task, _fresh(model, one.seed), checked.robustness)
        outcomes[name][one.seed - 1 : one.seed] = [outcome]
        scores, key = _publish(out, shared, outcomes, baseline), "miou" if one.segmentation else "accuracy"
        console.print(f"{name}, seed {one.seed} of {checked.seeds}: {key} {outcome[key]:.3f}")
    save_plot(out / PLOT, scores)
    return scores
