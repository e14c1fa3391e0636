"""Holds a newly written graph to the pipeline that it came from."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..engine.operator import Operator
from .eager import run_eager
from .errors import ExportError
from .examples import example_inputs
from .inputs import Arrays
from .runners import Graph

_SIZES = ((1, 1031, 1), (48, 101, 4), (2, 64, 2))  # B, N and C, none of them the traced ones
_NETWORK_SIZES = ((1, 531, 1), (4, 64, 2))  # fewer clouds, as each costs many passes of a classifier
_POINT_TOLERANCE = 1e-5  # of the radius
_NORMAL_TOLERANCE = 1e-3
_NETWORK_TOLERANCE = 1e-2  # for what follows from a classifier, whose neighbours in feature space may tie


def verify(pipeline: Operator, graph: Graph) -> None:
    """Raises ExportError unless `graph` gives what `pipeline` gives, on shapes that it was not traced with."""
    for sizes in _NETWORK_SIZES if graph.signature.extras else _SIZES:
        inputs = example_inputs(graph.signature, *sizes)
        expected = run_eager(pipeline, graph.signature, inputs)
        shape = list(inputs["points"].shape)
        try:
            outputs = graph.run(inputs)
        except Exception as error:  # the runtimes share no narrower base class
            raise ExportError(f"the graph fails on points of shape {shape}: {error}") from error
        for name, wrong in _differences(outputs, expected).items():
            if wrong.any() and not _on_an_edge(lambda x: run_eager(pipeline, graph.signature, x), inputs, wrong):
                raise ExportError(
                    f"the graph's {name} differs from the pipeline's for {wrong.sum()} of the clouds {shape}. "
                    "Does an operator draw without its seeds, keep state, or branch on a value or a size?"
                )


def _differences(outputs: Arrays, expected: Arrays) -> dict[str, NDArray[np.bool_]]:
    """For each output, which clouds are outside the tolerance."""
    differences = {}
    for name, want in expected.items():
        got, rows = outputs[name], len(want)
        if got.shape != want.shape or got.dtype != want.dtype:
            raise ExportError(
                f"the graph's {name} is {got.dtype} {list(got.shape)}, not {want.dtype} {list(want.shape)}"
            )
        tolerance = {"normals_out": _NORMAL_TOLERANCE, "features_out": 1e-5, "alpha": _NETWORK_TOLERANCE}.get(name, 0.0)
        if name == "points_out":
            radius = np.linalg.norm(want - want.mean(1, keepdims=True), axis=2).max(1)[:, None, None]
            share = _NETWORK_TOLERANCE if "alpha" in expected else _POINT_TOLERANCE
            tolerance = share * radius + 4 * np.spacing(np.abs(want).max((1, 2), keepdims=True))
        differences[name] = ~(np.abs(got - want) <= tolerance).reshape(rows, -1).all(1)
    return differences


def _on_an_edge(run: Callable[[Arrays], Arrays], inputs: Arrays, wrong: NDArray[np.bool_]) -> bool:
    """Whether the `wrong` clouds are few, and ones where the pipeline itself jumps when its input is rounded.

    That is a near-tie after an inexact step, which runtimes may settle differently.
    """
    expected = run(inputs)
    if wrong.sum() > 1 + len(wrong) // 8 or np.logical_or.reduce([*_differences(run(inputs), expected).values()]).any():
        return False
    rng, points = np.random.default_rng(0), inputs["points"]
    jumps = np.zeros_like(wrong)
    for _ in range(32):
        nudged = points + rng.integers(-1, 2, points.shape).astype(points.dtype) * np.spacing(points)
        jumps |= np.logical_or.reduce([*_differences(run(inputs | {"points": nudged}), expected).values()])
    return bool(jumps[wrong].all())
