"""Runs over folders and patterns."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import pointmorph as pm
from pointmorph.bulk.journal import open_journal
from tests.clouds import assert_same_points
from tests.processes import run
from tests.scans import cube
from tests.trees import NAMES, Fatal, contents, make_tree

PIPELINE = pm.Compose(pm.PointWOLF(), pm.Shuffle(), frame="object")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def tree(tmp_path):
    return make_tree(tmp_path / "in")


def augment(source, output, pipeline=PIPELINE, **settings):
    return pm.augment_files(pipeline, source, output, **{"seed": 7, "workers": 1} | settings)


def test_a_result_depends_on_the_seed_the_path_and_the_copy_alone(tree, tmp_path):
    assert augment(tree, tmp_path / "one", copies=2).written == 12
    first = contents(tmp_path / "one")
    assert len(set(first.values())) == 12 and "chair/test/[1]_1.npz" in first
    want = PIPELINE(pm.read(tree / NAMES[1]), seed=pm.file_seed(7, NAMES[1], 1))
    np.testing.assert_array_equal(pm.read(tmp_path / "one/chair/train/1_1.pcd").points, want.points)

    augment(tree.rename(tmp_path / "moved"), tmp_path / "three", copies=2, workers=3)
    assert contents(tmp_path / "three") == first
    augment(tmp_path / "moved/**/*.pcd", tmp_path / "some")
    assert contents(tmp_path / "some") == {NAMES[1]: first["chair/train/1_0.pcd"]}
    augment([tmp_path / "moved" / name for name in NAMES[:2]], tmp_path / "listed")
    assert contents(tmp_path / "listed") == {"a.ply": first["a_0.ply"], NAMES[1]: first["chair/train/1_0.pcd"]}


def test_the_seeds_of_files_and_samples_are_fixed_and_distinct():
    assert pm.file_seed(7, "chair/\xe9.ply", 1) == pm.file_seed(7, "chair/e\u0301.ply", 1) == 279982301977172034
    assert pm.sample_seeds(7, 3, [5]).tolist() == [3411852761264008425]
    drawn = [pm.sample_seeds(seed, epoch, range(1000)) for seed in range(8) for epoch in range(8)]
    assert len(np.unique(drawn)) == 64_000


def test_a_run_resumes_and_replaces_nothing_unasked(tree, tmp_path):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        augment(tree, out, seed=None, progress=interrupt)
    (out / ".pointmorph-0123456789ab.ply").write_text("left by a writer that was killed")
    (out / "a.ply").unlink()
    report = augment(tree, out, seed=None)
    assert (report.written, report.resumed, report.failures) == (5, 1, [])
    augment(tree, tmp_path / "whole", seed=report.seed)
    assert (before := contents(out)) == contents(tmp_path / "whole")

    for change in ({"seed": 8}, {"pipeline": pm.Scale()}, {"options": pm.Options(up="x")}):
        refused = augment(tree, out, **{"seed": report.seed} | change)
        assert len(refused.failures) == 6 and "--overwrite" in refused.failures[0] and contents(out) == before
    os.utime(tree / "a.ply", (0, 0))
    assert len(augment(tree, out, seed=None).failures) == 1

    with pytest.raises(KeyboardInterrupt):
        augment(tree, out, seed=8, overwrite=True, progress=interrupt)
    assert augment(tree, out, seed=8).written == 4 and not set(contents(out).values()) & set(before.values())


def test_inputs_are_never_replaced(tree, tmp_path):
    before = contents(tree)
    with pytest.raises(ValueError, match="is the input"):
        augment(tree, tree, overwrite=True)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/chair").symlink_to(tree / "chair")
    report = augment(tree, tmp_path / "out", overwrite=True)
    assert report.written == 3 and all("is an input" in failure for failure in report.failures)
    assert contents(tree) == before


def test_an_output_inside_the_input_and_a_loop_of_links_are_not_read(tree):
    (tree / "table/up").symlink_to(tree)
    assert [augment(tree, tree / "out", overwrite=True).written for _ in range(2)] == [6, 6]


def test_outputs_that_would_collide_are_refused(tree, tmp_path):
    shutil.copy(tree / NAMES[1], tree / "a.pcd")
    report = augment(tree, tmp_path / "out", format="NPZ")
    assert report.written == 5 and len(report.failures) == 1 and "would both be written" in report.failures[0]


def test_two_runs_do_not_share_an_output(tree, tmp_path):
    with open_journal(tmp_path / "out"), pytest.raises(OSError, match="another run"):
        augment(tree, tmp_path / "out")


def test_a_file_that_kills_its_worker_fails_alone(tree, tmp_path):
    report = augment(tree, tmp_path / "out", Fatal(21), workers=2)
    assert report.failures == [f"{tree / NAMES[1]}: the worker process died on it, perhaps for lack of memory"]
    assert set(contents(tmp_path / "out")) == set(NAMES) - {NAMES[1]}


def test_the_command_reports_a_bad_file_and_goes_on_with_a_graph_and_no_torch(tmp_path):
    graph = Path(__file__).parents[1] / "stored/graph-v1.onnx"
    pm.write(tmp_path / "in/box/1.off", cube())
    (tmp_path / "in/box/2.off").write_text("OFF\n8 6 0\n0 0 0\n")
    (tmp_path / "in/README.txt").write_text("Boxes")
    (tmp_path / "hidden/torch").mkdir(parents=True)
    (tmp_path / "hidden/torch/__init__.py").write_text("raise SystemExit('torch was imported')")
    options = "--pipeline", graph, "--seed", 7, "--sample", 300, "--drop", "normals", "--format", "npy"
    result = run("augment", "in", "out", *options, cwd=tmp_path, env=os.environ | {"PYTHONPATH": "hidden"})
    assert result.returncode == 1 and result.stderr.startswith("error: in/box/2.off: the file is cut short")
    assert result.stdout == "Passed over files that hold no cloud: 1 .txt\nWrote 1 files to out, 1 failed, seed 7\n"
    seed = pm.file_seed(7, "box/1.off")
    points = pm.read(tmp_path / "in/box/1.off", sample=300, seed=seed).points
    inputs = {"points": points[None], "seed": pm.seeds(seed, 1)}
    loaded = pm.load_graph(graph)
    inputs |= {
        name: np.zeros((1, 300, 3)[: len(spec.shape)], spec.dtype)
        for name, spec in loaded.signature.inputs.items()
        if name not in inputs
    }
    assert_same_points(np.load(tmp_path / "out/box/1.npy"), loaded.run(inputs)["points_out"][0])


def test_a_missing_ray_is_named_with_its_install_command(tree, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray.data", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "ray\[data\]"'):
        augment(tree, tmp_path / "out", ray="auto")


def test_a_resumed_run_remakes_an_emptied_output_and_reports_one_that_was_cut_short(tree, tmp_path):
    out = tmp_path / "out"
    augment(tree, out)
    whole = contents(out)
    os.truncate(out / NAMES[0], 0)
    os.truncate(out / NAMES[1], 40)
    report = augment(tree, out)
    assert (report.written, report.resumed, len(report.failures)) == (1, 4, 1)
    assert f"{out / NAMES[1]} has changed" in report.failures[0] and (out / NAMES[1]).stat().st_size == 40
    (out / NAMES[1]).unlink()
    assert augment(tree, out).written == 1 and contents(out) == whole


def test_a_journal_with_no_sizes_still_resumes(tree, tmp_path):
    augment(tree, tmp_path / "out")
    path = tmp_path / "out/.pointmorph/journal.json"
    path.write_text(json.dumps({key: json.loads(path.read_text())[key] for key in ("seed", "outputs")}))
    os.truncate(tmp_path / "out" / NAMES[0], 0)
    report = augment(tree, tmp_path / "out")
    assert (report.written, report.resumed, report.failures) == (1, 5, [])
