"""`torch.compile(fullgraph=True)` on a training step that holds a pipeline."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import pointmorph as pm
from tests.cases import CASES
from tests.clouds import assert_same_points, grids, with_fields


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def assert_step_compiles(operator, backend):
    operator, model = copy.deepcopy(operator), nn.Linear(3, 2)
    inputs = {name: torch.from_numpy(array) for name, array in with_fields(grids(3, 40)).items()}
    seeds, weights = inputs.pop("seed"), [*model.parameters(), *operator.parameters()]

    def step(cloud, seeds):
        cloud = operator(cloud, seeds)
        return model(cloud.points).square().mean(), cloud

    (loss, got), (plain_loss, want) = (
        function(pm.Cloud(**inputs), seeds) for function in (torch.compile(step, fullgraph=True, backend=backend), step)
    )
    assert torch.equal(got.index, want.index)
    assert_same_points(got.points.detach(), want.points.detach())
    gradients = (torch.autograd.grad(value, weights) for value in (loss, plain_loss))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_a_step_is_one_graph(name):
    assert_step_compiles(CASES[name], "aot_eager")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_inductor_compiles_a_step():
    assert_step_compiles(CASES["pointwolf-modelnet40"], "inductor")


def test_every_kind_of_seed_means_what_it_does_eagerly():
    operator, points = pm.Translate(), torch.zeros(2, 5, 3)
    compiled = torch.compile(lambda seed: operator(points, seed), fullgraph=True, backend="aot_eager")
    for seed in (*range(20, 32), -(2**63), torch.tensor(5), np.arange(2), [3, 4]):  # more than it would compile for
        torch.testing.assert_close(compiled(seed), operator(points, seed))
    assert not torch.equal(compiled(None), compiled(None))


def test_sampling_is_one_node_at_any_size():
    operator, graphs = pm.FarthestPointSample(512), []
    compiled = torch.compile(
        lambda points: operator(points, 7),
        fullgraph=True,
        dynamic=True,
        backend=lambda graph, _: graphs.append(graph) or graph,
    )
    for points in (torch.rand(4, 600, 3), torch.rand(5, 700, 3)):
        assert torch.equal(compiled(points), operator(points, 7))
    assert len(graphs) == 1 and len(graphs[0].graph.nodes) < 200
