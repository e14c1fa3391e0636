"""Putting values in order, in ways that hold for every size. A graph has no branch on its dynamic axes."""

import torch
from torch import Tensor

from .dispatch import is_for_onnx


@torch.jit.unused
def _always(condition: bool) -> bool:
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # slow, unless an exporter has loaded it

    return statically_known_true(condition)


def surely(condition: bool) -> bool:
    """A `condition` on sizes. In an export it must hold for every input, where a plain test would restrict them."""
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a block with this exact test)
        if isinstance(condition, torch.SymBool):
            return _always(condition)
    return condition


def lowest(values: Tensor, count: int, filler: int) -> tuple[Tensor, Tensor]:
    """The lowest `count` along the last axis of `values`, and their indices. `filler` makes up for a short axis."""
    if not surely(count <= values.size(-1)):
        values = torch.cat([values, values.new_full(list(values.shape[:-1]) + [count], filler)], -1)  # noqa: RUF005
    found, index = values.topk(count, -1, largest=False)
    return found, index


def columns(values: Tensor, places: Tensor) -> Tensor:
    """The entries `places`, [K], of the last axis of `values`."""
    if is_for_onnx():  # where `index_select` would copy each entry by a call of its own
        return values.gather(-1, places.expand(list(values.shape[:-1]) + [-1]))  # noqa: RUF005
    return values.index_select(values.dim() - 1, places)


def cycled(order: Tensor, size: int, count: int) -> Tensor:
    """`order`, whose last axis is `count` long, beginning again after the first `size`."""
    if surely(count <= size):
        return order
    period = torch.full([1], size, dtype=torch.int64, device=order.device)
    return columns(order, torch.arange(count, device=order.device) % period)
