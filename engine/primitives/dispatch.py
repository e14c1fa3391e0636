"""The one place that chooses between a primitive's definition and its fused kernel."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

_P = ParamSpec("_P")
_R = TypeVar("_R")

_PLAIN = (Tensor, torch.nn.Parameter)
_UNCOMPILED = (torch.float16, torch.bfloat16)
_MOST_VIEWS = 256
_views: dict[tuple[Any, ...], Any] = {}
_fusing = ContextVar("fusing", default=True)

for_onnx = ContextVar("for_onnx", default=False)
"""Set while a graph is captured for ONNX, whose runtimes have their own costs."""


@contextmanager
def unfused() -> Iterator[None]:
    """Within this block, primitives run their tensor definitions even where a kernel could."""
    token = _fusing.set(False)
    try:
        yield
    finally:
        _fusing.reset(token)


def is_recording() -> bool:
    """Whether a tracer or a transform watches torch's calls. It would take a kernel's output for a constant."""
    return (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


@torch.jit.unused
def _capturing_for_onnx() -> bool:
    return torch.compiler.is_exporting() and for_onnx.get()


def is_for_onnx() -> bool:
    """Whether the definition that asks is becoming an ONNX graph."""
    return False if torch.jit.is_scripting() else _capturing_for_onnx()


def can_fuse(values: Iterable[Any], differentiable: bool = True) -> bool:
    """Whether kernels may work on the tensors among `values`."""
    if is_recording() or not _fusing.get():
        return False
    for value in values:
        if isinstance(value, Tensor):
            if type(value) not in _PLAIN or not value.is_cpu or value.dtype in _UNCOMPILED:
                return False
            if value.requires_grad and differentiable and torch.is_grad_enabled():
                return False
    return True


def _view(constant: Tensor) -> Any:
    """An operator's constant as an array. Making one costs more than a small kernel, so they are kept."""
    key = constant.data_ptr(), constant.shape, constant.stride(), constant.dtype  # all that a view consists of
    view = _views.get(key)
    if view is None:
        if len(_views) >= _MOST_VIEWS:
            _views.clear()
        view = _views[key] = constant.numpy()
    return view


def primitive(
    kernel: Callable[..., Any], *, differentiable: bool = True
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Pairs a definition with `kernel`, which takes and gives arrays where the definition has tensors.

    If its first argument is a NumPy array, a primitive gives arrays back: see `Operator.takes_arrays`.
    One that is not `differentiable` gives integers, so its kernel can run even where a gradient is wanted.
    """

    def decorate(definition: Callable[_P, _R]) -> Callable[_P, _R]:
        signature = inspect.signature(definition)

        @functools.wraps(definition)
        def dispatch(*args: Any, **kwargs: Any) -> Any:
            if kwargs:
                args = signature.bind(*args, **kwargs).args
            if type(args[0]) is np.ndarray:
                return kernel(*[_view(arg) if type(arg) is Tensor else arg for arg in args])
            if not can_fuse(args, differentiable):
                return definition(*args)  # type: ignore[call-arg]
            result = kernel(*[arg.contiguous().numpy(force=True) if isinstance(arg, Tensor) else arg for arg in args])
            if type(result) is tuple:
                return tuple([None if array is None else torch.from_numpy(array) for array in result])
            return torch.from_numpy(result)

        dispatch.__prepare_scriptable__ = lambda: definition  # type: ignore[attr-defined]
        return dispatch

    return decorate
