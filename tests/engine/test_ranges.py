"""Finding a pipeline's learnable numbers, and rebuilding it with others."""

import math
from typing import Annotated

import numpy as np
import pytest

import pointmorph as pm
from pointmorph.engine.ranges import ranges_of, with_values
from tests.clouds import blobs


class Lift(pm.Operator):
    def __init__(self, height: Annotated[float, pm.Learnable()] = 0.5, floor: float = 1.0):
        super().__init__()
        self.height = height + floor

    def augment(self, cloud, seeds):
        return pm.moved(cloud, cloud.points + self.height, cloud.normals)


def test_every_number_away_from_the_identity_is_found():
    pipeline = pm.Compose(
        pm.PointWOLF(),
        pm.OneOf(pm.Scale((0.5, 1, 1), 2), pm.Rotate((0, 20), std_degrees=5)),
        pm.Rotate(axis="uniform"),
        pm.Dropout(),
        Lift(),
    )
    assert {item.name: item.start for item in ranges_of(pipeline)} == {
        "0.PointWOLF.bandwidth": 0.5,
        "0.PointWOLF.degrees": 10,
        "0.PointWOLF.scale": 3,
        "0.PointWOLF.shift": 0.25,
        "1.0.Scale.low.0": 0.5,
        "1.0.Scale.high": 2,
        "1.1.Rotate.degrees.1": 20,
        "1.1.Rotate.std_degrees": 5,
        "4.Lift.height": 0.5,
    }


def test_a_rebuilt_pipeline_is_the_one_written_by_hand():
    def pipeline(degrees, low, std):
        steps = pm.OneOf(pm.Rotate(degrees), pm.Scale(low, 1), weights=(1, 2)), pm.Jitter(std, clip=0.05, p=0.5)
        learned = pm.GaussianAugmentor("S")
        return pm.Compose(*steps, learned, frame="object", up="z")

    start, want = pipeline(10, 0.5, 0.01), pipeline(20, 0.25, 0.02)
    for made in (start, want):
        made.steps[2].mean.data += 1
    got = with_values(start, ranges_of(start), [math.log(2)] * 3)
    np.testing.assert_array_equal(got(blobs(9, 30), seed=1), want(blobs(9, 30), seed=1))


@pytest.mark.parametrize("operator", [pm.Scale(1.2, 1.3), pm.Translate((0.1, 0.12))])
def test_ends_that_would_cross_are_refused(operator):
    pipeline = pm.Compose(operator)
    assert with_values(pipeline, ranges_of(pipeline), [1, 0]) is None
