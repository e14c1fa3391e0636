"""Checks a parsed request against its model and the server's limits, before any work is done for it."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..engine.checks import check_mixable
from ..engine.options import nearest
from ..export.inputs import check_inputs
from ..export.signature import ANY_CLASSES, FIELDS, Signature
from .calls import SEED_OUT, Demand
from .models import Model
from .replies import check_limit
from .settings import MIB, Settings

_TEXT_BYTES_PER_BYTE = 3  # a float32 takes about twelve characters
_KEPT_VERDICTS = 256
_SHARES = 4  # a request that would need more than one of these shares of the memory is computed in parts
_COPIES = 3  # of the inputs and outputs, as they are merged, converted and carried through the steps
_CARRIED_AXES = {"features": ("cloud", "point", "channel"), "target": ("cloud", "class")}


class Cost(NamedTuple):
    """What a request takes. Sizes are in bytes."""

    signature: Signature
    layout: Hashable  # equal for requests that can be merged
    points: int  # going in or coming out, whichever is more
    clouds_at_once: int
    memory: int
    binary: int  # of the reply's binary tensors
    text: int  # of those in JSON, roughly


def admit(model: Model, call: Demand, settings: Settings) -> Cost:
    """Raises ValueError, naming the tensor, if the request is wrong, and Refusal if it is too large.

    A client sends the same shapes over and over, so the verdict is kept. Points are checked when they are computed.
    """
    form = (call.form, *[(name, array.dtype, array.shape) for name, array in call.inputs.items()])
    if (cost := model.admitted.get(form)) is None:
        if len(model.admitted) >= _KEPT_VERDICTS:
            model.admitted.clear()
        cost = model.admitted[form] = _cost(model, call, settings)
    for name in _CARRIED_AXES.keys() & call.inputs.keys():
        _check_finite(name, call.inputs[name])
    return cost


def _check_finite(name: str, values: NDArray[Any]) -> None:
    """A pipeline would carry a NaN in a field along, but JSON has no way to write one."""
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        places = zip(_CARRIED_AXES[name], np.unravel_index(finite.argmin(), finite.shape), strict=True)
        place = " of ".join(reversed([f"{axis} {number}" for axis, number in places]))
        raise ValueError(f"{name} must be finite, but {place} is not")


def _cost(model: Model, call: Demand, settings: Settings) -> Cost:
    inputs, named = call.inputs, call.named_outputs
    signature = model.signature_for(inputs, named)
    for name in inputs:
        if name not in signature.inputs:
            is_left_out = name in FIELDS and name != "index" and model.platform != "pointmorph"
            hint = f"export the graph with --fields {name}" if is_left_out else nearest(name, model.most.inputs)
            raise ValueError(f"unexpected input {name!r}: {hint}")
    for name in named:
        if name not in signature.outputs:
            offered = dict.fromkeys([*signature.outputs, SEED_OUT])
            raise ValueError(f"no output {name!r} comes of these inputs: {nearest(name, offered)}")
    total = inputs["points"].size // 3
    check_limit("points has {} points", total, settings.max_points, "--max-points")
    check_inputs(signature, inputs)

    rows, count, _ = inputs["points"].shape
    if signature.mixed_classes is not None:  # a graph cannot refuse a lone cloud by itself
        check_mixable(model.name, rows)
    footprint = signature.footprint
    count_out, binary, text = footprint.count_for(count), 0, 0
    for name, spec in signature.outputs.items():
        source = inputs.get(name.removesuffix("_out"))
        size = rows * max(np.dtype(spec.dtype).itemsize, 0 if source is None else source.itemsize)
        for axis in spec.shape[1:]:
            if axis in ("C", ANY_CLASSES) and source is not None:  # as wide as it came
                size *= source.shape[-1]
            else:
                size *= count_out if axis == "N_out" else int(axis)
        if call.as_text(name):
            text += size * _TEXT_BYTES_PER_BYTE
        else:
            binary += size
    carried = max(binary + text // _TEXT_BYTES_PER_BYTE, sum(array.nbytes for array in inputs.values()))
    each = max(footprint.bytes_for(count), 1) * max(inputs["points"].itemsize // 4, 1)
    at_once = min(max(settings.max_memory_mib * MIB // _SHARES // each, 1), rows) if model.divisible else rows
    memory = at_once * each + _COPIES * carried

    check_limit("the reply would have {} bytes", binary + text, settings.max_output_mib * MIB, "--max-output-mib")
    what = "binary tensors have more room: the reply would have about {} bytes of JSON"
    check_limit(what, text, settings.max_json_mib * MIB, "--max-json-mib")
    what = "the model needs {} bytes of memory for these points"
    check_limit(what, memory, settings.max_memory_mib * MIB, "--max-memory-mib")
    layout = signature.fields, *((inputs[name].dtype, inputs[name].shape[1:]) for name in signature.inputs)
    return Cost(signature, layout, rows * max(count, count_out), at_once, memory, binary, text)
