"""Choosing and gathering the points of a cloud."""

import torch
from torch import Tensor

from .. import constants
from ..kernels import adjoints
from ..kernels import rows as kernels
from .dispatch import primitive
from .draws import uniform
from .orders import surely


@primitive(kernels.take, adjoints.take)
def take(field: Tensor, index: Tensor) -> Tensor:
    """[B, K, ...]: the rows `index`, [B, K], of a per-point field [B, N, ...]."""
    if field.dim() == 3 and surely(field.size(2) == 3):  # planes make the inner loop long
        return field.transpose(1, 2).gather(2, index.unsqueeze(1).expand(field.size(0), 3, -1)).transpose(1, 2)
    for _ in range(field.dim() - 2):
        index = index.unsqueeze(-1)
    return field.gather(1, index.expand([field.size(0), -1] + list(field.shape[2:])))  # noqa: RUF005


def among_lowest(scores: Tensor, count: Tensor, most: int) -> Tensor:
    """bool [B, N]: the `count`, [B, 1], lowest of int32 `scores`, and `most` at most. Ties go to the lowest index.

    A selection is several times quicker than a sort, but takes as many from every row. So each row is
    made up to `most` by fillers that lie below all keys.
    """
    keys = scores.long() * constants.WORD + torch.arange(scores.size(1), device=scores.device)
    beyond = constants.WORD * constants.WORD + 1
    fillers = torch.where(torch.arange(most, device=scores.device) < count, beyond, -beyond)
    selected = torch.cat([keys, fillers], 1).topk(most, 1, largest=False, sorted=False)[0]
    return keys <= selected.topk(1, 1)[0]  # on CUDA, onnxruntime would take a maximum in floats


def marked_first(marks: Tensor) -> tuple[Tensor, Tensor]:
    """int64 [B, N]: the rows that bool `marks` mark, in order, and then zeros. Also how many they are, [B, 1]."""
    flags, rows = marks.long(), torch.arange(marks.size(1), device=marks.device)
    tally = flags.cumsum(1)
    places = tally - 1 + (1 - flags) * (marks.size(1) - rows)  # the unmarked fill the list from its end
    return tally.scatter(1, places, rows * flags), tally[:, -1].unsqueeze(1)


@primitive(kernels.thin, differentiable=False)
def thin(scores: Tensor, share: Tensor, seeds: Tensor, stream: int) -> Tensor:
    """int64 [B, N]: the `share`, [B, 1], of points with the lowest int32 `scores`, then random repeats of them.

    At least one point survives. Ties go to the lowest index, and the survivors keep their order.
    """
    count = scores.size(1)
    rows = torch.arange(count, device=scores.device)
    kept = (share.detach().double().clamp(max=1.0) * count).round().long().clamp(min=1)
    survivors = marked_first(among_lowest(scores, kept, count))[0]
    repeats = (uniform(seeds, count, stream) * kept).long()
    return survivors.gather(1, torch.where(rows < kept, rows, repeats))
