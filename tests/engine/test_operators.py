"""What each operator does, against hand-worked cases and SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import pointmorph as pm
from tests.clouds import blobs, radius


def matrices(operator, rows=4000):
    """The linear maps that an operator draws."""
    return operator(np.tile(np.eye(3), (rows, 1, 1)), seed=0).transpose(0, 2, 1)


def is_uniform(values, low, high):
    return stats.kstest(np.ravel(values), "uniform", (low, high - low)).pvalue > 1e-4


def survivors(operator, points, seed):
    return operator(pm.Cloud(points), seed=seed, compact=True).index


def test_scale():
    factors = matrices(pm.Scale((0.5, 1, 2), 2)).diagonal(0, 1, 2)
    assert is_uniform(factors[:, 0], 0.5, 2) and is_uniform(factors[:, 1], 1, 2) and (factors[:, 2] == 2).all()
    assert np.ptp(matrices(pm.Scale(isotropic=True)).diagonal(0, 1, 2), axis=1).max() == 0


@pytest.mark.parametrize(
    ("distance", "ranges"),
    [
        (0.3, [(-0.3, 0.3)] * 3),
        ((1, 2), [(1, 2)] * 3),
        ((1, 2, 3), [(-1, 1), (-2, 2), (-3, 3)]),
        ([(0, 1), (2, 4), (-5, 0)], [(0, 1), (2, 4), (-5, 0)]),
    ],
)
def test_translate(distance, ranges):
    shifts = pm.Translate(distance)(np.zeros((3000, 1, 3)), seed=0)[:, 0]
    assert all(is_uniform(shifts[:, axis], *ranges[axis]) for axis in range(3))


def test_a_quarter_turn_is_anticlockwise():
    np.testing.assert_allclose(pm.Rotate((90, 90), axis="z")(np.array([[1.0, 0, 0]])), [[0, 1, 0]], atol=1e-15)


def test_euler_angles_turn_about_x_then_y_then_z():
    got = matrices(pm.Rotate([(30, 30), (-40, -40), (170, 170)], axis="euler"), 1)[0]
    np.testing.assert_allclose(got, Rotation.from_euler("xyz", [30, -40, 170], degrees=True).as_matrix(), atol=1e-14)


@pytest.mark.parametrize("up", "xyz")
def test_rotate_and_flip_follow_the_up_axis(up):
    turns = Rotation.from_matrix(matrices(pm.Compose(pm.Rotate(60), up=up))).as_rotvec(degrees=True)
    assert is_uniform(turns[:, "xyz".index(up)], -60, 60)
    assert not np.delete(turns, "xyz".index(up), 1).any()
    flipped = matrices(pm.Compose(pm.Flip(axis_p=0.25), up=up)).diagonal(0, 1, 2) < 0
    np.testing.assert_allclose(flipped.mean(0), [0.25 * (axis != up) for axis in "xyz"], atol=0.03)


def test_uniform_rotations_are_uniform():
    ours, theirs = Rotation.from_matrix(matrices(pm.Rotate(axis="uniform"), 20_000)), Rotation.random(20_000, 0)
    assert stats.ks_2samp(ours.magnitude(), theirs.magnitude()).pvalue > 1e-4
    assert all(is_uniform(entry, -1, 1) for entry in ours.as_matrix().reshape(-1, 9).T)


def test_the_conventional_turn_is_a_clipped_normal():
    turns = Rotation.from_matrix(matrices(pm.load("conventional").steps[1], 20_000)).as_rotvec()[:, 1]
    assert np.abs(turns).max() == pytest.approx(0.18)
    assert stats.kstest(turns, "norm", (0, 0.06)).pvalue > 1e-4


def test_shear():
    drawn = matrices(pm.Shear(0.3))
    assert (drawn.diagonal(0, 1, 2) == 1).all() and is_uniform(drawn[:, ~np.eye(3, dtype=bool)], -0.3, 0.3)


def test_jitter():
    zeros = np.zeros((3, 3333, 3), np.float32)
    noise = pm.Jitter(0.02)(zeros, seed=0)
    assert stats.kstest(noise.ravel(), "norm", (0, 0.02)).pvalue > 1e-4
    np.testing.assert_array_equal(pm.Jitter(0.02, clip=0.01)(zeros, seed=0), noise.clip(-0.01, 0.01))


def test_elastic_has_its_magnitude_and_is_smooth():
    points = blobs(300, 200, dtype=np.float64) * 5
    points[:, 1] = points[:, 0] + 1e-3
    moves = pm.Elastic(0.1, 2.0)(points, seed=0) - points
    np.testing.assert_allclose(np.sqrt((moves**2).mean((0, 1))), 0.1, rtol=0.05)
    assert np.abs(moves[:, 1] - moves[:, 0]).max() < 3e-3


def test_normalize():
    np.testing.assert_allclose(pm.Normalize()(np.array([[1.0, 5, 5], [1, 5, 5], [7, 5, 5]]))[:, 0], [-0.5, -0.5, 1])
    assert not pm.Normalize()(np.full((7, 3), 0.1)).any()


def test_outliers_fill_the_ball():
    points = blobs(1, 50, dtype=np.float64)[0] * 10 + 100
    out = pm.Outliers(5000, radius=2)(pm.Cloud(points, labels=np.full(50, 200, np.uint8)), seed=0)
    np.testing.assert_array_equal(out.points[:50], points)
    assert out.labels.tolist() == [200] * 50 + [-1] * 5000
    offsets = (out.points[50:] - points.mean(0)) / (2 * radius(points))
    lengths = np.linalg.norm(offsets, axis=1)
    assert is_uniform(lengths**3, 0, 1) and all(is_uniform(column, -1, 1) for column in offsets.T / lengths)


@pytest.mark.parametrize("operator", [pm.RandomSample, pm.FarthestPointSample])
def test_sampling_repeats_nothing_until_all_are_taken(operator):
    for points in (blobs(4, 30), np.zeros((4, 30, 3), np.float32)):
        assert all(len(set(row)) == 20 for row in operator(20)(pm.Cloud(points), seed=0).index)
        assert all(set(np.bincount(row)) == {2, 3} for row in operator(70)(pm.Cloud(points), seed=0).index)


def test_shuffle_permutes_each_cloud_in_its_own_way():
    index = pm.Shuffle()(pm.Cloud(blobs(2, 1000)), seed=0).index
    assert (np.sort(index) == np.arange(1000)).all() and (index[0] == index[1]).mean() < 0.01


def test_dropout_keeps_its_share_in_order_and_refills_from_it():
    index = pm.Dropout(0.25)(pm.Cloud(blobs(2000, 40)), seed=0).index
    assert (np.diff(index[:, :30]) > 0).all()
    assert all(set(row[30:]) <= set(row[:30]) for row in index)
    assert stats.chisquare(np.bincount(index.ravel())).pvalue > 1e-4
    kept = [len(set(row)) for row in pm.Dropout((0.2, 0.6))(pm.Cloud(blobs(300, 1000)), seed=0).index]
    assert is_uniform(kept, 400, 800)
    assert len(survivors(pm.Dropout(1), blobs(1, 40)[0], 0)) == 1
    assert len(survivors(pm.Dropout(0), blobs(1, 40)[0], 0)) == 40


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("operator", "metric", "inside"),
    [
        (pm.Crop(0.3, shape="ball"), "euclidean", True),
        (pm.Crop(0.3, shape="box"), "chebyshev", True),
        (pm.LocalDropout(0.3, holes=1), "euclidean", False),
    ],
)
def test_regions_are_the_nearest_points_to_one_of_them(operator, metric, inside, seed):
    points = blobs(1, 200, seed)[0]
    region = np.isin(np.arange(200), survivors(operator, points, seed)) == inside
    assert region.sum() == 60
    distances = cdist(points, points, metric)
    assert (distances[:, region].max(1) <= distances[:, ~region].min(1) + 1e-3).any()


@pytest.mark.parametrize("seed", range(5))
def test_a_plane_separates_a_crop_from_the_rest(seed):
    points = blobs(1, 200, seed)[0]
    side = np.where(np.isin(np.arange(200), survivors(pm.Crop(0.7), points, seed)), 1, -1)
    assert (side > 0).sum() == 140
    assert linprog(np.zeros(4), side[:, None] * np.c_[points, np.ones(200)], -np.ones(200), bounds=(None, None)).success
