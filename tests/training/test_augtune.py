"""AugTune: alpha in cases worked by hand, what it refuses, and its exports."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import pointmorph as pm
from pointmorph.engine.shapes import make_shapes
from pointmorph.training.backbones import make_backbone
from tests.cases import Twist
from tests.clouds import assert_same_points, blobs, radius
from tests.cuda_operators import off_cuda


class ReadsX(nn.Module):
    """Gives class 0 the probability x ** power, for the first point or for each."""

    def __init__(self, power=1):
        super().__init__()
        self.power = power

    def forward(self, points, category=None):
        chance = points[..., 0].double() ** self.power
        logits = torch.stack([chance, 1 - chance], 2).log()
        return logits[:, 0] if category is None else logits


def tune(before, after, power=1, **options):
    """alpha and the resulting x, when the augmentation moves x from `before` to `after`."""
    tuner = pm.AugTune(pm.Translate((after - before,) * 2), ReadsX(power), **options)
    cloud, extras = tuner.with_extras(pm.Cloud(np.full((1, 1, 3), before), target=np.array([0])), seed=0)
    return extras["alpha"].item(), cloud.points[0, 0, 0]


@pytest.mark.parametrize(
    ("before", "after", "difficulty", "alpha"),
    [
        (0.8, 0.4, 0.1, 0.8),  # (0.72 - 0.4) / (0.8 - 0.4)
        (0.8, 0.4, 0.25, 0.5),
        (0.8, 0.4, 0.0, 1.0),
        (0.8, 0.4, 1.0, 0.0),
        (0.8, 0.75, 0.1, 0.0),  # hardly harder
        (0.5, 0.9, 0.1, 0.0),  # easier
        (0.5, 0.5, 0.1, 0.0),
        (0.0, 0.0, 0.1, 0.0),
        (2e-30, 1e-30, 0.1, 0.8),
    ],
)
@pytest.mark.parametrize("estimator", ["linear", "grid", "gradient"])
def test_alpha_weights_the_original(before, after, difficulty, alpha, estimator):
    got = tune(before, after, difficulty=difficulty, estimator=estimator)
    assert got == pytest.approx((alpha, alpha * before + (1 - alpha) * after), abs=1e-6)


def test_the_estimators_differ_where_confidence_is_curved():
    # c = x ** 3 falls from 0.729 to 0.001. Half of 0.729 is reached at x = 0.7143, which is alpha = 0.768.
    alphas = [tune(0.9, 0.1, 3, difficulty=0.5, estimator=name)[0] for name in ("linear", "grid", "gradient")]
    assert alphas == pytest.approx([0.3635 / 0.728, 0.8, 0.768], abs=0.005)


def test_segmentation_uses_the_mean_probability_of_the_true_parts():
    tuner = pm.AugTune(pm.Scale(0.5, 0.5), ReadsX(), segmentation=True)
    cloud = pm.Cloud(
        np.array([[[0.8, 0, 0], [0.2, 0, 0], [0.9, 0, 0]]]), labels=np.array([[0, 1, -1]]), target=np.array([0])
    )
    # (0.8 + 0.8) / 2 falls to (0.4 + 0.9) / 2, and the aim is 0.72.
    assert tuner.with_extras(cloud)[1]["alpha"].item() == pytest.approx(0.07 / 0.15, abs=1e-6)


@pytest.mark.parametrize("frame", ["world", "object"])
@pytest.mark.parametrize("normalize", [False, True])
def test_the_classifier_sees_the_callers_coordinates_unless_told(frame, normalize):
    model, seen, cloud = opinionated("pointnet-small").double(), [], shapes(2, 9)
    model.register_forward_pre_hook(lambda _, args: seen.append(args[0][:2]))
    pm.AugTune(pm.Compose(pm.Scale(), frame=frame), model, normalize=normalize)(cloud)
    assert_same_points(seen[0], pm.Normalize()(cloud.points) if normalize else cloud.points)


def test_a_scripted_classifier_is_left_untouched_too():
    model = torch.jit.script(opinionated("pointnet"))
    before = copy.deepcopy(model.state_dict())
    pm.AugTune(pm.PointWOLF(), model)(shapes(2, 16))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def shapes(count, points):
    made = make_shapes(count, points)
    return pm.Cloud(made.points * 3 + 1, labels=made.parts, target=made.kinds)


def opinionated(name, parts=None):
    """A backbone that has learned just enough for alpha to vary."""
    torch.manual_seed(0)
    model = make_backbone(name, 6, parts)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d):
            module.momentum = 1.0
    points, _, labels, kinds = map(torch.from_numpy, make_shapes(6, 64))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3 if name == "pointnet-small" else 1e-4)
    for _ in range(30 if name == "pointnet-small" else 2):
        nn.functional.cross_entropy(model(points, kinds).movedim(-1, 1), labels if parts else kinds).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def test_only_the_marked_steps_are_tuned_and_the_blend_is_normalised_again():
    preset, model, cloud = pm.load("pointwolf-modelnet40"), opinionated("pointnet-small"), shapes(12, 100)
    assert_same_points(pm.AugTune(preset, model, difficulty=1)(cloud, 7).points, preset(cloud.points, 7))
    out, extras = pm.AugTune(preset, model, difficulty=0, normalize=True).with_extras(cloud, 7)
    rest = pm.Compose(pm.Translate(0), *preset.steps[1:], frame="object")(cloud.points, 7)
    assert (extras["alpha"] == 1).any()
    assert_same_points(out.points[extras["alpha"] == 1], rest[extras["alpha"] == 1])
    out, extras = pm.AugTune(pm.PointWOLF(), model, difficulty=0.2, normalize=True).with_extras(cloud, 7)
    assert ((extras["alpha"] > 0.2) & (extras["alpha"] < 0.8)).any()
    np.testing.assert_allclose(radius(out.points), radius(cloud.points), rtol=1e-5)


@pytest.mark.parametrize("estimator", ["linear", "grid", "gradient"])
def test_scoring_leaves_the_classifier_untouched(estimator):
    model, cloud = opinionated("pointnet"), shapes(2, 16)
    before, tuner = copy.deepcopy(model.state_dict()), pm.AugTune(pm.PointWOLF(), model, estimator=estimator)
    np.testing.assert_array_equal(tuner(cloud, 1).points, tuner(cloud, 1).points)  # no live dropout
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(module.training for module in model.modules()) and all(w.grad is None for w in model.parameters())


@pytest.mark.parametrize(
    "step",
    [pm.Flip(), pm.Shuffle(), pm.Crop(), pm.Outliers(), pm.Rotate(), pm.PointWOLF(degrees=90), Twist()],
    ids=lambda step: type(step).__name__,
)
def test_what_cannot_be_blended_is_refused_by_name(step):
    with pytest.raises(ValueError, match=f"cannot blend {type(step).__name__}"):
        pm.AugTune(pm.Compose(pm.Scale(), pm.OneOf(step)), ReadsX())
    assert pm.AugTune(pm.Compose(pm.load("conventional"), step, tuned=1), ReadsX()).tuned == 1


def test_bad_calls_name_their_cause(tmp_path):
    tuner = pm.AugTune(pm.Scale(), opinionated("pointnet-small"), estimator="gradient")
    with pytest.raises(ValueError, match="needs a Cloud with integer `target`"):
        tuner(blobs(2, 5))
    with pytest.raises(ValueError, match="target must be from 0 to 5"):
        tuner(pm.Cloud(blobs(2, 5), target=np.array([0, 6])))
    with pytest.raises(ValueError, match="nested pipeline"):
        pm.AugTune(pm.Compose(pm.load("pointwolf-modelnet40")), ReadsX())
    with pytest.raises(ValueError, match="wraps a whole pipeline"):
        pm.Compose(tuner)
    with pytest.raises(ValueError, match="normals"):
        tuner(pm.Cloud(blobs(2, 5), blobs(2, 5), target=np.arange(2)))
    with pytest.raises(ValueError, match="does not export"):
        pm.export_graph(tuner, tmp_path / "g.pt")


def export_cases():
    quick = [
        ("pointnet-small", None, "grid", "pt2"),
        ("pointnet-small", 3, "linear", "pt"),
        ("dgcnn", None, "linear", "onnx"),
    ]
    every = [
        (name, None, estimator, suffix)
        for name in ("pointnet", "pointnet++", "dgcnn")
        for estimator in ("linear", "grid")
        for suffix in ("onnx", "pt")
    ]
    every += [
        (name, 3, "linear", suffix) for name, suffix in [("pointnet", "pt"), ("pointnet++", "onnx"), ("dgcnn", "pt2")]
    ]
    return quick + [pytest.param(*case, marks=pytest.mark.slow) for case in every if case not in quick]


@pytest.mark.parametrize(("name", "parts", "estimator", "suffix"), export_cases())
def test_exports_take_target_and_give_alpha(name, parts, estimator, suffix, tmp_path):
    model, cloud, seeds = opinionated(name, parts), shapes(12, 150), np.arange(12)
    options = {"difficulty": 0.01, "segmentation": bool(parts), "normalize": True}
    preset = pm.load("pointwolf-modelnet40")
    eased = np.argsort(-pm.AugTune(preset, model, **options).with_extras(cloud, seeds)[1]["alpha"], kind="stable")[:3]
    cloud = pm.Cloud(cloud.points[eased], labels=cloud.labels[eased], target=cloud.target[eased])
    tuner = pm.AugTune(preset, model, estimator=estimator, **options)
    graph = pm.load_graph(pm.export_graph(tuner, tmp_path / f"g.{suffix}"), threads=1)
    inputs = {"points": cloud.points, "seed": seeds[eased], "target": cloud.target}
    inputs |= {"labels": cloud.labels} if parts else {}
    got, (want, extras) = graph.run(inputs), tuner.with_extras(cloud, inputs["seed"])
    assert extras["alpha"].max() > 0
    tolerance = 1e-2 if name == "dgcnn" else 1e-3  # near-ties among its learned features fall either way
    np.testing.assert_allclose(got["alpha"], extras["alpha"], atol=tolerance)
    assert_same_points(got["points_out"], want.points, tolerance)
    with pytest.raises(ValueError, match="target must be from 0 to 5"):
        graph.run(inputs | {"target": cloud.target + 6})
    if suffix == "onnx":
        assert off_cuda(tmp_path / "g.onnx") == set()
