"""Opening a finished run: its scores on the test set, and its tuned pipeline."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..engine import runs
from ..engine.augtune import AugTune
from ..engine.pipeline_file import from_document
from .backbones import make_backbone
from .config import Config, make_config, merged
from .data.dataset import Split
from .data.task import load_test
from .distributed import choose_device
from .folder import stored_settings
from .methods import make_tuner
from .metrics import measure
from .objective import Network
from .robustness import DGCNN, corruption_errors, robustness_scores
from .state import in_group

_ABOUT_THE_TEST = ("data", "points", "up", "mismatch", "batch_size", "device")


def _chosen_model(
    folder: Path, config: Config, model: nn.Module | None
) -> tuple[nn.Module, dict[str, Any], dict[str, Any]]:
    """The model with the chosen epoch's weights, that epoch's record, and the pipeline's weights."""
    record, tensors = runs.read_weights(folder)
    if model is None:
        if config.model == "custom":
            raise ValueError(f"{folder} trained a module of your own: pass one like it as `model`")
        parts = record["class_parts"] and 1 + max(part for owned in record["class_parts"] for part in owned)
        with torch.random.fork_rng([]):
            model = make_backbone(config.model, len(record["classes"]), parts)
    model.load_state_dict(in_group(tensors, "model"))
    return model.eval(), record, in_group(tensors, "pipeline")


def load_model(run: str | os.PathLike[str], model: nn.Module | None = None) -> nn.Module:
    """A run's classifier or segmenter at its chosen epoch, in eval mode. Pass `model` if it was your own."""
    return _chosen_model(Path(run), make_config(stored_settings(Path(run))), model)[0]


def load_tuner(folder: Path, model: nn.Module | None = None) -> AugTune:
    """An AugTune run's pipeline, tuned by its frozen classifier."""
    config = make_config(stored_settings(folder))
    model, record, weights = _chosen_model(folder, config, model)
    pipeline = from_document(record["pipeline"] | {"weights": weights})
    return make_tuner(config, pipeline, model.requires_grad_(False))


def score_run(
    folder: Path, config: Config, test: Split, device: torch.device, model: nn.Module | None
) -> dict[str, float]:
    model, record, _ = _chosen_model(folder, config, model)
    scores = measure(Network(model).to(device), test, record["class_parts"], config.batch_size, device)
    return {"epoch": record["epoch"], "shapes": len(test)} | scores


def _robustness_of(
    folder: Path, config: Config, test: Split, device: torch.device, model: nn.Module | None
) -> dict[str, Any]:
    model, record, _ = _chosen_model(folder, config, model)
    network, key = Network(model).to(device), "miou" if config.segmentation else "accuracy"
    return robustness_scores(
        lambda split: measure(network, split, record["class_parts"], config.batch_size, device)[key], test, record["up"]
    )


def evaluate(
    run: str | os.PathLike[str],
    *,
    model: nn.Module | None = None,
    robustness: bool = False,
    baseline: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """The scores of a run's chosen epoch on the test set.

    Args:
        model: a module like the one that was trained, if that was your own.
        robustness: also score on corrupted, turned and scaled copies of the test set.
        baseline: the run that mCE is relative to; it meets the same clouds. Without one, a classifier of 40
            classes is set against DGCNN's published figures for ModelNet-C.
        settings: any of `data`, `points`, `up`, `mismatch`, `batch_size` and `device`, to test otherwise. Other
            `data` is matched by class name, and all of it is scored if it has no test set.
    """
    if unknown := set(settings) - set(_ABOUT_THE_TEST):
        raise ValueError(f"evaluate has no setting {min(unknown)!r}; it takes {', '.join(_ABOUT_THE_TEST)}")
    run = Path(run)
    stored = stored_settings(run)
    config = make_config(merged(stored | {"device": "auto"}, settings))
    if other_data := config.data != stored["data"]:
        config = config.model_copy(update={"up": settings.get("up"), "validation": None})
    record = runs.read_weights(run, "pipeline.")[0]
    other = None if baseline is None else _baseline_config(Path(baseline), record)
    test, device = load_test(config, record, other_data), choose_device(config.device)
    results: dict[str, Any] = score_run(run, config, test, device, model)
    if not robustness and baseline is None:
        return results
    results = results | _robustness_of(run, config, test, device, model)
    if baseline is not None and other is not None:
        against = _robustness_of(Path(baseline), other, test, device, model if other.model == "custom" else None)
        return results | {"baseline": str(baseline)} | corruption_errors(results["corruptions"], against["corruptions"])
    if len(record["classes"]) == 40 and not config.segmentation:
        return results | {"baseline": "DGCNN, as published"} | corruption_errors(results["corruptions"], DGCNN)
    return results | {"baseline": None, "ce": None, "mce": None}


def _baseline_config(folder: Path, record: dict[str, Any]) -> Config:
    """The settings of a run that can stand beside the one with this `record`."""
    own = runs.read_weights(folder, "pipeline.")[0]
    if differing := [key for key in ("classes", "class_parts", "up") if own[key] != record[key]]:
        raise ValueError(f"{folder} cannot be the baseline: it differs from the run in its {differing[0]}")
    return make_config(stored_settings(folder))
