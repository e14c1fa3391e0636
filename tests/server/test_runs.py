"""Training runs as models, and a graph that holds a classifier."""

import numpy as np
import pytest

import pointmorph as pm
from tests.clouds import assert_same_points, blobs
from tests.server.harness import served

pytestmark = pytest.mark.slow

SMALL = {"data": "shapes", "points": 32, "epochs": 1, "per_class": 6, "batch_size": 6, "quiet": True}
CLOUD = pm.Cloud(blobs(3, 40), target=np.array([0, 1, 2]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    pm.train(folder / "tuned", model="dgcnn", method="augtune", **SMALL)
    pm.train(folder / "learned" / "2", model="pointnet-small", method="adapc", adapc={"search": 1}, **SMALL)
    pm.export_graph(folder / "tuned", folder / "graph.onnx", min_points=8)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with served(folder) as server:
        yield server


def test_a_learned_augmentor_is_served(server, folder):
    with pm.Client(server.url, "learned", version=2) as client:
        np.testing.assert_array_equal(client(CLOUD.points, 7), pm.load(folder / "learned" / "2")(CLOUD.points, 7))


@pytest.mark.parametrize("model", ["tuned", "graph"])
def test_a_classifier_takes_targets_and_gives_alpha(server, folder, model):
    want, extras = pm.load(folder / "tuned").with_extras(CLOUD, 7)
    with pm.Client(server.url, model) as client:
        got, served_extras = client.with_extras(CLOUD, 7)
        assert_same_points(got.points, want.points, 1e-3)
        np.testing.assert_allclose(served_extras["alpha"], extras["alpha"], atol=1e-3)
        for cloud, message in [
            (CLOUD._replace(target=np.array([0, 1, 99])), "target must be from 0 to"),
            (CLOUD._replace(target=None), "'target' is missing"),
            (CLOUD._replace(normals=CLOUD.points), "unexpected input 'normals'"),
            (pm.Cloud(blobs(1, 100_000), target=np.array([0])), "--max-memory-mib"),  # its need is quadratic
        ]:
            with pytest.raises(ValueError, match=message):
                client(cloud, 7)
    reply = server.http.post(f"/augment/{model}", json={"points": CLOUD.points[0].tolist(), "target": 0}).json()
    assert 0 <= reply["alpha"] <= 1 and reply["target"] == 0


def test_a_graphs_least_count_is_enforced(server):
    reply = server.http.post("/augment/graph", json={"points": blobs(1, 7)[0].tolist(), "target": 0})
    assert reply.status_code == 400 and "at least 8 points" in reply.json()["error"]
