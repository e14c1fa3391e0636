"""A pipeline as a stage of a Ray Data set."""

import copy
import os
from typing import Any

import numpy as np
import torch

from ..engine.files.scan import Array
from ..engine.files.writing import as_numpy
from ..engine.operator import Operator
from ..engine.operators.mixers import check_fit_for_samples
from ..engine.seeding import file_seed, sample_seeds
from .augment import Augment
from .ray_pool import map_on_actors, worker_device
from .samples import fields_of

_HOLDER = "a Ray Data set, whose batches have no stable boundaries,"


class RayAugment:
    """The class to give to `map_batches`. `augment_dataset` does so, with a pool of actors.

    Ray's batches have no stable boundaries, so a row's seed comes from its id: `sample_seeds(seed, epoch, id)`
    for an integer, and `file_seed(seed, id, epoch)` for text.

    Args:
        augment: an `Augment`, or a pipeline as that takes one.
    """

    def __init__(
        self, augment: Augment | Operator | str | os.PathLike[str], seed: int, epoch: int = 0, id_column: str = "id"
    ) -> None:
        augment = augment if isinstance(augment, Augment) else Augment(augment)
        check_fit_for_samples(augment.pipeline, _HOLDER)
        self._device = worker_device() if torch.cuda.is_available() else "cpu"
        self._augment = Augment(copy.deepcopy(augment.pipeline).to(self._device))
        self._seed, self._epoch, self._id_column = seed, epoch, id_column

    def __call__(self, batch: dict[str, Array]) -> dict[str, Array]:
        if self._id_column not in batch:
            raise ValueError(f"seeds come from the column {self._id_column!r}, but there are only {', '.join(batch)}")
        ids = batch[self._id_column]
        if ids.dtype.kind in "OU":
            seeds = np.array([file_seed(self._seed, name, self._epoch) for name in ids.tolist()])
        else:
            seeds = sample_seeds(self._seed, self._epoch, ids)
        ragged = [
            name for name, column in batch.items() if column.dtype == object and isinstance(column[0], np.ndarray)
        ]
        with torch.no_grad():
            if not ragged:
                return self._fetched(self._augment(self._placed(batch), seeds))
            rows = [self._placed({name: column[row] for name, column in batch.items()}) for row in range(len(ids))]
            results = [self._fetched(row) for row in self._augment.each(rows, seeds)]
        names = {name for row in rows for name in fields_of(row)}
        return batch | {name: np.fromiter((row[name] for row in results), object, len(rows)) for name in names}

    def _placed(self, columns: dict[str, Any]) -> dict[str, Any]:
        if self._device == "cpu":
            return columns
        floats = {name: values for name, values in fields_of(columns).items() if values.dtype.kind == "f"}
        return columns | {name: torch.tensor(values, device=self._device) for name, values in floats.items()}

    def _fetched(self, columns: dict[str, Any]) -> dict[str, Any]:
        return columns | {name: as_numpy(values) for name, values in fields_of(columns).items()}


def augment_dataset(
    dataset: Any,
    pipeline: Operator | str | os.PathLike[str],
    *,
    seed: int,
    epoch: int = 0,
    id_column: str = "id",
    up: str | None = None,
    batch_size: int = 256,
    workers: int | None = None,
    gpus: float | None = None,
) -> Any:
    """A Ray Data set with each row's cloud augmented, whatever the blocks, the workers and their failures.

    A row holds a cloud as a dictionary does for `Augment`, and an id that no other row has.

    Args:
        workers: the most actors; by default one for each of the cluster's cores.
        gpus: each actor's share of a GPU; by default those of the cluster are shared out.
    """
    augment = Augment(pipeline, up=up)
    check_fit_for_samples(augment.pipeline, _HOLDER)
    arguments = augment, seed, epoch, id_column
    return map_on_actors(dataset, RayAugment, arguments, augment.pipeline, workers, gpus, batch_size)
