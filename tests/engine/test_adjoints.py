"""The kernels' backward passes against autograd on the definitions."""

import numpy as np
import pytest
import torch
from torch.autograd import gradgradcheck

import pointmorph as pm
from pointmorph import primitives
from pointmorph.engine.primitives import gradients
from tests.clouds import blobs, unit_vectors
from tests.kernel_cases import blend_call


def numbers(*shape):
    return torch.from_numpy(np.random.default_rng(shape).uniform(-1, 1, shape))


def calls(points):
    """Each primitive that has an adjoint, with arguments that reach each of its branches."""
    rows, count, _ = points.shape
    index = (numbers(rows, 2 * count).abs() * count).long()
    waves = 2 * numbers(rows, 5, 3), 3 * numbers(rows, 5), 0.1 * numbers(rows, 5, 4)[:, :, 1:]
    return {
        "scale and shift": ("scale_shift", (points, numbers(rows, 3), numbers(1, 3).float())),
        "one scale": ("scale_shift", (points, numbers(rows, 1), None)),
        "shift": ("scale_shift", (points, None, numbers(rows, 3))),
        "linear": ("linear", (points, numbers(rows, 3, 3))),
        "sphere": ("unit_sphere", (points,)),
        "take": ("take", (points, index)),
        "take one": ("take", (points[:, :, 0], index)),
        "take many": ("take", (points.repeat(1, 1, 2).unflatten(2, [3, 2]), index)),
        "blend": blend_call(points)[:2],
        "blend apart": blend_call(points, 3, shared=False, normalize=False)[:2],
        "blend steep": blend_call(points, 9, steep=True)[:2],
        "waves": ("waves", (points, None, *waves)),
    }


NAMES = list(calls(torch.zeros(1, 1, 3)))


def gradients_of(name, args, learning=None):
    """Those of a random projection of the results, in the `learning` arguments, or else in all that are floats."""
    floats = [place for place, arg in enumerate(args) if torch.is_tensor(arg) and arg.is_floating_point()]
    learning = floats if learning is None else floats[learning]
    args = [arg.detach().requires_grad_() if place in learning else arg for place, arg in enumerate(args)]
    results = getattr(primitives, name)(*args)
    results = [result for result in (results if isinstance(results, tuple) else [results]) if result is not None]
    loss = sum((result * numbers(*result.shape)).sum() for result in results)
    return torch.autograd.grad(loss, [args[place] for place in learning]) if learning else ()


def assert_like_the_definition(name, args, tolerance, learning=None):
    got = gradients_of(name, args, learning)
    with pm.unfused():
        want = gradients_of(name, args, learning)
    for mine, theirs in zip(got, want, strict=True):
        torch.testing.assert_close(mine, theirs, rtol=0, atol=tolerance * max(1, float(theirs.abs().max())))


@pytest.fixture
def no_definitions(monkeypatch):
    monkeypatch.delattr(gradients, "_by_definition")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-10)])
@pytest.mark.parametrize("case", NAMES)
def test_an_adjoint_gives_the_gradients_of_its_definition(case, dtype, tolerance, no_definitions):
    for count in (1, 17, 601):
        name, args = calls(torch.from_numpy(3 * blobs(3, count, dtype=dtype) + 5))[case]
        for learning in (None, slice(1), slice(1, None)):
            assert_like_the_definition(name, args, tolerance, learning)


@pytest.mark.parametrize("case", ["sphere", "blend apart"])
def test_points_that_tie_for_the_radius_share_its_gradient(case, no_definitions):
    cube = torch.cartesian_prod(*[torch.tensor([-1.0, 0, 1], dtype=torch.float64)] * 3)
    assert_like_the_definition(*calls(torch.stack([cube, 0 * cube + 2]))[case], 1e-10)


def test_the_thread_count_changes_no_bit_of_a_gradient(two_threads):
    for name, args in calls(torch.from_numpy(blobs(9, 9000))).values():
        torch.set_num_threads(2)
        parallel = gradients_of(name, args)
        torch.set_num_threads(1)
        assert all(map(torch.equal, parallel, gradients_of(name, args)))


PIPELINE = pm.Compose(pm.PointWOLF(), pm.Elastic(), pm.Shear(), pm.Shuffle(), pm.Outliers(2), frame="object")
POINTS = torch.from_numpy(blobs(2, 7, dtype=np.float64))


def test_a_gradient_can_be_differentiated_again():
    def augment(points):
        return PIPELINE(points, seed=1)

    points = POINTS.clone().requires_grad_()
    assert gradgradcheck(augment, points, fast_mode=True)
    plain, deep = (
        torch.autograd.grad(augment(points).sin().sum(), points, create_graph=flag) for flag in (False, True)
    )
    torch.testing.assert_close(plain, deep)


def test_batched_gradients_and_those_of_normals_come_from_the_definitions():
    def augment(points, normals):
        return PIPELINE(pm.Cloud(points, normals), seed=1)[:2]

    fields = POINTS, torch.from_numpy(unit_vectors(POINTS.shape))
    with pm.unfused():
        want = torch.autograd.functional.jacobian(augment, fields)
    for vectorize in (False, True):
        torch.testing.assert_close(torch.autograd.functional.jacobian(augment, fields, vectorize=vectorize), want)


def assert_as_unfused(function):
    with pm.unfused():
        want = function()
    torch.testing.assert_close(function(), want)


@pytest.mark.parametrize("kind", [pm.Translate, pm.Rotate, pm.Normalize, pm.PointWOLF, pm.Elastic, pm.UniformAugmentor])
@pytest.mark.parametrize("deep", [False, True])
def test_a_result_can_be_written_over_its_input(kind, deep):
    def gradient():
        start = torch.cat([POINTS, POINTS.cos()], 2).requires_grad_()
        rows, operator = start * 1, kind()
        rows[..., :3], rows[..., 3:] = operator(pm.Cloud(rows[..., :3], rows[..., 3:]), seed=1)[:2]
        return torch.autograd.grad(rows.sin().sum(), [start, *operator.parameters()], create_graph=deep)

    assert_as_unfused(gradient)


def test_inference_mode_may_make_the_normals_and_run_the_backward_pass():
    def gradient(inferred):
        with torch.inference_mode(inferred):
            normals = POINTS.cos()
        points = POINTS.clone().requires_grad_()
        loss = pm.PointWOLF()(pm.Cloud(points, normals), seed=1).normals.sum()
        with torch.inference_mode():
            loss.backward()
        return points.grad

    assert_as_unfused(lambda: [gradient(False), gradient(True)])


def test_a_sparse_gradient_can_arrive():
    def gradient():
        points, rows = POINTS.clone().requires_grad_(), torch.ones(2, 1, 3, dtype=torch.int64)
        pm.Scale()(points, seed=1).gather(1, rows, sparse_grad=True).sum().backward()
        return points.grad.to_dense()

    assert_as_unfused(gradient)


def test_points_from_inference_mode_can_teach_an_augmentor():
    with torch.inference_mode():
        points = POINTS.clone()
    augmentor = pm.GaussianAugmentor()
    (got,), (want,) = (torch.autograd.grad(augmentor(each, seed=1).sum(), augmentor.mean) for each in (points, POINTS))
    torch.testing.assert_close(got, want)


def test_a_gradient_does_not_share_memory_with_the_one_that_was_given():
    points, given = POINTS.clone().requires_grad_(), torch.ones_like(POINTS)
    for _ in range(2):
        pm.Translate()(points).backward(given)
    assert given.eq(1).all() and points.grad.eq(2).all()
