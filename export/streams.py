"""Runs torch code on a GPU for callers that hold NumPy arrays, each call on a stream that it has to itself."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .inputs import Arrays
from .staging import Staging

Compute = Callable[[dict[str, Tensor]], Mapping[str, Tensor]]


class Streams:
    """Threads may call `run` at once, and one's copies then overlap another's kernels."""

    def __init__(self, device: str, staging: Staging) -> None:
        self._device, self._staging = device, staging
        self._idle: list[torch.cuda.Stream] = []  # torch caches memory for each stream, so as few as possible are used

    def run(self, compute: Compute, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
        staged = {name: self._staging.copy(array) for name, array in inputs.items()}
        outputs: Arrays = {}
        stream = self._take()
        try:
            with torch.cuda.stream(stream):
                tensors = {name: torch.from_numpy(a).to(self._device, non_blocking=True) for name, a in staged.items()}
                for name, tensor in compute(tensors).items():
                    outputs[name] = self._staging.empty(tensor.shape, torch.empty(0, dtype=tensor.dtype).numpy().dtype)
                    torch.from_numpy(outputs[name]).copy_(tensor.detach(), non_blocking=True)
        finally:
            stream.synchronize()  # after a failure too: queued copies must end before their memory is lent again
            self._idle.append(stream)
        return outputs

    def _take(self) -> torch.cuda.Stream:
        try:
            return self._idle.pop()
        except IndexError:
            return torch.cuda.Stream(self._device)


@cache
def streams_on(device: str) -> Streams:
    """What all of a GPU's torch models share."""

    def pin(size: int) -> NDArray[np.uint8]:
        with torch.cuda.device(device):
            return torch.empty(size, dtype=torch.uint8, pin_memory=True).numpy()

    return Streams(device, Staging(pin))
