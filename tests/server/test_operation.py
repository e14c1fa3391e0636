"""Starting, stopping, workers, devices, the key, metrics and logs."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import httpx
import numpy as np
import psutil
import pytest

import pointmorph as pm
from pointmorph.export import runtime
from pointmorph.export.devices import DeviceError, gpus
from pointmorph.server import placement
from pointmorph.server.models import load_model
from pointmorph.server.serving import serving
from tests.clouds import blobs
from tests.processes import run
from tests.server.harness import POINTS, eventually, first_output, head, raw_infer, read_reply, served, write_shift
from tests.server.operators import HOLD, Gate

try:
    HAS_GPU = bool(gpus())
except DeviceError:
    HAS_GPU = False
without_gpu = pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")


def refuses_connections(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


def test_a_server_is_live_but_not_ready_until_its_models_are_warm(tmp_path):
    pm.save(pm.Compose(Gate(str(tmp_path), always=True)), tmp_path / "gate.yaml")
    (tmp_path / "closed").touch()
    with served(tmp_path, "--import=tests.server.operators", ready=False) as server:
        try:
            eventually((tmp_path / "entered").exists)
            assert server.http.get("/v2/health/live").status_code == 200
            replies = [server.http.get(path) for path in ("/v2/health/ready", "/v2/models/gate/ready")]
            for reply in [*replies, server.http.post("/augment/gate", json=[[0, 0, 0]])]:
                assert reply.status_code == 503 and reply.headers["retry-after"] == "1"
            assert server.index()["gate", 1]["state"] == "LOADING"
        finally:
            (tmp_path / "closed").unlink()
        server.wait_until_ready()
        assert server.http.get("/v2/health/ready").status_code == 200


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_drains(gate_folder, held, workers):
    options = "--threads=1", f"--workers={workers}", "--import=tests.server.operators"
    request = raw_infer("gate", points=blobs(1, 10))
    with served(gate_folder / "gate.yaml", *options) as server, server.connect(request[:-5]) as unfinished:
        with held(server):
            eventually(lambda: server.metric("queued_bytes") > 300)
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: refuses_connections(server))
            unfinished.sendall(request[-5:])
        reply = read_reply(unfinished)
        np.testing.assert_array_equal(first_output(reply), blobs(1, 10) + 1)
        assert reply.headers["connection"] == "close"
        assert server.process.wait() == 0 and "Traceback" not in server.stderr


def test_sigterm_loses_no_request_that_was_sent_before_it(tmp_path):
    write_shift(tmp_path / "shift.yaml", 1)
    request = raw_infer("shift", points=blobs(1, 10))
    with served(tmp_path) as server, ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)  # so that they all wait in the backlog
        stack.callback(server.process.send_signal, signal.SIGCONT)
        connections = [stack.enter_context(server.connect(request)) for _ in range(300)]
        eventually(lambda: psutil.Process(server.process.pid).status() == psutil.STATUS_STOPPED)
        server.process.terminate()
        server.process.send_signal(signal.SIGCONT)
        assert {read_reply(connection).status for connection in connections} == {200}
        assert server.process.wait() == 0


def test_a_batch_that_never_ends_does_not_outlast_the_drain(tmp_path):
    pm.save(pm.Compose(Gate(str(tmp_path))), tmp_path / "gate.yaml")
    (tmp_path / "closed").touch()
    request = raw_infer("gate", points=np.full((1, 1, 3), HOLD, np.float32))
    with served(tmp_path, "--drain-seconds=0.1", "--import=tests.server.operators") as server, server.connect(request):
        try:
            eventually((tmp_path / "entered").exists)
            server.process.terminate()
            assert server.process.wait(60) == 0 and server.events("work abandoned")
        finally:
            (tmp_path / "closed").unlink()


@pytest.mark.parametrize("pool", ["codecs", "files"])
def test_nor_does_work_on_a_body(pool):
    script = f"""
