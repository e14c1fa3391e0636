"""The base class of every operator and pipeline."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from . import constants
from .calling import call
from .cloud import Cloud, selected
from .files.scan import Scan
from .options import Probability, validated
from .primitives import uniform
from .primitives.dispatch import can_fuse
from .replay import replayed

_Data = TypeVar("_Data")
_Module = TypeVar("_Module", bound=nn.Module)
_COLLECTIONS = (Scan, list)


def _recording_options(init: Callable[..., None]) -> Callable[..., None]:
    """Wraps a constructor so that its arguments are validated, and kept for saving."""

    @functools.wraps(init)
    def wrapper(self: "Operator", /, *args: Any, **kwargs: Any) -> None:
        bound = validated(init, self, args, kwargs)
        init(*bound.args, **bound.kwargs)
        if type(self).__init__ is wrapper:  # not a call from a subclass's constructor
            options: dict[str, Any] = {}
            for name, value in list(bound.arguments.items())[1:]:
                keywords = bound.signature.parameters[name].kind == inspect.Parameter.VAR_KEYWORD
                options |= value if keywords else {name: value}
            self.__dict__["_options"] = options

    return wrapper


class _Registered:
    """Finds a module's buffer at once. Python 3.11 would first build an AttributeError, a tenth of a small call."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, module: nn.Module | None, _: type | None = None) -> Any:
        return self if module is None else module.__getattr__(self.name)


