"""What the installed torch has left of TorchScript. Release 2.16 has no public way to write or open its files."""

import importlib
from typing import Any

import torch

_REMEDY = "use .pt2 or .onnx, or run `pip install 'torch<2.15'`"


def check_writable() -> None:
    """Raises ModuleNotFoundError unless this torch can write `.pt` files."""
    if not hasattr(torch.jit, "script"):
        raise ModuleNotFoundError(f"torch {torch.__version__} no longer writes TorchScript: {_REMEDY}")


def load_module(*arguments: Any, **options: Any) -> Any:
    """`torch.jit.load`. Where that name is gone, files that exist still open for as long as its code ships."""
    try:
        load = getattr(torch.jit, "load", None) or importlib.import_module("torch.jit._serialization").load
    except (ImportError, AttributeError):
        raise ModuleNotFoundError(f"torch {torch.__version__} no longer opens TorchScript: {_REMEDY}") from None
    return load(*arguments, **options)
