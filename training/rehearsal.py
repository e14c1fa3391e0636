"""Finds out whether a step can be replayed, by watching it run.

Trying a capture would not tell. A graph repeats the device's work alone, so a step that draws a number in Python
is captured without complaint, and then uses that one number for ever.
"""

import random
from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_aten = torch.ops.aten
_INDEXING = _aten.index.Tensor, _aten.index_put.default, _aten.index_put_.default, _aten._index_put_impl_.default
_COPYING = _aten._to_copy.default, _aten.copy_.default
_NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Rehearsal(TorchDispatchMode):
    """Notes the operations that run on `device` while it is entered, and the first thing that a graph cannot do."""

    supports_higher_order_operators = True

    def __init__(self, device: torch.device, earlier: "Rehearsal | None" = None) -> None:
        super().__init__()
        self._device, self._earlier, self._generators = device, earlier, _host_generators()
        self._operations: list[tuple[Any, str]] = []
        self._obstacle: str | None = None
        self._made: WeakSet[UntypedStorage] = WeakSet()

    def obstacle(self) -> str | None:
        """Why the step that has just run, here and in the earlier rehearsal, cannot be replayed; or None if it can."""
        earlier = self._earlier or self
        if found := earlier._obstacle or self._obstacle:
            return found
        if earlier._generators != self._generators:
            return "it draws from Python's or NumPy's generator"
        if earlier._operations != self._operations:
            return "its operations or their settings change from one step to the next"
        return None

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = tree_leaves((args, kwargs))
        read, made = _tensors(given), _tensors(tree_leaves(result))
        self._operations.append((func, repr([self._baked(value) for value in given])))
        if self._obstacle is None and _waits(func, args):
            self._obstacle = f"{func} makes the host wait for a tensor's values"
        if self._obstacle is None and self._crosses(func, read, made):
            self._obstacle = f"{func} works on the host's memory"
        # After `self.mean = 0.9 * self.mean + ...`, every replay would read the first mean, which has been freed.
        if self._obstacle is None and self._earlier and any(old in self._earlier._made for old in _storages(read)):
            self._obstacle = f"{func} reads a tensor that each step replaces; update it in place"
        self._made.update(_storages(made) - _storages(read))
        return result

    def _baked(self, value: Any) -> Any:
        """What a graph would keep of an argument."""
        if isinstance(value, Tensor):
            return value.item() if value.device != self._device and value.ndim == 0 else value.shape
        return value if isinstance(value, int | float) else None

    def _crosses(self, func: Any, given: list[Tensor], made: list[Tensor]) -> bool:
        """A lone number on the host does not count: it travels as a kernel's argument."""
        if func is _aten.lift_fresh.default:  # `torch.tensor`, which has copied its data by now
            return not given[0].is_cpu
        if any(tensor.device != self._device and (tensor.ndim or func in _COPYING) for tensor in given):
            return True
        return bool(made) and all(tensor.device != self._device for tensor in made)


def _waits(func: Any, args: Sequence[Any]) -> bool:
    if func in _INDEXING:  # a mask must be counted first
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return not _NEEDS_VALUES.isdisjoint(getattr(func, "tags", ()))


def _tensors(values: list[Any]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor)]


def _storages(tensors: list[Tensor]) -> set[UntypedStorage]:
    return {tensor.untyped_storage() for tensor in tensors if tensor.layout == torch.strided}


def _host_generators() -> tuple[Any, ...]:
    numpy: Any = np.random.get_state()  # noqa: NPY002 (the one that a model would use)
    return random.getstate(), numpy[1].tobytes(), numpy[2:]