import threading
from pointmorph.server.serving import THREAD_NAMES, Service, Settings, Sources, abandon_at_exit, choose_devices
Service(Sources([]), choose_devices("cpu"), Settings()).{pool}.submit(threading.Event().wait)
abandon_at_exit(THREAD_NAMES)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=120)
    assert "work abandoned" in result.stderr


def test_connections_are_fitted_to_the_limit_on_open_files():
    script = """
import resource
from pointmorph.server.process import Settings, fit_open_files
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 512))
print(*(fit_open_files(Settings(max_connections=count)).max_connections for count in (300, 4096)))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["300", "384"] and result.stderr.count("max connections lowered") == 1


def test_workers_act_as_one_server_and_outlive_each_other(onnx_file):
    def statuses():
        """Each on a new connection, so that both workers answer some."""
        request = raw_infer("model", points=blobs(1, 4))
        for _ in range(40):
            with server.connect(request) as connection:
                yield read_reply(connection).status

    def all_up():
        try:
            return server.metric("workers") == 2
        except httpx.TransportError:  # its connection was to the dead worker
            return False

    with served(onnx_file, "--workers=2", "--access-log") as server:
        assert set(statuses()) == {200}
        pids = {event["pid"] for event in server.events("request")}
        assert len(pids) == 2 and server.metric("requests_total", status="200") == 40
        assert server.http.get("/v2/models/stats").json()["model_stats"][0]["inference_count"] == 40

        assert server.http.post("/v2/repository/models/model/unload").status_code == 200
        os.kill(pids.pop(), signal.SIGKILL)
        eventually(lambda: server.events("worker died") and all_up())
        eventually(lambda: set(statuses()) == {404})
        assert server.http.post("/v2/repository/models/model/load").status_code == 200
        assert set(statuses()) == {200}

        children = psutil.Process(server.process.pid).children()
        server.process.kill()
        eventually(lambda: refuses_connections(server))
        assert server.process.stdout.read() == "" and len(children) >= 2  # the pipe ends with its last holder


@pytest.mark.parametrize("workers", [1, 2])
def test_a_model_that_cannot_load_stops_the_start(tmp_path, workers):
    (tmp_path / "broken.onnx").write_text("not a graph")
    result = run("serve", tmp_path / "broken.onnx", "--port=0", f"--workers={workers}")
    assert result.returncode == 1 and not result.stdout and "Traceback" not in result.stderr
    assert "broken cannot be served" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_port_that_is_taken_is_an_error(server, workers):
    result = run("serve", "--port", server.address.split(":")[1], f"--workers={workers}")
    assert result.returncode == 1 and "cannot listen on 127.0.0.1" in result.stderr


@without_gpu
def test_cuda_fails_loudly_and_auto_says_what_it_chose(server):
    result = run("serve", "--device=cuda", "--port=0")
    assert result.returncode == 1 and result.stderr.startswith("error: CUDA cannot be used")
    (choice,) = server.events("devices chosen")
    assert choice["devices"] == ["cpu"] and "CUDA cannot be used" in choice["reason"]


@without_gpu
@pytest.mark.parametrize("name", ["wolf/1/model.onnx", "scripted.pt", "program.pt2", "saved.yaml"])
def test_a_runtime_without_cuda_is_an_error_unless_the_device_is_auto(repository, monkeypatch, name):
    monkeypatch.setattr(placement, "gpus", lambda: ["cuda:0", "cuda:1"])
    with pytest.raises(DeviceError, match="CUDA cannot be used"):
        load_model("model", 1, repository / name, placement.choose_devices("cuda"))
    assert list(load_model("model", 1, repository / name, placement.choose_devices("auto")).instances) == ["cpu"]


@without_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_session_that_comes_up_on_the_cpu_is_not_taken_for_cuda(onnx_file, monkeypatch):
    monkeypatch.setattr(runtime.onnxruntime(), "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(DeviceError, match="could not load the CUDA"):
        pm.load_graph(onnx_file, device="cuda")


def test_gpus_can_be_chosen(monkeypatch):
    monkeypatch.setattr(placement, "gpus", lambda: ["cuda:0", "cuda:1", "cuda:2"])
    assert placement.choose_devices("cuda").gpus == placement.choose_devices("auto").gpus == placement.gpus()
    assert placement.choose_devices("cuda:2, cuda:0").gpus == ["cuda:2", "cuda:0"]
    with pytest.raises(DeviceError, match="there is no cuda:3"):
        placement.choose_devices("cuda:3")
    with pytest.raises(ValueError, match="device must be"):
        placement.choose_devices("gpu")


@pytest.mark.parametrize("host", ["0.0.0.0", ""])
def test_another_address_needs_a_key(host):
    result = run("serve", f"--host={host}", "--port=0", env=os.environ | {"POINTMORPH_API_KEY": " "})
    assert result.returncode == 1 and "set POINTMORPH_API_KEY" in result.stderr


def test_the_key_guards_all_but_health(onnx_file):
    with served(onnx_file, "--access-log", POINTMORPH_API_KEY="s3cret") as server:
        assert server.http.get("/v2/health/ready").status_code == 200
        for path in ("/v2", "/metrics", "/openapi.json", "/v2/models/model", "/v2/health/live/../../../metrics"):
            for header in ("", "Bearer", "Bearer s3cre", "Bearer s3crett", "s3cret", "Basic !"):
                assert server.http.get(path, headers={"authorization": header}).status_code == 401
            assert server.http.get(path, headers={"authorization": "bearer s3cret"}).status_code == 200
            assert server.http.get(path, auth=("anyone", "s3cret")).status_code == 200
        with server.connect(head("/augment/model", {"content-length": 10**6})) as connection:
            assert read_reply(connection).status == 401
        with pm.Client(server.url, "model", api_key="wrong") as client, pytest.raises(pm.ServerError, match="401"):
            client(blobs(1, 5))
        with pm.Client(server.url, api_key="s3cret") as client:
            assert client(blobs(1, 5)).shape == (1, 5, 3) and "s3cret" not in repr(client)
        assert "s3cre" not in server.stderr


def test_pages_from_other_origins_are_refused(server):
    def status(**headers):
        return server.http.post("/v2/repository/index", headers=headers).status_code

    assert status(origin=server.url) == 200
    assert status(origin="http://site.example") == status(origin="http://site.example", host="site.example") == 403


def test_users_text_stays_text_in_logs(tight):
    text = 'a"\n{"event": "forged"}\x1b[31m'
    assert tight.http.post("/v2/models/gate/infer", json={"id": text, "inputs": [POINTS]}).json()["id"] == text
    assert tight.events("request")[-1]["id"] == text and not tight.events("forged") and "\x1b" not in tight.stderr
    assert all(json.loads(line)["level"] for line in tight.stderr.splitlines())


def test_metrics_take_labels_only_from_models_and_escape_them(tmp_path, monkeypatch):
    monkeypatch.delenv("POINTMORPH_API_KEY", raising=False)
    name = 'a"} 1 \\ é'
    write_shift(tmp_path / f"{name}.yaml", 1)
    with serving(tmp_path) as url, pm.Client(url) as client, httpx.Client(trust_env=False) as http:
        client(blobs(3, 5))
        assert http.post(f"{url}/augment/invented").status_code == 404
        lines = http.get(f"{url}/metrics").text.splitlines()
    labels = r'model="a\"} 1 \\ é",version="1"'
    assert f"pointmorph_clouds_total{{{labels}}} 3.0" in lines
    assert f'pointmorph_request_seconds_bucket{{le="+Inf",{labels}}} 1.0' in lines
    assert 'pointmorph_requests_total{model="",status="404",version=""} 1.0' in lines
    assert not any("invented" in line for line in lines)
