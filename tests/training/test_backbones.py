"""The backbones, and the neighbour searches that they stand on."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import pointmorph as pm
from pointmorph import primitives
from pointmorph.engine.shapes import make_shapes
from pointmorph.training.backbones import BACKBONES, make_backbone
from pointmorph.training.backbones.dgcnn import _EdgeConv
from pointmorph.training.objective import Network, Objective
from tests.clouds import tie_prone


def test_neighbours_match_brute_force_with_ties_to_the_lowest_index():
    points = np.random.default_rng(0).integers(0, 9, (1, 300, 3)).astype(np.float32)
    distances = cdist(points[0, :40], points[0])
    np.testing.assert_array_equal(
        primitives.neighbours(points, points[:, :40], 20)[0], distances.argsort(1, kind="stable")[:, :20]
    )
    for found, row in zip(primitives.within(points, points[:, :40], 12, 2.1)[0], distances, strict=True):
        inside = np.flatnonzero(row <= 2.1)[:12].tolist()
        assert found.tolist() == inside + inside[:1] * (12 - len(inside))


@pytest.mark.parametrize(("size", "count"), [(216, 16), (5, 16), (1, 1)])
def test_neighbour_kernels_match_their_definitions(size, count):
    clouds = torch.from_numpy(tie_prone(20))
    points, queries = clouds[:, :size], clouds[:, -30:]
    fused = primitives.neighbours(points, queries, count), primitives.within(points, queries, count, 0.3)
    with pm.unfused():
        assert torch.equal(fused[0], primitives.neighbours(points, queries, count))
        assert torch.equal(fused[1], primitives.within(points, queries, count, 0.3))


@pytest.mark.parametrize(
    ("name", "classifier", "segmenter"), [("pointnet", 3.5, 8.48), ("pointnet++", 1.47, 1.41), ("dgcnn", 1.81, 1.46)]
)
def test_millions_of_parameters_are_as_published(name, classifier, segmenter):
    sizes = [sum(weight.numel() for weight in make_backbone(name, *n).parameters()) / 1e6 for n in [(40,), (16, 50)]]
    assert sizes == pytest.approx([classifier, segmenter], rel=0.02)


@pytest.mark.parametrize("name", BACKBONES)
def test_segmenters_script_and_take_clouds_smaller_than_their_groups(name):
    model, inputs = make_backbone(name, 6, 3).eval(), (torch.rand(1, 7, 3), torch.tensor([2]))
    with torch.no_grad():
        torch.testing.assert_close(torch.jit.script(model)(*inputs), model(*inputs))


def test_a_segmenter_refuses_a_class_that_it_does_not_know():
    with pytest.raises(ValueError, match="from 0 to 5"):
        make_backbone("pointnet-small", 6, 3)(torch.rand(1, 7, 3), torch.tensor([6]))


def test_an_edge_convolution_equals_its_textbook_form():
    convolution, values = _EdgeConv(4, 5, 7).double(), torch.randn(2, 20, 5, dtype=torch.float64)
    others = torch.stack([rows[torch.cdist(rows, rows).argsort(1)[:, :4]] for rows in values])
    own = values.unsqueeze(2).expand_as(others)
    torch.testing.assert_close(convolution(values), convolution.first(torch.cat([others - own, own], 3)).amax(2))


@pytest.mark.parametrize("segmentation", [False, True])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name == "pointnet++")) for name in BACKBONES]
)
def test_each_backbone_learns_the_built_in_shapes(name, segmentation):
    def batch(count, seed):
        points, _, parts, kinds = map(torch.from_numpy, make_shapes(count, 256 if name == "pointnet++" else 64, seed))
        return pm.Cloud(points, labels=parts if segmentation else None, target=kinds)

    torch.manual_seed(0)
    network = Network(make_backbone(name, 6, 3 if segmentation else None))
    optimizer = torch.optim.Adam(network.parameters(), 3e-3 if "small" in name else 1e-3)
    for module in network.modules():
        if name == "pointnet++" and isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 0.4  # offsets in a ball have a tiny variance, which a short run's average never reaches
    for step in range({"pointnet-small": 200, "dgcnn-small": 100, "pointnet++": 25}.get(name, 45)):
        optimizer.zero_grad()
        Objective()(network, cloud := batch(12, step + 1), cloud).backward()
        optimizer.step()
    test = batch(36, 0)
    with torch.no_grad():
        right = network.eval()(test).logits.argmax(-1) == (test.labels if segmentation else test.target)
    assert right.float().mean() > 0.75  # chance is 1/6, or for parts about 1/2


@pytest.mark.parametrize("name", ["pointnet-small", "dgcnn-small"])
def test_a_small_model_computes_the_same_with_and_without_a_gradient(name):
    model, points = make_backbone(name, 6).eval(), torch.rand(3, 40, 3)
    with torch.no_grad():
        want = model(points)
    torch.testing.assert_close(model(points), want)


def test_a_traced_small_pointnet_takes_any_batch():
    model, points = make_backbone("pointnet-small", 6).eval(), torch.rand(5, 40, 3)
    torch.testing.assert_close(torch.jit.trace(model, points[:1], check_trace=False)(points), model(points))


def test_a_scripted_small_dgcnn_has_the_eager_gradients():
    torch.manual_seed(0)
    model, points = make_backbone("dgcnn-small", 6).double().eval(), torch.rand(3, 40, 3, dtype=torch.float64)
    scripted, eager = (
        torch.autograd.grad(module(points).square().sum(), list(model.parameters()))
        for module in (torch.jit.script(model), model)
    )
    torch.testing.assert_close(scripted, eager)
