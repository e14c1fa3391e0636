"""Runs exported files on NumPy arrays, with the checks that a graph cannot make. ONNX files need no torch."""

import os
import secrets
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.seeding import resolve_seeds
from .inputs import Arrays, check_inputs, convert_inputs
from .runtime import open_session
from .signature import METADATA_KEY, Signature, graph_suffix

_Execute = Callable[[Arrays], Sequence[NDArray[Any]]]


class Graph:
    """An exported file, ready to run. Made by `load_graph`."""

    def __init__(self, signature: Signature, platform: str, execute: _Execute) -> None:
        self.signature = signature
        self.platform = platform
        self._execute = execute

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
        """The outputs, by name, for batched inputs. float64 points come back as float64."""
        check_inputs(self.signature, inputs)
        converted, centres = convert_inputs(self.signature, inputs)
        outputs = dict(zip(self.signature.outputs, self._execute(converted), strict=True))
        if centres is not None:
            outputs["points_out"] = outputs["points_out"] + centres
        elif inputs["points"].itemsize > outputs["points_out"].itemsize:
            outputs["points_out"] = outputs["points_out"].astype(inputs["points"].dtype)
        return outputs

    def __call__(self, points: NDArray[Any], seed: Any = None) -> NDArray[Any]:
        """Augments points, [N, 3] or [B, N, 3]. `seed` means what it does to a pipeline."""
        points = np.asarray(points)
        batch = points[None] if points.ndim == 2 else points
        seeds = resolve_seeds(secrets.randbits(63) if seed is None else seed, len(batch))
        result = self.run({"points": batch, "seed": seeds})["points_out"]
        return result[0] if points.ndim == 2 else result


def load_graph(path: str | os.PathLike[str], *, threads: int | None = None) -> Graph:
    """Opens an exported file. `.pt` and `.pt2` files are code: open only those that you trust.

    Args:
        threads: how many threads onnxruntime may use; by default all cores. Torch has its own setting.
    """
    path = Path(path)
    suffix = graph_suffix(path)
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file")
    try:
        metadata, platform, execute = _open_onnx(path, threads) if suffix == ".onnx" else _open_torch(path, suffix)
    except ImportError:
        raise
    except Exception as error:  # the runtimes share no narrower base class
        raise ValueError(f"{path} cannot be opened as a {suffix} graph: {error}") from error
    return Graph(Signature.from_json(metadata, path), platform, execute)


def _open_onnx(path: Path, threads: int | None) -> tuple[str | None, str, _Execute]:
    session = open_session(path, threads)
    metadata = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    return metadata, "onnxruntime_onnx", lambda inputs: session.run(None, inputs)


def _open_torch(path: Path, suffix: str) -> tuple[str | None, str, _Execute]:
    import torch

    extra = {METADATA_KEY: ""}
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # TorchScript's deprecation
        if suffix == ".pt":
            platform, module = "pytorch_torchscript", torch.jit.load(file, _extra_files=extra)
        else:
            platform, module = "pytorch_export", torch.export.load(file, extra_files=extra).module()

    def execute(inputs: Arrays) -> list[NDArray[Any]]:
        with torch.no_grad():
            result = module(*(torch.from_numpy(np.require(array, requirements="W")) for array in inputs.values()))
        return [tensor.numpy() for tensor in (result if isinstance(result, tuple) else (result,))]

    return extra[METADATA_KEY], platform, execute
