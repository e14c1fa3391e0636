"""A real server process, driven by Triton's own client and by plain HTTP."""

import asyncio
import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from google.protobuf import json_format, text_format
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import pointmorph as pm
from pointmorph.export.triton import export_triton
from tests.clouds import assert_same_points, blobs, with_fields
from tests.server.harness import POINTS, PRESET, SEED, binary_request, served

PIPELINE = pm.load(PRESET)
SEEDS = np.array([2**63 - 1, -(2**63), 7])


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as client:
        yield client


@pytest.fixture(scope="module")
def triton_config():
    """Triton's own schema. Its package would import gRPC, which the schema does not need."""
    spec = importlib.util.spec_from_file_location(
        "schema", Path(triton.__file__).parents[1] / "grpc/model_config_pb2.py"
    )
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.ModelConfig


def infer(client, model, arrays, binary=True, outputs=("points_out",), **options):
    inputs = [triton.InferInput(name, list(a.shape), np_to_triton_dtype(a.dtype)) for name, a in arrays.items()]
    for tensor, array in zip(inputs, arrays.values(), strict=True):
        tensor.set_data_from_numpy(array, binary_data=binary)
    wanted = [triton.InferRequestedOutput(name, binary_data=binary) for name in outputs]
    return client.infer(model, inputs, outputs=wanted or None, **options)


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("wolf", "1")
    assert not client.is_model_ready("fox") and not client.is_model_ready("wolf", "2")
    assert client.get_server_metadata()["version"] == pm.__version__
    assert client.get_model_metadata("wolf")["inputs"] == [
        {"name": "points", "datatype": "FP32", "shape": [-1, -1, 3]},
        {"name": "seed", "datatype": "INT64", "shape": [-1]},
    ]
    outputs = [output["name"] for output in client.get_model_metadata("scripted")["outputs"]]
    assert outputs == ["points_out", "labels_out", "index_out", "seed_out"]
    with pytest.raises(InferenceServerException, match="did you mean 'wolf'"):
        client.get_model_metadata("wolff")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("model", [PRESET, "saved", "wolf"])
def test_replies_match_python(client, model, binary):
    for points in (blobs(3, 100), blobs(3, 100, dtype=np.float64) + 4e6):
        reply = infer(client, model, {"points": points, "seed": SEEDS}, binary, request_id='4"2')
        assert reply.as_numpy("points_out").dtype == points.dtype
        assert_same_points(reply.as_numpy("points_out"), PIPELINE(points, SEEDS))
        np.testing.assert_array_equal(reply.as_numpy("seed_out"), SEEDS)
        assert reply.get_response()["id"] == '4"2'


def test_json_loses_no_bit_even_in_a_large_body(client):
    inputs = {"points": blobs(3, 5000), "seed": SEEDS}
    np.testing.assert_array_equal(
        infer(client, PRESET, inputs, False).as_numpy("points_out"), PIPELINE(*inputs.values())
    )


def test_torch_graphs_are_served(client):
    points, labels = blobs(3, 50), np.arange(150).reshape(3, 50)
    reply = infer(client, "scripted", {"points": points, "seed": SEEDS, "labels": labels}, outputs=())
    assert_same_points(reply.as_numpy("points_out"), PIPELINE(points, SEEDS))
    np.testing.assert_array_equal(reply.as_numpy("labels_out"), labels)
    reply = infer(client, "program", {"points": points, "seed": SEEDS[:, None]})
    assert_same_points(reply.as_numpy("points_out"), pm.Compose(pm.Scale())(points, SEEDS))


def test_a_served_pipeline_carries_fields(client):
    inputs = with_fields(blobs(2, 30))
    reply = infer(client, PRESET, inputs, outputs=())
    seeds = inputs.pop("seed")
    want = PIPELINE(pm.Cloud(**inputs), seeds)
    for name in inputs:
        np.testing.assert_array_equal(reply.as_numpy(f"{name}_out"), getattr(want, name))


def test_picked_seeds_come_back_and_replay_the_reply(client):
    points = blobs(4, 40)
    first, second = (infer(client, "wolf", {"points": points}) for _ in range(2))
    seeds = first.as_numpy("seed_out")
    assert len({*seeds, *second.as_numpy("seed_out")}) == 8 and ((seeds >= 0) & (seeds < 2**53)).all()
    again = infer(client, "wolf", {"points": points, "seed": seeds})
    np.testing.assert_array_equal(again.as_numpy("points_out"), first.as_numpy("points_out"))


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("coding", [None, "gzip", "deflate"])
def test_both_clients_with_compression(server, client, coding, binary):
    inputs = {"points": blobs(3, 200), "seed": SEEDS}
    options = {"request_compression_algorithm": coding, "response_compression_algorithm": coding}

    async def several():
        async with triton_aio.InferenceServerClient(server.address) as aio:
            return await asyncio.gather(*(infer(aio, PRESET, inputs, binary, **options) for _ in range(8)))

    for reply in [infer(client, PRESET, inputs, binary, **options), *asyncio.run(several())]:
        np.testing.assert_array_equal(reply.as_numpy("points_out"), PIPELINE(*inputs.values()))


