"""`serve` for every kind of source, including runs that only the training package can open."""

from pathlib import Path
from typing import Any

from .server import serving
from .server.sources import Argument


def _load(path: Path) -> Any:
    from .loading import load  # it imports torch, which serving an ONNX file must not

    return load(path)


def serve(*models: Argument, **options: Any) -> None:
    serving.serve(*models, loader=_load, **options)


serve.__doc__ = serving.serve.__doc__
