"""`load` for every kind of source, including runs that only the training package can open."""

import os
from pathlib import Path

from torch import nn

from .engine import pipeline_file, runs
from .engine.operator import Operator
from .engine.operators.augmentors import Augmentor
from .export.signature import SUFFIXES

Source = str | os.PathLike[str]


def load(
    source: Source, *, up: str | None = None, drop: float | None = None, model: nn.Module | None = None
) -> Operator:
    """A preset by its name, the pipeline in a YAML file, or the one that a training run ended with.

    An AdaPC run gives its learned augmentor, and an AugTune run its pipeline tuned by the frozen classifier.

    Args:
        up: overrides the vertical axis.
        drop: overrides the probability with which a learned augmentor skips each of its operations.
        model: for an AugTune run that trained a module of your own, one like it.
    """
    if Path(source).suffix.lower() in SUFFIXES and not Path(source).is_dir():
        raise ValueError(f"{source} names an exported graph, not a pipeline; open it with pm.load_graph")
    pipeline: Operator
    if pipeline_file.names_a_run(source) and runs.read_weights(Path(source), "pipeline.")[0]["method"] == "augtune":
        from .training.evaluation import load_tuner

        pipeline = load_tuner(Path(source), model)
    else:
        pipeline = pipeline_file.load(source)
    if drop is not None:
        places = [(name, module) for name, module in pipeline.named_modules() if isinstance(module, Augmentor)]
        if not places:
            raise ValueError(f"drop applies to a learned augmentor, and {source} has none")
        for name, augmentor in places:
            pipeline.set_submodule(name, augmentor.with_drop(drop))
    return pipeline if up is None else pipeline.with_up(up)
