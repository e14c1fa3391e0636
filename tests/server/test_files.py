"""Files of every format on the plain route."""

import io

import h5py
import numpy as np
import pytest

import pointmorph as pm
from pointmorph.engine.files.augment import augment_file
from pointmorph.transforms import as_transform
from tests import scans
from tests.clouds import assert_same_points
from tests.server.harness import PRESET

KNOWN = (".ply", ".pcd", ".las", ".laz", ".npz", ".h5")


def post(server, model, data, **query):
    return server.http.post(f"/augment/{model}", params={"seed": 7, **query}, content=data)


def test_every_format_comes_back_as_the_command_writes_it(server, tmp_path):
    for name, data in scans.examples(tmp_path).items():
        source, target, served = (tmp_path / f"{prefix}-{name}" for prefix in ("in", "out", "served"))
        source.write_bytes(data)
        augment_file(as_transform(PRESET), source, target, seed=7)
        reply = post(server, PRESET, data, **{} if source.suffix in KNOWN else {"format": source.suffix[1:]})
        assert reply.status_code == 200, (name, reply.text)
        served.write_bytes(reply.content)
        scans.assert_same_scan(pm.read(served), pm.read(target))


def test_fields_follow_through_a_model_that_reorders_and_the_format_can_change(server, repository, tmp_path):
    (tmp_path / "in.pcd").write_bytes(scans.pcd("binary"))
    reply = post(server, "thinned", scans.pcd("binary"), output="csv", drop="pair")
    (tmp_path / "out.csv").write_bytes(reply.content)
    want, got = (
        pm.load(repository / "thinned.yaml")(pm.read(tmp_path / "in.pcd"), seed=7),
        pm.read(tmp_path / "out.csv"),
    )
    assert reply.headers["pointmorph-dropped-points"] == "1" and got.parts() == ["red", "green", "blue"]
    assert_same_points(got.points, want.points)
    np.testing.assert_array_equal(got.fields["blue"], want.fields["blue"])


def test_a_graph_takes_a_sampled_mesh(server, tmp_path):
    (tmp_path / "in.off").write_bytes(scans.OFF)
    reply = post(server, "wolf", scans.OFF, format="off", sample=100, drop="normals", output="npy")
    want = pm.load(PRESET)(pm.read(tmp_path / "in.off", sample=100, seed=7).points, seed=7)
    assert_same_points(np.load(io.BytesIO(reply.content))[:, :3], want)


def unpacking_to(count):
    with h5py.File(file := io.BytesIO(), "w") as root:
        root.create_dataset("data", (count, 3), "f4", compression="gzip")
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "query", "status", "message"),
    [
        (scans.ply("ascii")[:-30], {}, 400, "cut short"),
        (b"1 2 3\n", {"output": "ply"}, 400, "?format=csv"),
        (b"1 2 3\n", {"format": "e57"}, 400, "must end in one of"),
        (b"1 2 3\n", {"format": "xyz", "up": "w"}, 400, "up must be"),
        (scans.OFF, {"format": "off", "sample": 10**6}, 413, "--max-points"),
        (b"1 2 3\n" * 200_000, {"format": "xyz"}, 413, "--max-json-mib"),
        (b"1 2 3\n" * 100_001, {"format": "xyz"}, 413, "--max-points"),
        (unpacking_to(10**9), {}, 413, "--max-body-mib"),
        (b"1 2 3" + b" 9" * 4000, {"format": "xyz"}, 413, "--max-output-mib"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_or_large_file_is_refused(tight, data, query, status, message):
    reply = post(tight, "dense", data, **query)
    assert reply.status_code == status and message in reply.json()["error"]
