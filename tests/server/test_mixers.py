"""Soft targets over HTTP."""

import numpy as np
import pytest

import pointmorph as pm
from tests.clouds import blobs
from tests.server.harness import served

MIXERS = {"any": pm.Compose(pm.PointCutMix()), "five": pm.Compose(pm.PointCutMix(classes=5))}


@pytest.fixture(scope="module")
def mixing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixers")
    for name, pipeline in MIXERS.items():
        pm.save(pipeline, folder / f"{name}.yaml")
    pm.export_graph(pm.RSMix(), folder / "graph.pt")
    with served(folder, "--max-output-mib=1") as server:
        yield server


@pytest.mark.parametrize(("name", "target"), [("any", np.eye(4)[:3] * 0.6 + 0.1), ("five", np.arange(3))])
def test_both_routes_give_pythons_soft_targets(mixing, name, target):
    cloud = pm.Cloud(blobs(3, 32).astype(np.float64), target=target)
    expected = MIXERS[name](cloud, 7).target
    with pm.Client(mixing.url, name) as client:
        np.testing.assert_array_equal(client(cloud, 7).target, expected, strict=True)
    reply = mixing.http.post(
        f"/augment/{name}?seed=7", json={"points": cloud.points.tolist(), "target": target.tolist()}
    )
    np.testing.assert_array_equal(np.array(reply.json()["target"], expected.dtype), expected)


def test_soft_targets_must_be_finite(mixing):
    with pm.Client(mixing.url, "any") as client, pytest.raises(ValueError, match="but class 0 of cloud 1 is not"):
        client(pm.Cloud(blobs(2, 8), target=np.array([[1, 0], [np.nan, 1]])))


def test_soft_targets_count_towards_the_size_of_a_reply(mixing):
    with pm.Client(mixing.url, "any") as client, pytest.raises(ValueError, match="--max-output-mib"):
        client(pm.Cloud(blobs(2, 8), target=np.eye(2, 2**18, dtype=np.float32)))


@pytest.mark.parametrize("name", ["any", "graph"])
def test_a_lone_cloud_is_refused_as_in_python(mixing, name):
    with pm.Client(mixing.url, name) as client:
        with pytest.raises(ValueError, match=f"{name} mixes each cloud with another of its batch"):
            client(blobs(1, 32), 7)
        assert client(blobs(2, 32), 7).shape == (2, 32, 3)
    reply = mixing.http.post(f"/augment/{name}", json=blobs(1, 32)[0].tolist())
    assert reply.status_code == 400 and "lone cloud" in reply.json()["error"]


def test_the_documented_example_for_a_mixer_is_a_batch(mixing):
    route = mixing.http.get("/openapi.json").json()["paths"]["/augment/{name}"]["post"]
    example = route["requestBody"]["content"]["application/json"]["example"]
    assert mixing.http.post(f"/augment/{route['parameters'][0]['example']}", json=example).status_code == 200


def test_a_loaders_batch_is_refused_with_the_way_to_send_it(mixing):
    points, labels = blobs(2, 32), np.eye(2, dtype=np.float32)
    with pm.Client(mixing.url, "graph") as client:
        with pytest.raises(TypeError, match=r"pm\.Cloud\(points, target=labels\)"):
            next(client.map([[points, labels]]))
        with pytest.raises(ValueError, match="export the graph with --fields target"):
            client(pm.Cloud(points, target=labels))
