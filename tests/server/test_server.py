"""A real server process, driven by Triton's own client and by plain HTTP."""

import json

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import pointmorph as pm
from tests.clouds import assert_same_points, blobs, with_fields
from tests.processes import server

pytestmark = pytest.mark.xdist_group("server")

PRESET = "pointwolf-modelnet40"
PIPELINE = pm.load(PRESET)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    pm.export_graph(PIPELINE, folder / "wolf.onnx")
    pm.export_graph(PIPELINE, folder / "scripted.pt", fields="labels,index")
    pm.save(PIPELINE, folder / "saved.yaml")
    return folder


@pytest.fixture(scope="module")
def address(folder):
    with server(PRESET, *folder.iterdir()) as address:
        yield address


@pytest.fixture
def client(address):
    with triton.InferenceServerClient(address) as client:
        yield client


def infer(client, model, arrays, binary=True, outputs=("points_out",)):
    inputs = [triton.InferInput(name, list(a.shape), np_to_triton_dtype(a.dtype)) for name, a in arrays.items()]
    for tensor, array in zip(inputs, arrays.values(), strict=True):
        tensor.set_data_from_numpy(array, binary_data=binary)
    wanted = [triton.InferRequestedOutput(name, binary_data=binary) for name in outputs]
    return client.infer(model, inputs, outputs=wanted or None, request_id="42")


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("wolf", "1")
    assert not client.is_model_ready("fox") and not client.is_model_ready("wolf", "2")
    assert client.get_server_metadata()["version"] == pm.__version__
    metadata = client.get_model_metadata("wolf")
    assert metadata["inputs"][:2] == [
        {"name": "points", "datatype": "FP32", "shape": [-1, -1, 3]},
        {"name": "seed", "datatype": "INT64", "shape": [-1]},
    ]
    assert [out["name"] for out in client.get_model_metadata("scripted")["outputs"]][:3] == [
        "points_out",
        "labels_out",
        "index_out",
    ]
    with pytest.raises(InferenceServerException, match="did you mean 'wolf'"):
        client.get_model_metadata("wolff")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("model", [PRESET, "saved", "wolf"])
def test_replies_match_python(client, model, binary):
    seeds = np.array([2**63 - 1, -(2**63), 7])
    for points in (blobs(3, 100), blobs(3, 100, dtype=np.float64) + 4e6):
        reply = infer(client, model, {"points": points, "seed": seeds}, binary)
        assert reply.as_numpy("points_out").dtype == points.dtype
        assert_same_points(reply.as_numpy("points_out"), PIPELINE(points, seeds))
        assert reply.get_response()["id"] == "42"


def test_a_served_pipeline_carries_fields(client):
    inputs = with_fields(blobs(2, 30))
    reply = infer(client, PRESET, inputs, outputs=())
    seeds = inputs.pop("seed")
    want = PIPELINE(pm.Cloud(**inputs), seeds)
    for name in inputs:
        np.testing.assert_array_equal(reply.as_numpy(f"{name}_out"), getattr(want, name))


POINTS = {"name": "points", "datatype": "FP32", "shape": [1, 2, 3], "data": [[[0, 0, 0], [1, 2, 3]]]}
SEED = {"name": "seed", "datatype": "INT64", "shape": [1], "data": [7]}


@pytest.mark.parametrize("model", [PRESET, "wolf"])
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([SEED], "'points' is missing"),
        ([POINTS, POINTS, SEED], "given twice"),
        ([POINTS | {"name": "point"}, SEED], "did you mean 'points'"),
        ([POINTS | {"data": [0, 0, 0, 1, 2, float("nan")]}, SEED], "z of point 1 of cloud 0 is NaN"),
        ([POINTS | {"data": [0] * 5}, SEED], "points has 5 values"),
        ([POINTS | {"data": ["a"] * 6}, SEED], "points holds values that are not FP32"),
        ([POINTS | {"data": [0] * 6, "shape": [1, 3, 2]}, SEED], "channels-first"),
        ([POINTS | {"data": [], "shape": [1, 0, 3]}, SEED], "empty cloud"),
        ([POINTS | {"datatype": "FLOAT"}, SEED], "points has datatype"),
        ([POINTS, SEED | {"data": [1.5]}], "seed holds values that are not INT64"),
        ([POINTS, SEED | {"data": [2**63]}], "seed holds values that are not INT64"),
        ([POINTS, SEED | {"data": [1, 2], "shape": [2]}], "one value for each cloud"),
        ([POINTS, {"name": "seed"}], "shape"),
    ],
)
def test_bad_requests_get_a_400_that_names_the_cause(address, model, inputs, message):
    reply = httpx.post(
        f"http://{address}/v2/models/{model}/infer", content=json.dumps({"inputs": inputs}), trust_env=False
    )
    assert reply.status_code == 400
    assert message in reply.json()["error"]


def test_serving_an_onnx_file_does_not_import_torch(folder, tmp_path):
    with (
        (tmp_path / "imports").open("w") as log,
        server(folder / "wolf.onnx", python_options=["-X", "importtime"], stderr=log) as address,
    ):
        reply = httpx.post(f"http://{address}/v2/models/wolf/infer", json={"inputs": [POINTS, SEED]}, trust_env=False)
        assert reply.status_code == 200
    imported = {line.split("|")[-1].strip() for line in (tmp_path / "imports").read_text().splitlines()}
    assert "onnxruntime" in imported and not imported & {"torch", "numba"}
