"""The devices that a graph can run on, named "cpu", "cuda:0", "cuda:1" and so on. Needs no torch."""

import ctypes
import re
import sys
from contextlib import suppress

# Only eager torch on CUDA has a class for it, so the runtimes are known by their words.
_EXHAUSTED = re.compile(
    r"out of memory|can't allocate memory|not enough memory|Failed to allocate memory|Available memory of"
    r"|bad[_ ]alloc|_STATUS_ALLOC_FAILED"
)


class DeviceError(OSError):
    """A device that was asked for cannot be used."""


def gpu_number(device: str) -> int | None:
    """Which GPU `device` names, or None for the CPU."""
    if device == "cpu":
        return None
    if not (match := re.fullmatch(r"cuda(?::([0-9]{1,4}))?", device)):
        raise ValueError(f"a device is 'cpu', 'cuda' or 'cuda:NUMBER', got {device!r}")
    return int(match[1] or 0)


def load_driver() -> ctypes.CDLL:
    """NVIDIA's driver. Raises DeviceError if it is not installed."""
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise DeviceError(f"CUDA cannot be used: NVIDIA's driver is not installed ({error})") from None


def gpus() -> list[str]:
    """The GPUs that NVIDIA's driver shows to this process.

    Raises:
        DeviceError: with the reason, if there are none.
    """
    driver, count = load_driver(), ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status or not count.value:
        raise DeviceError(f"CUDA cannot be used: NVIDIA's driver shows no GPU (CUresult {status})")
    return [f"cuda:{number}" for number in range(count.value)]


def check_torch_device(device: str) -> None:
    """Raises DeviceError unless torch can use `device`."""
    import torch

    number, count = gpu_number(device), torch.cuda.device_count()
    if number is not None and number >= count:
        raise DeviceError(f"CUDA cannot be used: torch {torch.__version__} sees {count} GPUs, so no {device}")


def is_out_of_memory(error: Exception) -> bool:
    """Whether NumPy, torch or onnxruntime raised `error` for want of memory, on any device."""
    if isinstance(error, ValueError):  # it may quote its caller
        return False
    return isinstance(error, MemoryError) or _EXHAUSTED.search(str(error)) is not None


def release_cached_memory() -> None:
    """Hands back the GPU memory that torch keeps for itself, where onnxruntime and other processes cannot use it."""
    with suppress(KeyError, AttributeError, RuntimeError):  # torch is not loaded, or not yet, or its GPU has failed
        sys.modules["torch"].cuda.empty_cache()
