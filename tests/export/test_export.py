"""Exported files: standing alone, precision, their checks, and what an export refuses."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import pointmorph as pm
from pointmorph.engine.pipeline_file import from_document
from pointmorph.export.runtime import open_session
from tests.clouds import assert_same_points, blobs
from tests.cuda_operators import off_cuda

pytestmark = pytest.mark.xdist_group("export")

PIPELINE = pm.load("pointwolf-modelnet40")
STORED = Path(__file__).parents[1] / "stored"
UTM = blobs(3, 100, dtype=np.float64) * 20 + [500_000, 4_500_000, 300]


@pytest.fixture(scope="module", params=["onnx", "pt", "pt2"])
def path(request, tmp_path_factory):
    return pm.export_graph("pointwolf-modelnet40", tmp_path_factory.mktemp("graphs") / f"wolf.{request.param}")


PLAIN = {
    ".onnx": "import onnxruntime as o; (out,) = o.InferenceSession(path).run(['points_out'], dict(points=x, seed=s))",
    ".pt": "import torch; out = torch.jit.load(path)(torch.tensor(x), seed=torch.tensor(s)).numpy()",
    ".pt2": "import torch; out = torch.export.load(path).module()(torch.tensor(x), torch.tensor(s)).numpy()",
}


def test_a_graph_runs_where_pointmorph_cannot_be_imported(path, tmp_path):
    np.savez(tmp_path / "in.npz", x=blobs(5, 333), s=pm.seeds(7, 5))
    code = (
        "import sys, numpy; sys.modules['pointmorph'] = None; path = sys.argv[1]; x, s = numpy.load('in.npz').values()"
    )
    code += f"\n{PLAIN[path.suffix]}\nnumpy.save('out.npy', out)"
    subprocess.run([sys.executable, "-c", code, path], cwd=tmp_path, check=True)
    assert_same_points(np.load(tmp_path / "out.npy"), PIPELINE(blobs(5, 333), seed=7))
    assert list(path.parent.iterdir()) == [path]


def test_the_metadata_rebuilds_the_pipeline(path):
    assert repr(from_document(pm.load_graph(path).signature.pipeline)) == repr(PIPELINE)


def test_a_graph_does_not_publish_the_machines_paths(path):
    contents = [path.read_bytes()]
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            contents = [archive.read(name) for name in archive.namelist()]
    assert not any(str(Path(__file__).parents[2]).encode() in content for content in contents)


def test_a_plain_runtime_refuses_one_seed_for_many_clouds(path):
    with pytest.raises(Exception, match=r"seed|tensors"):
        pm.load_graph(path)._execute({"points": blobs(4, 9), "seed": np.array([1])})


def test_runners_recentre_float64_for_an_object_frame(path):
    out = pm.load_graph(path)(UTM, seed=7)
    assert out.dtype == np.float64
    assert_same_points(out, PIPELINE(UTM, seed=7))


def test_runners_check_values(path):
    with pytest.raises(ValueError, match="is NaN"):
        pm.load_graph(path)(np.full((4, 3), np.nan, np.float32))


@pytest.mark.parametrize("suffix", ["onnx", "pt", "pt2"])
def test_graphs_of_version_1_keep_opening(suffix):
    graph = pm.load_graph(STORED / f"graph-v1.{suffix}")
    assert_same_points(graph(blobs(2, 9), seed=7), pm.Compose(pm.Translate())(blobs(2, 9), seed=7))


def test_a_float32_graph_refuses_what_it_would_damage(tmp_path):
    graph = pm.load_graph(pm.export_graph(pm.Jitter(), tmp_path / "g.pt", fields="features"))
    inputs = {"points": UTM - UTM.mean(), "seed": np.arange(3), "features": np.ones((3, 100, 1))}
    with pytest.raises(ValueError, match="too far from the origin"):
        graph.run(inputs)
    inputs["points"] = blobs(3, 100, dtype=np.float64)
    assert_same_points(graph.run(inputs)["points_out"], pm.Jitter()(inputs["points"], inputs["seed"]))
    with pytest.raises(ValueError, match="features is float64"):
        graph.run(inputs | {"features": inputs["features"] + 1e-10})


@pytest.mark.parametrize("suffix", ["onnx", "pt", "pt2"])
def test_float64_graphs_keep_their_precision(suffix, tmp_path):
    steps = pm.PointWOLF(), pm.Rotate(axis="uniform"), pm.Elastic(0.1, 7), pm.Outliers(radius=1.1), pm.Jitter(0.1)
    pipeline, points = pm.Compose(*steps), blobs(3, 100, dtype=np.float64)
    graph = pm.load_graph(pm.export_graph(pipeline, tmp_path / f"g.{suffix}", dtype="float64", up="z"))
    assert_same_points(graph(points, seed=1), pipeline(points, seed=1), 1e-12)


def test_a_float32_centroid_does_not_drift_over_a_large_cloud(tmp_path):
    operator = pm.PointWOLF()
    graph = pm.load_graph(pm.export_graph(operator, tmp_path / "g.onnx"), threads=1)
    grid = np.indices((67, 67, 67), np.float32).reshape(3, -1).T / 70  # ordered and repetitive, so errors add up
    points = np.stack([grid, grid + 1000, grid * np.float32([1, 0, 1]) + 0.7])
    assert_same_points(graph(points, seed=1), operator(points, seed=1))


class Reductions(pm.Operator):
    """Reaches each branch of the translations of `mean` and `argmax`."""

    def sample(self, cloud: pm.Cloud, seeds: torch.Tensor) -> torch.Tensor:
        points = cloud.points
        means = points.mean(-1, keepdim=True) + points.mean(1, keepdim=True) + points.mean([1, 2])[:, None, None]
        means = means + points.mean(2).unsqueeze(2) + points.mean(2, keepdim=True, dtype=torch.float64).float()
        close = torch.arange(5, dtype=torch.int32) + 2**30 + seeds[:1].int() * 0  # which float32 would make equal
        return means + close.argmax() + close.argmax(keepdim=True) + points.argmax(2, keepdim=True)

    def transform(self, cloud: pm.Cloud, params: torch.Tensor) -> pm.Cloud:
        return pm.moved(cloud, cloud.points + params, cloud.normals)


def test_translated_operations_keep_their_meaning(tmp_path):
    assert off_cuda(pm.export_graph(Reductions(), tmp_path / "g.onnx")) == set()  # the export checks the values


def test_farthest_point_sampling_exports_as_a_loop(tmp_path):
    model = onnx.load(pm.export_graph(pm.FarthestPointSample(512), tmp_path / "g.onnx"))
    assert [node.op_type for node in model.graph.node].count("Loop") == 1
    assert len(model.graph.node) < 150
    assert json.loads(model.metadata_props[0].value)["version"] == 1


class Unseeded(pm.Operator):
    def sample(self, cloud: pm.Cloud, seeds: torch.Tensor) -> torch.Tensor:
        return torch.rand_like(cloud.points)

    def transform(self, cloud: pm.Cloud, params: torch.Tensor) -> pm.Cloud:
        return pm.moved(cloud, cloud.points + params, cloud.normals)


class SometimesDifferent(Unseeded):
    def sample(self, cloud: pm.Cloud, seeds: torch.Tensor) -> torch.Tensor:
        return cloud.points * (1e-3 if torch.jit.is_scripting() else 0.0)


class Unscriptable(Unseeded):
    def sample(self, cloud: pm.Cloud, seeds: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.sin(cloud.points.numpy()))


@pytest.mark.parametrize(
    ("operator", "message"),
    [(Unseeded(), "differs"), (SometimesDifferent(p=0.08), "differs"), (Unscriptable(), "cannot export")],
)
def test_a_failed_export_leaves_the_old_file(operator, message, tmp_path):
    (tmp_path / "g.pt").write_text("old")
    with pytest.raises(pm.ExportError, match=message):
        pm.export_graph(operator, tmp_path / "g.pt", overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_bad_requests_name_their_cause(tmp_path):
    (tmp_path / "g.onnx").write_text("not a graph")
    with pytest.raises(FileExistsError):
        pm.export_graph(PIPELINE, tmp_path / "g.onnx")
    with pytest.raises(ValueError, match="cannot be opened"):
        pm.load_graph(tmp_path / "g.onnx")
    with pytest.raises(ValueError, match=r"must end in \.onnx"):
        pm.export_graph(PIPELINE, tmp_path / "g.pb")
    with pytest.raises(ValueError, match="did you mean 'normals'"):
        pm.export_graph(PIPELINE, tmp_path / "g.pt", fields="normal")


def test_an_onnx_file_names_its_axes_as_the_manual_does(tmp_path):
    session = open_session(pm.export_graph(pm.Scale(), tmp_path / "scale.onnx"), threads=1)
    assert [value.shape for value in session.get_inputs() + session.get_outputs()] == [
        ["B", "N", 3],
        ["B"],
        ["B", "N", 3],
    ]
