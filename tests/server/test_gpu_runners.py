"""The CUDA runners: on the CPU, with stand-ins for the driver and the streams, and for real where there is a GPU."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import onnx.parser
import pytest
import torch

import pointmorph as pm
from pointmorph.export import driver, runtime, streams
from pointmorph.export.devices import DeviceError, is_out_of_memory
from pointmorph.export.examples import example_inputs
from pointmorph.export.staging import Staging
from pointmorph.server import pipelines
from pointmorph.server.models import load_model
from pointmorph.server.placement import choose_devices
from tests.clouds import blobs
from tests.server.harness import served
from tests.server.operators import ROOM

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
Pointer = ctypes.POINTER(ctypes.c_void_p)


class HostDriver:
    """The driver's functions, with the C signatures of cuda.h, over the host's memory."""

    def __init__(self):
        self.contexts, self.block = [], np.zeros(2**28, np.uint8)
        pin, copy = (Pointer, ctypes.c_size_t, ctypes.c_uint), (ctypes.c_void_p, ctypes.c_uint64, ctypes.c_size_t)
        for name, types, action in [
            ("cuInit", [ctypes.c_uint], lambda flags: None),
            ("cuDevicePrimaryCtxRetain", [Pointer, ctypes.c_int], lambda out, device: out.__setitem__(0, 2**40)),
            ("cuCtxPushCurrent_v2", [ctypes.c_void_p], self.contexts.append),
            ("cuCtxPopCurrent_v2", [Pointer], lambda out: self.contexts.pop()),
            ("cuMemHostAlloc", pin, lambda out, *_: out.__setitem__(0, self.block.ctypes.data)),
            ("cuMemcpyDtoH_v2", copy, ctypes.memmove),
        ]:
            setattr(self, name, self._exported(name, types, action))
        self.cuDeviceGet = lambda out, number: 101 if number else 0

    def _exported(self, name, types, action):
        def call(*arguments):
            if name.startswith("cuMem") and self.contexts[-1:] != [2**40]:
                return 201  # no context
            action(*arguments)
            return 0

        function = ctypes.CFUNCTYPE(ctypes.c_int, *types)(call)
        untyped = ctypes.cast(function, ctypes.CFUNCTYPE(ctypes.c_int))  # as CDLL gives it
        return lambda *arguments, alive=function: untyped(*arguments)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_bound_run_equals_a_plain_one_and_ends_in_pinned_memory(tmp_path, monkeypatch, dtype):
    host = HostDriver()
    monkeypatch.setattr(driver, "load_driver", lambda: host)
    path = pm.export_graph(pm.Compose(pm.Scale()), tmp_path / "scale.onnx", fields="labels", dtype=dtype)
    session, gpu = runtime.open_session(path, 1), driver.Gpu(0)
    staging = Staging(gpu.pin)
    batches = [example_inputs(pm.load_graph(path).signature, rows, 30, rows) for rows in (3, 2)]
    results = [runtime.run_bound(session, inputs, ("cpu", 0), staging, gpu.download) for inputs in batches]
    for inputs, outputs in zip(batches, results, strict=True):
        for bound, plain in zip(outputs, runtime.run_session(session, inputs, "cpu", release=True), strict=True):
            np.testing.assert_array_equal(bound, plain, strict=True)
            assert np.shares_memory(bound, host.block)
    del results, outputs, bound
    assert np.shares_memory(staging.empty(host.block.shape, np.uint8), host.block) and not host.contexts
    with pytest.raises(DeviceError, match="cuDeviceGet failed with CUresult 101"):
        driver.Gpu(1)


@pytest.fixture
def host_streams(monkeypatch):
    """`Streams` on the CPU, its block, and the stand-in streams that it has made."""
    made, block = [], np.zeros(2**20, np.uint8)
    staging = Staging(lambda _: block)

    class Stream:
        def __init__(self, device):
            self.waits = []  # for each, whether the block was still lent
            made.append(self)

        def synchronize(self):
            self.waits.append(not np.shares_memory(staging.empty(block.shape, np.uint8), block))

    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    return streams.Streams("cpu", staging), block, made


def test_batches_in_flight_have_a_stream_each_which_later_ones_reuse(host_streams):
    runner, _, made = host_streams
    both = threading.Barrier(2, timeout=60)

    def doubled(tensors):
        both.wait()
        return {"out": tensors["in"] * 2}

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda number: runner.run(doubled, {"in": np.full(9, number)})["out"], range(6)))
    assert [result.tolist() for result in results] == [[2 * number] * 9 for number in range(6)]
    assert len(made) == 2 and sum(len(stream.waits) for stream in made) == 6


def test_a_batch_that_fails_keeps_its_memory_until_its_stream_is_idle(host_streams):
    runner, block, made = host_streams
    with pytest.raises(KeyError):
        runner.run(lambda tensors: tensors["absent"], {"in": np.arange(3)})
    assert np.shares_memory(runner.run(dict, {"in": block[: len(block) // 2].copy()})["in"], block)
    assert [stream.waits for stream in made] == [[True, True]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_staged_pipeline_gives_every_field(repository, host_streams, monkeypatch, dtype):
    runner, block, _ = host_streams
    monkeypatch.setattr(pipelines, "streams_on", lambda _: runner)
    signatures, instances = pipelines.load_pipeline(repository / "thinned.yaml", ["cpu"], True, None)
    inputs = example_inputs(signatures[-1], 2, 40, 3)
    inputs["points"] = inputs["points"].astype(dtype)
    staged = pipelines._run(pm.load(repository / "thinned.yaml"), "cuda:0", signatures[-1], inputs)
    torch.testing.assert_close(staged, instances["cpu"](signatures[-1], inputs))
    assert all(np.shares_memory(array, block) for array in staged.values())


def exhaust_onnxruntime():
    text = '<ir_version: 8, opset_import: ["": 18]> g (int64[1] n) => (float[N] y) { y = ConstantOfShape(n) }'
    session = runtime.open_session(onnx.parser.parse_model(text).SerializeToString(), 1)
    session.run(None, {"n": np.array([2**55])})


def exhaust_torchscript():
    torch.jit.CompilationUnit("def f(n: int):\n    return torch.empty(n)\n").f(2**55)


@pytest.mark.parametrize(
    "exhaust", [lambda: np.empty(2**55), lambda: torch.empty(2**55), exhaust_torchscript, exhaust_onnxruntime]
)
def test_each_runtimes_want_of_memory_is_recognised(exhaust):
    with pytest.raises(Exception, match="lloc") as caught:
        exhaust()
    assert is_out_of_memory(caught.value)


def test_other_errors_are_not():
    assert not is_out_of_memory(ValueError("unexpected input 'out of memory'"))
    assert not is_out_of_memory(RuntimeError("CUDA error: an illegal memory access was encountered"))


@needs_gpu
@pytest.mark.parametrize("name", ["wolf/1/model.onnx", "program.pt2", "scripted.pt", "saved.yaml"])
def test_concurrent_requests_on_a_gpu_get_the_cpus_results(repository, name):
    if name.endswith(".onnx") and "CUDAExecutionProvider" not in runtime.onnxruntime().get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    gpu, cpu = (load_model("model", 1, repository / name, choose_devices(device)) for device in ("cuda:0", "cpu"))
    batches = [example_inputs(cpu.least, 1 + 7 * number, 1024, 2) for number in range(16)]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda inputs: gpu.instances["cuda:0"](gpu.least, inputs), batches))
    for inputs, outputs in zip(batches, results, strict=True):
        torch.testing.assert_close(outputs, cpu.instances["cpu"](cpu.least, inputs), rtol=0, atol=1e-4)


@needs_gpu
def test_a_server_outlives_a_gpu_that_is_out_of_memory(gate_folder):
    arguments = gate_folder / "hungry.yaml", "--device=cuda:0", "--import=tests.server.operators"
    with served(*arguments) as server, pm.Client(server.url, retries=0) as client:
        with pytest.raises(pm.ServerError, match="cuda:0 ran out of memory"):
            client(blobs(1, ROOM + 1))
        np.testing.assert_array_equal(client(blobs(3, ROOM)), blobs(3, ROOM) + 1)
