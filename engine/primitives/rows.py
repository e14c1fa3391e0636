"""Choosing and gathering the points of a cloud."""

import torch
from torch import Tensor

from .. import constants
from ..kernels import adjoints
from ..kernels import rows as kernels
from .dispatch import primitive
from .draws import uniform


@primitive(kernels.take, adjoints.take)
def take(field: Tensor, index: Tensor) -> Tensor:
    """[B, K, ...]: the rows `index`, [B, K], of a per-point field [B, N, ...]."""
    for _ in range(field.dim() - 2):
        index = index.unsqueeze(-1)
    return field.gather(1, index.expand([field.size(0), -1] + list(field.shape[2:])))  # noqa: RUF005


@primitive(kernels.thin, differentiable=False)
def thin(scores: Tensor, share: Tensor, seeds: Tensor, stream: int) -> Tensor:
    """int64 [B, N]: the `share`, [B, 1], of points with the lowest int32 `scores`, then random repeats of them.

    At least one point survives. Ties go to the lowest index, and the survivors keep their order.
    """
    count = scores.size(1)
    rows = torch.arange(count, device=scores.device)
    kept = (share.detach().double().clamp(max=1.0) * count).round().long().clamp(min=1)
    keys = scores.long() * constants.WORD + rows
    dropped = keys > keys.sort(1)[0].gather(1, kept - 1)
    survivors = (dropped.long() * constants.WORD + rows).sort(1)[1]
    repeats = (uniform(seeds, count, stream) * kept).long()
    return survivors.gather(1, torch.where(rows < kept, rows, repeats))
