"""What `Graph.run` accepts, shown on a stored graph."""

from pathlib import Path

import numpy as np
import pytest
import torch

import pointmorph as pm
from pointmorph.export.examples import example_inputs


@pytest.fixture(scope="module")
def graph():
    return pm.load_graph(Path(__file__).parents[1] / "stored/graph-v1.onnx", threads=1)


def unaligned(array):
    return np.frombuffer(b" " + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def big_endian(array):
    return array.astype(array.dtype.newbyteorder(">"))


@pytest.mark.parametrize("given_as", [torch.from_numpy, np.asfortranarray, unaligned, big_endian])
def test_inputs_may_be_laid_out_in_any_way(graph, given_as):
    inputs = example_inputs(graph.signature, 2, 20, 2)
    outputs = graph.run({name: given_as(array) for name, array in inputs.items()})
    np.testing.assert_equal(outputs, graph.run(inputs))


def test_seeds_may_be_a_list(graph):
    inputs = example_inputs(graph.signature, 2, 20, 2)
    np.testing.assert_equal(graph.run(inputs | {"seed": inputs["seed"].tolist()}), graph.run(inputs))
