"""A short run of each training method, and the server on each of its runners."""

import math
import tempfile
import warnings
from functools import partial
from pathlib import Path

import pointmorph as pm
from pointmorph.export.runtime import onnxruntime
from pointmorph.server.serving import serving
from pointmorph.training.methods import METHODS
from tests.clouds import assert_same_points, blobs

from .checks import Skipped

_PRESET = "pointwolf-modelnet40"


def _trains(setting, method):
    sizes = setting.sized({"epochs": 4, "points": 256}, {"epochs": 1, "points": 16, "per_class": 6, "batch_size": 8})
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        options = {"data": "shapes", "model": "pointnet-small", "method": method, "device": setting.device}
        accuracy = pm.train(Path(folder) / "run", quiet=True, **options, **sizes)["accuracy"]
    assert math.isfinite(accuracy) and accuracy >= setting.sized(0.3, 0), f"it learned nothing: accuracy {accuracy}"
    notes = {str(warning.message) for warning in caught if warning.category is RuntimeWarning}
    return "; ".join([f"accuracy {accuracy:.2f}", *sorted(notes)])


def _replays(setting, optimizer):
    options = {"data": "shapes", "model": "pointnet-small", "pipeline": "wolfmix", "device": setting.device}
    options |= {"optimizer": optimizer, "epochs": 2, "points": 32, "per_class": 8, "batch_size": 8, "holdout": 0}
    losses = []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # which a fall back to eager steps gives
        for replay in (True, False):
            losses.append(pm.train(Path(folder) / str(replay), quiet=True, replay=replay, **options)["loss"])
    assert math.isclose(*losses, rel_tol=1e-2), f"test losses with and without replay: {losses}"
    return f"test loss {losses[0]:.4f}, and {losses[1]:.4f} in eager mode"


def training(setting):
    for method in METHODS:
        yield method, partial(_trains, setting, method)
    for optimizer in ("adam", "sgd"):
        yield f"replayed steps, {optimizer}", partial(_replays, setting, optimizer)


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
