"""Drawing partners and weights, and mixing values by them."""

import numpy as np
import torch
from torch import Tensor

from ..checks import check_class_numbers
from ..kernels import mixing as kernels
from .dispatch import is_recording, primitive
from .draws import choice, choice_table, uniform

_QUANTILES = 256


def beta_table(alpha: float) -> Tensor:
    """The table for `beta`: the start and width of equally likely intervals of Beta(alpha, alpha).

    The density is integrated over the logit, where it is smooth even if it has poles at 0 and 1.
    """
    logits = np.linspace(-1, 1, 2**15 + 1) * (20 / alpha + 10 / alpha**0.5)
    density = np.exp(-2 * alpha * (np.logaddexp(logits / 2, -logits / 2) - np.log(2)))
    below = density.cumsum() - density / 2
    inner = np.interp(np.arange(1, _QUANTILES) / _QUANTILES, below / density.sum(), logits)
    edges = np.concatenate([[0], (1 + np.tanh(inner / 2)) / 2, [1]])
    return choice_table([1.0] * _QUANTILES, np.column_stack([edges[:-1], np.diff(edges)]).tolist())


def beta(seeds: Tensor, table: Tensor, stream: int) -> Tensor:
    """float64 [B] from a `beta_table`, drawn on `stream` and the next one. Runtimes agree on it to the bit."""
    interval = choice(seeds, table, 1, stream)[:, 0]
    return interval[:, 0] + interval[:, 1] * uniform(seeds, 1, stream + 1)[:, 0]


@primitive(kernels.other_rows)
def other_rows(seeds: Tensor, stream: int) -> Tensor:
    """int64 [B]: for each row of the batch, one of the others, uniformly. A lone row gets itself."""
    rows = torch.arange(seeds.size(0), device=seeds.device)
    count = torch.full([1], seeds.size(0), dtype=torch.int64, device=seeds.device)
    return (rows + 1 + (uniform(seeds, 1, stream)[:, 0] * (count - 1)).long()) % count


@primitive(kernels.soft_targets)
def soft_targets(target: Tensor, classes: int, model: Tensor) -> Tensor:
    """A float `target` as it is. Class numbers, [B], become one-hot rows, [B, classes], in the type of `model`."""
    if target.is_floating_point():
        return target
    if not torch.jit.is_scripting():
        _check_class_numbers(target, classes)
    if classes == 0:
        raise ValueError("a mixer needs float targets, or its option `classes`")
    return (target.unsqueeze(1) == torch.arange(classes, device=target.device)).to(model.dtype)


@torch.jit.unused
def _check_class_numbers(target: Tensor, classes: int) -> None:
    if target.is_cpu and not is_recording():
        check_class_numbers(target.numpy(), classes)


@primitive(kernels.interpolated)
def interpolated(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """Each row of `start`, moved the share `weight`, [B], of the way to `end`. It keeps its type."""
    return start + weight.to(start.dtype).reshape([-1] + [1] * (start.dim() - 1)) * (end - start)
