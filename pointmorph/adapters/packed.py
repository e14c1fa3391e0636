"""Pointcept's batches: the clouds end to end in each field, with `offset` holding where each one ends."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from torch import Tensor

from .fields import joined
from .samples import fields_of, with_fields


def is_packed(batch: Any) -> bool:
    return isinstance(batch, Mapping) and "offset" in batch and "coord" in batch


def split_packed(batch: Any) -> list[Any]:
    fields, ends = fields_of(batch), batch["offset"].tolist()
    if ends[-1] != len(batch["coord"]):
        raise ValueError(f"offset must end at the number of points, {len(batch['coord']):,}, but ends at {ends[-1]:,}")
    if "grid_coord" in batch:
        raise ValueError("grid_coord would no longer match coord; augment each sample before GridSample instead")
    return [{key: values[first:last] for key, values in fields.items()} for first, last in pairwise([0, *ends])]


def join_packed(batch: Any, samples: list[Any]) -> Any:
    old, ends = batch["offset"], list(accumulate(len(sample["coord"]) for sample in samples))
    offset = old.new_tensor(ends) if isinstance(old, Tensor) else np.array(ends, old.dtype)
    fields = {key: joined([sample[key] for sample in samples]) for key in samples[0]}
    return with_fields(batch, fields | {"offset": offset})
