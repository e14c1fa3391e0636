"""What the server can serve. Only pipelines and torch's graphs import torch."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from ..engine.presets import preset_names
from ..export.inputs import Arrays, check_inputs
from ..export.runners import load_graph
from ..export.signature import FIELDS, SUFFIXES, Signature

Source = str | os.PathLike[str]


class Model(Protocol):
    platform: str
    signature: Signature

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
        """The outputs by name. Raises ValueError for bad inputs."""


class _Pipeline:
    """A preset or pipeline file on the fused kernels. It carries whichever fields a request brings."""

    platform = "pointmorph"

    def __init__(self, source: Source) -> None:
        from ..engine.pipeline_file import load, to_document

        self._pipeline = load(source)
        self.signature = Signature(to_document(self._pipeline, strict=False))

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
        from ..export.eager import run_eager

        signature = Signature({}, tuple(name for name in FIELDS if name in inputs))
        check_inputs(signature, inputs)
        return run_eager(self._pipeline, signature, inputs)


def load_models(sources: Iterable[Source]) -> dict[str, Model]:
    """Each source under its file's stem or its preset's name; with no sources, all presets."""
    models: dict[str, Model] = {}
    for source in list(sources) or preset_names():
        path = Path(source)
        if path.stem in models:
            raise ValueError(f"two models would be named {path.stem!r}; rename {source}")
        models[path.stem] = load_graph(path) if path.suffix.lower() in SUFFIXES else _Pipeline(source)
    return models
