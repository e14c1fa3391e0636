"""The one place that chooses between a primitive's definition and its fused kernel."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import triton_kernels
from ..kernels.tape import Watched
from .gradients import LINEAR, Forms, can_be_saved, differentiated

_P = ParamSpec("_P")
_R = TypeVar("_R")

_PLAIN = {Tensor, torch.nn.Parameter}
_UNCOMPILED = (torch.float16, torch.bfloat16)
_MOST_VIEWS = 256
_views: dict[int, tuple[Tensor, int, Any]] = {}


class _Choice(NamedTuple):
    """Which kernels may run."""

    numba: bool = True
    triton: frozenset[str] | None = None  # None stands for the defaults
    triton_device: str = "cuda"


_DEFAULT = _Choice()
_choice = ContextVar("choice", default=_DEFAULT)

for_onnx = ContextVar("for_onnx", default=False)
"""Set while a graph is captured for ONNX, whose runtimes have their own costs."""


@contextmanager
def _choosing(choice: _Choice) -> Iterator[None]:
    token = _choice.set(choice)
    try:
        yield
    finally:
        _choice.reset(token)


def unfused() -> AbstractContextManager[None]:
    """Within this block, primitives run their tensor definitions even where a kernel could."""
    return _choosing(_Choice(False, frozenset()))


def using_triton(*names: str, device: str = "cuda") -> AbstractContextManager[None]:
    """Within this block, CUDA tensors take these Triton kernels, or all if none is named, whether proven or not.

    With `device="cpu"`, CPU tensors take them in place of Numba's, which needs TRITON_INTERPRET=1.
    """
    kind = torch.device(device).type
    return _choosing(_Choice(kind != "cpu", triton_kernels.checked(names or triton_kernels.KERNELS), kind))


def is_recording() -> bool:
    """Whether a tracer or a transform watches torch's calls. It would take a kernel's output for a constant."""
    return (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def is_exporting() -> bool:
    """Whether `torch.export` is at work. Torch 2.11's own function also says so under a plain `torch.compile`."""
    flag = getattr(torch.compiler, "_is_exporting_flag", None)  # which the newest releases lack
    return torch.compiler.is_exporting() if flag is None else flag


@torch.jit.unused
def _capturing_for_onnx() -> bool:
    return is_exporting() and for_onnx.get()


def is_for_onnx() -> bool:
    """Whether the definition that asks is becoming an ONNX graph."""
    return False if torch.jit.is_scripting() else _capturing_for_onnx()


def _are_plain(values: Iterable[Any], differentiable: bool, on_cpu: bool) -> bool:
    for value in values:
        if value is not None and type(value) is not np.ndarray and isinstance(value, Tensor):  # the last is slow
            if type(value) not in _PLAIN or (on_cpu and not value.is_cpu) or value.dtype in _UNCOMPILED:
                return False
            if value.requires_grad and differentiable and torch.is_grad_enabled():
                return False
    return True


def can_fuse(values: Iterable[Any], differentiable: bool = True) -> bool:
    """Whether Numba's kernels may work on the tensors among `values`."""
    return not is_recording() and _choice.get().numba and _are_plain(values, differentiable, True)


def _takes_triton(name: str, args: tuple[Any, ...], differentiable: bool) -> bool:
    if is_recording():
        return False
    _, names, device = _choice.get()
    return (
        args[0].device.type == device
        and name in (triton_kernels.defaults() if names is None else names)
        and _are_plain(args, differentiable, False)
    )


def _view(constant: Tensor) -> Any:
    """An operator's constant as an array. Making one costs more than a small kernel, so they are kept."""
    kept = _views.get(id(constant))
    if kept is None or kept[1] != constant.data_ptr():
        if len(_views) >= _MOST_VIEWS:
            _views.clear()
        # Holding the tensor reserves its id, and holding the view reserves its address.
        kept = _views[id(constant)] = constant, constant.data_ptr(), constant.detach().numpy()
    return kept[2]


def _as_operation(definition: Callable[..., Any], run: Callable[..., Tensor], outline: Callable[..., Any]) -> Any:
    """`run` as one operation of torch's, which its compiler calls and does not look into."""
    name = f"pointmorph::{definition.__name__}"
    torch.library.define(name, torch.library.infer_schema(definition, mutates_args=()))
    torch.library.impl(name, "CompositeExplicitAutograd", lambda *args: run(*args).contiguous())
    torch.library.register_fake(name, lambda *args: outline(*args).contiguous())
    return getattr(torch.ops.pointmorph, definition.__name__).default


def _on_tensors(kernel: Callable[..., Any], *args: Any) -> Any:
    result = kernel(*[arg.contiguous().numpy(force=True) if isinstance(arg, Tensor) else arg for arg in args])
    if result is None or type(result) is np.ndarray:
        return result if result is None else torch.from_numpy(result)
    return tuple([None if array is None else torch.from_numpy(array) for array in result])


def _backward_on_tensors(adjoint: Callable[..., Any], *args: Any) -> Any:
    for arg in args:
        if isinstance(arg, Tensor) and (
            arg.layout != torch.strided or torch._C._functorch.is_legacy_batchedtensor(arg)
        ):
            return None
    return _on_tensors(adjoint, *args) if can_fuse(args) else None


def primitive(
    kernel: Callable[..., Any],
    adjoint: Callable[..., Any] | None = None,
    *,
    differentiable: bool = True,
    outline: Callable[..., Tensor] | None = None,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Pairs a definition with `kernel`, which takes and gives arrays where the definition has tensors.

    Where a gradient is wanted, the kernel runs only if it has an `adjoint` (see `kernels.adjoints`).
    On CUDA, the Triton kernel with the definition's name stands in for it, if there is one and it is switched on.
    If its first argument is a NumPy array, a primitive gives arrays back: see `Operator.takes_arrays`.
    One that is not `differentiable` gives one tensor of integers, so its kernel can run even where a gradient is
    wanted. `torch.compile` leaves it whole, as it would unroll its loops and round its near-ties differently, and
    learns the result's shape from the definition, or from `outline` if that is quicker.
    """

    def decorate(definition: Callable[_P, _R]) -> Callable[_P, _R]:
        name, signature = definition.__name__, inspect.signature(definition)
        forms = adjoint and Forms(
            partial(_on_tensors, kernel), partial(_backward_on_tensors, adjoint), definition, adjoint in LINEAR
        )

        def on_tensors(*args: Any) -> Any:
            if can_fuse(args, differentiable):
                return _on_tensors(kernel, *args)
            if forms and can_fuse(args, False) and can_be_saved(args):
                return differentiated(forms, args)
            if _takes_triton(name, args, differentiable):
                return triton_kernels.load(name)(*args)
            return definition(*args)  # type: ignore[call-arg]

        operation = None if differentiable else _as_operation(definition, on_tensors, outline or definition)

        @wraps(definition)
        def dispatch(*args: Any, **kwargs: Any) -> Any:
            if kwargs:
                args = signature.bind(*args, **kwargs).args
            if type(args[0]) is np.ndarray:
                for arg in args:
                    if type(arg) in _PLAIN:
                        return kernel(*[_view(arg) if type(arg) in _PLAIN else arg for arg in args])
                return kernel(*args)
            if type(args[0]) is Watched:
                return args[0].tape.add_kernel(kernel, [_view(arg) if type(arg) in _PLAIN else arg for arg in args])
            if operation is not None and torch.compiler.is_dynamo_compiling() and not is_exporting():
                return operation(*args)
            return on_tensors(*args)

        dispatch.__prepare_scriptable__ = lambda: definition  # type: ignore[attr-defined]
        return dispatch

    return decorate
