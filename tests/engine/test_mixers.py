"""The mixers against plain NumPy and SciPy, their draws, and what they do with targets and lone clouds."""

import contextlib

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import pointmorph as pm
from pointmorph.engine.primitives import beta, beta_table, mark_lowest, matching, matching_plan
from pointmorph.engine.shapes import make_shapes
from tests.clouds import assert_same_points, blobs, unit_vectors

MIXERS = [pm.RSMix, pm.PointCutMix, pm.PointMixup]
MODES = [contextlib.nullcontext, pm.unfused]
ROWS, COUNT = 12, 90
SEEDS = torch.from_numpy(pm.seeds(5, ROWS))


def traced():
    """A batch whose labels are each point's place in it, and whose clouds are each a class of their own."""
    points = torch.from_numpy(blobs(ROWS, COUNT, dtype=np.float64))
    places = torch.arange(ROWS * COUNT).reshape(ROWS, COUNT)
    normals = torch.from_numpy(unit_vectors(points.shape))
    return pm.Cloud(points, normals, -points, places, torch.eye(ROWS, dtype=torch.float64), places % COUNT)


def each_result(mixer):
    """For each cloud: its draws, its points, its partner's, the result, and which rows it took from where."""
    cloud = traced()
    params = mixer.sample(cloud, SEEDS)
    out = mixer.transform(cloud, params)
    for row, partner in enumerate(params.partner.tolist()):
        taken = (out.labels[row] // COUNT != row).numpy()
        sources = out.labels[row].numpy()[taken] - partner * COUNT
        own = params._make(field[row].numpy() for field in params)
        yield own, cloud.points[row].numpy(), cloud.points[partner].numpy(), out.points[row].numpy(), taken, sources


def lengths(points, row):
    return np.linalg.norm(points - points[row], axis=1)


def nearest(points, row, count):
    return sorted(lengths(points, row).argsort()[:count])


@pytest.mark.parametrize("mode", MODES)
def test_rsmix_moves_the_partners_nearest_points_into_the_hole(mode):
    with mode():
        results = list(each_result(pm.RSMix()))
    for params, points, others, out, taken, sources in results:
        (here, there), count = params.centres, round(float(params.size) * COUNT)
        assert list(np.flatnonzero(taken)) == nearest(points, here, count)
        assert sorted(sources) == nearest(others, there, count)
        np.testing.assert_allclose(out[taken], others[sources] - others[there] + points[here], atol=1e-12)
        np.testing.assert_array_equal(out[~taken], points[~taken])


def test_rsmix_fits_the_partners_ball_to_the_hole():
    seen = set()
    for params, points, others, out, taken, sources in each_result(pm.RSMix(shape="ball", radius=1.5, max_share=0.2)):
        here, there = params.centres
        hole, ball = lengths(points, here) <= params.size, lengths(others, there) <= params.size
        assert hole[taken].all() and taken.sum() == min(hole.sum(), 18)
        assert ball[sources].all() and len(set(sources)) == min(ball.sum(), taken.sum())
        np.testing.assert_allclose(out[taken], others[sources] - others[there] + points[here], atol=1e-12)
        seen |= {"capped"} if hole.sum() > 18 else {"repeated" if ball.sum() < taken.sum() else "thinned"}
    assert seen == {"capped", "repeated", "thinned"}


@pytest.mark.parametrize("shape", ["random", "nearest"])
def test_point_cut_mix_replaces_a_share_by_their_matches(shape):
    for params, points, others, out, taken, sources in each_result(pm.PointCutMix(shape=shape)):
        count, matches = round(float(params.share) * COUNT), matching(points[None], others[None], matching_plan(16))[0]
        assert taken.sum() == count
        np.testing.assert_array_equal(sources, matches[taken])
        np.testing.assert_array_equal(out, np.where(taken[:, None], others[matches], points))
        if 5 < count < COUNT - 5:
            is_a_patch = list(np.flatnonzero(taken)) == nearest(points, params.scores.argmin(), count)
            assert is_a_patch == (shape == "nearest")


def test_point_mixup_interpolates_between_matches():
    for params, points, others, out, taken, _ in each_result(pm.PointMixup()):
        matches = matching(points[None], others[None], matching_plan(16))[0]
        np.testing.assert_allclose(out, (1 - params.share) * points + params.share * others[matches], atol=1e-12)
        assert (taken == (params.share > 0.5)).all()


@pytest.mark.parametrize("kind", MIXERS)
def test_fields_and_targets_go_with_the_partners_named(kind):
    mixer, cloud, partner = kind(), traced(), torch.arange(ROWS).roll(5)
    params = mixer.sample(cloud, SEEDS)._replace(partner=partner)
    out = mixer.transform(cloud, params)
    taken = out.labels // COUNT == partner[:, None]
    assert torch.equal(out.labels[~taken], cloud.labels[~taken])
    assert torch.equal(out.index, cloud.index.masked_fill(taken, -1))
    assert torch.equal(out.normals, cloud.normals.flatten(0, 1)[out.labels])
    assert torch.equal(out.features, cloud.features.flatten(0, 1)[out.labels])
    share = (params.share if kind is pm.PointMixup else taken.double().mean(1))[:, None]
    np.testing.assert_allclose(out.target, (1 - share) * cloud.target + share * cloud.target[partner], atol=1e-12)


@pytest.mark.parametrize("count", [1, 2, 7, 300])
def test_the_matching_is_one_to_one_and_keeps_a_cloud_with_itself(count):
    points, plan = blobs(4, count), matching_plan(16)
    assert (np.sort(matching(points, blobs(4, count, 1), plan)) == np.arange(count)).all()
    assert (matching(points, 3 * points + 1, plan) == np.arange(count)).all()


def test_the_matching_costs_little_more_than_the_best():
    points, others = np.split(make_shapes(16, 400).points, 2)
    ratios = []
    for own, other, rows in zip(points, others, matching(points, others, matching_plan(16)), strict=True):
        costs = cdist(own, other, "sqeuclidean")
        ratios.append(costs[np.arange(400), rows].sum() / costs[linear_sum_assignment(costs)].sum())
    assert np.mean(ratios) < 1.05


def test_the_matching_of_large_clouds_agrees_with_its_definition():
    points, others = torch.from_numpy(blobs(2, 70_001)).split(1)
    fused = matching(points, others, matching_plan(2))
    with pm.unfused():
        assert torch.equal(fused, matching(points, others, matching_plan(2)))


@pytest.mark.parametrize("mode", MODES)
def test_the_lowest_are_marked_with_ties_to_the_lowest_index(mode):
    scores = torch.tensor([[5, -(2**31), 2**31 - 1, 5, 5]] * 5, dtype=torch.int32)
    with mode():
        marks = mark_lowest(scores, torch.tensor([0, 1.4, 2.6, 5, 9]))
    assert marks.int().tolist() == [[0] * 5, [0, 1, 0, 0, 0], [1, 1, 0, 1, 0], [1] * 5, [1] * 5]


@pytest.mark.parametrize("alpha", [0.2, 0.4, 1, 2, 500])
def test_shares_follow_the_beta_distribution(alpha):
    assert stats.kstest(beta(pm.seeds(1, 20_000), beta_table(alpha), 0), stats.beta(alpha, alpha).cdf).pvalue > 1e-3


def test_a_partner_is_any_other_cloud_with_equal_chance():
    mixer, cloud = pm.RSMix(), pm.Cloud(blobs(5, 2))
    partners = np.array([mixer.sample(cloud, pm.seeds(seed, 5)).partner for seed in range(2000)])
    counts = (partners[:, :, None] == np.arange(5)).sum(0)
    assert not counts.diagonal().any()
    assert stats.chisquare(counts[~np.eye(5, dtype=bool)]).pvalue > 1e-3


def _chains(classes):
    return [
        pm.RSMix(classes=classes, p=0.5),
        pm.OneOf(pm.Scale(), pm.PointCutMix(classes=classes), pm.Shuffle()),
        pm.Compose(pm.RSMix(classes=classes), pm.Shuffle(), p=0.5),
    ]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("place", range(3))
def test_class_numbers_give_what_one_hot_rows_give_and_the_true_shares(place, mode):
    points, classes = blobs(40, 50), np.arange(40) % 7
    with mode():
        out = _chains(7)[place](pm.Cloud(points, labels=classes[:, None].repeat(50, 1), target=classes), 3)
        soft = _chains(None)[place](pm.Cloud(points, target=np.eye(7, dtype=np.float32)[classes]), 3)
    np.testing.assert_array_equal(out.target, soft.target, strict=True)
    np.testing.assert_allclose(out.target, np.eye(7)[out.labels].mean(1), atol=1e-6)
    assert 5 < (out.target.max(1) == 1).sum() < 35


def test_a_second_mixer_mixes_the_first_ones_results():
    twice = pm.Compose(pm.RSMix(classes=ROWS), pm.PointCutMix())(traced()._replace(target=torch.arange(ROWS)), 3)
    np.testing.assert_allclose(twice.target.sum(1), 1)
    assert ((twice.target > 0).sum(1) > 2).any()
    assert (twice.target.gather(1, twice.labels // COUNT) > 0).all()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("classes", "target", "message"),
    [(None, [0, 1], "option `classes`"), (2, [[0], [1]], r"int64 \[2, 1\]"), (2, [0, 2], "0 to 1"), (2, [-1, 0], "-1")],
)
def test_targets_that_cannot_be_mixed_are_refused(classes, target, message, mode):
    with mode(), pytest.raises(ValueError, match=message):
        pm.RSMix(classes=classes)(pm.Cloud(blobs(2, 9), target=np.array(target)))


@pytest.mark.parametrize("kind", MIXERS)
def test_the_object_frame_mixes_clouds_of_any_size_and_place(kind):
    pipeline, points = pm.Compose(kind(), frame="object"), blobs(4, 60, dtype=np.float64)
    sizes, places = 10.0 ** np.arange(4)[:, None, None], 1000 * blobs(4, 1, 1)
    assert_same_points(pipeline(points * sizes + places, 1), pipeline(points, 1) * sizes + places, 1e-9)


@pytest.mark.parametrize(
    "pipeline", [*(kind() for kind in MIXERS), pm.load("wolfmix")], ids=lambda each: repr(each)[:9]
)
def test_a_cloud_with_no_partner_is_refused(pipeline):
    for lone in (blobs(1, 9), blobs(1, 9)[0], torch.rand(9, 3, requires_grad=True)):
        with pytest.raises(ValueError, match="got a lone cloud"):
            pipeline(lone)
    with pytest.raises(ValueError, match="one by one"):
        pipeline(list(blobs(3, 9)))


def test_containers_report_a_mixer():
    assert pm.Compose(pm.Scale(), pm.OneOf(pm.Shuffle(), pm.RSMix())).mixes
    assert not pm.Compose(pm.Scale(), pm.OneOf(pm.Shuffle())).mixes


def test_wolfmix_is_pointwolf_then_rsmix_for_half_of_the_clouds():
    written = pm.Compose(pm.PointWOLF(), pm.RSMix(p=0.5), pm.Scale(), pm.Translate(), frame="object")
    np.testing.assert_array_equal(pm.load("wolfmix")(blobs(9, 50), 7), written(blobs(9, 50), 7))
