"""The few calls to NVIDIA's driver that onnxruntime's Python interface lacks. Needs no torch."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .devices import DeviceError, load_driver

_OUT_OF_MEMORY = 2


class Gpu:
    """A GPU's primary context, which is the one that onnxruntime works in."""

    def __init__(self, number: int) -> None:
        self._driver, self._context, device = load_driver(), ctypes.c_void_p(), ctypes.c_int()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(device), number)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), device)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Directs this thread's CUDA calls to this GPU."""
        self._call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))

    def pin(self, size: int) -> NDArray[np.uint8]:
        """Pinned host memory, which lasts as long as the process."""
        memory = ctypes.POINTER(ctypes.c_uint8)()
        with self.current():
            self._call("cuMemHostAlloc", ctypes.byref(memory), ctypes.c_size_t(size), 0)
        return np.ctypeslib.as_array(memory, (size,))

    def download(self, address: int, array: NDArray[Any]) -> None:
        """Fills a contiguous `array` from the device. It does not wait for onnxruntime's streams, or hold them up."""
        host = ctypes.c_void_p(array.ctypes.data)
        with self.current():
            self._call("cuMemcpyDtoH_v2", host, ctypes.c_uint64(address), ctypes.c_size_t(array.nbytes))

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._driver, name)(*arguments):
            raise (MemoryError if status == _OUT_OF_MEMORY else DeviceError)(f"{name} failed with CUresult {status}")
