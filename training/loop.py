"""`train`: settings to a finished run, through checkpoints that survive a kill."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from torch import nn

from ..engine import runs
from ..engine.pipeline_file import to_document
from . import folder as files
from .config import Config, make_config, merged, read_settings
from .data.task import load_task
from .distributed import barrier, choose_device, process_group, world
from .evaluation import score_run
from .plots import save_plots
from .trainer import Trainer


def train(
    out: str | os.PathLike[str],
    config: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> dict[str, float]:
    """Trains a model into the folder `out`, and returns the chosen epoch's scores on the test set.

    Args:
        config: a YAML file of settings, or a recipe's name.
        resume: continue the run in `out`, if there is one, with its own settings.
        overwrite: replace the run in `out`.
        quiet: show no progress.
        settings: as in docs/training.md; they override `config`. `model` may also be a module of your own.
    """
    out = Path(out)
    model = settings.get("model") if isinstance(settings.get("model"), nn.Module) else None
    settings = merged(
        read_settings(config) if config else {}, settings | ({} if model is None else {"model": "custom"})
    )
    checked = make_config(merged(files.stored_settings(out), settings) if resume and runs.is_run(out) else settings)
    if checked.model == "custom" and model is None:
        raise ValueError("this run trains a module of your own: pass it as `model`")
    device = choose_device(checked.device)
    with process_group(device), torch.random.fork_rng([device] if device.type == "cuda" else []):
        files.check_usable(out, checked, resume=resume, overwrite=overwrite)
        return _run(out, checked, device, model, overwrite, quiet or world()[0] > 0)


def _run(
    out: Path, config: Config, device: torch.device, model: nn.Module | None, overwrite: bool, quiet: bool
) -> dict[str, float]:
    task, leader = load_task(config), world()[0] == 0
    trainer = Trainer(config, task, device, model)  # bad data or settings fail here, before anything is written
    barrier()
    if leader:
        files.begin(out, config, overwrite=overwrite)
    barrier()
    if config.method == "adapc" and config.adapc.search_fraction:
        trainer = _after_search(out, trainer, model, quiet)

    history: list[dict[str, Any]] = []
    about = {"method": trainer.config.method, "classes": task.classes, "class_parts": task.class_parts}
    about |= {"shapes": len(task.train), "pipeline": to_document(trainer.method.pipeline, strict=False)}
    if (out / files.CHECKPOINT).is_file():
        record, tensors = runs.read_tensors(out / files.CHECKPOINT)
        if changed := [key for key, value in about.items() if record[key] != value]:
            raise ValueError(f"cannot resume {out}: its {changed[0]} changed since it was started")
        history = record["history"]
        trainer.load_state(tensors)

    with (
        _progress(config.epochs, quiet) as (advance, show),
        closing(files.open_events(out, history)) if leader else nullcontext() as events,
    ):
        for epoch in range(len(history), config.epochs):
            start = time.perf_counter()
            history.append(trainer.run_epoch(epoch, advance) | {"seconds": time.perf_counter() - start})
            if leader:
                _save_epoch(out, trainer, about, history)
                files.log_epoch(events, history[-1])
            show(history[-1])

    barrier()
    results = score_run(out, config, task, device, trainer.model)
    if leader:
        files.write_history(out, history)
        save_plots(out, history, config.mismatch)
        files.write_text(out / files.RESULTS, json.dumps(results) + "\n")
    barrier()
    return results


def _after_search(out: Path, trainer: Trainer, model: nn.Module | None, quiet: bool) -> Trainer:
    """Learns the augmentor on a fraction of the data, in a run of its own. Returns a fresh trainer that uses it."""
    config, start = trainer.config, {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}
    changes = {
        "fraction": config.fraction * (config.adapc.search_fraction or 1),
        "adapc": {"search_fraction": None, "search": 1},
    }
    if config.per_class:
        changes = changes | {
            "fraction": config.fraction,
            "per_class": max(2, round(config.per_class * (config.adapc.search_fraction or 1))),
        }
    _run(out / files.SEARCH, make_config(merged(config.model_dump(), changes)), trainer.device, model, False, quiet)
    trainer.model.load_state_dict(start)
    frozen = config.model_copy(update={"method": "fixed", "pipeline": str(out / files.SEARCH)})
    return Trainer(frozen, trainer.task, trainer.device, trainer.model)


def _score(record: dict[str, Any]) -> tuple[float, int]:
    """Higher is better. A tie, or having no held-out split, goes to the later epoch."""
    held = record.get("holdout", {})
    return held.get("miou", held.get("accuracy", 0.0)), record["epoch"]


def _save_epoch(out: Path, trainer: Trainer, about: dict[str, Any], history: list[dict[str, Any]]) -> None:
    # The checkpoint comes after the weights: a kill between the two repeats this epoch, and writes them again.
    if max(history, key=_score) is history[-1]:
        files.write_tensors(out / runs.WEIGHTS, about | {"epoch": len(history)}, trainer.result())
    files.write_tensors(out / files.CHECKPOINT, about | {"history": history}, trainer.state())
    files.write_history(out, history)


@contextmanager
def _progress(epochs: int, quiet: bool) -> Iterator[tuple[Callable[[float], None], Callable[[dict[str, Any]], None]]]:
    """Yields a function that moves a bar, on a terminal, and one that prints an epoch's line."""
    console = Console(stderr=True, quiet=quiet, highlight=False, soft_wrap=True)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=quiet or not sys.stderr.isatty()) as bar:
        task = bar.add_task("Training", total=epochs)

        def show(record: dict[str, Any]) -> None:
            values = {"loss": record["loss"]} | {
                f"held-out {k}": v for k, v in record.get("holdout", {}).items() if k in ("accuracy", "miou")
            }
            values |= {"alpha": record["alpha"]} if "alpha" in record else {}
            values |= {"angle": record["learned"]["angle"]["mean"]} if "angle" in record.get("learned", {}) else {}
            console.print(f"epoch {record['epoch']}/{epochs}: " + ", ".join(f"{k} {v:.3f}" for k, v in values.items()))

        yield (lambda done: bar.update(task, completed=done)), show
