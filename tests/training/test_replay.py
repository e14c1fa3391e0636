"""Replayed steps against eager ones: through a stand-in for the graph on the CPU, and for real on a GPU."""

import random
from functools import partial

import pytest
import torch
import torch.distributed as dist
from torch import nn

from pointmorph import Cloud
from pointmorph.training import trainer
from pointmorph.training.backbones import BACKBONES, make_backbone
from pointmorph.training.config import make_config
from pointmorph.training.data.task import load_task
from pointmorph.training.methods.base import Method
from pointmorph.training.objective import Network, Objective
from pointmorph.training.rehearsal import Rehearsal
from pointmorph.training.replay import CudaRecorder, Replayer
from pointmorph.training.state import flattened
from tests.training.tape import TapeRecorder

SMALL = {"data": "shapes", "points": 16, "per_class": 5, "batch_size": 4, "epochs": 3, "method": "none"}
STEPS = 6  # in an epoch
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Net(nn.Module):
    """Has BatchNorm and dropout. `quirk` changes its pooled features."""

    def __init__(self, quirk=lambda values: values):
        super().__init__()
        self.quirk, self.points = quirk, nn.Linear(3, 16)
        self.head = nn.Sequential(nn.BatchNorm1d(16), nn.Dropout(0.3), nn.Linear(16, 6))

    def forward(self, points):
        return self.head(self.quirk(self.points(points).relu().amax(1)))


def make(recorder, model=Net, device="cpu", **settings):
    """A trainer that replays through `recorder`. With None it has the same optimizer, but stays eager."""
    config = make_config(SMALL | settings)
    torch.manual_seed(0)
    random.seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "recorder_for", lambda _: recorder or TapeRecorder())
        made = trainer.Trainer(config, load_task(config), torch.device(device), model())
    made.replayer = recorder and made.replayer
    return made


def outcome(made, epochs=range(3)):
    losses = [made.run_epoch(epoch, lambda _: None)["loss"] for epoch in epochs]
    return losses[-1], flat(made)


def flat(made):
    return {name: tensor.clone() for name, tensor in flattened(made.state()).items()}


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"optimizer": "sgd", "halve_every": 1},
        {"amp": True},
        {"method": "fixed", "clean_branch": True, "consistency": 0.1, "label_smoothing": 0.2},
        {"model": partial(make_backbone, "pointnet-small", 6, 50), "task": "segmentation"},
        {"model": partial(make_backbone, "pointnet", 6)},
    ],
    ids=["adam", "sgd", "amp", "two branches", "segmentation", "pointnet"],
)
def test_replay_gives_the_eager_weights(settings):
    recorder = TapeRecorder()
    assert_same(outcome(make(recorder, **settings)), outcome(make(None, **settings)))
    assert (recorder.recordings, recorder.replays) == (1, 3 * STEPS - 3)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_the_schedule_acts_on_a_replayed_step(optimizer, monkeypatch):
    monkeypatch.setattr(trainer, "learning_rate", lambda _, epoch: [0.01, 0, 0.01][epoch])
    made = make(TapeRecorder(), optimizer=optimizer)
    first, second, third = (outcome(made, [epoch])[1]["model.points.weight"] for epoch in range(3))
    assert first.equal(second) and not second.equal(third)


def test_a_run_that_is_resumed_ends_as_an_unbroken_one():
    unbroken, resumed = make(TapeRecorder()), make(TapeRecorder())
    checkpoint = outcome(unbroken, [0])[1]
    outcome(resumed, [2])  # so that it has a recording, which loading must void
    resumed.load_state(checkpoint)
    assert_same(outcome(resumed, [1, 2]), outcome(unbroken, [1, 2]))


def test_replay_begins_when_adapcs_search_ends():
    settings = {"method": "adapc", "adapc": {"retrain": False, "search": 0.3, "hypergradient": "finite_difference"}}
    recorder = TapeRecorder()
    assert_same(outcome(make(recorder, **settings)), outcome(make(None, **settings)))
    assert recorder.replays == 2 * STEPS - 3


class Pausing(Method):
    def begin_epoch(self, epoch, rng):
        self.replayable, self.shift = epoch != 1, float(epoch)
        return super().begin_epoch(epoch, rng)

    def augment(self, cloud, seeds):
        return cloud._replace(points=cloud.points + self.shift)


class Softening(Method):
    def begin_epoch(self, epoch, rng):
        self.soft = epoch > 0
        return super().begin_epoch(epoch, rng)

    def prepare(self, cloud, seeds):
        return cloud._replace(target=torch.eye(6)[cloud.target] * 0.7 + 0.05) if self.soft else cloud


@pytest.mark.parametrize("method", [Pausing, Softening])
def test_a_step_that_has_changed_is_recorded_anew(method, monkeypatch):
    monkeypatch.setitem(trainer.METHODS, "none", method)
    recorder = TapeRecorder()
    assert_same(outcome(make(recorder)), outcome(make(None)))
    assert recorder.recordings == 2