@pytest.mark.parametrize(("accepted", "used"), [("gzip", "gzip"), ("deflate", "deflate"), ("gzip, deflate", None)])
def test_a_reply_is_compressed_only_for_a_client_that_singles_out_a_coding(server, accepted, used):
    reply = server.http.post("/v2/models/wolf/infer", json={"inputs": [POINTS]}, headers={"accept-encoding": accepted})
    assert reply.headers.get("content-encoding") == used and reply.json()["model_name"] == "wolf"


def test_statistics_count_clouds_successes_and_failures(client):
    (before,) = client.get_inference_statistics("saved")["model_stats"]
    infer(client, "saved", {"points": blobs(13, 10)})
    with pytest.raises(InferenceServerException, match="is NaN"):
        infer(client, "saved", {"points": blobs(1, 10) * np.nan})
    (after,) = client.get_inference_statistics("saved", "1")["model_stats"]
    assert after["inference_count"] - before["inference_count"] == 13
    assert after["execution_count"] - before["execution_count"] == 1
    for outcome in ("success", "fail", "compute_infer"):
        assert after["inference_stats"][outcome]["count"] - before["inference_stats"][outcome]["count"] == 1
    assert 13 in [batch["batch_size"] for batch in after["batch_stats"]]
    assert after in client.get_inference_statistics()["model_stats"]


def test_repository_calls(client):
    client.unload_model("program")
    assert {"name": "program", "version": "1", "state": "UNAVAILABLE", "reason": "unloaded"} in (
        client.get_model_repository_index()
    )
    with pytest.raises(InferenceServerException, match="not available: unloaded"):
        infer(client, "program", {"points": blobs(1, 5)})
    for upload in ({"config": "{}"}, {"config": "{}", "files": {"file:1/model.onnx": b"graph"}}):
        with pytest.raises(InferenceServerException, match="accepts no upload"):
            client.load_model("program", **upload)
    assert not client.is_model_ready("program")
    client.load_model("program")
    assert client.is_model_ready("program")


@pytest.mark.parametrize("model", [PRESET, "scripted"])
def test_the_served_configuration_fits_tritons_schema(client, triton_config, model):
    config = json_format.ParseDict(client.get_model_config(model), triton_config())
    required = [tensor.name for tensor in config.input if not tensor.optional]
    assert required == (["points"] if model == PRESET else ["points", "labels"])


def test_an_exported_configuration_fits_tritons_schema(repository, triton_config):
    config = text_format.Parse((repository / "wolf" / "config.pbtxt").read_text(), triton_config())
    assert (config.name, config.backend) == ("wolf", "onnxruntime")
    assert config.max_batch_size >= 32 and config.HasField("dynamic_batching")
    points, seed = config.input
    assert (points.name, points.dims, seed.name, seed.dims) == ("points", [-1, 3], "seed", [1])
    assert seed.HasField("reshape") and not seed.reshape.shape
    (cuda,) = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert dict(cuda.parameters) == {"use_tf32": "0"}


def test_exporting_again_adds_a_version_and_keeps_an_edited_configuration(tmp_path):
    (tmp_path / "flip" / "7").mkdir(parents=True)
    (tmp_path / "flip" / "config.pbtxt").write_text("edited")
    with pytest.raises(FileExistsError, match="--overwrite"):
        export_triton(pm.Flip(), tmp_path, "flip")
    assert export_triton(pm.Flip(), tmp_path, "flip", overwrite=True) == tmp_path / "flip" / "8" / "model.onnx"
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["7", "8", "config.pbtxt", "flip", "model.onnx"]


