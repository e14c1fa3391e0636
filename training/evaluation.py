"""Opening a finished run: its scores on the test set, and its tuned pipeline."""

import copy
import os
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..engine import runs
from ..engine.augtune import AugTune
from ..engine.pipeline_file import from_document
from .backbones import make_backbone
from .config import Config, check_names, make_config, merged
from .data.dataset import Split
from .data.task import load_test, part_count
from .distributed import choose_device
from .folder import stored_settings
from .methods import make_tuner
from .metrics import measure
from .objective import Network
from .robustness import DGCNN, corruption_errors, robustness_scores
from .state import in_group

TEST_SETTINGS = ("data", "points", "up", "mismatch", "batch_size", "device")


def _config_of(folder: Path) -> Config:
    return make_config(stored_settings(folder))


def _chosen_model(folder: Path, model: nn.Module | None) -> tuple[nn.Module, dict[str, Any], dict[str, Any]]:
    """The model with the chosen epoch's weights, that epoch's record, and the pipeline's weights."""
    record, tensors = runs.read_weights(folder)
    if model is None:
        if (name := _config_of(folder).model) == "custom":
            raise ValueError(f"{folder} trained a module of your own: pass one like it as `model`")
        with torch.random.fork_rng([]):
            model = make_backbone(name, len(record["classes"]), part_count(record["class_parts"]))
    model.load_state_dict(in_group(tensors, "model"))
    return model.eval(), record, in_group(tensors, "pipeline")


def load_model(run: str | os.PathLike[str], model: nn.Module | None = None) -> nn.Module:
    """A run's classifier or segmenter at its chosen epoch, in eval mode. Pass `model` if it was your own."""
    return _chosen_model(Path(run), model)[0]


def load_tuner(folder: Path, model: nn.Module | None = None) -> AugTune:
    """An AugTune run's pipeline, tuned by its frozen classifier."""
    model, record, weights = _chosen_model(folder, model)
    pipeline = from_document(record["pipeline"] | {"weights": weights})
    return make_tuner(_config_of(folder), pipeline, model.requires_grad_(False))


class Scorer:
    """A run's model at its chosen epoch, ready for test sets. A `model` that is given gets that epoch's weights."""

    def __init__(self, folder: Path, device: torch.device, batch_size: int, model: nn.Module | None) -> None:
        model, self.record, _ = _chosen_model(folder, model)
        self.network, self.device, self.batch_size = Network(model).to(device), device, batch_size

    def scores(self, test: Split) -> dict[str, float]:
        scores = measure(self.network, test, self.record["class_parts"], self.batch_size, self.device)
        return {"epoch": self.record["epoch"], "shapes": len(test)} | scores

    def robustness(self, test: Split) -> dict[str, Any]:
        """Accuracy, or for parts mIoU, under "corruptions" and "transforms" of `test`."""
        key = "accuracy" if self.record["class_parts"] is None else "miou"
        return robustness_scores(lambda split: self.scores(split)[key], test, self.record["up"])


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
        model: a module like the one that was trained, if the run's or the baseline's was your own.
        robustness: also score on corrupted, turned and scaled copies of the test set.
        baseline: the run that mCE is relative to; it meets the same clouds. Without one, a classifier of 40
            classes is set against DGCNN's published figures for ModelNet-C.
        settings: any of `data`, `points`, `up`, `mismatch`, `batch_size` and `device`, to test otherwise. Other
            `data` is matched by class name, and all of it is scored if it has no test set.
    """
    check_names(settings, TEST_SETTINGS)
    run = Path(run)
    stored = stored_settings(run)
    config = make_config(merged(stored | {"device": "auto"}, settings))
    if other_data := config.data != stored["data"]:
        config = config.model_copy(update={"up": settings.get("up"), "validation": None})
    record = runs.read_weights(run, "pipeline.")[0]
    device, other = choose_device(config.device), None
    if baseline is not None:
        own = _config_of(Path(baseline)).model == "custom"
        other = Scorer(Path(baseline), device, config.batch_size, copy.deepcopy(model) if own else None)
        if differing := [key for key in ("classes", "class_parts", "up") if other.record[key] != record[key]]:
            raise ValueError(f"{baseline} cannot be the baseline: it differs from the run in its {differing[0]}")
    scorer = Scorer(run, device, config.batch_size, model if config.model == "custom" else None)
    test = load_test(config, record, other_data)
    if not robustness and other is None:
        return scorer.scores(test)
    results: dict[str, Any] = scorer.scores(test) | scorer.robustness(test)
    if other is not None:
        against = other.robustness(test)["corruptions"]
        return results | {"baseline": str(baseline)} | corruption_errors(results["corruptions"], against)
    if len(record["classes"]) == 40 and not config.segmentation:
        return results | {"baseline": "DGCNN, as published"} | corruption_errors(results["corruptions"], DGCNN)
    return results | {"baseline": None, "ce": None, "mce": None}
