"""The classifier's optimizer and its schedule."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .config import Config


def make_optimizer(config: Config, weights: Sequence[Tensor], *, capturable: bool = False) -> torch.optim.Optimizer:
    """With `capturable`, the rate is a tensor that a fused kernel reads: a CUDA graph would keep a number for ever."""
    rate: Tensor | float = config.learning_rate
    if capturable:
        rate = torch.tensor(rate, dtype=torch.float32, device=weights[0].device)
    if config.optimizer == "sgd":
        return torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=config.weight_decay, fused=capturable or None)
    adam = torch.optim.Adam(weights, rate, weight_decay=config.weight_decay, fused=True)
    if capturable:
        adam.register_step_pre_hook(_declare_capture)
    return adam


def _declare_capture(adam: torch.optim.Optimizer, *_: Any) -> None:
    """Fused Adam does the same work either way, but refuses a capture without this flag, and warns if it is idle."""
    for group in adam.param_groups:
        group["capturable"] = torch.cuda.is_available() and torch.cuda.is_current_stream_capturing()


def set_learning_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate


def learning_rate(config: Config, epoch: int) -> float:
    """Halved at intervals if asked, or else down a cosine to a hundredth."""
    if config.halve_every:
        return config.learning_rate * 0.5 ** (epoch // config.halve_every)
    return config.learning_rate * (0.01 + 0.99 * (1 + math.cos(math.pi * epoch / config.epochs)) / 2)
