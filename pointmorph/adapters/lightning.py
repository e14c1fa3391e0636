"""Augmentation of Lightning's training batches, once they are on the device."""

from typing import Any

import numpy as np
import torch

from ..engine.files.writing import as_numpy
from ..engine.seeding import sample_seeds
from .augment import Augment, cloud_count
from .datasets import Identified

_IDS_PER_RANK = 2**40


class AugmentOnDevice:
    """A mixin for a `LightningModule` or a `LightningDataModule`; list it before that class.

    Training batches are augmented, and no others. Over `WithIds(dataset)`, a sample's draw depends on the seed,
    the epoch and its index alone. Otherwise it depends on its rank and its place in the epoch.

    Attributes:
        augment: set it to an `Augment`.
        augment_seed: the run's seed; by default torch's, which `seed_everything` sets.
    """

    augment: Augment
    augment_seed: int | None = None
    trainer: Any
    _augmented = (0, 0)  # the epoch, and how many clouds this rank has seen in it

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if isinstance(batch, list) and batch and isinstance(batch[0], Identified):  # collated by `list`
            batch = Identified([sample.data for sample in batch], [int(sample.ids) for sample in batch])
        batch, ids = batch if isinstance(batch, Identified) else (batch, None)
        if not self.trainer.training:
            return batch
        epoch = self.trainer.current_epoch
        if ids is None:
            seen, count = self._augmented[1] if self._augmented[0] == epoch else 0, cloud_count(batch)
            ids = self.trainer.global_rank * _IDS_PER_RANK + seen + np.arange(count)
            self._augmented = epoch, seen + count
        seed = torch.initial_seed() % 2**63 if self.augment_seed is None else self.augment_seed
        row_seeds = sample_seeds(seed, epoch, as_numpy(ids).ravel())
        self.augment.pipeline.to(self.trainer.strategy.root_device)
        return self.augment(batch, row_seeds)
