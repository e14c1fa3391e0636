"""Steps that torch and NumPy spell differently, so that an operator can be written once for both."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels.runtime import fitted
from .dispatch import primitive
from .placement import placed


@primitive(lambda _, constant: constant)
def beside(model: Tensor, constant: Tensor) -> Tensor:
    """An operator's `constant`, ready for arithmetic with `model`."""
    return placed(constant, model.device)


@primitive(lambda model, values: fitted(values, values.shape, model.dtype))
def typed_like(model: Tensor, values: Tensor) -> Tensor:
    """`values`, which may be an operator's learned parameter, in the type of `model`."""
    return values.to(model.dtype)


@primitive(np.exp)
def exponential(values: Tensor) -> Tensor:
    return values.exp()


@primitive(lambda first, second: np.concatenate([first, second], 1, dtype=first.dtype))
def joined(first: Tensor, second: Tensor) -> Tensor:
    """`first` and then `second` along axis 1, in the type of `first`."""
    return torch.cat([first, second.to(first.dtype)], 1)


def _pad_array(field: Any, count: int, value: int) -> Any:
    dtype = np.int64 if value < 0 and field.dtype.kind in "ub" else field.dtype
    filler = np.full((len(field), count, *field.shape[2:]), value, dtype)
    return np.concatenate([field, filler], 1, dtype=dtype, casting="unsafe")


@primitive(_pad_array)
def padded(field: Tensor, count: int, value: int) -> Tensor:
    """A per-point `field` with `count` more points of `value`. An unsigned one becomes int64 to hold a -1."""
    if value < 0 and field.dtype in [torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64]:
        field = field.long()
    shape = list(field.shape)
    shape[1] = count
    return torch.cat([field, torch.full(shape, value, dtype=field.dtype, device=field.device)], 1)


@primitive(lambda condition, chosen, other: np.where(condition.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, other))
def either(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """Each row from `chosen` where `condition`, bool [B], holds, and from `other` elsewhere."""
    return torch.where(condition.reshape([-1] + [1] * (chosen.dim() - 1)), chosen, other)
