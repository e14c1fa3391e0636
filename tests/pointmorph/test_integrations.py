"""The examples, and a real Ray cluster on the loopback address."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pointmorph as pm
from tests.clouds import blobs
from tests.processes import run
from tests.trees import Fatal, contents, make_tree

ROOT = Path(__file__).parents[2]
pytestmark = [pytest.mark.integration, pytest.mark.filterwarnings("ignore")]  # Ray warns of its own internals


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address of a cluster that contacts nothing outside this machine."""
    home = tmp_path_factory.mktemp("home")
    # Without this file Ray asks cloud providers' metadata services where it runs, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: loopback, and no probe for a route
        patch.setenv("RAY_worker_niceness", "0")  # by default its workers starve on a busy machine
        assert "ray" not in sys.modules  # it reads that when it is imported
        import ray

        context = ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=2**28)
        try:
            assert context.address_info["gcs_address"].startswith("127.0.0.1:")
            patch.setenv("RAY_ADDRESS", context.address_info["gcs_address"])
            yield context.address_info["gcs_address"]
        finally:
            ray.shutdown()


def run_example(name, folder):
    result = subprocess.run(
        [sys.executable, ROOT / "examples" / name], cwd=folder, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("torch_loader.py", "epoch 0: the same as with no workers: True\nepoch 1: the same as with no workers: True"),
        (
            "geometric.py",
            "Data(y=[256], pos=[256, 3])\n" + 2 * "DataBatch(y=[768], pos=[768, 3], batch=[768], ptr=[4])\n",
        ),
        ("pointcept_dictionary.py", "faces up: True\nnew points to ignore: 8"),
        ("lightning_module.py", "steps: 4"),
    ],
)
def test_an_example(name, printed, tmp_path):
    assert printed in run_example(name, tmp_path)


def test_the_ray_example(cluster, tmp_path):
    assert "the same as without Ray: True" in run_example("ray_stage.py", tmp_path)


def test_the_stage_survives_a_killed_worker_with_clouds_of_any_size(cluster, tmp_path):
    import ray

    (fuse := tmp_path / "fuse").touch()
    pipeline = pm.Compose(pm.PointWOLF(), Fatal(31, str(fuse)), pm.Outliers(2), pm.Shuffle())
    rows = [
        {"name": f"scan {n}", "points": blobs(1, 20 + n, n)[0], "part": np.arange(20 + n), "label": n}
        for n in range(24)
    ]
    dataset = ray.data.from_items(rows, override_num_blocks=6)
    results = pm.augment_dataset(dataset, pipeline, seed=7, epoch=2, id_column="name", batch_size=4).take_all()
    assert not fuse.exists() and sorted(row["label"] for row in results) == list(range(24))
    for row in results:
        given = rows[row["label"]]
        want = pipeline(pm.Cloud(given["points"], labels=given["part"]), [pm.file_seed(7, given["name"], 2)])
        np.testing.assert_array_equal(row["points"], want.points, strict=True)
        np.testing.assert_array_equal(row["part"], want.labels)


def test_the_command_gives_the_local_files_though_a_worker_is_killed(cluster, tmp_path):
    tree, fuse = make_tree(tmp_path / "in"), tmp_path / "fuse"
    (tree / "bad.ply").write_text("ply\n")
    pm.save(pm.Compose(pm.PointWOLF(), Fatal(23, str(fuse)), frame="object"), tmp_path / "fatal.yaml")
    options = "--pipeline", tmp_path / "fatal.yaml", "--import", "tests.trees", "--seed", 7, "--copies", 3
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    local = run("augment", "in", "local", *options, cwd=tmp_path, env=environment)
    fuse.touch()
    remote = run("augment", "in", "remote", *options, "--ray", cluster, cwd=tmp_path, env=environment)
    assert not fuse.exists() and remote.returncode == local.returncode == 1, remote.stderr
    assert "Wrote 18 files to remote, 1 failed, seed 7\n" in remote.stdout and "bad.ply: the file ends" in remote.stderr
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")


def test_a_file_that_kills_every_ray_worker_fails_alone(cluster, tmp_path):
    tree = make_tree(tmp_path / "in", ["a.ply", "b.ply", "c.ply"])
    report = pm.augment_files(Fatal(21), tree, tmp_path / "out", ray=cluster, workers=1)
    assert report.written == 2 and len(report.failures) == 1 and "b.ply: the worker process died" in report.failures[0]
