"""Synthetic inputs for tracing and checking a graph. A `.pt2` file keeps the traced ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .signature import ANY_CLASSES, Signature


def example_inputs(signature: Signature, rows: int, count: int, channels: int) -> dict[str, NDArray[Any]]:
    """The same arrays on every call with the same sizes."""
    count += signature.min_points - 1
    rng = np.random.default_rng([rows, count, channels])
    normals = rng.normal(size=(rows, count, 3))
    values: dict[str, NDArray[Any]] = {
        "points": rng.uniform(-1, 1, (rows, count, 3)) * rng.uniform(0.5, 2, (rows, 1, 3))
        + rng.normal(size=(rows, 1, 3)),
        "seed": rng.integers(-(2**63), 2**63, rows),
        "normals": normals / np.linalg.norm(normals, axis=2, keepdims=True),
        "features": rng.normal(size=(rows, count, channels)),
        "labels": rng.integers(0, signature.parts or 50, (rows, count)),
        "target": rng.integers(0, signature.classes or 2, rows),
    }
    if signature.mixed_classes == ANY_CLASSES:
        values["target"] = rng.dirichlet(np.ones(channels + 2), rows)
    elif signature.mixed_classes is not None:
        values["target"] %= signature.mixed_classes
    return {name: values[name].astype(spec.dtype) for name, spec in signature.inputs.items()}
