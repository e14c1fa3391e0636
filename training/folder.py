"""A run's folder. Each file is replaced whole, and the checkpoint alone decides where a run resumes."""

import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from safetensors.torch import save
from tensorboardX import SummaryWriter

from ..engine import runs
from ..engine.files.atomic import atomic_write, remove_scratch_files
from .config import Config, make_config, read_settings
from .state import Groups, flattened

CHECKPOINT, METRICS, RESULTS = "checkpoint.safetensors", "metrics.jsonl", "test.json"
ROBUSTNESS, PIPELINE = "robustness.json", "pipeline.yaml"
EVENTS, SEARCH = "tensorboard", "search"
PLOTS = ("curves.png", "alpha.png", "learned.png")
FREE_TO_CHANGE = {"device", "replay"}


def stored_settings(folder: Path) -> dict[str, Any]:
    """The settings that the run in `folder` was started with."""
    runs.check_run(folder)
    return read_settings(folder / runs.CONFIG)


def check_free(folder: Path, kind: str) -> None:
    """Raises if `folder` holds anything but hidden files."""
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise FileExistsError(f"{folder} holds files that are not a {kind}'s; choose a new or empty folder")


def _has_learned(folder: Path) -> bool:
    return runs.is_run(folder) and stored_settings(folder).get("method") == "learned"


def check_usable(folder: Path, config: Config, *, resume: bool, overwrite: bool) -> None:
    """Raises unless a run with `config` may be written to `folder`."""
    if resume and overwrite:
        raise ValueError("choose one of --resume and --overwrite")
    replaced = [folder, folder / SEARCH] if overwrite else []
    if config.method == "learned" or _has_learned(folder):
        replaced.append(folder / PIPELINE)
    if config.pipeline in [str(path.resolve()) for path in replaced]:
        raise ValueError(f"this run would replace its own pipeline, {config.pipeline}; copy that elsewhere first")
    if not runs.is_run(folder):
        check_free(folder, "run")
    elif resume:
        stored, wanted = make_config(stored_settings(folder)).model_dump(), config.model_dump()
        for key in sorted(set(stored) - FREE_TO_CHANGE):
            if stored[key] != wanted[key]:
                raise ValueError(
                    f"cannot resume {folder} with {key}={wanted[key]!r}: it was started with {stored[key]!r}"
                )
    elif not overwrite:
        raise FileExistsError(
            f"{folder} already holds a run; pass --resume to continue it, or --overwrite to replace it"
        )


def begin(folder: Path, config: Config, *, overwrite: bool) -> None:
    """Marks `folder` as this run's. With `overwrite`, first removes the files of the run that is there."""
    if overwrite:
        learned = [PIPELINE] if _has_learned(folder) else []  # in another run's folder, that file is the user's
        for name in (CHECKPOINT, runs.WEIGHTS, METRICS, RESULTS, ROBUSTNESS, *PLOTS, *learned):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / EVENTS, ignore_errors=True)
        if runs.is_run(folder / SEARCH):
            shutil.rmtree(folder / SEARCH, ignore_errors=True)
    remove_scratch_files(folder)
    write_text(folder / runs.CONFIG, yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))


def write_text(path: Path, text: str) -> None:
    with atomic_write(path, overwrite=True) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_tensors(path: Path, record: dict[str, Any], groups: Groups) -> None:
    # Copies, because the format refuses tensors that share memory, as tied weights do.
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in flattened(groups).items()}
    with atomic_write(path, overwrite=True) as scratch:
        scratch.write_bytes(save(tensors, {runs.RECORD_KEY: json.dumps({"version": runs.VERSION} | record)}))


def _scalars(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _scalars(value, f"{prefix}{key}/")
        elif isinstance(value, float):
            yield prefix + key.replace(" ", "_"), value


def write_history(folder: Path, history: list[dict[str, Any]]) -> None:
    write_text(folder / METRICS, "".join(json.dumps(record) + "\n" for record in history))


def read_history(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / METRICS).read_text(encoding="utf-8").splitlines()]


def open_events(folder: Path, history: list[dict[str, Any]]) -> Any:
    """A TensorBoard writer that has logged `history` afresh, so a resumed run shows each epoch once."""
    shutil.rmtree(folder / EVENTS, ignore_errors=True)
    writer = SummaryWriter(str(folder.resolve() / EVENTS), filename_suffix="")
    for record in history:
        log_epoch(writer, record)
    return writer


def log_epoch(writer: Any, record: dict[str, Any]) -> None:
    for tag, value in _scalars(record):
        writer.add_scalar(tag, value, record["epoch"])
    writer.flush()
