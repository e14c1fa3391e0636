"""Arithmetic on a model's weights and gradients, each held as tensors by name."""

from collections.abc import Mapping

import torch
from torch import Tensor

from ..distributed import average

Weights = Mapping[str, Tensor]


def gradient(loss: Tensor, weights: Weights, *, create_graph: bool = False) -> Weights:
    """Zero for a weight that the loss does not use."""
    slopes = torch.autograd.grad(loss, list(weights.values()), create_graph=create_graph, materialize_grads=True)
    return dict(zip(weights, slopes, strict=True))


def mean_gradient(loss: Tensor, weights: Weights) -> Weights:
    """The gradient, averaged over all processes."""
    slopes = {name: slope.contiguous() for name, slope in gradient(loss, weights).items()}
    average(list(slopes.values()))
    return slopes


def stepped(weights: Weights, direction: Weights, size: Tensor | float) -> Weights:
    """`weights + size * direction`, cut off from the weights' graph."""
    return {name: weight.detach() + size * direction[name] for name, weight in weights.items()}


def length(direction: Weights) -> Tensor:
    """The Euclidean norm, kept above zero so that it can divide."""
    return torch.nn.utils.get_total_norm(list(direction.values())).clamp(min=1e-12)
