"""Torch data sets whose draws depend on the run, the epoch and the sample, and not on workers or ranks."""

import operator
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from ..engine.operator import Operator
from ..engine.operators.mixers import check_fit_for_samples
from ..engine.seeding import sample_seeds, seeds
from .augment import Augment

_NOT_SET = -1
_RANKS_PER_NODE = 2**10


def _rank(inherited: int | None = None) -> int | None:
    """This process's rank in its group, or else the one that it `inherited` from the process that spawned it."""
    distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    return torch.distributed.get_rank() if distributed else inherited


def _launched_rank() -> int:
    """A number that differs between the processes of a launcher. Lightning's sets no RANK."""
    if rank := os.environ.get("RANK") or os.environ.get("SLURM_PROCID"):
        return int(rank)
    return int(os.environ.get("NODE_RANK") or 0) * _RANKS_PER_NODE + int(os.environ.get("LOCAL_RANK") or 0)


class _Wrapper(Dataset[Any]):
    def __init__(self, dataset: Any) -> None:
        if isinstance(dataset, IterableDataset):
            raise TypeError("an IterableDataset has no sample ids; call pm.Augment on its samples instead")
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        count = len(self)
        ids = [range(count)[operator.index(index)] for index in indices]
        fetch = getattr(self.dataset, "__getitems__", None)
        return self._finish(fetch(ids) if fetch else [self.dataset[index] for index in ids], ids)

    def _finish(self, samples: list[Any], ids: list[int]) -> list[Any]:
        raise NotImplementedError


class AugmentedDataset(_Wrapper):
    """`dataset` with its samples augmented. A `DataLoader` gets each batch from one call of the pipeline.

    Sample i has the seed `sample_seeds(seed, epoch, i)`. Until `set_epoch` is called, a sample's epoch is the
    number of times that it has been fetched before, so that no loop repeats its draws by omission.

    Args:
        dataset: anything with a length and integer indices, whose samples `Augment` takes.
        seed: the run's; by default drawn from torch's generator.
    """

    def __init__(
        self,
        dataset: Any,
        pipeline: Operator | str | os.PathLike[str],
        *,
        seed: int | None = None,
        up: str | None = None,
    ) -> None:
        super().__init__(dataset)
        self.augment = Augment(pipeline, up=up)
        check_fit_for_samples(self.augment.pipeline, "a data set")
        self.seed = int(torch.randint(2**62, (), device="cpu")) if seed is None else seed
        # Persistent workers keep their copy of this object, so what changes lies in shared memory.
        self._epoch = torch.tensor(_NOT_SET, device="cpu").share_memory_()
        self._fetches = torch.zeros(len(dataset), dtype=torch.int32, device="cpu").share_memory_()
        self._inherited_rank: int | None = None

    def set_epoch(self, epoch: int) -> None:
        """Call it before each pass, as for a `DistributedSampler`, to get the same data on any number of ranks."""
        if epoch < 0:
            raise ValueError(f"epoch must not be negative, got {epoch}")
        self._epoch.fill_(epoch)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_inherited_rank": _rank(self._inherited_rank)}  # a spawned worker is in no group

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for tensor in (self._epoch, self._fetches):
            tensor.share_memory_()  # a deep copy is private

    def _finish(self, samples: list[Any], ids: list[int]) -> list[Any]:
        if (epoch := int(self._epoch)) != _NOT_SET:
            return self.augment.each(samples, sample_seeds(self.seed, epoch, ids))
        fetches, epochs = self._fetches.numpy(), np.empty(len(ids), np.int64)
        for row, index in enumerate(ids):
            epochs[row] = fetches[index]
            fetches[index] += 1
        # Each rank counts for itself, so each needs draws of its own.
        if (rank := _rank(self._inherited_rank)) is None:
            rank = _launched_rank()
        seed = int(seeds(self.seed, 1, start=rank)[0]) ^ self.seed if rank else self.seed
        row_seeds = np.empty_like(epochs)
        for epoch in set(epochs.tolist()):
            row_seeds[epochs == epoch] = sample_seeds(seed, epoch, ids)[epochs == epoch]
        return self.augment.each(samples, row_seeds)


class Identified(NamedTuple):
    """A sample with its index in the data set; or, once collated, a batch with its samples' indices."""

    data: Any
    ids: Any


class WithIds(_Wrapper):
    """`dataset` with each sample as (sample, its index), for augmenting batches later, such as on a GPU."""

    def _finish(self, samples: list[Any], ids: list[int]) -> list[Any]:
        return [Identified(sample, index) for sample, index in zip(samples, ids, strict=True)]
