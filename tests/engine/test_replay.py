"""A small call that comes back is replayed from a recording, which must never show in a result."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import pointmorph as pm
from pointmorph import primitives
from pointmorph.engine import replay
from pointmorph.engine.calling import call
from pointmorph.engine.kernels.tape import Tape, UnrecordableError
from tests.cases import CASES
from tests.clouds import blobs, with_fields

POINTS = blobs(1, 61)[0]
RECORDABLE = [name for name, operator in CASES.items() if not operator.mixes and name != "users-own"]


@pytest.fixture(autouse=True)
def nothing_recorded():
    replay._recordings.clear()
    replay._counts.clear()


def in_full(operator, data, seed):
    return call(operator.forward, data, seed, False, operator.takes_arrays(differentiable=False))


def repeated(operator, data=POINTS):
    for _ in range(replay.CALLS_BEFORE_RECORDING + 1):
        operator(data, seed=0)
    return operator


def assert_identical(got, want):
    assert type(got) is type(want)
    for mine, theirs in zip(*((each if isinstance(each, pm.Cloud) else [each]) for each in (got, want)), strict=True):
        assert type(mine) is type(theirs)
        np.testing.assert_array_equal(mine, theirs, strict=True)


def examples(form, count):
    """Inputs of one shape and type, whose values all differ."""
    for step in range(count):
        rng = np.random.default_rng(step)
        if form == "lone":
            yield rng.normal(step, 1 + step, (61, 3)).astype(np.float32)
        elif form == "strided":
            yield rng.normal(step, 1 + step, (3, 60, 3)).astype(np.float32).T
        else:
            fields = with_fields(rng.normal(step, 1 + step, (3, 40, 3)))
            del fields["seed"]
            fields = {name: rng.permutation(field, axis=field.ndim > 1) for name, field in fields.items()}
            yield pm.Cloud(**{name: torch.tensor(field) for name, field in fields.items()})


@pytest.mark.parametrize("form", ["lone", "strided", "tensors with fields"])
@pytest.mark.parametrize("name", RECORDABLE)
def test_a_replay_gives_the_bits_of_a_full_call(name, form):
    first, *others = examples(form, 13)
    with torch.no_grad():
        operator = repeated(CASES[name], first)
        results = [replay.replayed(operator, data, seed) for seed, data in enumerate(others)]
        for seed, data in enumerate(others):  # only now, to show that later replays leave earlier results alone
            assert_identical(results[seed], in_full(operator, data, seed))


@pytest.mark.parametrize(
    ("operator", "data"),
    [
        (pm.RSMix(), blobs(3, 20)),
        (pm.Jitter(), blobs(3, 21)),  # its odd number of draws is copied to reshape it
        (pm.Rotate(), POINTS.astype(np.float16)),
        (pm.Rotate(), POINTS.astype(">f4")),
        (pm.Rotate(), pm.Cloud(POINTS.astype(np.float64), POINTS)),
        (pm.Elastic(), pm.Cloud(torch.tensor(POINTS), torch.tensor(POINTS).double())),
        (pm.Shuffle(), pm.Cloud(POINTS, labels=torch.arange(61), target=3)),
        (pm.Shuffle(), pm.Cloud(POINTS, index=np.arange(61)[::-1])),
    ],
)
def test_copies_and_conversions_do_not_go_stale(operator, data):
    repeated(operator, data)
    other = data._replace(points=-data.points) if isinstance(data, pm.Cloud) else (-data).astype(data.dtype)
    assert_identical(operator(other, seed=5), in_full(operator, other, 5))


def test_a_tape_refuses_a_copy_that_it_did_not_see():
    tape = Tape()
    points = tape.watched(tape.input(blobs(2, 5)))
    with tape.recording():
        primitives.unit_sphere(points[:, 1:] * 2)
        with pytest.raises(UnrecordableError):
            primitives.unit_sphere(points.copy())


def _replace_bounds(pipeline):
    pipeline.steps[0].bounds = pipeline.steps[0].bounds * 2


def _replace_step(pipeline):
    pipeline.steps[0] = pm.Shear()


CHANGES = {
    "a weight in place": lambda pipeline: pipeline.steps[2].mean.data.add_(1),
    "a weight's memory": lambda pipeline: setattr(pipeline.steps[2].mean, "data", torch.ones(8)),
    "a state": lambda pipeline: pipeline.steps[2].load_state_dict(pm.GaussianAugmentor(spread=3).state_dict()),
    "shared memory": lambda pipeline: pipeline.share_memory().steps[0].bounds.mul_(2),
    "a constant": _replace_bounds,
    "an attribute": lambda pipeline: setattr(pipeline.steps[1], "amplitude", 0.5),
    "a step": _replace_step,
    "one more step": lambda pipeline: pipeline.steps.__delitem__(2),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_operator_reaches_the_next_call(change):
    pipeline = repeated(pm.Compose(pm.Scale(), pm.Elastic(), pm.GaussianAugmentor()))
    before = replay.replayed(pipeline, POINTS, 1)
    CHANGES[change](pipeline)
    after = pipeline(POINTS, seed=1)
    assert not np.allclose(before, after)
    assert_identical(after, in_full(pipeline, POINTS, 1))


def test_a_gradient_that_is_wanted_later_is_not_lost():
    points = torch.tensor(POINTS)
    with torch.no_grad():
        learning = repeated(pm.GaussianAugmentor(), points)
    frozen = repeated(pm.GaussianAugmentor().requires_grad_(False), points)
    assert learning(points).requires_grad
    assert frozen(points.clone().requires_grad_()).requires_grad
    assert frozen.requires_grad_()(points).requires_grad


def test_another_authors_operator_is_always_called():
    state = {"factor": 1}

    class Grow(pm.Operator, arrays=True):
        def augment(self, cloud, seeds):
            return pm.moved(cloud, cloud.points * state["factor"], None)

    pipeline = repeated(pm.Compose(Grow()))
    state["factor"] = 2
    np.testing.assert_array_equal(pipeline(POINTS), 2 * POINTS)


def test_a_method_put_on_an_instance_is_always_called():
    operator, seen = pm.Scale(), []
    operator.sample = lambda *args: seen.append(args) or pm.Scale.sample(operator, *args)
    repeated(repeated(operator))
    assert len(seen) == 2 * (replay.CALLS_BEFORE_RECORDING + 1)


def test_a_first_step_reaches_the_next_call():
    pipeline = repeated(pm.Compose())
    pipeline.steps.append(pm.Scale())
    assert not np.allclose(pipeline(POINTS, seed=1), POINTS)


def test_unfused_calls_are_not_replayed():
    operator = repeated(pm.Scale())
    with pm.unfused():
        assert replay.replayed(operator, POINTS, 1) is None


@pytest.mark.parametrize("kind", [pm.Scale, pm.Rotate])
def test_a_replay_checks_values_and_seeds(kind):
    spoiled = POINTS.copy()
    spoiled[60, 2] = np.nan
    with pytest.raises(ValueError, match="z of point 60 is NaN"):
        repeated(kind())(spoiled)
    with pytest.raises(ValueError, match="normals must be finite"):
        repeated(kind(), pm.Cloud(POINTS, POINTS))(pm.Cloud(POINTS, spoiled))
    with pytest.raises(ValueError, match="one value for each cloud"):
        repeated(kind())(POINTS, seed=[1, 2])


@pytest.mark.parametrize("points", [POINTS, np.sign(POINTS) * np.float32(9e17)], ids=["plain", "huge"])
def test_without_a_seed_a_replay_draws_as_a_full_call_does(points):
    with torch.inference_mode():
        operator = repeated(pm.Scale())
    torch.manual_seed(3)
    got = [replay.replayed(operator, points, None) for _ in range(3)]
    torch.manual_seed(3)
    np.testing.assert_array_equal(got, [in_full(operator, points, None) for _ in range(3)])


def test_threads_do_not_share_a_recordings_arrays():
    operator = repeated(pm.load("pointwolf-modelnet40"), points := blobs(1, 4000)[0])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: operator(points + seed, seed), range(400)))
    for seed, result in enumerate(results):
        assert_identical(result, in_full(operator, points + seed, seed))


def test_clouds_of_ever_new_sizes_leave_a_recording_in_place():
    operator = repeated(pm.Scale())
    for count in range(100, 400):
        operator(np.ones((count, 3), np.float32))
    assert replay.replayed(operator, POINTS, 1) is not None and len(replay._counts) <= 64


def test_recordings_take_bounded_memory():
    operator = pm.Scale()
    for count in range(1, 150):
        repeated(operator, np.ones((count, 3), np.float32))
    assert 0 < len(replay._recordings) <= 64
    assert replay.replayed(repeated(pm.Outliers(10**5)), POINTS, 1) is None


def test_a_dropped_recording_frees_its_arrays():
    repeated(pm.load("pointwolf-modelnet40"))
    points = weakref.ref(replay._recordings.popitem()[1]._inputs)
    gc.collect()
    assert points() is None


def test_bad_input_does_not_cost_a_recording():
    operator = repeated(pm.Rotate())
    with pytest.raises(ValueError, match="NaN"):
        operator(POINTS * np.nan)
    assert replay.replayed(operator, POINTS, 1) is not None
