"""`export_graph` for every kind of source, including runs that only the training package can open."""

from pathlib import Path
from typing import Any

from .engine.operator import Operator
from .export import writing
from .loading import Source, load


def export_graph(pipeline: Operator | Source, path: Source, **options: Any) -> Path:
    return writing.export_graph(pipeline if isinstance(pipeline, Operator) else load(pipeline), path, **options)


export_graph.__doc__ = writing.export_graph.__doc__
