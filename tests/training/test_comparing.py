"""`compare`, its shipped plans, and `evaluate --robustness`."""

import json
import statistics

import numpy as np
import pytest

import pointmorph as pm
from examples.augtune_loop import Classifier
from pointmorph.training import trainer
from pointmorph.training.comparison.plan import make_plan
from pointmorph.training.comparison.plans import PLANS
from pointmorph.training.comparison.report import table
from pointmorph.training.config import make_config
from pointmorph.training.data import task
from pointmorph.training.data.dataset import Split
from pointmorph.training.data.task import load_task
from pointmorph.training.robustness import DGCNN, corruption_errors, robustness_scores
from tests.clouds import blobs
from tests.processes import run
from tests.training.runs import SMALL, one_thread, train, write_two_classes

pytestmark = pytest.mark.usefixtures("without_gpu")
QUICK = SMALL | {"epochs": 1, "points": 16}


def test_a_comparison_resumes_and_its_table_holds_the_runs_own_scores(tmp_path, monkeypatch):
    entries, out = {"plain": "none", "mixed": pm.load("wolfmix")}, tmp_path / "out"
    run_epoch, epochs = trainer.Trainer.run_epoch, []

    def interrupted(self, epoch, progress):
        epochs.append(self.config.seed)
        if len(epochs) == 3:
            raise KeyboardInterrupt
        return run_epoch(self, epoch, progress)

    monkeypatch.setattr(trainer.Trainer, "run_epoch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pm.compare(out, entries, seeds=2, robustness=True, quiet=True, **QUICK)
    scores = pm.compare(out, entries, seeds=2, robustness=True, quiet=True, **QUICK)
    assert epochs == [1, 1, 2, 2, 2]

    alone = [100 * train(tmp_path / str(seed), **QUICK, pipeline="wolfmix", seed=seed)["accuracy"] for seed in (1, 2)]
    cell = f"| mixed | 2 | {statistics.mean(alone):.1f} ± {statistics.stdev(alone):.1f} |"
    assert cell in (out / "comparison.md").read_text() and (out / "comparison.png").stat().st_size > 5000
    assert statistics.mean(one["mce"] for one in scores["plain"]) == pytest.approx(1)
    assert json.loads((out / "comparison.json").read_text())["entries"] == scores
    with pytest.raises(ValueError, match=r"cannot resume .* with epochs=2"):
        pm.compare(out, ["conventional"], quiet=True, **QUICK | {"epochs": 2})
    more = pm.compare(out, ["conventional"], seeds=1, quiet=True, **QUICK)
    assert list(more) == ["plain", "mixed", "conventional"] and more["mixed"] == scores["mixed"]


def test_a_comparison_of_ones_own_module_notices_changed_data_and_weights(tmp_path):
    def write(seed):
        for n in range(10):
            (tmp_path / "data" / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
            np.save(tmp_path / "data" / "ab"[n % 2] / f"{n}.npy", blobs(1, 9 + seed, n + seed)[0])

    def compare():
        own = {"data": tmp_path / "data", "up": "y", "model": lambda: Classifier(2), "seeds": 1, "quiet": True}
        return pm.compare(tmp_path / "out", {"learned": tmp_path / "learned.yaml"}, **QUICK | own)

    write_two_classes(tmp_path / "data", 10)
    pm.save(pm.Compose(pm.GaussianAugmentor()), tmp_path / "learned.yaml")
    assert compare() == compare()
    changed = pm.Compose(pm.GaussianAugmentor())
    changed.steps[0].mean.data += 1
    pm.save(changed, tmp_path / "learned.yaml")
    with pytest.raises(ValueError, match="pipeline's weights changed"):
        compare()
    write_two_classes(tmp_path / "data", 10, seed=1)
    with pytest.raises(ValueError, match="checksum of the data"):
        compare()


def test_a_comparison_loads_its_data_once_and_scores_as_evaluate_does(tmp_path, monkeypatch):
    load, loads = task.load_dataset, []
    monkeypatch.setattr(task, "load_dataset", lambda *args: loads.append(args) or load(*args))
    shared = QUICK | {"pose": {"std_degrees": 20}, "mismatch": {"degrees": 30}, "pipeline": pm.Compose(pm.Jitter())}
    (scores,) = pm.compare(tmp_path, ["none", "fixed"], seeds=1, robustness=True, quiet=True, **shared)["fixed"]
    assert len(loads) == 1 and isinstance(pm.load(tmp_path / "runs/fixed-seed1").steps[0], pm.Jitter)
    alone = pm.evaluate(tmp_path / "runs/fixed-seed1", robustness=True)
    assert all(scores[key] == alone[key] for key in ("loss", "corruptions", "transforms"))


def test_a_baseline_may_be_a_module_of_ones_own(tmp_path):
    model = Classifier(6)
    for name, own in {"built-in": {}, "first": {"model": Classifier(6)}, "second": {"model": Classifier(6)}}.items():
        train(tmp_path / name, **QUICK | own)
    for name in ("built-in", "second"):
        assert pm.evaluate(tmp_path / name, model=model, baseline=tmp_path / "first")["mce"] > 0
    assert model.head[0].weight.equal(pm.load_model(tmp_path / "second", Classifier(6)).head[0].weight)


def test_what_an_entry_inherits():
    changes = {"config": "augtune-scanobjectnn", "settings": {"data": "shapes"}}
    configs = make_plan(None, {"none": None, "conventional": None, "learned": None}, changes).configs().values()
    want = [("none", None), ("fixed", "conventional"), ("learned", "pointwolf-scanobjectnn")]
    assert [(config.method, config.pipeline) for config in configs] == want


@pytest.mark.slow
def test_the_commands(tmp_path):
    flags = [text for key, value in QUICK.items() for text in ("--set", f"{key}={value}")]
    printed = run(
        "compare", "none", "learned:conventional", "--out", tmp_path, "--seeds", "1", *flags, env=one_thread()
    )
    assert "| learned:conventional | 1 |" in printed.stdout, printed.stderr
    plain, learned = (tmp_path / "runs" / f"{name}-seed1" for name in ("none", "learned-conventional"))
    got = json.loads(run("evaluate", learned, "--robustness", "--baseline", plain, env=one_thread()).stdout)
    own = pm.evaluate(plain, robustness=True)
    assert own["mce"] is None and own["baseline"] is None  # the published figures are for other classes
    errors = [[1 - np.mean(levels) for levels in one["corruptions"].values()] for one in (got, own)]
    assert got["baseline"] == str(plain) and got["mce"] == pytest.approx(np.divide(*errors).mean())
    assert list(got["transforms"]) == ["rotate_x", "rotate_y", "rotate_z", "scale_0.6", "scale_2.0"]


def test_a_baseline_needs_the_same_classes(tmp_path):
    train(tmp_path / "all", **QUICK)
    train(tmp_path / "some", **QUICK, classes=load_task(make_config(QUICK)).classes[:2])
    with pytest.raises(ValueError, match="differs from the run in its classes"):
        pm.evaluate(tmp_path / "all", baseline=tmp_path / "some")


def test_corrupted_clouds_have_the_benchmarks_counts():
    test = Split(blobs(5, 1024), np.zeros(5, np.int64), np.zeros((5, 1024), np.int64))
    counts = robustness_scores(lambda split: (split.points.shape[1] + split.parts.shape[1]) / 2, test, "y")[
        "corruptions"
    ]
    assert counts["drop_global"] == [768, 640, 512, 384, 256] and counts["drop_local"] == [924, 824, 724, 624, 524]
    assert counts["add_global"] == [1034, 1044, 1054, 1064, 1074] and counts["jitter"] == [1024] * 5


def test_mce_by_hand():
    halved = {kind: [1, levels[0]] for kind, levels in DGCNN.items()}
    assert corruption_errors(halved, DGCNN)["mce"] == pytest.approx(0.5)
    assert corruption_errors(halved, DGCNN | {"scale": [1.0]})["mce"] is None


def test_unaligned_poses_turn_every_split_and_evaluate_alike(tmp_path):
    pose = {"degrees": 60, "std_degrees": 10}
    plain, posed = (load_task(make_config(QUICK | change)) for change in ({}, {"pose": pose}))
    for name in ("train", "test"):
        (x, _, z), (u, _, w) = (getattr(made, name).points.T for made in (plain, posed))
        degrees = np.degrees(np.arctan2((u * z - w * x).sum(0), (u * x + w * z).sum(0)))
        assert (degrees.mean(), degrees.std()) == pytest.approx((60, 10), abs=4)
    assert train(tmp_path, **QUICK, pose=pose) == pm.evaluate(tmp_path)


@pytest.mark.parametrize(
    ("entries", "options", "message"),
    [
        ([], {}, "nothing to compare"),
        ({"long": {"epochs": 9}}, {}, "'long' sets 'epochs', but all entries share"),
        (["none", "conventionl"], {}, "did you mean 'conventional'"),
        (["adapc:conventional"], {}, "takes no pipeline"),
        ({"A b": "none", "a-B": "none"}, {}, "need names that differ"),
        (["none"], {"baseline": "nome"}, "did you mean 'none'"),
        ({"grid": {"augtune": {"estimator": "grid"}}}, {}, "need `method: augtune`"),
        ({"a": "none", "b": {"method": "augtune", "pipeline": pm.Compose(pm.Flip())}}, {}, "b: AugTune cannot blend"),
        (["none"], {"pose": {"degrees": 5}}, "'pose.std_degrees' is required"),
        (["none"], {"seed": 3}, "`seeds` says how many"),
        ([], {"plan": "adapc-pose"}, "did you mean 'adapc-poses'"),
    ],
)
def test_a_bad_plan_is_refused_before_any_training(entries, options, message, tmp_path):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        pm.compare(tmp_path / "out", entries, **options, **QUICK)
    assert not (tmp_path / "out").exists()


def test_names_stay_text_in_the_table():
    assert r"| a\|b \<i\> c | 1 | 50.0 |" in table({"a|b <i>\nc": [{"accuracy": 0.5}]}, "a")


@pytest.mark.slow
@pytest.mark.parametrize("plan", PLANS.names())
def test_every_entry_of_a_shipped_plan_trains(plan, tmp_path):
    small = QUICK | {"per_class": 20, "batch_size": 6}
    scores = pm.compare(tmp_path, plan=plan, seeds=1, robustness=False, quiet=True, **small)
    assert list(scores) == list(make_plan(plan, (), {}).entries)
    assert len({run["loss"] for (run,) in scores.values()}) == len(scores) > 1  # no two entries are the same run
