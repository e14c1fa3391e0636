"""Learned ranges, PointAugment, and mixers in the loop."""

import numpy as np
import pytest
import torch
from torch import nn

import pointmorph as pm
from pointmorph.training.backbones.base import pooled_linear
from pointmorph.training.config import make_config
from pointmorph.training.data.task import load_task
from pointmorph.training.outer.influence import _DECAY, Influence
from pointmorph.training.pointaugment import AugmentorNetwork, augmentor_loss
from pointmorph.training.trainer import Trainer
from tests.clouds import assert_same_points, blobs
from tests.training.runs import SMALL, history, train

pytestmark = pytest.mark.usefixtures("without_gpu")
CPU = torch.device("cpu")


def trainer_for(**settings):
    config = make_config(SMALL | settings)
    return Trainer(config, load_task(config), CPU)


def test_the_solve_finds_the_inverse_hessian_times_the_gap():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3, 3, bias=False)).double()
    train, validation = (pm.Cloud(torch.randn(40, 1, 3).double(), target=torch.randint(3, [40])) for _ in range(2))

    def loss(cloud):
        return lambda weight: nn.functional.cross_entropy(cloud.points[:, 0] @ weight.view(3, 3).t(), cloud.target)

    weight = model[1].weight.detach().flatten()
    hessian = torch.autograd.functional.hessian(loss(train), weight)  # a linear model's is its Gauss-Newton matrix
    gap = torch.func.grad(loss(validation))(weight) - torch.func.grad(loss(train))(weight)
    want = torch.linalg.pinv(hessian, rtol=1e-8) @ gap
    influence = Influence(model, 0.0, 25 * _DECAY)
    for _ in range(300):
        influence(train, validation, train)
    got = influence.gap["model.1.weight"]
    assert (got - got.mean(0) - want.view(3, 3)).norm() < 0.1 * want.norm()  # softmax ignores what all classes share


def test_the_search_widens_what_validation_needs_and_narrows_what_harms(tmp_path):
    start = pm.Compose(pm.Rotate((-10, 10)), pm.Translate(0.6), frame="object")
    settings = {"per_class": 40, "points": 48, "epochs": 16, "batch_size": 24, "learning_rate": 0.005}
    out = tmp_path / "run"
    learned = {"search": 2, "every": 1, "reach": 1}
    train(out, method="learned", pipeline=start, mismatch={"degrees": 35}, learned=learned, **settings)
    turn, shift = (step.options() for step in pm.load(out).steps)
    assert turn["degrees"][1] > 20 and -turn["degrees"][0] < turn["degrees"][1] / 2 and shift["distance"] < 0.4
    assert history(out / "search")[-1]["ranges"]["1.Translate.distance"] == shift["distance"]

    written, points = pm.load(out / "pipeline.yaml"), blobs(4, 30)
    assert written.takes_arrays() and (out / "learned.png").exists()
    np.testing.assert_array_equal(written(points, seed=1), pm.load(out)(points, seed=1))
    assert_same_points(pm.load_graph(pm.export_graph(out, tmp_path / "a.pt"))(points, seed=1), written(points, seed=1))


def test_the_search_never_trains_on_its_validation_shapes():
    made = trainer_for(method="learned", task="segmentation")
    aside = {cloud.tobytes() for cloud in made.method.validation.shapes.points}
    for epoch in range(3):
        assert aside.isdisjoint(cloud.tobytes() for cloud in made.task.train.points[made.begin_epoch(epoch)[0]])
    assert made.run_epoch(0, lambda _: None)["ranges"]["0.PointWOLF.bandwidth"] != 0.3


