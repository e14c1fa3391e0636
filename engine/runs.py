"""What a training run's folder holds, as far as opening its result needs. Needs no torch to tell a run."""

import json
import os
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

VERSION = 1
CONFIG = "run.yaml"
WEIGHTS = "weights.safetensors"
RECORD_KEY = "pointmorph"


def is_run(source: str | os.PathLike[str]) -> bool:
    return (Path(source) / CONFIG).is_file()


def check_run(folder: Path) -> None:
    if not is_run(folder):
        raise FileNotFoundError(f"{folder} is not a training run: it has no {CONFIG}")


def read_tensors(path: Path, prefix: str = "") -> tuple[dict[str, Any], dict[str, Any]]:
    """A safetensors file's JSON record, and its tensors whose names start with `prefix`, without it."""
    try:
        with safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {}).get(RECORD_KEY, "{}"))
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118 (not a dict)
            tensors = {name.removeprefix(prefix): file.get_tensor(name) for name in names}
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if record.get("version") != VERSION:
        raise ValueError(f"{path} has format version {record.get('version')}, but this pointmorph reads {VERSION}")
    return record, tensors


def read_weights(folder: Path, prefix: str = "") -> tuple[dict[str, Any], dict[str, Any]]:
    """The record and tensors of the epoch that a run has chosen."""
    check_run(folder)
    if not (folder / WEIGHTS).is_file():
        raise FileNotFoundError(f"{folder} has not finished an epoch yet; continue it with `pointmorph train --resume`")
    return read_tensors(folder / WEIGHTS, prefix)
