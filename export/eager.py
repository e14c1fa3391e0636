"""A pipeline called the way a graph is: on named arrays."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from ..engine.cloud import Cloud
from ..engine.operator import Operator
from ..engine.operators.mixers import mixers_in
from .inputs import Arrays
from .signature import Signature


def run_eager(pipeline: Operator, signature: Signature, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
    """What a graph of `pipeline` with this signature should give."""
    if len(inputs["seed"]) == 1 and mixers_in(pipeline):
        # A graph cannot refuse a lone cloud, which is then its own partner.
        twice = run_eager(pipeline, signature, {name: array[[0, 0]] for name, array in inputs.items()})
        return {name: array[:1] for name, array in twice.items()}
    if not signature.fields:
        return {"points_out": pipeline(inputs["points"], inputs["seed"])}
    fields: dict[str, Any] = {name: array for name, array in inputs.items() if name != "seed"}
    cloud, extras = pipeline.with_extras(Cloud(**fields), inputs["seed"])
    return {
        name: extras[name] if name in extras else getattr(cloud, name.removesuffix("_out"))
        for name in signature.outputs
    }
