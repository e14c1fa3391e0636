"""A pipeline called the way a graph is: on named arrays."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from ..engine.cloud import Cloud
from ..engine.operator import Operator
from .inputs import Arrays
from .signature import Signature


def run_eager(pipeline: Operator, signature: Signature, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
    """What a graph of `pipeline` with this signature should give."""
    if not signature.fields:
        return {"points_out": pipeline(inputs["points"], inputs["seed"])}
    fields: dict[str, Any] = {name: array for name, array in inputs.items() if name != "seed"}
    cloud, extras = pipeline.with_extras(Cloud(**fields), inputs["seed"])
    return {
        name: extras[name] if name in extras else getattr(cloud, name.removesuffix("_out"))
        for name in signature.outputs
    }
