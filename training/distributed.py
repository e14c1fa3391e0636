"""Where training runs: the device, and the processes that `torchrun` starts. A lone process exchanges nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import torch
import torch.distributed as dist
from torch import Tensor

from ..export.devices import check_torch_device


def world() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise ValueError(f"device is {name!r}, but torch {torch.__version__} finds no usable CUDA device")
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    check_torch_device(name)
    return torch.device(name)


def keeping_generators(device: torch.device) -> AbstractContextManager[None]:
    """After this block, torch's generators for the CPU and for `device` are as they were."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Joins the processes that `torchrun` started, unless the caller has."""
    joining = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if joining:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        if joining:
            dist.destroy_process_group()


def average(tensors: Sequence[Tensor]) -> None:
    """Replaces each of `tensors` with its mean over the processes, in one exchange."""
    size = world()[1]
    if size > 1 and tensors:
        joined = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(joined)
        for tensor, mean in zip(tensors, (joined / size).split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(mean.view_as(tensor))


def broadcast(tensors: Sequence[Tensor]) -> None:
    """Gives every process the first one's `tensors`."""
    for tensor in tensors if world()[1] > 1 else ():
        dist.broadcast(tensor, 0)


def barrier() -> None:
    if world()[1] > 1:
        dist.barrier()
