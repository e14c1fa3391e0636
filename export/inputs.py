"""Checks arrays against a signature, and converts them to its types where nothing is lost. Needs no torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.checks import check_class_numbers, check_field_shapes, check_points_shape, check_values
from ..engine.options import nearest
from .signature import Signature

Arrays = dict[str, NDArray[Any]]

_HARMLESS = 1e-6  # rounding by this share of the radius is well inside the 1e-5 that runtimes agree to


def check_inputs(signature: Signature, inputs: Mapping[str, NDArray[Any]]) -> None:
    """Raises ValueError, naming the tensor, unless `inputs` are a valid batch for `signature`."""
    specs = signature.inputs
    for name in inputs:
        if name not in specs:
            raise ValueError(f"unexpected input {name!r}: {nearest(name, specs)}")
    for name, spec in specs.items():
        if name not in inputs:
            raise ValueError(f"the input {name!r} is missing")
        array, kinds = inputs[name], "iu" if spec.dtype == "int64" else "fiub" if name == "features" else "f"
        if name == "points":
            check_points_shape(array.shape)
        if array.ndim != len(spec.shape) or array.dtype.kind not in kinds:
            wanted = ", ".join(map(str, spec.shape))
            raise ValueError(f"{name} must be {spec.dtype} [{wanted}], got {array.dtype} {list(array.shape)}")
        if array.size == 0:
            raise ValueError(f"{name} is empty: its shape is {list(array.shape)}")
    points = inputs["points"]
    if len(inputs["seed"]) != len(points):
        raise ValueError(f"seed must hold one value for each cloud, shape [{len(points)}], got [{len(inputs['seed'])}]")
    check_field_shapes(points.shape, {name: inputs[name].shape for name in signature.fields if name in specs})
    if points.shape[1] < signature.min_points:
        raise ValueError(f"points must have at least {signature.min_points} points a cloud, got {points.shape[1]}")
    for name, lowest, limit in (("target", 0, signature.classes), ("labels", -1, signature.parts)):
        if limit is not None and not lowest <= inputs[name].min() <= inputs[name].max() < limit:
            raise ValueError(f"{name} must be from {lowest} to {limit - 1}, the classifier's last class")
    if signature.mixed_classes is not None and "target" in specs and specs["target"].dtype == "int64":
        check_class_numbers(inputs["target"], signature.mixed_classes)
    for name in ("points", "normals"):
        if name in inputs:
            check_values(name, inputs[name])


def convert_inputs(signature: Signature, inputs: Mapping[str, NDArray[Any]]) -> tuple[Arrays, NDArray[Any] | None]:
    """`inputs` in the signature's types, and the float64 centres that were taken off the points, if any.

    Raises:
        ValueError: if a narrower type would damage an input.
    """
    inputs, centres = dict(inputs), None
    points = inputs["points"]
    if points.itemsize > np.dtype(signature.dtype).itemsize:
        middle = points.mean(1, keepdims=True)
        if signature.object_frame:
            inputs["points"], centres = points - middle, middle
        elif (_longest(points.astype(signature.dtype) - points) > _HARMLESS * _longest(points - middle)).any():
            raise ValueError(
                "points lie too far from the origin for this float32 graph, which would round their detail away. "
                'Export with dtype float64, or give the pipeline frame="object"'
            )
    converted = {}
    for name, spec in signature.inputs.items():
        array = inputs[name]
        converted[name] = np.array(array, spec.dtype, order="C", copy=None if array.flags.aligned else True)
        carried = name not in ("points", "normals") and array.dtype != converted[name].dtype
        if carried and not _survives(array, converted[name]):
            raise ValueError(f"{name} is {array.dtype}, and holds values that this graph's {spec.dtype} cannot")
    return converted, centres


def _survives(array: NDArray[Any], converted: NDArray[Any]) -> bool:
    """Either test alone misses a loss: one compares through float64, and the other wraps round."""
    back = converted.astype(array.dtype)
    return np.array_equal(converted, array, equal_nan=True) and np.array_equal(back, array, equal_nan=True)


def _longest(vectors: NDArray[Any]) -> NDArray[Any]:
    longest: NDArray[Any] = np.linalg.norm(vectors, axis=2).max(1)
    return longest