def test_a_pipeline_with_nothing_to_learn_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ValueError, match="no range to learn"):
        train(tmp_path / "run", method="learned", pipeline=pm.Compose(pm.Flip()))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_mixers_train_on_soft_labels_or_on_mixed_parts(task):
    mixer = {"version": 1, "steps": [{"PointCutMix": {"alpha": 50}}]}
    made = trainer_for(task=task, pipeline=mixer)
    clean, mixed, seeds = next(made.batches(*made.begin_epoch(0)))
    if task == "segmentation":
        assert torch.equal(mixed.target, clean.target) and not torch.equal(mixed.labels, clean.labels)
    else:
        own = mixed.target.gather(1, clean.target[:, None])
        assert own.min() > 0.3 and own.median() < 0.7 and torch.allclose(mixed.target.sum(1), torch.ones(12))
        want = -(made.model(mixed.points).log_softmax(1) * mixed.target).sum(1).mean()
        assert made.step(clean, mixed, seeds).item() == pytest.approx(want.item(), rel=1e-5)


@pytest.mark.parametrize("task", ["classification", "segmentation"])
@pytest.mark.parametrize("method", ["augtune", "learned"])
def test_mixers_train_under_other_methods_and_export(method, task, tmp_path):
    train(tmp_path / "run", method=method, task=task, pipeline="wolfmix", epochs=1)
    pipeline, parts = pm.load(tmp_path / "run"), np.zeros((8, 32), np.int64) if task == "segmentation" else None
    assert pipeline.mixes
    if method == "augtune":
        cloud = pm.Cloud(blobs(8, 32), labels=parts, target=np.arange(8) % 6)
        want, graph = pipeline(cloud, 3), pm.load_graph(pm.export_graph(pipeline, tmp_path / "a.pt"))
        given = {name: field for name, field in cloud._asdict().items() if field is not None}
        got = graph.run(given | {"seed": pm.seeds(3, 8)})["target_out"]
        with pytest.raises(TypeError, match="points alone"):
            graph(cloud)
        assert want.target.shape == ((8, 6) if parts is None else (8,))
        np.testing.assert_allclose(got, want.target, atol=1e-6)


def test_overwriting_spares_a_pipeline_that_is_in_use_or_not_the_runs(tmp_path):
    train(tmp_path, method="learned", epochs=1)
    with pytest.raises(ValueError, match="its own pipeline"):
        train(tmp_path, pipeline=tmp_path / "pipeline.yaml", overwrite=True)
    train(tmp_path, epochs=1, overwrite=True)
    assert not (tmp_path / "pipeline.yaml").exists()
    pm.save(pm.load("conventional"), tmp_path / "pipeline.yaml")
    train(tmp_path, epochs=1, overwrite=True)
    assert (tmp_path / "pipeline.yaml").exists()


def test_pointaugments_network_starts_as_the_identity_and_turns_rigidly():
    torch.manual_seed(0)
    network, points = AugmentorNetwork(16), torch.from_numpy(blobs(40, 20))
    torch.testing.assert_close(network(points), points)
    nn.init.normal_(network.turn[-1].weight)
    turned = network(points).detach()
    torch.testing.assert_close(turned @ turned.mT, points @ points.mT, atol=1e-4, rtol=1e-4)
    assert 10 < ((turned - points).abs().amax([1, 2]) > 1e-3).sum() < 30


def test_pointaugments_loss_by_hand():
    augmented, original, confidence = torch.tensor([[2.0], [0.5], [0.6]])
    want = 2 + abs(1 - np.exp(2 - 1.2 * np.exp(0.6) * 0.5))
    assert augmentor_loss(augmented, original, confidence).item() == pytest.approx(want)


def test_pointaugment_learns_to_move_points_and_leaves_no_pipeline(tmp_path):
    train(tmp_path, method="pointaugment", pointaugment={"width": 16})
    first, *_, last = (record["displacement"] for record in history(tmp_path))
    assert last > first > 0
    with pytest.raises(ValueError, match="no pipeline to reuse"):
        pm.load(tmp_path)


def test_pooling_through_the_winners_has_the_dense_values_and_gradients():
    linear, values = nn.Linear(5, 7).double(), torch.randn(3, 11, 5, dtype=torch.float64, requires_grad=True)
    results = []
    for pooled in (pooled_linear(linear, values), linear(values).amax(1)):
        results.append([pooled, *torch.autograd.grad(pooled.square().sum(), [values, *linear.parameters()])])
    torch.testing.assert_close(*results)
