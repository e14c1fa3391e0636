"""Between what a client's caller holds and the arrays that travel. Torch is used only if the caller has loaded it."""

import secrets
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.checks import check_field_shapes, check_points_shape
from ..engine.repeats import first_copies
from ..engine.seeding import resolve_seeds
from ..export.datatypes import DATATYPE_OF
from ..export.inputs import Arrays


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _array(name: str, value: Any) -> NDArray[Any]:
    if _is_tensor(value):
        torch = sys.modules["torch"]
        if value.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{name} requires a gradient, which cannot pass through a server; detach it")
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    elif not (isinstance(value, np.ndarray) or (name == "target" and np.isscalar(value))):
        raise TypeError(f"{name} must be a tensor or a NumPy array, got {type(value).__name__}")
    array = np.asarray(value)
    if (native := array.dtype.newbyteorder("=")) not in DATATYPE_OF:
        raise TypeError(f"{name} must hold numbers of up to 64 bits, got {array.dtype}")
    return array.astype(native, copy=False)


def _like(model: Any, array: NDArray[Any]) -> Any:
    """`array` as the kind of thing that `model` is, and in its precision if both are floats."""
    if _is_tensor(model):
        tensor = sys.modules["torch"].from_numpy(array)
        both = tensor.is_floating_point() and model.is_floating_point()
        return tensor.to(model.device, model.dtype if both else tensor.dtype)
    if not isinstance(model, np.ndarray):
        return array.item()
    return (
        array.astype(model.dtype.newbyteorder("="), copy=False)
        if array.dtype.kind == model.dtype.kind == "f"
        else array
    )


def _drawn_seeds(count: int) -> Any:
    """From torch's generator, as for a local pipeline, so `torch.manual_seed` and DataLoader workers govern them."""
    if "torch" in sys.modules:
        return sys.modules["torch"].randint(2**62, (count,), device="cpu")
    return secrets.randbits(63)


class Packed:
    """Points or a `Cloud` as a batch of arrays, with what is needed to give the same kind back."""

    def __init__(self, data: Any, compact: bool = False) -> None:
        self._data, self._compact = data, compact
        self._bare = not (isinstance(data, tuple) and hasattr(data, "points"))
        if self._bare and isinstance(data, tuple | list | dict):
            raise TypeError(
                f"expected a tensor or a NumPy array of points, or a Cloud, got {type(data).__name__}. "
                "Send a loader's batch as pm.Cloud(points, target=labels)"
            )
        self._given = {"points": data} if self._bare else data._asdict()
        arrays = {name: _array(name, value) for name, value in self._given.items() if value is not None}
        shapes = {name: array.shape for name, array in arrays.items()}
        check_points_shape(shape := shapes.pop("points"))
        check_field_shapes(shape, shapes)
        self._lone = len(shape) == 2
        if compact and not self._lone:
            raise ValueError("compact=True needs a lone cloud, [N, 3]: the clouds of a batch would differ in size")
        self._arrays = {name: array[None] if self._lone else array for name, array in arrays.items()}
        self._index = self._arrays.pop("index").copy() if "index" in arrays else None
        self._flat_features = "features" in arrays and self._arrays["features"].ndim == 2
        if self._flat_features:
            self._arrays["features"] = self._arrays["features"][:, :, None]
        self.rows = len(self._arrays["points"])
        self.wants_index = compact or not self._bare

    def inputs(self, seed: Any) -> Arrays:
        seed = _drawn_seeds(self.rows) if seed is None else seed
        return self._arrays | {"seed": resolve_seeds(seed.numpy(force=True) if _is_tensor(seed) else seed, self.rows)}

    def extras(self, outputs: Arrays) -> dict[str, Any]:
        extras = {name: array for name, array in outputs.items() if not name.endswith("_out")}
        return {name: _like(self._given["points"], array) for name, array in extras.items()}

    def unpacked(self, outputs: Arrays) -> Any:
        arrays = {name.removesuffix("_out"): array for name, array in outputs.items() if name != "seed_out"}
        if (self._compact or self._index is not None) and "index" not in arrays:
            raise ValueError("this needs a model that gives `index`: export it with --fields index")
        if self._flat_features:
            arrays["features"] = arrays["features"][:, :, 0]
        if self._compact:
            kept = first_copies(arrays["index"][0], arrays["points"][0])
            arrays = {name: array if name == "target" else array[:, kept] for name, array in arrays.items()}
        if self._index is not None:
            rows = arrays["index"]
            arrays["index"] = np.where(rows < 0, -1, np.take_along_axis(self._index, rows, 1))
        results = {}
        for name in self._given.keys() & arrays.keys():
            model = self._given["points" if self._given[name] is None else name]
            results[name] = _like(model, arrays[name][0, ...] if self._lone else arrays[name])
        return results["points"] if self._bare else self._data._replace(**results)
