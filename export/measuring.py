"""Finds a pipeline's footprint, by watching what its tensor definition allocates for three sizes of cloud."""

import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..engine.operator import Operator
from .eager import run_eager
from .examples import example_inputs
from .footprint import Footprint
from .signature import Signature

_SMALLEST_PROBE = 512
_HEADROOM = 2  # runtimes free memory later than torch does, and their arenas round it up
_FUSED_BYTES = 96  # for each point
_LEAST_QUADRATIC = 0.1  # bytes for a pair of points; a smaller term is rounding, or a bend in a linear need


class _Ledger(TorchDispatchMode):
    """Notes, after each operation, how many bytes the results so far still hold. Other threads are not seen."""

    def __init__(self) -> None:
        super().__init__()
        self.totals: list[int] = []
        self._total = 0
        self._seen: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if not func.is_view:  # a view of a weight or an input allocates nothing
            for leaf in tree_leaves(result):
                if isinstance(leaf, Tensor) and (storage := leaf.untyped_storage()) not in self._seen:
                    self._seen.add(storage)
                    self._add(storage.nbytes())
                    weakref.finalize(storage, self._add, -storage.nbytes())
            self.totals.append(self._total)
        return result

    def _add(self, size: int) -> None:
        self._total += size


def _totals(pipeline: Operator, signature: Signature, count: int) -> list[int]:
    inputs = example_inputs(signature, 1, count, 1)
    with torch.no_grad(), _Ledger() as ledger:
        run_eager(pipeline, signature, inputs)
    return ledger.totals or [0]


def _bound(counts: NDArray[Any], totals: NDArray[Any]) -> tuple[float, ...]:
    """A quadratic that lies above every column of `totals`, [3, steps], and above its growth.

    Each step is fitted by itself, as the one that is largest for a small cloud may not be for a large one.
    """
    quadratic = np.polyfit(counts, totals, 2)[0]
    quadratic[quadratic < _LEAST_QUADRATIC] = 0
    rest = totals - np.outer(counts**2, quadratic)
    linear = np.maximum(rest[2] - rest[1], 0) / (counts[2] - counts[1])
    fixed = np.maximum(rest - np.outer(counts, linear), 0)
    return tuple(round(_HEADROOM * float(term.max()), 2) for term in (fixed, linear, quadratic))


def _count_bound(pipeline: Operator) -> tuple[float, ...]:
    """A line above the pipeline's output count, which is exact if the count is fixed, or grows by a fixed number."""
    large = 2**27
    slope = (pipeline.output_count(2 * large) - pipeline.output_count(large)) / large
    return max(pipeline.output_count(2**power) - slope * 2**power for power in range(28)), slope, 0


def measure(pipeline: Operator, signature: Signature) -> Footprint:
    """The footprint of `pipeline`, which is on the CPU, with the fields of `signature`."""
    counts = _SMALLEST_PROBE * np.array([1, 2, 4])
    traces = [_totals(pipeline, signature, int(count)) for count in counts]
    if len({len(trace) for trace in traces}) > 1:  # the steps depend on the size, so only peaks compare
        traces = [[max(trace)] for trace in traces]
    counts += signature.min_points - 1  # as the examples had
    return Footprint(_bound(counts, np.array(traces, np.float64)), _count_bound(pipeline))


def estimate_fused(pipeline: Operator) -> Footprint:
    """The footprint of a pipeline on the fused kernels, which keep a few copies of a cloud and of its parameters."""
    made = sum(step.output_count(1) for step in pipeline.modules() if isinstance(step, Operator))
    parameters = sum(table.nbytes for table in pipeline.buffers())
    return Footprint((_FUSED_BYTES * made + 4 * parameters, _FUSED_BYTES, 0), _count_bound(pipeline))
