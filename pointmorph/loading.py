"""`load` and `export_graph` for every kind of source, including runs that only the training package can open."""

import os
from pathlib import Path
from typing import Any

from .engine import pipeline_file, runs
from .engine.operator import Operator
from .export import writing

Source = str | os.PathLike[str]


def load(source: Source, *, up: str | None = None) -> Operator:
    """A preset by its name, the pipeline in a YAML file, or the one that a training run ended with.

    An AdaPC run gives its learned augmentor, and an AugTune run its pipeline tuned by the frozen classifier.
    `up` overrides the vertical axis.
    """
    if not pipeline_file.names_a_run(source) or runs.read_weights(Path(source), "pipeline.")[0]["method"] != "augtune":
        return pipeline_file.load(source, up=up)
    from .training.evaluation import load_tuner

    tuner = load_tuner(Path(source))
    if up not in (None, tuner.up):
        raise ValueError(
            f"the classifier in {source} was trained with {tuner.up} up, so up={up!r} would misjudge every cloud"
        )
    return tuner


def export_graph(pipeline: Operator | Source, path: Source, **options: Any) -> Path:
    if not isinstance(pipeline, Operator):
        pipeline = load(pipeline, up=options.pop("up", None))
    return writing.export_graph(pipeline, path, **options)


export_graph.__doc__ = writing.export_graph.__doc__
