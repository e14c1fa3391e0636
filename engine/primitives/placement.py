"""Getting host values to a GPU without making the host wait, and without baking them into a CUDA graph."""

from typing import Any

import torch
from torch import Tensor

from .dispatch import is_recording

_MOST_COPIES, _LARGEST_COPY = 1024, 2**16
_copies: dict[tuple[Any, ...], Tensor] = {}  # never emptied, since a captured graph may read any of them


def is_capturing(device: torch.device) -> bool:
    """Whether work for `device` is going into a CUDA graph."""
    return device.type == "cuda" and not is_recording() and torch.cuda.is_current_stream_capturing()


def refuse_capture(device: torch.device, what: str, remedy: str) -> None:
    if is_capturing(device):
        raise RuntimeError(f"{what} is on the host, where a CUDA graph's replays would not read it; {remedy}")


def uploaded(values: Tensor, device: torch.device, what: str) -> Tensor:
    """`values` on `device`. From the host they go through pinned memory, so the copy does not wait for the GPU."""
    if not values.is_cpu or device.type != "cuda" or is_recording():
        return values.to(device)
    refuse_capture(device, what, f"move it to {device} before the capture")
    # A copy even of pinned memory, which the caller may overwrite as soon as this returns.
    return (
        torch.empty(values.shape, dtype=values.dtype, device="cpu", pin_memory=True)
        .copy_(values)
        .to(device, non_blocking=True)
    )


@torch.jit.unused
def _kept_copy(constant: Tensor, device: torch.device) -> Tensor:
    what = "a constant of the pipeline"
    if is_recording() or constant.requires_grad or constant.nbytes > _LARGEST_COPY or constant.dtype == torch.bfloat16:
        return uploaded(constant, device, what)
    key = device, constant.dtype, constant.shape, constant.numpy().tobytes()  # by value, so it cannot go stale
    if key not in _copies:
        if len(_copies) >= _MOST_COPIES:
            return uploaded(constant, device, what)
        refuse_capture(device, what, f"move the pipeline to {device}, or call it once before the capture")
        with torch.inference_mode(False):
            _copies.setdefault(key, constant.to(device))  # this one waits, so that any stream may use the copy
    return _copies[key]


def placed(constant: Tensor, device: torch.device) -> Tensor:
    """An operator's `constant` on `device`. If the operator was left on the host, it is copied only once."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a block with this exact test)
        if constant.is_cpu and device.type != "cpu":
            return _kept_copy(constant, device)
    return constant.to(device)
