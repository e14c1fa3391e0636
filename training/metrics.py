"""Accuracy, class accuracy and mIoU."""

import numpy as np
import torch
from torch import Tensor

from ..engine.modes import evaluating
from .data.dataset import Split
from .data.residency import upload
from .data.task import as_cloud
from .distributed import average, world
from .objective import Network, cloud_losses


def part_scores(logits: Tensor, labels: Tensor, owned: Tensor) -> tuple[Tensor, Tensor]:
    """Each shape's point accuracy and mean IoU over its class's parts, `owned`, bool [B, P].

    As is usual for ShapeNetPart, a shape chooses among those parts only, and one that is rightly absent scores 1.
    """
    guess, known = logits.masked_fill(~owned.unsqueeze(1), -torch.inf).argmax(2), (labels >= 0).unsqueeze(2)
    parts = torch.arange(logits.size(2), device=logits.device)
    guessed, true = (guess.unsqueeze(2) == parts) & known, labels.unsqueeze(2) == parts
    both, either = (guessed & true).sum(1), (guessed | true).sum(1)
    overlap = torch.where(either > 0, both / either, 1.0)
    return both.sum(1) / true.sum([1, 2]).clamp(min=1), (overlap * owned).sum(1) / owned.sum(1)


@torch.no_grad()
def measure(
    network: Network, split: Split, class_parts: list[list[int]] | None, batch_size: int, device: torch.device
) -> dict[str, float]:
    """The loss and scores of `network` on `split`, which the processes share out."""
    rank, size = world()
    scores = torch.zeros(3, len(split), dtype=torch.float64, device=device)  # each shape's loss, accuracy and IoU
    with evaluating(network):
        for first in range(rank * batch_size, len(split), size * batch_size):
            rows = slice(first, first + batch_size)
            cloud = as_cloud(split, rows, device)
            logits = network(cloud).logits
            scores[0, rows] = cloud_losses(logits, cloud)
            if cloud.labels is None or class_parts is None:
                scores[1, rows] = logits.argmax(1) == cloud.target
            else:
                owned = np.array(
                    [np.isin(np.arange(logits.size(2)), class_parts[label]) for label in split.target[rows]]
                )
                scores[1:, rows] = torch.stack(part_scores(logits, cloud.labels, upload(owned, device)))
    average([scores.mul_(size)])
    values = scores.cpu().numpy()
    overall = values.mean(1).tolist()
    by_class = np.mean([values[:, split.target == label].mean(1) for label in np.unique(split.target)], 0).tolist()
    results = {"loss": overall[0], "accuracy": overall[1], "class_accuracy": by_class[1]}
    return results if class_parts is None else results | {"miou": overall[2], "class_miou": by_class[2]}
