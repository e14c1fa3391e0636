"""State as one flat mapping of named tensors, which is all that a checkpoint can hold."""

from collections.abc import Mapping

import torch
from torch import Tensor

Groups = Mapping[str, Mapping[str, Tensor]]


def flattened(groups: Groups) -> dict[str, Tensor]:
    """Each tensor under the name `group.name`."""
    return {f"{group}.{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}


def in_group(tensors: Mapping[str, Tensor], group: str) -> dict[str, Tensor]:
    """One group of what was `flattened`."""
    return {name.removeprefix(f"{group}."): tensor for name, tensor in tensors.items() if name.startswith(f"{group}.")}


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    return flattened(optimizer.state_dict()["state"])


def load_optimizer_tensors(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for name, tensor in tensors.items():
        number, key = name.split(".")
        state.setdefault(int(number), {})[key] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
