"""Runs exported files on NumPy arrays, with the checks that a graph cannot make. ONNX files need no torch."""

import os
import secrets
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..engine.seeding import resolve_seeds
from .devices import DeviceError, check_torch_device, gpu_number
from .inputs import Arrays, check_inputs, convert_inputs
from .runtime import open_session, run_session
from .signature import METADATA_KEY, Signature, graph_suffix

_Execute = Callable[[Arrays], Sequence[NDArray[Any]]]
_KEPT_BYTES = 2**28  # an ONNX session keeps this much working memory for its next run


class Graph:
    """An exported file, ready to run. Made by `load_graph`."""

    def __init__(self, signature: Signature, platform: str, execute: _Execute) -> None:
        self.signature = signature
        self.platform = platform
        self._execute = execute

    def run(self, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """The outputs, by name, for batched inputs. float64 points come back as float64."""
        arrays = {name: np.asarray(values) for name, values in inputs.items()}
        check_inputs(self.signature, arrays)
        converted, centres = convert_inputs(self.signature, arrays)
        outputs = dict(zip(self.signature.outputs, self._execute(converted), strict=True))
        if centres is not None:
            outputs["points_out"] = outputs["points_out"] + centres
        elif arrays["points"].itemsize > outputs["points_out"].itemsize:
            outputs["points_out"] = outputs["points_out"].astype(arrays["points"].dtype)
        return outputs

    def __call__(self, points: NDArray[Any], seed: Any = None) -> NDArray[Any]:
        """Augments points, [N, 3] or [B, N, 3]. `seed` means what it does to a pipeline."""
        if hasattr(points, "points"):
            raise TypeError("a graph's call takes points alone; give other fields to `run`, by name")
        points = np.asarray(points)
        batch = points[None] if points.ndim == 2 else points
        seeds = resolve_seeds(secrets.randbits(63) if seed is None else seed, len(batch))
        result = self.run({"points": batch, "seed": seeds})["points_out"]
        return result[0] if points.ndim == 2 else result


def load_graph(path: str | os.PathLike[str], *, threads: int | None = None, device: str = "cpu") -> Graph:
    """Opens an exported file. `.pt` and `.pt2` files are code: open only those that you trust.

    Args:
        threads: how many threads onnxruntime may use; by default all cores. Torch has its own setting.
        device: "cpu", "cuda" or "cuda:NUMBER". One that cannot be used is an error, never a fallback.
    """
    path = Path(path)
    suffix = graph_suffix(path)
    device = "cpu" if (number := gpu_number(device)) is None else f"cuda:{number}"
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file")
    try:
        return _open_onnx(path, threads, device) if suffix == ".onnx" else _open_torch(path, suffix, device)
    except (ImportError, DeviceError):
        raise
    except Exception as error:  # the runtimes share no narrower base class
        raise ValueError(f"{path} cannot be opened as a {suffix} graph: {error}") from error


def _open_onnx(path: Path, threads: int | None, device: str) -> Graph:
    session = open_session(path, threads, device)
    signature = Signature.from_json(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY), path)

    def execute(inputs: Arrays) -> list[NDArray[Any]]:
        rows, count, _ = inputs["points"].shape
        return run_session(session, inputs, device, release=rows * signature.footprint.bytes_for(count) > _KEPT_BYTES)

    return Graph(signature, "onnxruntime_onnx", execute)


def _open_torch(path: Path, suffix: str, device: str) -> Graph:
    import torch
    from torch.export.passes import move_to_device_pass

    from .streams import streams_on
    from .torchscript import load_module

    check_torch_device(device)
    extra = {METADATA_KEY: ""}
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # TorchScript's deprecation
        if suffix == ".pt":
            platform, module = "pytorch_torchscript", load_module(file, device, _extra_files=extra)
        else:
            program = torch.export.load(file, extra_files=extra)
            program = program if device == "cpu" else move_to_device_pass(program, device)
            platform, module = "pytorch_export", program.module()

    signature = Signature.from_json(extra[METADATA_KEY], path)

    def compute(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        # TorchScript's fuser would compile anew for each shape, and round differently from one call to the next.
        with torch.no_grad(), torch.jit.optimized_execution(False):
            result = module(*tensors.values())
        return dict(zip(signature.outputs, result if isinstance(result, tuple) else (result,), strict=True))

    def execute(inputs: Arrays) -> list[NDArray[Any]]:
        if device != "cpu":
            return list(streams_on(device).run(compute, inputs).values())
        tensors = {name: torch.from_numpy(np.require(array, requirements="W")) for name, array in inputs.items()}
        return [tensor.numpy(force=True) for tensor in compute(tensors).values()]

    return Graph(signature, platform, execute)
