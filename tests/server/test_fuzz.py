"""Generated requests: straight to the parsers and models, and through schemathesis to a real server."""

import io
import json

import numpy as np
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from pointmorph.export.datatypes import DATATYPES
from pointmorph.server.plain import PlainCall
from pointmorph.server.protocol import InferCall, write_body
from tests.clouds import blobs, with_fields
from tests.server.harness import POINTS, PRESET, SEED, binary_request, served

LIMIT = 2**20
NAMES = st.sampled_from(["points", "seed", "normals", "features", "labels", "target", "index"])
DTYPES = st.sampled_from([*DATATYPES.values()])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | NAMES
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner), max_leaves=8)


@st.composite
def damaged_documents(draw, document):
    """`document` with one part, at any depth, replaced or removed."""
    if not isinstance(document, dict | list) or not document or draw(st.integers(0, 5)) == 0:
        return draw(VALUES)
    document = document.copy()
    key = draw(st.sampled_from(list(document) if isinstance(document, dict) else range(len(document))))
    if draw(st.integers(0, 7)) == 0:
        del document[key]
    else:
        document[key] = draw(damaged_documents(document[key]))
    return document


@st.composite
def damaged_bytes(draw, body):
    start = draw(st.integers(0, len(body)))
    return body[:start] + draw(st.binary(max_size=3)) + body[start + draw(st.integers(0, 3)) :]


def answer(parse):
    """A parser either raises ValueError, which becomes a 400, or gives a call with a seed for its points."""
    try:
        call = parse()
    except ValueError as error:
        assert str(error)
    else:
        assert call.inputs["points"].shape[-1] == 3 and call.inputs["points"].size and "seed" in call.inputs


@given(st.data(), st.booleans())
def test_any_tensors_survive_the_round_trip(data, binary):
    inputs = {"points": blobs(1, 2)}
    for name in data.draw(st.lists(st.text(max_size=3), unique=True, max_size=3)):
        dtype = data.draw(DTYPES)
        elements = arrays.from_dtype(dtype, allow_nan=binary, allow_infinity=binary)
        inputs[name] = data.draw(arrays.arrays(dtype, arrays.array_shapes(), elements=elements))
    _, parts = write_body({}, "inputs", inputs, lambda _: not binary)
    parsed = InferCall(b"".join(parts), len(parts[0]), LIMIT).inputs
    for name, array in inputs.items():
        np.testing.assert_array_equal(parsed[name], array, strict=True)


REQUEST = {"id": "a", "parameters": {"binary_data_output": True}, "inputs": [POINTS, SEED]}
REQUEST["outputs"] = [{"name": "points_out", "parameters": {"binary_data": False}}]


@settings(max_examples=400)
@given(damaged_documents(REQUEST), damaged_documents({"points": POINTS["data"], "seed": [7], "labels": [[1, 2]]}))
def test_damaged_json_raises_only_value_error(request, plain):
    answer(lambda: InferCall(json.dumps(request).encode(), None, LIMIT))
    answer(lambda: PlainCall(json.dumps(plain).encode(), b"", LIMIT))


HEADERS, BODY = binary_request(points=blobs(1, 2), seed=np.arange(1))
np.save(NPY := io.BytesIO(), blobs(1, 2))


@settings(max_examples=400)
@given(damaged_bytes(BODY), st.integers(-1, 1), damaged_bytes(NPY.getvalue()), damaged_bytes(b"seed=7"))
def test_damaged_bytes_raise_only_value_error(body, slip, npy, query):
    answer(lambda: InferCall(body, int(HEADERS["inference-header-content-length"]) + slip, LIMIT))
    answer(lambda: PlainCall(npy, b"", LIMIT))
    answer(lambda: PlainCall(NPY.getvalue(), query, LIMIT))


@settings(max_examples=250)
@given(st.data(), st.sampled_from([PRESET, "thinned", "wolf", "scripted"]), st.booleans())
def test_well_formed_requests_of_any_type_and_value_get_no_500(server, data, model, binary_reply):
    inputs = with_fields(blobs(data.draw(st.integers(1, 2)), data.draw(st.integers(1, 3))))
    wanted = {"wolf": ["points", "seed"], "scripted": ["points", "seed", "labels"]}.get(model, list(inputs))
    inputs = {name: inputs[name] for name in wanted}
    name = data.draw(st.sampled_from(wanted))
    shape = st.just(inputs[name].shape) | st.just(inputs[name].shape) | arrays.array_shapes(min_dims=0, max_side=3)
    inputs[name] = data.draw(arrays.arrays(DTYPES, shape))
    headers, parts = write_body({"parameters": {"binary_data_output": binary_reply}}, "inputs", inputs, lambda _: False)
    reply = server.http.post(f"/v2/models/{model}/infer", content=b"".join(parts), headers=headers)
    assert reply.status_code in (200, 400), (reply.text, server.events("request failed"))
    assert reply.status_code == 200 or any(word in reply.json()["error"] for word in (name, "points", "result"))


@pytest.fixture(scope="module")
def own_server(onnx_file):
    """Not the shared one, as these tests unload models."""
    with served(onnx_file) as server:
        yield server


def test_every_example_in_the_specification_runs(own_server):
    assert "/openapi.json" in own_server.http.get("/docs").text
    paths = own_server.http.get("/openapi.json").json()["paths"]
    assert len(paths) == 20
    for path, methods in paths.items():
        ((method, operation),) = methods.items()
        names = {each["name"]: each["example"] for each in operation["parameters"] if each["in"] == "path"}
        body = operation["requestBody"]["content"]["application/json"]["example"] if method == "post" else None
        reply = own_server.http.request(method, path.format(**names), json=body)
        assert reply.status_code == 200, (path, reply.text)


def test_schemathesis_finds_no_500_and_no_reply_outside_the_specification(own_server):
    schema = schemathesis.openapi.from_dict(own_server.http.get("/openapi.json").json())
    schema.validate()
    checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
    for result in schema.get_all_operations():
        operation = result.ok()
        own_server.http.post("/v2/repository/models/model/load")
        cases = st.one_of(
            [
                operation.as_strategy(generation_mode=mode)
                for mode in schemathesis.GenerationMode
                if mode.value == "positive" or operation.body
            ]
        )

        @settings(max_examples=20 if operation.body else 3, suppress_health_check=list(HealthCheck))
        @given(cases, st.integers(0, 3))
        def check(case, real):
            if real and case.path_parameters:  # or hardly any request would reach a model
                case.path_parameters |= {"name": "model", "version": "1"}
            case.call_and_validate(base_url=own_server.url, checks=checks)

        check()
