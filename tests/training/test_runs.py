"""Whole runs: their files, resuming, several processes, and what they end in."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pointmorph as pm
from examples.augtune_loop import Classifier
from pointmorph.training import folder, trainer
from pointmorph.training.config import make_config, read_settings
from pointmorph.training.data.task import load_task
from pointmorph.training.metrics import part_scores
from pointmorph.training.recipes import recipe_names
from tests.clouds import assert_same_points, blobs
from tests.processes import run
from tests.training.runs import SMALL, history, one_thread, train, write_two_classes

pytestmark = pytest.mark.usefixtures("without_gpu")
FLAGS = [text for key, value in SMALL.items() for text in (f"--{key.replace('_', '-')}", str(value))]
KILLER = """
import os, signal
from pointmorph.training.trainer import Trainer

run_epoch = Trainer.run_epoch
Trainer.run_epoch = lambda self, epoch, bar: os.kill(os.getpid(), signal.SIGKILL) if epoch else run_epoch(self, 0, bar)
"""
METHODS = {
    "none": {"method": "none", "optimizer": "sgd"},
    "fixed-parts": {"method": "fixed", "task": "segmentation", "pipeline": "conventional"},
    "augtune": {"method": "augtune", "amp": True},
    "matching": {"method": "adapc", "adapc": {"search": 0.7, "retrain": False}},
    "neural": {
        "method": "adapc",
        "consistency": 10,
        "adapc": {"augmentor": "neural", "search": 1, "retrain": False, "regularizer": 1},
    },
    "exact-parts": {
        "method": "adapc",
        "task": "segmentation",
        "adapc": {"augmentor": "uniform", "hypergradient": "exact"},
    },
    "fraction": {"method": "adapc", "adapc": {"search_fraction": 0.5, "search": 0.7}},
    "learned": {"method": "learned", "pipeline": "wolfmix", "learned": {"search": 1, "every": 1}},
    "pointaugment": {"method": "pointaugment", "pointaugment": {"width": 16}},
}


def assert_same_run(one, other, **tolerance):
    for name in ("checkpoint.safetensors", "weights.safetensors"):
        torch.testing.assert_close(load_file(one / name), load_file(other / name), **{"rtol": 0, "atol": 0} | tolerance)
    assert [record["epoch"] for record in history(one)] == [record["epoch"] for record in history(other)]


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_a_run_that_is_interrupted_at_each_write_resumes_to_the_same_weights(name, tmp_path, monkeypatch):
    want, write, seen = train(tmp_path / "whole", **METHODS[name]), folder.write_tensors, set()

    def write_unless_new(path, record, groups):
        if (key := (path, record.get("epoch", len(record.get("history", ()))))) not in seen:
            seen.add(key)
            raise KeyboardInterrupt
        write(path, record, groups)

    monkeypatch.setattr(folder, "write_tensors", write_unless_new)
    got = None
    while got is None:
        try:
            got = train(tmp_path / "broken", resume=True, **METHODS[name])
        except KeyboardInterrupt:
            continue
    assert len(seen) >= 4 and got == want == pm.evaluate(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_a_killed_process_resumes_to_the_same_weights(tmp_path):
    settings = {"model": "dgcnn", "method": "augtune", "points": 8, "per_class": 4, "epochs": 2}
    flags = [*FLAGS, *(text for key, value in settings.items() for text in ("--set", f"{key}={value}"))]
    (tmp_path / "killer.py").write_text(KILLER)
    killed = run("train", "--out", "killed", *flags, "--import", "killer", cwd=tmp_path, env=one_thread())
    assert killed.returncode == -signal.SIGKILL and len(history(tmp_path / "killed")) == 1, killed.stderr
    resumed = run("train", "--out", tmp_path / "killed", "--resume", env=one_thread())
    assert json.loads(resumed.stdout) == train(tmp_path / "whole", **settings)
    assert_same_run(tmp_path / "whole", tmp_path / "killed")
    assert run("evaluate", tmp_path / "killed", env=one_thread()).stdout == resumed.stdout


@pytest.mark.parametrize("hypergradient", ["matching", "exact"])
def test_two_ranks_give_what_one_process_gives(hypergradient, tmp_path, loopback):
    launch = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2 -m pointmorph"
    flags = f"--method adapc --set adapc.hypergradient={hypergradient} --set optimizer=sgd"
    command = [sys.executable, *launch.split(), "train", "--out", tmp_path / "two", *FLAGS, *flags.split()]
    subprocess.run(command, check=True, timeout=600, env=one_thread())
    train(tmp_path / "one", method="adapc", optimizer="sgd", adapc={"hypergradient": hypergradient})
    assert_same_run(tmp_path / "one" / "search", tmp_path / "two" / "search", rtol=1e-2, atol=2e-4)
    assert load_file(tmp_path / "two" / "weights.safetensors")["pipeline.steps.0.mean"].abs().max() > 1e-3
    assert_same_run(tmp_path / "one", tmp_path / "two", rtol=1e-2, atol=2e-4)


def test_adapc_finds_a_hidden_pose_and_the_run_loads_saves_and_exports(tmp_path):
    out = tmp_path / "run"
    sizes = {"per_class": None, "points": 96, "epochs": 16, "batch_size": 24}
    results = train(out, method="adapc", mismatch={"degrees": -40}, adapc={"search": 0.7}, **sizes)
    records, angle = history(out), history(out / "search")[-1]["learned"]["angle"]["mean"]
    assert np.degrees(angle) == pytest.approx(-40, abs=8) and results["accuracy"] > 0.9
    assert records[results["epoch"] - 1]["holdout"]["accuracy"] == max(r["holdout"]["accuracy"] for r in records)
    events = EventAccumulator(str(out / "tensorboard")).Reload().Scalars("holdout/accuracy")
    assert [event.value for event in events] == pytest.approx([record["holdout"]["accuracy"] for record in records])
    assert {path.name for path in out.glob("*.png")} == {"curves.png", "learned.png"}

    points = blobs(200, 20) * 10 + 100
    want = pm.load(out)(points, seed=7)
    pm.save(pm.load(out), tmp_path / "learned.yaml")
    np.testing.assert_array_equal(pm.load(tmp_path / "learned.yaml")(points, seed=7), want)
    assert run("export", out, tmp_path / "learned.pt").returncode == 0
    assert_same_points(pm.load_graph(tmp_path / "learned.pt")(points, seed=7), want)
    (x, _, z), (u, _, w) = ((cloud - cloud.mean(1, keepdims=True)).T for cloud in (points, want))
    assert np.degrees(np.arctan2((u * z - w * x).sum(), (u * x + w * z).sum())) == pytest.approx(-40, abs=10)


def test_an_augtune_run_loads_with_its_classifier(tmp_path):
    train(tmp_path, method="augtune", task="segmentation")
    assert 0 < history(tmp_path)[-1]["alpha"] < 1 and (tmp_path / "alpha.png").exists()
    graph = pm.load_graph(pm.export_graph(tmp_path, tmp_path / "tuned.pt"))
    assert (list(graph.signature.inputs), "alpha" in graph.signature.outputs) == (
        ["points", "seed", "labels", "target"],
        True,
    )


def test_a_run_of_version_1_keeps_opening():
    stored = Path(__file__).parents[1] / "stored" / "run-v1"
    assert pm.evaluate(stored) == pytest.approx(json.loads((stored / "test.json").read_text()), abs=1e-4)
    assert isinstance(pm.load(stored).steps[0], pm.GaussianAugmentor)


def test_without_retraining_the_augmentor_freezes_after_the_search(tmp_path):
    train(tmp_path, **METHODS["matching"])
    first, second, third = (record["learned"] for record in history(tmp_path))
    assert first != second == third


def test_a_learned_augmentor_follows_another_up_axis_and_drop(tmp_path):
    tall = pm.GaussianAugmentor("S", spread=1e-9)
    tall.mean.data[3] = np.log(2) / 0.2
    pm.save(pm.Compose(tall), tmp_path / "tall.yaml")
    for options, factors in [
        ({}, [1, 2, 1]),
        ({"up": "z"}, [1, 1, 2]),
        ({"up": "x"}, [2, 1, 1]),
        ({"drop": 1}, [1, 1, 1]),
    ]:
        assert pm.load(tmp_path / "tall.yaml", **options)(np.ones((1, 3)))[0].tolist() == pytest.approx(factors)


def test_evaluating_never_scores_a_trained_shape_or_a_part_of_new_data(tmp_path):
    write_two_classes(tmp_path / "data", 20)
    write_two_classes(tmp_path / "new", 6)
    write_two_classes(tmp_path / "validation", 4)
    places = {"data": tmp_path / "data", "validation": tmp_path / "validation"}
    results = train(tmp_path / "run", up="z", pipeline=pm.Compose(pm.Jitter()), **places)
    shutil.rmtree(tmp_path / "validation")  # which testing does not need
    assert results == pm.evaluate(tmp_path / "run")
    assert pm.evaluate(tmp_path / "run", data=tmp_path / "new")["shapes"] == 6
    with pytest.raises(ValueError, match="has y up"):
        pm.evaluate(tmp_path / "run", data=tmp_path / "new", up="y")
    (tmp_path / "new" / "a" / "0.npy").rename(tmp_path / "data" / "a" / "added.npy")
    with pytest.raises(ValueError, match="has changed since training"):
        pm.evaluate(tmp_path / "run")


def test_a_module_of_ones_own(tmp_path):
    results = train(tmp_path, model=Classifier(6), method="adapc", clean_branch=True)
    assert pm.evaluate(tmp_path, model=Classifier(6)) == results
    with pytest.raises(ValueError, match="of your own"):
        pm.evaluate(tmp_path)


class Careless(Classifier):
    def forward(self, points):
        logits = super().forward(points.clone())
        points.zero_()
        return logits


def test_a_model_that_changes_its_input_does_not_change_the_data(tmp_path):
    scores = []
    for kind in (Classifier, Careless):
        torch.manual_seed(0)
        train(tmp_path / kind.__name__, model=kind(6))
        scores.append([record["holdout"] for record in history(tmp_path / kind.__name__)])
    assert scores[0] == scores[1]


def test_the_held_out_shapes_are_never_seen_and_adapcs_split_is_redrawn():
    config = make_config(SMALL | METHODS["matching"])
    made = trainer.Trainer(config, task := load_task(config), torch.device("cpu"))
    splits = []
    for epoch in range(2):
        trained = {cloud.tobytes() for cloud in task.train.points[made.begin_epoch(epoch)[0]]}
        splits.append({cloud.tobytes() for cloud in made.method.validation.shapes.points})
        assert not trained & splits[-1] and not (trained | splits[-1]) & {c.tobytes() for c in task.holdout.points}
    assert splits[0] != splits[1]


def test_a_non_finite_loss_stops_the_run_with_its_last_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "learning_rate", lambda config, epoch: 1e30 if epoch else 1e-3)
    with pytest.raises(FloatingPointError, match="epoch 2"):
        train(tmp_path, method="adapc", adapc={"search": 1, "retrain": False})
    assert len(history(tmp_path)) == pm.evaluate(tmp_path)["epoch"] == 1
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "checkpoint.safetensors").values())


def test_nothing_is_overwritten_unasked(tmp_path):
    train(tmp_path / "run", holdout=0)
    (notes := tmp_path / "run" / "search" / "notes.txt").parent.mkdir()
    notes.write_text("mine")
    with pytest.raises(ValueError, match="its own pipeline"):
        train(tmp_path / "run", overwrite=True, pipeline=tmp_path / "run")
    with pytest.raises(FileExistsError, match="--resume"):
        train(tmp_path / "run")
    with pytest.raises(ValueError, match=r"cannot resume .* with seed=1"):
        train(tmp_path / "run", resume=True, seed=1)
    with pytest.raises(FileNotFoundError):
        train(tmp_path / "run", overwrite=True, data="nowhere")
    with pytest.raises(ValueError, match="needs validation shapes"):
        train(tmp_path / "run", overwrite=True, method="adapc", per_class=1)
    with pytest.raises(FileExistsError, match="not a run's"):
        train(tmp_path, overwrite=True)
    assert pm.evaluate(tmp_path / "run")["epoch"] == 3  # with nothing held out, the last epoch counts
    assert train(tmp_path / "run", overwrite=True, epochs=1)["epoch"] == len(history(tmp_path / "run")) == 1
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("recipe", recipe_names())
def test_the_papers_recipes_run_and_hold_nothing_out(recipe, tmp_path):
    assert read_settings(recipe)["holdout"] == 0
    assert train(tmp_path, config=recipe, epochs=1)["epoch"] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "unknown setting 'epoch': did you mean 'epochs'"),
        ({"adapc": {"regulariser": 1}}, "'adapc.regulariser': did you mean 'regularizer'"),
        ({"model": "pointnet2"}, r"did you mean 'pointnet'"),
        ({"classes": "chair"}, "classes='chair' is not valid: .*'modelnet10', or a valid list"),
        ({"epochs": 0}, "epochs=0 is not valid"),
        ({"method": "adapc", "pipeline": "conventional"}, "takes no pipeline"),
        ({"adapc": {"augmentor": "neural", "hypergradient": "matching"}}, "needs augmentor: gaussian"),
    ],
)
def test_bad_settings_name_their_key(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_gpu_that_is_not_there_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(OSError, match="no cuda:3"):
        train(tmp_path, device="cuda:3")


def test_miou_by_hand():
    logits = torch.eye(4)[torch.tensor([[0, 0, 1, 1]])] + torch.tensor([0, 0, 0, 9.0])  # part 3 is another class's
    accuracy, overlap = part_scores(logits, torch.tensor([[0, 1, 1, 1]]), torch.tensor([[True, True, True, False]]))
    assert (accuracy.item(), overlap.item()) == pytest.approx((3 / 4, (1 / 2 + 2 / 3 + 1) / 3))
