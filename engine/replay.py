"""Replaying small calls, in which Python would otherwise take longer than the kernels.

No operator branches on a value, so the steps of a call depend only on the shapes and types of its fields. A call that
keeps coming back is recorded once, and from then on copies its fields in, runs the tape, and copies the results out.
"""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from .calling import SEED_LIMIT, as_array, call, seeds_for
from .cloud import Cloud
from .kernels.tape import Tape, UnrecordableError
from .primitives.dispatch import can_fuse

if TYPE_CHECKING:
    from .operator import Operator

CALLS_BEFORE_RECORDING = 16
"""A recording costs about as much as so many replays save."""

_CALLS_BEFORE_RETRYING = 1000
_LARGEST_FIELD = 2**16  # bytes. Beyond this the copies cost what the tape saves
_LARGEST_TAPE = 2**20
_MOST_KINDS = 64


class _Snapshot:
    """What an operator was when it was recorded. Values written into its tensors reach the tape by themselves."""

    def __init__(self, operator: nn.Module) -> None:
        modules = list(operator.modules())
        parents = [module for module in modules if module._modules or isinstance(module, nn.ModuleList)]
        self._live = [vars(module) for module in modules] + [module._modules for module in parents]
        self._copies = [dict(attributes) for attributes in self._live]
        self._tensors = [
            (home, name, tensor, tensor.data_ptr(), tensor.requires_grad)
            for module in modules
            for home in (module._buffers, module._parameters)
            for name, tensor in home.items()
            if tensor is not None
        ]

    def is_current(self) -> bool:
        for home, name, tensor, address, learns in self._tensors:
            if home[name] is not tensor or tensor.data_ptr() != address or tensor.requires_grad != learns:
                return False
        return self._live == self._copies


class _Recording:
    """One kind of call on one operator, with the arrays that it reads and writes."""

    def __init__(self, operator: "Operator", data: Any) -> None:
        self._operator = operator  # which also reserves its id
        self.snapshot, tape = _Snapshot(operator), Tape()
        self._bare = bare = type(data) is np.ndarray
        self._inputs: Any = tape.input(data) if bare else Cloud(*map(tape.input, data))
        points = data if bare else data[0]
        self._seeds = tape.input(np.zeros(len(points) if points.ndim == 3 else 1, np.int64))
        with torch.inference_mode(False):
            self._seed_tensor = torch.from_numpy(self._seeds)

        def forward(cloud: Any, _: Any) -> Cloud:
            if not bare and self._inputs.index is None:
                tape.adopt(cloud.index)  # the row numbers, which never change
            result = operator.forward(Cloud(*map(tape.watched, cloud)), tape.watched(self._seeds))
            return Cloud(*map(tape.plain, result))

        with tape.recording():
            self._outputs = call(forward, self._inputs, self._seeds, False, True, operator.checks_points)
        outputs = [array for array in ([self._outputs] if bare else self._outputs) if array is not None]
        if tape.nbytes > _LARGEST_TAPE or not all(map(tape.holds, outputs)):
            raise UnrecordableError
        if not bare and data.normals is not None and self._outputs.normals.dtype != data.normals.dtype:
            raise UnrecordableError  # a full call would cast a tensor of them back
        self._steps = tape.steps

    def run(self, data: Any, seed: Any) -> Any:
        if self._bare:
            self._inputs[...] = data
        else:
            for position, array in enumerate(self._inputs):
                if array is not None:
                    array[...] = data[position]
        if seed is None:
            self._seed_tensor.random_(SEED_LIMIT)  # as `seeds_for` draws them, in a third of the time
        else:
            self._seeds[...] = seeds_for(seed, self._seeds)
        try:
            for step in self._steps:
                step()
        except OverflowError:  # values that need the exact check
            return call(self._operator.forward, data, self._seeds, False, True)
        return self._outputs.copy() if self._bare else _each(np.ndarray.copy, self._outputs)


# By kind of call. They are apart so that a stream of clouds of ever new sizes does not push out the recordings.
_recordings: dict[Any, _Recording] = {}
_counts: dict[Any, int] = {}


def replayed(operator: "Operator", data: Any, seed: Any) -> Any:
    """`operator(data, seed)` from a recording, or None if the call has to be made in full."""
    fields = data if type(data) is Cloud else (data,)
    container = type(fields[0])
    tensors = container is Tensor
    if not (tensors or container is np.ndarray):
        return None
    differentiable = tensors and torch.is_grad_enabled()
    kind: tuple[Any, ...] = id(operator), differentiable
    for field in fields:
        if field is None:
            kind += (None,)
        elif type(field) is container and field.nbytes <= _LARGEST_FIELD:
            kind += field.shape, field.dtype
        else:
            return None
    if not can_fuse(fields if tensors else ()):
        return None

    try:
        data = _each(as_array, data) if tensors else data
        # While a recording is out of the table, no other thread can run on its arrays.
        recording = _recordings.pop(kind, None) or _counted(kind, operator, data, differentiable)
        if recording is None or not recording.snapshot.is_current():
            return None
        try:
            result = recording.run(data, seed)
        finally:
            _recordings[kind] = recording
    except Exception:  # bad input, or an operator that has changed: the full call deals with either
        return None
    return _each(torch.from_numpy, result) if tensors else result


def _counted(kind: Any, operator: "Operator", data: Any, differentiable: bool) -> _Recording | None:
    """Counts a call that has no recording, and makes one if its kind has come often enough."""
    count = _counts.pop(kind, 0)
    if count >= CALLS_BEFORE_RECORDING:
        if all(map(_is_ours, operator.modules())) and operator.takes_arrays(differentiable):
            with suppress(UnrecordableError):
                recording = _Recording(operator, data)
                _make_room(_recordings)
                return recording
        count = -_CALLS_BEFORE_RETRYING
    _make_room(_counts)
    _counts[kind] = count + 1
    return None


def _make_room(table: dict[Any, Any]) -> None:
    if len(table) >= _MOST_KINDS:
        table.clear()


def _is_ours(module: nn.Module) -> bool:
    """Another author's class, or a method put on an instance, might read state that a snapshot does not see."""
    patched = any(map(callable, vars(module).values()))
    return type(module).__module__.startswith(("pointmorph.", "torch.")) and not patched


def _each(function: Any, data: Any) -> Any:
    if not isinstance(data, Cloud):
        return function(data)
    return Cloud._make([None if field is None else function(field) for field in data])
