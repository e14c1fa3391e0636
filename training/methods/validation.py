"""The batches of an outer step."""

import numpy as np
import torch

from ...engine.cloud import Cloud
from ..data.dataset import Array, Split, divided
from ..data.task import Task, as_cloud
from ..distributed import world


class Validation:
    """Validation shapes, and the `rows` of the training set that are left to train on.

    They are the task's own validation set, or else `share` of each class, drawn by `rng`.
    """

    def __init__(self, task: Task, share: float, rng: np.random.Generator) -> None:
        train, given = task.train, task.validation
        self.train: Split = train
        self.rows, aside = divided(train.target, 0 if given else share, rng)
        self.shapes = task.mismatched(given or train[aside])
        labels = train.target[self.rows]
        self.classmates = {label: self.rows[labels == label] for label in np.unique(labels).tolist()}
        self.usable = np.flatnonzero(np.isin(self.shapes.target, list(self.classmates)))
        if not len(self.usable):
            raise ValueError("learning needs validation shapes: at least two shapes of a class, or a `validation` set")

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """`count` validation rows for each process."""
        return rng.choice(self.usable, count * world()[1])

    def batch(self, chosen: Array, device: torch.device) -> Cloud:
        rank, size = world()
        return as_cloud(self.shapes, chosen[rank::size], device)

    def mates(self, chosen: Array, rng: np.random.Generator, device: torch.device) -> Cloud:
        """A training shape of the same class as each of `chosen`."""
        rank, size = world()
        mates = [self.classmates[label] for label in self.shapes.target[chosen].tolist()]
        rows = np.array([mate[int(u * len(mate))] for mate, u in zip(mates, rng.random(len(mates)), strict=True)])
        return as_cloud(self.train, rows[rank::size], device)
