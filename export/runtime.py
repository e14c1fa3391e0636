"""The only place that imports onnxruntime, and opens and runs its sessions."""

import os
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .devices import DeviceError, gpu_number
from .driver import Gpu
from .staging import Staging

_CUDA = "CUDAExecutionProvider"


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


def open_session(path: Path, threads: int | None, device: str = "cpu") -> Any:
    """A session on `device`. Raises DeviceError where onnxruntime would quietly use the CPU instead."""
    runtime = onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 4  # failures reach the caller as exceptions
    options.enable_mem_pattern = False  # it keeps a plan for every shape that it meets, for ever
    if (number := gpu_number(device)) is None:
        return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    if _CUDA not in runtime.get_available_providers():
        raise DeviceError("CUDA cannot be used: this onnxruntime is built without it; install onnxruntime-gpu instead")
    runtime.preload_dlls()
    settings = {
        "device_id": number,
        "use_tf32": 0,  # it would round coordinates to ten bits
        "arena_extend_strategy": "kSameAsRequested",
        "cudnn_conv_algo_search": "HEURISTIC",  # the default searches anew for every shape
    }
    session = runtime.InferenceSession(path, options, providers=[(_CUDA, settings)], enable_fallback=0)
    if session.get_providers()[0] != _CUDA:
        raise DeviceError("CUDA cannot be used: onnxruntime could not load the CUDA and cuDNN libraries that it needs")
    return session


def run_session(session: Any, inputs: Mapping[str, NDArray[Any]], device: str, *, release: bool) -> list[NDArray[Any]]:
    """All outputs. With `release`, the session then gives back the memory that it took, where it would keep it."""
    number, options = gpu_number(device), None
    if release:
        options = onnxruntime().RunOptions()
        arena = "cpu:0" if number is None else f"gpu:{number}"
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)
    if number is None:
        return session.run(None, inputs, options)
    gpu, staging = _gpu(number)
    with gpu.current():
        return run_bound(session, inputs, ("cuda", number), staging, gpu.download, options)


def run_bound(
    session: Any,
    inputs: Mapping[str, NDArray[Any]],
    device: tuple[str, int],
    staging: Staging,
    download: Callable[[int, NDArray[Any]], None],
    options: Any = None,
) -> list[NDArray[Any]]:
    """All outputs, through an IOBinding: each tensor crosses to or from the device once, by way of `staging`.

    Binding an input copies it, and a run has a stream to itself, which it waits for. The binding's `synchronize`
    methods are therefore not needed, and would wait for the runs of all other threads too.
    """
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, staging.copy(array))
    for output in session.get_outputs():
        binding.bind_output(output.name, *device)
    session.run_with_iobinding(binding, options)
    outputs = []
    for value in binding.get_outputs():
        outputs.append(staging.empty(value.shape(), _dtype(value.data_type())))
        download(value.data_ptr(), outputs[-1])
    return outputs


def _dtype(onnx_type: str) -> str:
    name = onnx_type.removeprefix("tensor(").removesuffix(")")
    return "float32" if name == "float" else name  # NumPy knows the others by the same names


@cache
def _gpu(number: int) -> tuple[Gpu, Staging]:
    """What all of a GPU's sessions share."""
    gpu = Gpu(number)
    return gpu, Staging(gpu.pin)