def test_a_loss_outlives_the_next_replay():
    replayer = Replayer(TapeRecorder())
    results = [replayer(torch.neg, torch.tensor(float(number))) for number in range(6)]
    assert torch.stack(results).tolist() == [0, -1, -2, -3, -4, -5]


def counting():
    calls = iter(range(1000))
    return Net(lambda values: values + next(calls) / 100)


def averaging():
    def scaled(values):
        net.mean = 0.9 * net.mean + 0.1 * values.detach().mean(0)
        return values * net.mean

    net = Net(scaled)
    net.register_buffer("mean", torch.zeros(16))
    return net


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda: Net(lambda values: values / values.max().item()), "wait for a tensor's values"),
        (lambda: Net(lambda values: values - values[values > 0].mean()), "wait for a tensor's values"),
        (lambda: Net(lambda values: values * 2 if random.random() < 0.1 else values), "Python's or NumPy's generator"),
        (counting, "change from one step to the next"),
        (averaging, "a tensor that each step replaces"),
    ],
)
def test_a_model_that_cannot_be_replayed_runs_eagerly(model, reason):
    recorder = TapeRecorder()
    with pytest.warns(RuntimeWarning, match=reason) as caught:
        result = outcome(make(recorder, model))
    assert_same(result, outcome(make(None, model)))
    assert len(caught) == 1 and recorder.recordings == 0


def test_a_capture_that_fails_loses_no_step():
    class Failing(TapeRecorder):
        def record(self, work):
            super().record(work)
            raise RuntimeError("operation not permitted when stream is capturing")

    with pytest.warns(RuntimeWarning, match="not permitted"):
        result = outcome(make(Failing()))
    assert_same(result, outcome(make(None)))


@pytest.mark.parametrize(
    ("work", "crosses"),
    [
        (lambda values: values + torch.eye(3).to(values.device), True),
        (lambda values: values * torch.rand(()), True),
        (lambda values: values[torch.arange(2)], True),
        (lambda values: values * torch.tensor(2.0), False),
        (lambda values: values[torch.arange(2, device=values.device)], False),
    ],
)
def test_a_rehearsal_sees_work_on_the_host(work, crosses):
    values = torch.ones(3, 3, device="meta")
    with Rehearsal(values.device) as rehearsal:
        work(values)
    assert ("the host's memory" in str(rehearsal.obstacle())) == crosses


@pytest.mark.parametrize("parts", [None, 5], ids=["classifier", "segmenter"])
@pytest.mark.parametrize("backbone", BACKBONES)
def test_no_backbone_has_an_obstacle(backbone, parts):
    with torch.device("meta"):  # which is not the host, and has no values to wait for
        network, target = Network(make_backbone(backbone, 6, parts)), torch.zeros(2, dtype=torch.int64)
        cloud = Cloud(torch.zeros(2, 64, 3), labels=parts and torch.zeros(2, 64, dtype=torch.int64), target=target)
    with Rehearsal(target.device) as rehearsal:
        Objective(label_smoothing=0.1)(network, cloud, cloud).backward()
    assert rehearsal.obstacle() is None


def train_together(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/group", rank=rank, world_size=2)
    recorder = TapeRecorder()
    assert_same(outcome(make(None if rank else recorder)), outcome(make(None)))
    assert recorder.replays == (0 if rank else 3 * STEPS - 3)
    dist.destroy_process_group()


def test_one_process_may_replay_while_another_does_not(tmp_path, loopback):
    torch.multiprocessing.spawn(train_together, (tmp_path,), nprocs=2)


@needs_gpu
@pytest.mark.parametrize("settings", [{}, {"optimizer": "sgd"}, {"amp": True}, {"method": "fixed"}], ids=str)
def test_a_cuda_graph_gives_the_eager_weights(settings):
    replayed = make(CudaRecorder(torch.device("cuda:0")), device="cuda:0", **settings)
    torch.testing.assert_close(outcome(replayed), outcome(make(None, device="cuda:0", **settings)))


@needs_gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("task", ["classification", "segmentation"])
@pytest.mark.parametrize("backbone", ["pointnet", "pointnet++", "dgcnn"])
def test_a_backbone_is_replayed_and_never_waited_for(backbone, task):
    config = make_config(SMALL | {"model": backbone, "task": task, "points": 512, "method": "fixed"})
    made = trainer.Trainer(config, load_task(config), torch.device("cuda:0"))
    made.run_epoch(0, lambda _: None)  # a fallback would warn, which fails a test
    batches = made.batches(*made.begin_epoch(1))
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [made.step(*batch) for batch in batches]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(losses) == STEPS and torch.stack(losses).isfinite().all()


@needs_gpu
def test_training_goes_on_after_a_cuda_capture_fails():
    def model():  # no rehearsal sees this wait
        return Net(lambda values: (torch.cuda.current_stream().synchronize(), values)[1])

    with pytest.warns(RuntimeWarning, match="its capture failed"):
        result = outcome(make(CudaRecorder(torch.device("cuda:0")), model, "cuda:0"))
    torch.testing.assert_close(result, outcome(make(None, model, "cuda:0")))
