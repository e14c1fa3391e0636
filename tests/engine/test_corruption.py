"""The corruptions against the benchmark's definitions: their counts, their ranges and their distributions."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.transform import Rotation

import pointmorph as pm
from tests.clouds import assert_same_points, blobs

SHAPE = pm.Normalize()(blobs(1, 256, dtype=np.float64)[0])
LEVELS = [1, 5]


def corrupted(kind, level, rows=400):
    return pm.Corruption(kind, level)(pm.Cloud(np.tile(SHAPE, (rows, 1, 1))), seed=1)


def assert_alike(sample, other):
    assert stats.kstest(np.ravel(sample), other if callable(other) else np.ravel(other)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("count", "kind", "changes"),
    [
        (1024, "drop_global", [-256, -384, -512, -640, -768]),
        (1024, "drop_local", [-100, -200, -300, -400, -500]),
        (1024, "add_global", [10, 20, 30, 40, 50]),
        (1024, "add_local", [100, 200, 300, 400, 500]),
        (128, "drop_local", [-13, -25, -38, -50, -63]),
        (128, "add_global", [1, 3, 4, 5, 6]),
        (256, "add_local", [25, 50, 75, 100, 125]),
        (10, "add_global", [1, 1, 1, 1, 1]),
    ],
)
def test_counts_follow_the_level_and_the_size(count, kind, changes):
    for level, change in enumerate(changes, 1):
        operator = pm.Corruption(kind, level)
        out = operator(blobs(5, count), seed=level)
        assert out.shape[1] == operator.output_count(count) == count + max(change, 0)
        assert [len(np.unique(cloud, axis=0)) for cloud in out] == [count + change] * 5


@pytest.mark.parametrize("level", LEVELS)
def test_scale_stretches_each_axis_and_normalises_again(level):
    out, most = corrupted("scale", level).points, 1.5 + level / 10
    assert_same_points(out, pm.Normalize()(out), 1e-12)
    factors, drawn = out.std(1) / SHAPE.std(0), np.random.default_rng(0).uniform(1 / most, most, (2, 4000))
    assert_same_points(out, SHAPE * factors[:, None], 1e-12)
    assert_alike(factors[:, 0] / factors[:, 2], drawn[0] / drawn[1])
    assert most**2 * 0.8 < (factors.max(1) / factors.min(1)).max() <= most**2


@pytest.mark.parametrize("level", LEVELS)
def test_jitter_is_gaussian_and_unclipped(level):
    assert_alike(corrupted("jitter", level, 50).points - SHAPE, stats.norm(0, level / 100).cdf)


@pytest.mark.parametrize("level", LEVELS)
def test_rotate_multiplies_rows_by_three_uniform_turns(level):
    matrices = np.linalg.pinv(SHAPE) @ corrupted("rotate", level).points
    angles = Rotation.from_matrix(matrices).as_euler("xyz", degrees=True)
    assert np.abs(angles).max() <= 6 * level
    assert_alike(angles, stats.uniform(-6 * level, 12 * level).cdf)


def _gaps(kept):
    """How far the removed points are from those that are left, on average: large for a few big holes."""
    return np.linalg.norm(np.delete(SHAPE, kept, 0)[:, None] - SHAPE[kept], axis=2).min(1).mean()


def _cluster_sizes(rng, total):
    count = rng.integers(1, 8)
    return rng.multinomial(total, np.ones(count) / count)


def test_drop_local_makes_holes_like_a_plain_loop():
    rng, plain = np.random.default_rng(0), []
    for _ in range(600):
        kept = np.arange(256)
        for size in _cluster_sizes(rng, 75):
            kept = kept[np.linalg.norm(SHAPE[kept] - SHAPE[rng.choice(kept)], axis=1).argsort()[size:]]
        plain.append(_gaps(kept))
    assert_alike([_gaps(np.unique(index)) for index in corrupted("drop_local", 3, 600).index], plain)


def test_add_global_fills_the_unit_ball():
    out = corrupted("add_global", 5)
    assert (out.index[:, 256:] == -1).all()
    assert_alike(np.linalg.norm(out.points[:, 256:], axis=2) ** 3, stats.uniform.cdf)


def test_add_local_makes_clusters_like_a_plain_loop():
    rng, plain = np.random.default_rng(0), []
    for _ in range(1000):
        sizes = _cluster_sizes(rng, 75)
        centres, spreads = rng.choice(SHAPE, len(sizes), replace=False), rng.uniform(0.075, 0.125, (len(sizes), 1))
        points = rng.normal(centres.repeat(sizes, 0), spreads.repeat(sizes, 0))
        plain.append(points / np.maximum(np.square(points).sum(1, keepdims=True), 1))
    added = corrupted("add_local", 3, 1000).points[:, 256:]
    assert np.linalg.norm(added, axis=2).max() <= 1
    assert_alike(added.var(1).sum(1), np.var(plain, 1).sum(1))
    assert_alike(*(np.linalg.norm(each[:, 1:] - each[:, :1], axis=2).min(1) for each in (added, np.array(plain))))


@pytest.mark.parametrize("kind", pm.CORRUPTIONS)
def test_each_kind_works_in_any_unit_and_scripts(kind):
    operator, points, seeds = pm.Corruption(kind, 3), blobs(3, 200, dtype=np.float64), pm.seeds(1, 3)
    want = operator(points, seeds)
    assert_same_points(operator(points * 1000 + 5e5, seeds), want * 1000 + 5e5, 1e-9)
    with pytest.deprecated_call():
        scripted = torch.jit.script(operator)
    assert_same_points(scripted(pm.Cloud(torch.from_numpy(points)), torch.from_numpy(seeds)).points, want, 1e-9)


@pytest.mark.parametrize(
    ("arguments", "p", "message"),
    [
        (("drop", 1), 1, "did you mean"),
        (("scale", 0), 1, "level"),
        (("scale", 6), 1, "level"),
        (("add_local", 1), 0.5, "p="),
    ],
)
def test_bad_options_are_refused(arguments, p, message):
    with pytest.raises(ValueError, match=message):
        pm.Corruption(*arguments, p=p)


def test_a_range_that_wants_a_gradient_gets_one():
    corruption = pm.Corruption("jitter", 1)
    corruption.step.spread.requires_grad_()
    assert corruption(torch.eye(3), seed=1).requires_grad
