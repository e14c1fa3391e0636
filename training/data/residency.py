"""Gets a split's rows to a device without making the host wait. A split that fits on a GPU stays there."""

import weakref

import numpy as np
import torch
from torch import Tensor

from ...engine.primitives.placement import uploaded
from .dataset import Array, Split

Fields = list[Tensor | None]

_SHARE = 4  # a split may take one of these shares of the free memory; the model's step needs the rest
_copies: dict[tuple[int, torch.device], Fields | None] = {}  # by the split's id, for as long as it lives


def upload(array: Array, device: torch.device) -> Tensor:
    """`array` on `device`, without waiting for its earlier work."""
    return uploaded(torch.from_numpy(array), device, "a batch")


def rows_of(split: Split, rows: Array | slice, device: torch.device) -> Fields:
    """Copies of the points, parts and target of `rows`, which a model may change in place."""
    rows = np.arange(len(split))[rows]  # so a slice gives no view, and a bad row is an IndexError even on a GPU
    if (copy := _resident(split, device)) is None:
        return [None if array is None else upload(array[rows], device) for array in _arrays(split)]
    index = upload(rows, device)
    return [None if tensor is None else tensor.index_select(0, index) for tensor in copy]


def _arrays(split: Split) -> list[Array | None]:
    return [split.points, split.parts, split.target]


def _free_bytes(device: torch.device) -> int:
    """What the driver has left, and what torch holds without using it. The host needs no second copy."""
    if device.type != "cuda":
        return 0
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def _resident(split: Split, device: torch.device) -> Fields | None:
    key = id(split), device
    if key not in _copies:
        _copies[key] = _copied(_arrays(split), device)
        weakref.finalize(split, _copies.pop, key)
    return _copies[key]


def _copied(arrays: list[Array | None], device: torch.device) -> Fields | None:
    if _SHARE * sum(array.nbytes for array in arrays if array is not None) >= _free_bytes(device):
        return None
    try:
        return [None if array is None else torch.tensor(array, device=device) for array in arrays]
    except torch.OutOfMemoryError:  # another process was quicker, or this one has a quota
        return None
