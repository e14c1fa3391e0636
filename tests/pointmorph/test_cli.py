"""The commands. Most run in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import matplotlib.image
import numpy as np
import pytest
import tritonclient.http as triton

import pointmorph as pm
from examples.custom_operator import Twist
from pointmorph.cli import app
from pointmorph.cli.options import import_all
from pointmorph.engine.shapes import make_shapes
from tests.clouds import assert_same_points
from tests.processes import run, server

ROOT = Path(__file__).parents[2]
PRESET = "pointwolf-modelnet40"


@pytest.fixture
def shapes(tmp_path):
    with h5py.File(tmp_path / "shapes.h5", "w") as file:
        file["data"], _, file["pid"], file["label"] = make_shapes(20, 256)
    return tmp_path / "shapes.h5"


def assert_file_graph_and_server_agree(source, folder):
    assert run("augment", source, folder / "out.h5", "--pipeline", PRESET, "--seed", 7).returncode == 0
    assert run("export", PRESET, folder / "wolf.onnx").returncode == 0
    with h5py.File(source) as before, h5py.File(folder / "out.h5") as after:
        points, written = before["data"][:].astype(np.float32), after["data"][:]
        for name in set(before) - {"data"}:
            np.testing.assert_array_equal(after[name][:], before[name][:], strict=True)
    inputs = [
        triton.InferInput("points", list(points.shape), "FP32"),
        triton.InferInput("seed", [len(points)], "INT64"),
    ]
    inputs[0].set_data_from_numpy(points)
    inputs[1].set_data_from_numpy(pm.seeds(7, len(points)))
    with server(PRESET, folder / "wolf.onnx") as address, triton.InferenceServerClient(address) as client:
        fused, exported = (client.infer(model, inputs).as_numpy("points_out") for model in (PRESET, "wolf"))
    np.testing.assert_array_equal(written, fused.astype(written.dtype))
    assert_same_points(exported, fused)


def test_a_file_an_export_and_the_server_agree(shapes, tmp_path):
    assert_file_graph_and_server_agree(shapes, tmp_path)


def test_they_agree_on_modelnet40(real_data, tmp_path):
    assert_file_graph_and_server_agree(real_data / "modelnet40" / "ply_data_test0.h5", tmp_path)


def test_preview_draws_an_original_and_different_draws(shapes, tmp_path):
    options = "--pipeline", PRESET, "--clouds", 1, "--draws", 2
    assert run("preview", shapes, tmp_path / "p.png", *options).returncode == 0
    inked = matplotlib.image.imread(tmp_path / "p.png")[40:, :, :3].min(2) < 0.9
    panels = [panel.sum() for panel in np.array_split(inked, 3, axis=1)]
    assert min(panels) > 500 and len(set(panels)) == 3


def in_process(*args):
    app(list(map(str, args)), standalone_mode=False)


def test_a_tuned_run_is_previewed_with_the_files_labels(shapes, tmp_path):
    tuned = tmp_path / "tuned.pt"  # a folder, whatever its name
    settings = {"model": "pointnet-small", "points": 16, "per_class": 4, "epochs": 1, "task": "segmentation"}
    pm.train(tuned, data="shapes", method="augtune", quiet=True, **settings)
    pm.write(tmp_path / "shapes.npz", pm.read(shapes))
    for source in (shapes, tmp_path / "shapes.npz"):
        in_process("preview", source, f"{source}.png", "--pipeline", tuned, "--first", 18, "--draws", 1)
    assert (tmp_path / "shapes.h5.png").read_bytes() == (tmp_path / "shapes.npz.png").read_bytes()


@pytest.mark.parametrize(
    ("command", "key"),
    [(["train", "--out"], "resume"), (["compare", "none", "--out"], "seeds"), (["evaluate"], "model")],
)
def test_set_takes_only_settings(command, key, tmp_path):
    with pytest.raises(ValueError, match=f"unknown setting '{key}'"):
        in_process(*command, tmp_path, "--set", f"{key}=2")


def test_a_module_may_be_given_as_a_file(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert import_all(["./examples/custom_operator.py"]) == ("examples.custom_operator",)
    for outside in ("../operators.py", str(ROOT / "examples" / "custom_operator.py")):
        with pytest.raises(ValueError, match="under the current folder"):
            import_all([outside])


def test_a_users_operator_can_be_imported(shapes, tmp_path):
    pipeline = pm.Compose(Twist(80), pm.Rotate())
    pm.save(pipeline, tmp_path / "twist.yaml")
    command = "augment", shapes, tmp_path / "out.h5", "--pipeline", tmp_path / "twist.yaml", "--up", "Z"
    assert "--import" in run(*command).stderr
    seed = int(run(*command, "--import", "examples.custom_operator", cwd=ROOT).stdout.split()[-1])
    with h5py.File(shapes) as before, h5py.File(tmp_path / "out.h5") as after:
        assert_same_points(after["data"][:], pipeline.with_up("z")(before["data"][:], seed))


def test_mistakes_get_one_line_and_a_failing_status(shapes, tmp_path):
    (tmp_path / "taken.h5").write_text("precious")
    result = run("augment", shapes, tmp_path / "taken.h5", "--pipeline", PRESET)
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "--overwrite" in result.stderr
    assert (tmp_path / "taken.h5").read_text() == "precious"


def imported_by(*args):
    result = run(*args, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0, result.stderr
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    assert imported_by("--help") & {"typer", "torch", "numpy"} == {"typer"}


def test_augmenting_one_file_imports_nothing_for_other_jobs(shapes, tmp_path):
    imported = imported_by("augment", shapes, tmp_path / "out.h5", "--pipeline", PRESET)
    others = {"pointmorph.bulk.running", "pointmorph.export.writing", "pointmorph.training", "matplotlib", "onnx"}
    assert "torch" in imported and not imported & others


def test_onnxruntime_is_imported_with_its_telemetry_off(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os, sys; sys.exit(os.environ.get('ORT_DISABLE_TELEMETRY'))")
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    for code in ["export_graph('conventional', 'g.onnx')", f"load_graph({str(ROOT / 'tests/stored/graph-v1.onnx')!r})"]:
        command = [sys.executable, "-c", f"import pointmorph; pointmorph.{code}"]
        assert subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stderr == "1\n"
