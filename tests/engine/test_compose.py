"""Pipelines: independent draws, probabilities, frames and the up axis."""

import copy
import pickle

import numpy as np
import pytest
import torch

import pointmorph as pm
from tests.clouds import assert_same_points, blobs

ZEROS = np.zeros((20_000, 1, 3))


def shift(amount, **options):
    return pm.Translate((amount, amount), **options)


def test_two_uses_of_an_operator_draw_independently():
    step = pm.Translate(1)
    for pipeline in (pm.Compose(step, step), pm.Compose(pm.Compose(step), pm.Compose(step))):
        assert pipeline(ZEROS, seed=0).var() == pytest.approx(2 / 3, rel=0.03)


def test_probabilities_are_per_cloud_and_independent():
    totals = pm.Compose(shift(1, p=0.3), shift(2, p=0.5), p=0.8)(ZEROS, seed=0)[:, 0, 0]
    np.testing.assert_allclose(np.bincount(totals.astype(int)) / len(totals), [0.48, 0.12, 0.28, 0.12], atol=0.015)


def test_one_of_follows_its_weights():
    totals = pm.OneOf(shift(0), shift(1), shift(2), weights=[1, 0, 3])(ZEROS, seed=0)[:, 0, 0]
    np.testing.assert_allclose(np.bincount(totals.astype(int)) / len(totals), [0.25, 0, 0.75], atol=0.015)


@pytest.mark.parametrize("preset", pm.preset_names())
def test_presets_keep_millimetres_in_utm_and_work_in_any_unit(preset):
    pipeline, points = pm.load(preset), blobs(3, 200, dtype=np.float64)
    want, place = pipeline(points, seed=1), np.array([500_000, 4_500_000, 300])
    np.testing.assert_allclose(pipeline(points * 20 + place, seed=1), want * 20 + place, rtol=0, atol=1e-6)
    assert_same_points(pipeline(points * 1000, seed=1), want * 1000, 1e-12)


def test_the_world_frame_acts_on_the_coordinates_given():
    points = np.array([[10.0, 0, 0], [14, 0, 0]])
    assert pm.Compose(pm.Scale(2, 2), shift(1))(points)[:, 0].tolist() == [21, 29]
    assert pm.Compose(pm.Scale(2, 2), shift(1), frame="object")(points)[:, 0].tolist() == [10, 18]
    np.testing.assert_array_equal(pm.Compose()(points), points)


def test_up_reaches_nested_steps_without_changing_the_originals():
    turn, points = pm.Rotate(), blobs(2, 10)
    pipeline = pm.Compose(pm.OneOf(pm.Compose(turn, up="x")), up="z")
    np.testing.assert_array_equal(pipeline(points, seed=1)[..., 2], points[..., 2])
    np.testing.assert_array_equal(turn(points, seed=1)[..., 1], points[..., 1])
    assert pm.Compose(pm.load("conventional", up="z"), turn).steps[1].up == "z"


def test_copies_and_casts_draw_the_same():
    pipeline, points = pm.load("conventional"), blobs(2, 10)
    for twin in (pickle.loads(pickle.dumps(pipeline)), copy.deepcopy(pipeline).half(), copy.deepcopy(pipeline).eval()):
        np.testing.assert_array_equal(twin(points, seed=1), pipeline(points, seed=1))


def test_a_subclass_of_a_built_in_operator_gets_tensors():
    class Absolute(pm.Scale):
        def transform(self, cloud, params):
            return pm.moved(cloud, torch.abs(super().transform(cloud, params).points), None)

    assert (pm.Compose(pm.Jitter(), Absolute(1, 2))(blobs(2, 10)) >= 0).all()


def test_options_cannot_change_behind_an_operators_back():
    with pytest.raises(AttributeError, match="'bandwidth' is fixed"):
        pm.PointWOLF().bandwidth = 0.1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pm.Compose(pm.OneOf(pm.Normalize()), frame="object"), "would undo Normalize"),
        (lambda: pm.Compose(pm.RandomSample(5), p=0.5), "keep the number of points"),
        (lambda: pm.RandomSample(5, p=0.5), "no option 'p'"),
        (lambda: pm.OneOf(pm.RandomSample(5), pm.Scale()), "same number of points"),
        (lambda: pm.OneOf(pm.Scale(), weights=(1, 2)), "one for each step"),
        (lambda: pm.OneOf(), "at least one"),
        (lambda: pm.Compose(pm.Compose(up="x"), pm.Compose(up="z")), "disagree on the up axis"),
        (lambda: pm.Compose([pm.Scale()]), r"instance of Operator; .* as in Compose\(\*steps\)"),
        (lambda: pm.OneOf(pm.Scale(), pm.Jitter), r"write Jitter\(\)"),
        (lambda: pm.Compose(frame="objet"), "did you mean 'object'"),
        (lambda: pm.PointWOLF(bandwith=1), "did you mean 'bandwidth'"),
        (lambda: pm.PointWOLF(bandwidth=float("nan")), "bandwidth=nan"),
        (lambda: pm.Jitter(p=2), "p=2 is not valid"),
        (lambda: pm.Scale(2, 1), "above high"),
        (lambda: pm.Scale(0), "positive number"),
        (lambda: pm.Translate((1, 0)), "low to high"),
        (lambda: pm.Dropout((0.9, 0.1)), "low to high"),
        (lambda: pm.Rotate((1, 2, 3)), "euler"),
        (lambda: pm.Rotate(10, axis="uniform"), "no degrees"),
    ],
)
def test_bad_options_name_their_cause(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
