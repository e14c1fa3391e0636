"""A short run of each training method, and the server on each of its runners."""

import math
import tempfile
import warnings
from functools import partial
from pathlib import Path

import torch

import pointmorph as pm
from pointmorph.export.runtime import onnxruntime
from pointmorph.server.serving import serving
from pointmorph.training.config import make_config
from pointmorph.training.data.task import load_task
from pointmorph.training.methods import METHODS
from pointmorph.training.optimizers import make_optimizer
from pointmorph.training.replay import Replayer
from pointmorph.training.trainer import Trainer
from tests.clouds import assert_same_points, blobs
from tests.training.tape import TapeRecorder

from .checks import Skipped

_PRESET = "pointwolf-modelnet40"
_REPLAYED = {
    "Adam": {"model": "pointnet-small"},
    "SGD": {"model": "pointnet-small", "optimizer": "sgd"},
    "pointnet, bfloat16": {"model": "pointnet", "amp": True},
    "pointnet++, parts": {"model": "pointnet++", "task": "segmentation", "pipeline": _PRESET},
    "dgcnn": {"model": "dgcnn"},
}


def _trains(setting, method):
    sizes = setting.sized({"epochs": 4, "points": 256}, {"epochs": 1, "points": 16, "per_class": 6, "batch_size": 8})
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        options = {"data": "shapes", "model": "pointnet-small", "method": method, "device": setting.device}
        accuracy = pm.train(Path(folder) / "run", quiet=True, **options, **sizes)["accuracy"]
    assert math.isfinite(accuracy) and accuracy >= setting.sized(0.3, 0), f"it learned nothing: accuracy {accuracy}"
    notes = {str(warning.message) for warning in caught if warning.category is RuntimeWarning}
    assert not any("runs eagerly" in note for note in notes), notes
    return "; ".join([f"accuracy {accuracy:.2f}", *sorted(notes)])


def _replays(setting, block, settings):
    """From one state, a replayed step moves the weights as an eager one does. Longer runs would drift apart."""
    sizes = {"points": setting.sized(512, 16), "per_class": 8, "batch_size": 8, "holdout": 0, "epochs": 2}
    config = make_config({"data": "shapes", "method": "fixed", "pipeline": "wolfmix"} | sizes | settings)
    trainer = Trainer(config, load_task(config), torch.device(setting.device))
    if setting.rehearsing:
        trainer.optimizer = make_optimizer(config, trainer.weights, capturable=True)
        trainer.replayer = Replayer(TapeRecorder())

    def weights():
        return torch.nn.utils.parameters_to_vector(trainer.weights).detach()

    def change():  # in a new epoch, so with a new rate, new rows and new dropout
        before, batches = weights(), trainer.batches(*trainer.begin_epoch(1))
        with setting.never_waiting():
            trainer.step(*next(batches))
        return weights() - before

    with block(), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # which a fall back to eager steps gives
        trainer.run_epoch(0, lambda _: None)
        state = {f"{group}.{name}": t.clone() for group, some in trainer.state().items() for name, t in some.items()}
        replayed = change()
        trainer.load_state(state)
        trainer.replayer = None
        eager = change()
    gap = ((replayed - eager).norm() / eager.norm()).item()
    assert gap < 0.02, f"the replayed step differs from the eager one by {gap:.1%} of its length"
    return f"it differs by {gap:.1e} of its length"


def training(setting):
    for method in METHODS:
        yield method, partial(_trains, setting, method)
    for name, settings in setting.sized(_REPLAYED, dict(list(_REPLAYED.items())[:2])).items():
        yield f"a replayed step, {name}", partial(_replays, setting, pm.unfused, settings)
        if "pointnet++" in name or "dgcnn" in name:  # their steps hold primitives
            yield f"a replayed step, {name}, with kernels", partial(_replays, setting, setting.triton, settings)


def _need_onnxruntime(setting):
    try:
        providers = onnxruntime().get_available_providers()
    except ModuleNotFoundError:
        providers = []
    if setting.sized("CUDAExecutionProvider", "CPUExecutionProvider") not in providers:
        raise Skipped(f"{setting.sized('onnxruntime-gpu', 'onnxruntime')} is not installed")


def _serves(setting, suffix):
    if suffix == ".onnx":
        _need_onnxruntime(setting)
    pipeline = pm.load(_PRESET) if not (suffix and setting.rehearsing) else pm.Compose(pm.Scale())
    batches = [blobs(1 + number % 8, setting.sized(1024, 20), number) for number in range(setting.sized(64, 2))]
    with tempfile.TemporaryDirectory() as folder:
        model = pm.export_graph(pipeline, Path(folder) / f"model{suffix}") if suffix else _PRESET
        with serving(model, device=setting.device) as url, pm.Client(url) as client:
            replies = list(client.map(batches, 7, prefetch=8))  # they overlap, and are merged into batches
    start = 0
    for points, reply in zip(batches, replies, strict=True):
        with pm.unfused():
            assert_same_points(reply, pipeline(points, pm.seeds(7, len(points), start=start)))
        start += len(points)
    return f"{len(replies)} requests"


def server(setting):
    for name, suffix in {
        "a pipeline": "",
        "TorchScript": ".pt",
        "torch.export": ".pt2",
        "onnxruntime": ".onnx",
    }.items():
        yield name, partial(_serves, setting, suffix)