class Operator(nn.Module):
    """A random change to a batch of clouds, in two pure steps.

    A subclass writes `sample`, which turns seeds into per-cloud parameters, and `transform`, which applies
    them. It then composes, saves, scripts and exports like the built-in operators. One that lets a cloud's
    result depend on the others in its batch sets `mixes = True`, so that a server keeps each request's batch as it is.

    Args:
        p: the probability that a cloud is changed at all. Only for operators that keep the count.
    """

    mixes = False
    _arrays = checks_points = False

    @_recording_options
    def __init__(self, *, p: Probability = 1.0) -> None:
        super().__init__()
        self.p = p
        self.up = "y"

    def __init_subclass__(cls, arrays: bool = False, checks_points: bool = False, **kwargs: Any) -> None:
        """See `takes_arrays`. A class `checks_points` if all it does with them is `scale_shift`, whose kernel can."""
        super().__init_subclass__(**kwargs)
        cls._arrays, cls.checks_points = arrays, checks_points
        for name, kind in inspect.get_annotations(cls).items():
            if kind is Tensor and not hasattr(cls, name):
                setattr(cls, name, _Registered(name))
        if "__init__" in vars(cls):
            cls.__init__ = _recording_options(cls.__init__)  # type: ignore[method-assign]

    def sample(self, cloud: Cloud, seeds: Tensor) -> Any:
        """Draws parameters for each cloud from its own seed."""
        raise NotImplementedError

    def transform(self, cloud: Cloud, params: Any) -> Cloud:
        """Applies parameters, differentiably and with no randomness."""
        raise NotImplementedError

    def output_count(self, count: int) -> int:
        """How many points come out for `count` that go in."""
        return count

    def blend_obstacle(self) -> str | None:
        """Why AugTune cannot blend this operator's output with its input, or None if it can."""
        return f"{type(self).__name__}, which does not declare that it keeps each point in its row and moves it mildly"

    def normalizes(self) -> bool:
        """Whether the output's centre and radius are set by a final normalisation."""
        return False

    def required_fields(self) -> tuple[str, ...]:
        """The fields of a `Cloud` that this operator cannot do without."""
        return ()

    def extra_names(self) -> tuple[str, ...]:
        """The names of the per-cloud values, each [B], that `forward_with_extras` also gives."""
        return ()

    def forward_with_extras(self, cloud: Cloud, seeds: Tensor) -> tuple[Cloud, list[Tensor]]:
        """`forward`, and the values that an exported graph has as further outputs."""
        extras: list[Tensor] = []
        return self.forward(cloud, seeds), extras

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        """Changes every cloud, whatever `p` is. Containers override this in place of the two steps."""
        return self.transform(cloud, self.sample(cloud, seeds))

    def forward(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        """The contract that scripts and exports: batched tensors and int64 [B] seeds, with no checks."""
        result = self.augment(cloud, seeds)
        if self.p < 1.0:
            return selected(uniform(seeds, 1, constants.GATE_STREAM)[:, 0] < self.p, result, cloud)
        return result

    def __call__(self, data: _Data, seed: Any = None, *, compact: bool = False) -> _Data:
        """Augments points, [N, 3] or [B, N, 3], a `Cloud`, a `Scan` or a list of clouds, and gives back the same kind.

        Args:
            data: tensors or NumPy arrays. They are never changed.
            seed: an integer, which stands for `seeds(seed, B)`; or one integer for each cloud; or None, to draw
                them from torch's generator for the data's device. In a CUDA graph, only None or a tensor on the GPU.
            compact: for a lone cloud, drop the repeats with which dropout, crop and sampling fill it.
        """
        if isinstance(data, _COLLECTIONS):
            from .files.operator_transform import call_on_each  # which needs pipeline files, and they this module

            return cast(_Data, call_on_each(self, data, seed, compact))
        if torch.compiler.is_compiling() or self._forward_hooks or self._forward_pre_hooks:
            return call(super().__call__, data, seed, compact)
        if self._arrays and not compact and (result := replayed(self, data, seed)) is not None:
            return result
        differentiable = type(data.points if isinstance(data, Cloud) else data) is not np.ndarray
        return call(self.forward, data, seed, compact, self.takes_arrays(differentiable), self.checks_points)

    def with_extras(self, data: _Data, seed: Any = None) -> tuple[_Data, dict[str, Any]]:
        """A call that also gives the operator's per-cloud values by name, such as AugTune's "alpha"."""
        if not self.extra_names():
            return self(data, seed), {}
        extras: list[Any] = []

        def forward(cloud: Cloud, seeds: Tensor) -> Cloud:
            cloud, extras[:] = self.forward_with_extras(cloud, seeds)
            return cloud

        result = call(forward, data, seed, False)
        if not isinstance(result.points if isinstance(result, Cloud) else result, Tensor):
            extras = [value.numpy(force=True) for value in extras]
        return result, dict(zip(self.extra_names(), extras, strict=True))

    def takes_arrays(self, differentiable: bool = True) -> bool:
        """Whether `forward` can run on NumPy arrays, which spares a small call most of its time.

        A class declares `arrays=True` if it uses only primitives, indexing and arithmetic, and hands its
        constants and parameters only to primitives. Subclasses do not inherit that. While a parameter wants a
        gradient, only a call that is not `differentiable` can use arrays.
        """
        if not self._arrays:
            return False
        for value in self._buffers.values():
            if value is None or value.requires_grad or not value.is_cpu:
                return False
        return not self._parameters or can_fuse(self._parameters.values(), differentiable)

    def options(self) -> dict[str, Any]:
        """The constructor's arguments, defaults included."""
        return dict(self.__dict__["_options"])

    def with_up(self, up: str) -> Self:
        """This operator for data whose `up` axis is "x", "y" or "z". It shares its tensors with the original."""
        if up not in ("x", "y", "z"):
            raise ValueError(f"up must be 'x', 'y' or 'z', got {up!r}")
        return _turned(self, up)

    def register_constant(self, name: str, values: Any) -> None:
        """Keeps `values` as a float64 buffer that follows the module's device but is never cast."""
        self.register_buffer(name, torch.as_tensor(values, dtype=torch.float64), persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # A model's `.half()` or `.float()` must not change what a seed draws.
        exact = {name: self._buffers[name] for name in self._non_persistent_buffers_set}
        super()._apply(fn, recurse)
        for name, before in exact.items():
            after = self._buffers[name]
            if before is not None and after is not None and before.dtype == torch.float64:
                self._buffers[name] = before.to(after.device)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        # A changed option would be saved but not used, or used but not saved.
        if name in self.__dict__.get("_options", ()) and not isinstance(value, Tensor):
            raise AttributeError(f"{name!r} is fixed once a {type(self).__name__} is made; make a new one")
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        return ", ".join(
            f"{name}={value!r}"
            for name, value in self.options().items()
            if name != "steps" and (name not in defaults or repr(value) != repr(defaults[name].default))
        )


def _turned(module: _Module, up: str) -> _Module:
    """`module` if all operators in it have this `up` axis already, else a shallow copy in which they do."""
    if all(inner.up == up for inner in module.modules() if isinstance(inner, Operator)):
        return module
    twin = copy.copy(module)
    twin._modules = {name: child if child is None else _turned(child, up) for name, child in module._modules.items()}
    if isinstance(twin, Operator):
        twin.__dict__["up"] = up
    return twin


class Blendable(Operator):
    """An operator that keeps each point in its row, and whose half-way blends are sound shapes."""

    def blend_obstacle(self) -> str | None:
        return None
