"""`train`: settings to a finished run, through checkpoints that survive a kill."""

import json
import os
import time
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from torch import nn

from ..engine import runs
from ..engine.pipeline_file import load, save, to_document
from . import folder as files
from .config import Config, make_config, merged, read_settings
from .data.dataset import subset
from .data.task import Task, checksum, load_task
from .distributed import barrier, choose_device, keeping_generators, process_group, world
from .evaluation import Scorer
from .plots import save_plots
from .progress import epoch_line, make_console, progress_bar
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
        settings: as in docs/training.md; they override `config`. `model` may also be a module of your own,
            and `pipeline` a Compose.
    """
    out = Path(out)
    model = settings.get("model") if isinstance(settings.get("model"), nn.Module) else None
    settings = merged(
        read_settings(config) if config else {}, settings | ({} if model is None else {"model": "custom"})
    )
    checked = make_config(merged(files.stored_settings(out), settings) if resume and runs.is_run(out) else settings)
    device = choose_device(checked.device)
    with process_group(device), keeping_generators(device):
        files.check_usable(out, checked, resume=resume, overwrite=overwrite)
        return finish_run(out, checked, load_task(checked), device, model, overwrite=overwrite, quiet=quiet)


def finish_run(
    out: Path,
    config: Config,
    task: Task,
    device: torch.device,
    model: nn.Module | None,
    *,
    overwrite: bool = False,
    quiet: bool = False,
) -> dict[str, float]:
    """`train` on data that is loaded, into a folder that has passed `check_usable`. It reseeds torch."""
    console, search = make_console(quiet), []
    console.print(task.summary())
    retrains = config.method == "learned" or (config.method == "adapc" and config.adapc.retrain)
    # Bad data or settings fail here, before anything is written.
    trainer = Trainer(*(_search_of(config, task) if retrains else (config, task)), device, model)
    _begin(out, config, overwrite)
    if retrains:
        start = {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}
        console.print("Learning the augmentation")
        _begin(out / files.SEARCH, trainer.config, False)
        search = _fit(out / files.SEARCH, trainer, "Searching", console)
        console.print("Training afresh with it")
        trainer.model.load_state_dict(start)
        frozen = config.model_copy(update={"method": "fixed", "pipeline": str(out / files.SEARCH)})
        trainer = Trainer(frozen, task, device, trainer.model)
    history = _fit(out, trainer, "Training", console)

    results = Scorer(out, device, config.batch_size, trainer.model).scores(task.mismatched(task.test))
    if world()[0] == 0:
        save_plots(out, history, search or history, config.mismatch)
        if config.method == "learned":
            save(load(out), out / files.PIPELINE)
        files.write_text(out / files.RESULTS, json.dumps(results) + "\n")
    barrier()
    return results


def _search_of(config: Config, task: Task) -> tuple[Config, Task]:
    """The short run in which an augmentor is learned, before the model starts again with it frozen."""
    if config.method == "learned":  # with no held-out split, its last epoch counts
        return config.model_copy(update={"epochs": config.search_epochs}), replace(task, holdout=None)
    own = config.adapc
    rows = subset(task.train.target, own.search_fraction, None, np.random.default_rng(0))
    changes = {"epochs": config.search_epochs, "adapc": {"retrain": False, "search": 1, "search_fraction": 1}}
    return make_config(merged(config.model_dump(), changes)), replace(task, train=task.train[rows])


def _begin(out: Path, config: Config, overwrite: bool) -> None:
    barrier()
    if world()[0] == 0:
        files.begin(out, config, overwrite=overwrite)
    barrier()


def _fit(out: Path, trainer: Trainer, label: str, console: Console) -> list[dict[str, Any]]:
    """Runs the epochs that the checkpoint in `out` lacks, and returns the records of all of them."""
    config, task, leader = trainer.config, trainer.task, world()[0] == 0
    about: dict[str, Any] = {"method": config.method, "classes": task.classes, "class_parts": task.class_parts}
    about |= {"up": task.up, "data": task.fingerprint, "pipeline": to_document(trainer.method.pipeline, strict=False)}
    about["pipeline's weights"] = checksum(t.numpy(force=True) for t in trainer.method.pipeline.state_dict().values())
    history: list[dict[str, Any]] = []
    if (out / files.CHECKPOINT).is_file():
        record, tensors = runs.read_tensors(out / files.CHECKPOINT)
        if changed := [key for key, value in about.items() if record.get(key, value) != value]:
            raise ValueError(f"cannot resume {out}: its {changed[0]} changed since it was started")
        history = record["history"]
        trainer.load_state(tensors)

    events = closing(files.open_events(out, history)) if leader else nullcontext()
    with events as writer, progress_bar(label, config.epochs, console) as advance:
        for epoch in range(len(history), config.epochs):
            start = time.perf_counter()
            history.append(trainer.run_epoch(epoch, advance) | {"seconds": time.perf_counter() - start})
            advance(epoch + 1)
            if leader:
                _save_epoch(out, trainer, about, history)
                files.log_epoch(writer, history[-1])
            console.print(epoch_line(history[-1], config.epochs))
    if leader:
        files.write_history(out, history)  # a kill may have come just after the last checkpoint
    barrier()
    return history


def _score(record: dict[str, Any]) -> tuple[float, int]:
    """Higher is better. A tie, or having no held-out split, goes to the later epoch."""
    held = record.get("holdout", {})
    return held.get("miou", held.get("accuracy", 0.0)), record["epoch"]


def _save_epoch(out: Path, trainer: Trainer, about: dict[str, Any], history: list[dict[str, Any]]) -> None:
    # The checkpoint comes after the weights: a kill between the two repeats this epoch, and writes them again.
    if max(history, key=_score) is history[-1]:
        now = {"epoch": len(history), "pipeline": to_document(trainer.method.pipeline, strict=False)}
        files.write_tensors(out / runs.WEIGHTS, about | now, trainer.result())
    files.write_tensors(out / files.CHECKPOINT, about | {"history": history}, trainer.state())
    files.write_history(out, history)
