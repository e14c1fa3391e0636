"""The only place that imports onnxruntime, and opens its sessions."""

import os
from pathlib import Path
from typing import Any


def onnxruntime() -> Any:
    """The onnxruntime module, with its telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at the import
    try:
        import onnxruntime as module
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "ONNX files need onnxruntime: run `pip install onnxruntime`, or `pip install onnxruntime-gpu` for CUDA",
            name="onnxruntime",
        ) from error
    module.disable_telemetry_events()  # in case the program imported it first
    return module


def open_session(path: Path, threads: int | None) -> Any:
    """A session on the CPU."""
    runtime = onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 4  # failures reach the caller as exceptions
    return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
