"""Runs a training step as a CUDA graph: one launch, in place of several hundred."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .rehearsal import Rehearsal


class Recorder(Protocol):
    """All that replaying needs of a device."""

    def aside(self) -> AbstractContextManager[None]:
        """Work in this block runs where it will be recorded, after all earlier work and before all later."""

    def record(self, work: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
        """Notes the operations of `work` without doing them. Gives what does them, and the tensor that they fill."""


class CudaRecorder:
    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)

    @contextmanager
    def aside(self) -> Iterator[None]:
        main = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            yield
        main.wait_stream(self._stream)

    def record(self, work: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
        graph, generator = torch.cuda.CUDAGraph(), torch.cuda.default_generators[self._stream.device.index]
        state = generator.clone_state()
        gc.collect()  # a dead graph that was collected during the capture would spoil it
        try:
            # `graph` alone would stay on its stream after a failure. NCCL's own thread must remain free to poll.
            with self.aside(), torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                result = work()
        except Exception:
            generator.graphsafe_set_state(state)  # its own state may still count as being captured
            raise
        return graph.replay, result


def recorder_for(device: torch.device) -> Recorder | None:
    return CudaRecorder(device) if device.type == "cuda" else None


class _Recording(NamedTuple):
    inputs: list[Tensor]
    replay: Callable[[], None]
    result: Tensor


class Replayer:
    """Calls a step on batches of tensors, and replays it once it has seen three of one layout.

    Those three are ordinary steps, so warming up leaves no trace in the result. The first makes whatever is made
    on first use, such as the optimizer's state, and the other two are rehearsals. A step that cannot be replayed
    gives one warning, and runs eagerly from then on.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._refused = recorder, False
        self.forget()

    def forget(self) -> None:
        """Drops the recording. It is void once a tensor that it uses has been replaced, as gradients are eagerly."""
        self._layout: list[Any] | None = None
        self._rehearsals: list[Rehearsal] = []
        self._recording: _Recording | None = None

    def __call__(self, step: Callable[..., Tensor], *batch: Any) -> Tensor:
        """`step(*batch)`. It must be the same step until `forget` is called."""
        if self._refused:
            return step(*batch)
        leaves = tree_leaves(batch)
        layout = [None if leaf is None else (leaf.shape, leaf.dtype) for leaf in leaves]
        tensors = [leaf for leaf in leaves if leaf is not None]
        if layout != self._layout:
            self.forget()
            self._layout = layout
            return self._warm(step, batch, nullcontext())
        if len(self._rehearsals) < 2:
            self._rehearsals.append(Rehearsal(tensors[0].device, *self._rehearsals))
            return self._warm(step, batch, self._rehearsals[-1])
        if self._recording is None:
            self._recording = self._record(step, batch)
        if self._recording is None:
            return step(*batch)
        for fixed, tensor in zip(self._recording.inputs, tensors, strict=True):
            fixed.copy_(tensor)
        self._recording.replay()
        return self._recording.result.clone()

    def _warm(self, step: Callable[..., Tensor], batch: Any, watcher: AbstractContextManager[Any]) -> Tensor:
        with self._recorder.aside(), watcher:
            return step(*batch)

    def _record(self, step: Callable[..., Tensor], batch: Any) -> _Recording | None:
        if (obstacle := self._rehearsals[1].obstacle()) is None:
            fixed = tree_map_only(Tensor, Tensor.clone, batch)
            inputs = [leaf for leaf in tree_leaves(fixed) if leaf is not None]
            try:
                return _Recording(inputs, *self._recorder.record(lambda: step(*fixed)))
            except Exception as error:  # a fault of the step itself comes again when it runs eagerly
                obstacle = f"its capture failed with {error!r}"
        self._refused = True
        warnings.warn(f"the training step runs eagerly, not as a CUDA graph: {obstacle}", RuntimeWarning, stacklevel=2)
        return None
