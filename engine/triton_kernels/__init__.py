"""Fused CUDA kernels in Triton, and the list of those that are trusted. Only the submodules import Triton.

Each module pairs Python functions, which take a primitive's arguments, with the programs that they launch.
"""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable, Iterable
from typing import Any

_MODULES = {
    "affine": "linear linear_normals rotation scale_shift",
    "blend": "blend",
    "draws": "between bits choice directions integers normal normal_between row_seeds split uniform",
    "farthest": "farthest_points",
    "grid": "distances heights",
    "neighbours": "neighbours within",
    "sphere": "unit_sphere",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

KERNELS = frozenset(_HOMES)
"""The primitives that have a Triton kernel."""

PROVEN: frozenset[str] = frozenset()
"""The kernels that have passed `make gpu-check` on real hardware. Only these run unless others are asked for."""

VARIABLE = "POINTMORPH_TRITON"


def is_installed() -> bool:
    return importlib.util.find_spec("triton") is not None


def checked(names: Iterable[str]) -> frozenset[str]:
    """`names`, once each is known to be a kernel that can be loaded."""
    chosen = frozenset(names)
    if unknown := chosen - KERNELS:
        raise ValueError(f"there is no Triton kernel {min(unknown)!r}; there are: {', '.join(sorted(KERNELS))}")
    if chosen and not is_installed():
        raise ModuleNotFoundError("Triton kernels need Triton, which comes with torch's CUDA build", name="triton")
    return chosen


@functools.cache
def defaults() -> frozenset[str]:
    """The kernels that POINTMORPH_TRITON names ("all", "none" or a list with commas), or else the proven ones."""
    setting = os.environ.get(VARIABLE, "").replace(",", " ").split()
    if not setting:
        return PROVEN if is_installed() else frozenset()
    return checked(KERNELS if setting == ["all"] else () if setting == ["none"] else setting)


@functools.cache
def load(name: str) -> Callable[..., Any]:
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
