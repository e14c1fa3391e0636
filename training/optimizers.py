"""The classifier's optimizer and schedule, and any optimizer's state as plain tensors."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from .config import Config


def make_optimizer(config: Config, weights: Iterable[Tensor]) -> torch.optim.Optimizer:
    if config.optimizer == "sgd":
        return torch.optim.SGD(weights, config.learning_rate, momentum=0.9, weight_decay=config.weight_decay)
    return torch.optim.Adam(weights, config.learning_rate, weight_decay=config.weight_decay, fused=True)


def learning_rate(config: Config, epoch: int) -> float:
    """Halved at intervals if asked, or else down a cosine to a hundredth."""
    if config.halve_every:
        return config.learning_rate * 0.5 ** (epoch // config.halve_every)
    return config.learning_rate * (0.01 + 0.99 * (1 + math.cos(math.pi * epoch / config.epochs)) / 2)


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return {f"{number}.{key}": value for number, entry in state.items() for key, value in entry.items()}


def load_optimizer_tensors(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for name, tensor in tensors.items():
        number, key = name.split(".")
        state.setdefault(int(number), {})[key] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
