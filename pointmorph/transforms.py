"""Whatever a user gives as a pipeline, as the `Transform` that files go through."""

import os
from pathlib import Path
from typing import Any

from .engine.files.transform import PortableTransform
from .export.graph_transform import GraphTransform
from .export.signature import SUFFIXES


def as_transform(pipeline: Any) -> PortableTransform:
    """An operator, a preset's name, or the path of a pipeline or an exported graph. ONNX needs no torch."""
    is_path = isinstance(pipeline, str | os.PathLike)
    if is_path and Path(pipeline).suffix.lower() in SUFFIXES and not Path(pipeline).is_dir():
        return GraphTransform.load(Path(pipeline))
    from .engine.files.operator_transform import OperatorTransform
    from .engine.operator import Operator
    from .loading import load

    if not (is_path or isinstance(pipeline, Operator)):
        raise TypeError(f"expected an operator, a preset's name or a path, got {type(pipeline).__name__}")
    return OperatorTransform(load(pipeline) if is_path else pipeline)
