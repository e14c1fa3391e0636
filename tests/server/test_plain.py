"""The route for curl."""

import io
import shutil
import subprocess

import numpy as np
import pytest

import pointmorph as pm
from tests.clouds import blobs
from tests.server.harness import PRESET

PIPELINE, PATH = pm.load(PRESET), f"/augment/{PRESET}"


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "points",
    [blobs(1, 30)[0], blobs(2, 30, dtype=np.float64), blobs(2, 30, dtype=">f4"), np.asfortranarray(blobs(2, 30))],
)
def test_npy_comes_back_as_npy_with_pythons_result(server, points):
    result = np.load(io.BytesIO(server.http.post(PATH, params={"seed": -7}, content=npy(points)).content))
    np.testing.assert_array_equal(result, PIPELINE(points, -7), strict=True)


def test_a_list_comes_back_as_a_list_and_its_seed_replays_it(server):
    points = blobs(1, 30, dtype=np.float64)[0] + 4e6
    reply = server.http.post(PATH, json=points.tolist())
    seed = int(reply.headers["pointmorph-seed"])
    assert 0 <= seed < 2**53 and reply.json() == PIPELINE(points, seed).tolist()
    assert server.http.post(f"{PATH}/versions/1", params={"seed": seed}, json=points.tolist()).json() == reply.json()


@pytest.mark.parametrize(("points", "seed", "target"), [(blobs(1, 20)[0], 7, 3), (blobs(2, 20), [5, 6], [3, 4])])
def test_an_object_carries_its_fields_and_its_seed(server, points, seed, target):
    points = points.astype(np.float64)
    labels = np.arange(points.size // 3).reshape(points.shape[:-1])
    body = {"points": points.tolist(), "labels": labels.tolist(), "target": target, "seed": seed}
    want = pm.Compose(pm.Dropout(), pm.Outliers(3))(pm.Cloud(points, labels=labels), seed)
    reply = server.http.post("/augment/thinned", json=body).json()
    assert reply == {"points": want.points.tolist(), "labels": want.labels.tolist(), "target": target, "seed": seed}


def test_a_graphs_fields_come_back_too(server):
    reply = server.http.post("/augment/scripted", json={"points": [[0, 0, 0], [1, 2, 3]], "labels": [5, 6]}).json()
    assert (reply["labels"], reply["index"]) == ([5, 6], [0, 1])


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
@pytest.mark.parametrize("options", [[], ["--http2"], ["-H", "Transfer-Encoding: chunked"], ["--http1.0"]])
def test_curl(server, options):
    points = blobs(1, 100_000)[0]  # large enough for curl to ask before it sends
    command = ["curl", "-sf", "--noproxy", "*", *options, "--data-binary", "@-", f"{server.url}{PATH}?seed=7"]
    output = subprocess.run(command, input=npy(points), capture_output=True, check=True).stdout
    np.testing.assert_array_equal(np.load(io.BytesIO(output)), PIPELINE(points, 7))


@pytest.mark.parametrize(
    ("query", "body", "message"),
    [
        ("", npy(blobs(1, 4))[:-4], "points has 44 bytes"),
        ("", npy(blobs(1, 4)).replace(b"(1, 4, 3), }     ", b"(9999999999, 3),}"), "points has 48 bytes"),
        ("", npy(np.array([[1, 2, 3]], object)), "points must be float16, float32 or float64"),
        ("", npy(np.zeros((5, 6))), "as normals or features"),
        ("", b"\x93NUMPY\x01\x00\x02\x00((", "not a valid NPY file"),
        ("", b'{"point": []}', "did you mean 'points'"),
        ("", b"[[1, 2, NaN]]", "z of point 0"),
        ("", b"", "not valid JSON"),
        ("?seed=1.5", b"[[1, 2, 3]]", "seed must be an integer"),
        ("?seed=9223372036854775808", b"[[1, 2, 3]]", "seed must fit in an int64"),
        ("?sead=1", b"[[1, 2, 3]]", "unknown query parameter 'sead'"),
        ("?seed=1", b'{"points": [[1, 2, 3]], "seed": 2}', "both in the query and in the body"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_bodies_get_a_400(server, query, body, message):
    reply = server.http.post(PATH + query, content=body)
    assert reply.status_code == 400 and message in reply.json()["error"]
