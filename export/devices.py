"""The devices that a graph can run on, named "cpu", "cuda:0", "cuda:1" and so on. Needs no torch."""

import ctypes
import re
import sys


class DeviceError(OSError):
    """A device that was asked for cannot be used."""


def gpu_number(device: str) -> int | None:
    """Which GPU `device` names, or None for the CPU."""
    if not (match := re.fullmatch(r"cpu|cuda(?::([0-9]{1,4}))?", device)):
        raise ValueError(f"a device is 'cpu', 'cuda' or 'cuda:NUMBER', got {device!r}")
    return None if device == "cpu" else int(match[1] or 0)


def gpus() -> list[str]:
    """The GPUs that NVIDIA's driver shows to this process.

    Raises:
        DeviceError: with the reason, if there are none.
    """
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise DeviceError(f"CUDA cannot be used: NVIDIA's driver is not installed ({error})") from None
    count = ctypes.c_int()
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