@pytest.mark.parametrize("model", [PRESET, "wolf"])
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([SEED], "'points' is missing"),
        ([POINTS, POINTS, SEED], "given twice"),
        ([POINTS, SEED | {"name": "seeds"}], "did you mean 'seed'"),
        ([POINTS | {"data": [0, 0, 0, 1, 2, float("nan")]}, SEED], "points must be finite, but z of point 1"),
        ([POINTS | {"data": [0, 0, 0, 1, 2, 1e300]}, SEED], "points holds values that are not FP32"),
        ([POINTS | {"data": [0] * 5}, SEED], "points has 5 values"),
        ([POINTS | {"data": ["1"] * 6}, SEED], "points holds values that are not FP32"),
        ([POINTS | {"data": [[0, 0, 0, 1], [2, 3]]}, SEED], "points has nested lists of unequal lengths"),
        ([POINTS | {"data": [0] * 6, "shape": [1, 3, 2]}, SEED], "channels-first"),
        ([POINTS | {"data": [0] * 6, "shape": [2, 3]}], "points must be float32 [B, N, 3]"),
        ([POINTS | {"data": [], "shape": [2**40, 0, 3]}], "points is empty"),
        ([POINTS | {"shape": [1, -2, 3]}], "inputs.points.shape"),
        ([POINTS | {"datatype": "FLOAT"}, SEED], "points has datatype"),
        ([POINTS | {"datatype": "INT32"}, SEED], "points must be float32"),
        ([POINTS | {"parameters": {"shared_memory_region": "a"}}], "shared_memory_region: is not supported"),
        ([POINTS, SEED | {"data": [1.5]}], "seed holds values that are not INT64"),
        ([POINTS, SEED | {"data": [2**63]}], "seed holds values that are not INT64"),
        ([POINTS, SEED | {"data": [2**63], "datatype": "UINT64"}], "seed holds values that are not INT64"),
        ([POINTS, SEED | {"data": [1, 2], "shape": [2]}], "one value for each cloud"),
        ([POINTS, {"name": "seed"}], "inputs.seed.shape"),
    ],
)
def test_bad_tensors_get_a_400_that_names_them(server, model, inputs, message):
    path = f"/v2/models/{model}/infer"
    assert server.http.post(path, json={"inputs": [POINTS, SEED]}).status_code == 200  # so its verdict is kept
    reply = server.http.post(path, content=json.dumps({"inputs": inputs}))
    assert reply.status_code == 400 and message in reply.json()["error"]


HEADERS, BODY = binary_request(points=blobs(1, 4))


@pytest.mark.parametrize(
    ("headers", "body", "status", "message"),
    [
        (HEADERS, BODY[:-1], 400, "points declares 48 bytes, but only 47 remain"),
        (HEADERS, BODY + b"x", 400, "1 bytes after its last tensor"),
        (HEADERS, BODY.replace(b"FP32", b"FP64"), 400, "points has 48 bytes, but float64 [1, 4, 3] takes 96"),
        ({"inference-header-content-length": "9999"}, BODY, 400, "is 9999, but the body has"),
        ({"inference-header-content-length": "-1"}, BODY, 400, "must be a number"),
        ({}, BODY, 400, "not valid JSON"),
        ({}, json.dumps({"inputs": [POINTS], "outputs": [{"name": "point"}]}), 400, "did you mean 'points_out'"),
        (HEADERS | {"content-encoding": "gzip"}, BODY, 400, "not valid gzip"),
        (HEADERS | {"content-encoding": "br"}, BODY, 415, "gzip, deflate or identity"),
    ],
)
def test_bad_bodies_are_refused(server, headers, body, status, message):
    reply = server.http.post("/v2/models/wolf/infer", content=body, headers=headers)
    assert reply.status_code == status and message in reply.json()["error"]


def test_serving_an_onnx_file_does_not_import_torch(onnx_file):
    with served(onnx_file, python_options=["-X", "importtime"]) as server:
        assert server.http.post("/v2/models/model/infer", json={"inputs": [POINTS]}).status_code == 200
        assert server.http.get("/openapi.json").status_code == server.http.get("/metrics").status_code == 200
        imported = {line.split("|")[-1].strip() for line in server.stderr.splitlines()}
    assert "onnxruntime" in imported and not imported & {"torch", "numba"}


def test_parameters_may_be_null(tight):
    null = {"parameters": None}
    body = {"inputs": [POINTS | null], "outputs": [{"name": "points_out"} | null]} | null
    assert tight.http.post("/v2/models/gate/infer", json=body).status_code == 200


@pytest.mark.parametrize("value", ["NaN", "-Infinity"])
def test_features_must_be_finite(tight, value):
    reply = tight.http.post("/augment/gate", content=f'{{"points": [[0, 0, 0]], "features": [[1, {value}]]}}')
    assert reply.status_code == 400 and "features must be finite, but channel 1 of point 0" in reply.json()["error"]
