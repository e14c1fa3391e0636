"""PointWOLF against a float64 transcription of the paper's equations, written with SciPy."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.transform import Rotation
from scipy.special import softmax

import pointmorph as pm
from tests.clouds import assert_same_points, blobs, radius

OPTIONS = [
    {},
    {"bandwidth": 0.3, "degrees": 30, "shift": 1},
    {"projection": "per_anchor", "transform_p": 1, "mask_axes": False, "normalize": False},
    {"projection": "none", "anchor_sampling": "random", "anchors": 16},
    {"bandwidth": 0.01},
    {"anchors": 1},
    {"anchors": 256, "bandwidth": 0.1},
]


def draw(operator, points):
    params = operator.sample(pm.Cloud(torch.from_numpy(points)), torch.from_numpy(pm.seeds(7, len(points))))
    return params._make(field.numpy() for field in params)


def blended_points(p, anchors, maps, shifts, weights):
    """Equations 4 to 6 of the supplement."""
    return sum(w[:, None] * ((p - a) @ m.T + b + a) for a, m, b, w in zip(anchors, maps, shifts, weights, strict=True))


def blended_matrices(p, anchors, maps, shifts, weights):
    """Equations 7 to 9."""
    offsets = np.array([-m @ a + b + a for a, m, b in zip(anchors, maps, shifts, strict=True)])
    return np.einsum("jn,jrc,nc->nr", weights, maps, p) + weights.T @ offsets


def reference(form, cloud, options, rows, degrees, scale, shift, falloff):
    cloud = cloud.astype(np.float64)
    centre, size = cloud.mean(0), radius(cloud)
    p = (cloud - centre) / size
    maps = [
        np.diag(s) @ Rotation.from_euler("xyz", d, degrees=True).as_matrix()
        for s, d in zip(scale, degrees, strict=True)
    ]
    projected = (falloff > 0)[:, None] * (p - p[rows][:, None])
    weights = softmax(-(projected**2).sum(2) / (2 * options.get("bandwidth", 0.5) ** 2), axis=0)
    out = form(p, p[rows], np.array(maps), shift, weights)
    if options.get("normalize", True):
        out = (out - out.mean(0)) / radius(out)
    return out * size + centre


@pytest.mark.parametrize("form", [blended_points, blended_matrices])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-5)])
def test_matches_the_equations(form, options, dtype, tolerance):
    operator, points = pm.PointWOLF(**options), blobs(12, 300, dtype=dtype) * 30 + 4
    want = [
        reference(form, cloud, options, *params) for cloud, *params in zip(points, *draw(operator, points), strict=True)
    ]
    assert_same_points(operator(points, seed=7), want, tolerance)
    with pm.unfused():
        assert_same_points(operator(points, seed=7), want, tolerance)


@pytest.mark.parametrize("count", [2, 3])
def test_fewer_points_than_anchors(count):
    operator, points = pm.PointWOLF(), blobs(20, count, dtype=np.float64)
    params = draw(operator, points)
    assert all(set(rows[:count]) == set(range(count)) for rows in params.anchors)
    want = [reference(blended_points, cloud, {}, *row) for cloud, *row in zip(points, *params, strict=True)]
    assert_same_points(operator(points, seed=7), want, 1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [1, 1000])
def test_a_cloud_of_no_size_stays_where_it_is(count, dtype):
    points = np.tile(np.array([0.1, -7.3, 1e4 / 3], dtype), (count, 1))
    np.testing.assert_array_equal(pm.PointWOLF()(points, seed=1), points)
    leaf = torch.tensor(points, requires_grad=True)
    out = pm.PointWOLF()(leaf, seed=1)
    np.testing.assert_array_equal(out.detach(), points)
    assert torch.autograd.grad(out.sum(), leaf)[0].isfinite().all()


@pytest.mark.parametrize("size", [1e-6, 30, 1e6])
def test_commutes_with_scale_and_shift(size):
    points, operator = blobs(8, 200, dtype=np.float64), pm.PointWOLF()
    want = (operator(points, seed=3) + 2) * size
    assert_same_points(operator((points + 2) * size, seed=3), want, 1e-12)
    assert_same_points(operator(((points + 2) * size).astype(np.float32), seed=3), want)


def test_parameters_have_the_papers_distribution():
    params = draw(pm.PointWOLF(), blobs(5000, 10))
    departures = [params.degrees, params.scale - 1, params.shift]
    for values, low, width in zip(departures, (-10, 0, -0.25), (20, 2, 0.5), strict=True):
        assert stats.kstest(values[values != 0], "uniform", (low, width)).pvalue > 1e-4
    turned, scaled, shifted = ((values != 0).reshape(-1, 3) @ [1, 2, 4] for values in departures)
    assert set(turned) == {0, 7}
    switches = (turned > 0) + 2 * (scaled > 0) + 4 * (shifted > 0)
    assert stats.chisquare(np.bincount(switches)).pvalue > 1e-4
    np.testing.assert_array_equal(scaled[switches >= 6], shifted[switches >= 6])  # one mask limits both
    assert stats.chisquare(np.bincount(scaled)[1:]).pvalue > 1e-4
    projections = np.bincount((params.falloff[:, 0] > 0) @ [1, 2, 4])
    assert projections[0] == 0
    assert stats.chisquare(projections[1:]).pvalue > 1e-4
    assert stats.chisquare(np.bincount(params.anchors[:, 0])).pvalue > 1e-4


def test_algorithm_one_draws_every_map_and_a_projection_for_each_anchor():
    operator = pm.PointWOLF(projection="per_anchor", projection_p=0.3, transform_p=1, mask_axes=False)
    params = draw(operator, blobs(3000, 10))
    assert params.degrees.all() and (params.scale > 1).all() and params.shift.all()
    assert params.falloff.shape == (3000, 4, 3)
    assert (params.falloff > 0).mean() == pytest.approx(0.3, abs=0.01)
