"""Gradients in points and parameters, and normals against autograd's Jacobian."""

import contextlib

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck

import pointmorph as pm
from tests.cases import CASES, Twist
from tests.clouds import assert_same_points, blobs, unit_vectors

SEEDS = torch.tensor([3, 11])
LEAVES = [name for name, case in CASES.items() if not isinstance(case, pm.Compose | pm.OneOf)]


def cloud_of(count):
    return pm.Cloud(torch.from_numpy(blobs(2, count, dtype=np.float64)), torch.from_numpy(unit_vectors((2, count, 3))))


@pytest.mark.parametrize("name", CASES)
def test_gradcheck_in_points(name):
    points, normals = (field.requires_grad_() for field in cloud_of(9)[:2])
    assert gradcheck(lambda *fields: CASES[name](pm.Cloud(*fields), SEEDS)[:2], (points, normals), fast_mode=True)


@pytest.mark.parametrize("name", LEAVES)
def test_parameters_replay_and_pass_gradcheck(name):
    operator, cloud = CASES[name], cloud_of(9)
    params = operator.sample(cloud, SEEDS)
    assert torch.equal(operator.transform(cloud, params).points, operator.augment(cloud, SEEDS).points)
    if params is not None and any(field.is_floating_point() for field in params):
        leaves = [field.clone().requires_grad_(field.is_floating_point()) for field in params]
        assert gradcheck(lambda *fields: operator.transform(cloud, params._make(fields)).points, leaves, fast_mode=True)


def test_a_range_can_be_learned():
    scale = pm.Scale(1, 3)
    scale.bounds = torch.nn.Parameter(scale.bounds)
    pm.Compose(scale)(torch.ones(500, 1, 3), seed=0).mean().backward()
    np.testing.assert_allclose(scale.bounds.grad * 3, 0.5, atol=0.05)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, pm.unfused])
@pytest.mark.parametrize(
    "operator",
    [
        pm.PointWOLF(),
        pm.PointWOLF(bandwidth=0.2, projection="per_anchor", shift=1, degrees=30),
        pm.Elastic(0.2),
        pm.Scale(),
        pm.Shear(0.9),
        pm.Flip("xyz"),
        pm.Rotate(axis="uniform"),
        Twist(90),
    ],
    ids=repr,
)
def test_normals_follow_the_inverse_transpose_of_the_jacobian(operator, mode):
    # Probes in a crowd of copies barely move the centroid, and are neither anchors nor the farthest point.
    crowd = cloud_of(40).points.repeat(1, 2500, 1)
    probes = 0.6 * cloud_of(30).points.flip(2)
    cloud = pm.Cloud(torch.cat([probes, crowd], 1), torch.from_numpy(unit_vectors((2, 100_030, 3))))
    params = operator.sample(cloud, SEEDS)
    with mode():
        got = operator.transform(cloud, params).normals[:, :30]

    probes.requires_grad_()
    out = operator.transform(pm.Cloud(torch.cat([probes, crowd], 1)), params).points[:, :30]
    jacobian = torch.stack([torch.autograd.grad(out[..., i].sum(), probes, retain_graph=True)[0] for i in range(3)], 2)
    want = torch.linalg.solve(jacobian.mT, cloud.normals[:, :30])
    np.testing.assert_allclose(got, want / want.norm(dim=2, keepdim=True), atol=5e-3)


def test_tracers_and_transforms_get_the_definition():
    operator, (points, other) = pm.PointWOLF(), torch.from_numpy(blobs(4, 50, dtype=np.float64)).split(2)
    with pytest.warns(torch.jit.TracerWarning):
        traced = torch.jit.trace(lambda x: operator.forward(pm.Cloud(x), SEEDS).points, points)
    assert_same_points(traced(other), operator(other, SEEDS))

    step = (operator(points + 1e-7 * other, SEEDS) - operator(points - 1e-7 * other, SEEDS)) / 2e-7
    np.testing.assert_allclose(torch.func.jvp(lambda x: operator(x, SEEDS), (points,), (other,))[1], step, atol=1e-6)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(operator(forward_ad.make_dual(points, other), SEEDS)).tangent
        np.testing.assert_allclose(tangent, step, atol=1e-6)


def test_autocast_does_not_round_coordinates():
    pipeline = pm.Compose(pm.PointWOLF(), pm.Rotate(), pm.Elastic())
    points = torch.from_numpy(blobs(4, 100))
    with torch.autocast("cpu"), pm.unfused():
        out = pipeline(points, seed=1)
    assert_same_points(out, pipeline(points, seed=1))
