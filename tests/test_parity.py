"""One table: every operator through every runtime, held to the tensor definition and to the promises."""

import numpy as np
import pytest
import torch

import pointmorph as pm
from pointmorph.engine import operators
from pointmorph.export.eager import run_eager
from pointmorph.export.runners import load_graph
from pointmorph.export.signature import FIELDS, Signature
from tests.cases import CASES
from tests.clouds import assert_same_points, blobs, tie_prone, with_fields
from tests.cuda_operators import off_cuda

SIGNATURE = Signature({}, FIELDS)
RUNTIMES = ["fused", "fused-tensors", "pt", "pt2", "onnx"]


class Runtime:
    def __init__(self, name, operator, folder):
        self.name, self.operator = name, operator
        if not name.startswith("fused"):
            self.path = pm.export_graph(operator, folder / f"graph.{name}", fields=FIELDS)
            self.graph = load_graph(self.path, threads=1)

    def __call__(self, inputs):
        """Runs without the checks on values, as a plain runtime would."""
        if not self.name.startswith("fused"):
            return dict(zip(SIGNATURE.outputs, self.graph._execute(inputs), strict=True))
        arrays = self.name == "fused" and self.operator.takes_arrays()
        given = {name: array if arrays else torch.from_numpy(array) for name, array in inputs.items()}
        seeds, (rows, count, _) = given.pop("seed"), inputs["points"].shape
        index = np.tile(np.arange(count), (rows, 1))
        with np.errstate(all="ignore"), torch.no_grad():
            cloud = self.operator.forward(pm.Cloud(**given, index=index if arrays else torch.from_numpy(index)), seeds)
        return dict(zip(SIGNATURE.outputs, map(np.asarray, cloud), strict=True))

    def assert_matches_definition(self, inputs):
        with pm.unfused():
            want = run_eager(self.operator, SIGNATURE, inputs)
        got = self(inputs)
        for name in ("index_out", "labels_out", "features_out", "target_out"):
            np.testing.assert_array_equal(got[name], want[name], name, strict=True)
        assert got["points_out"].dtype == want["points_out"].dtype
        assert_same_points(got["points_out"], want["points_out"])
        # Where a warp folds, the Jacobian is singular and its normal has no stable direction.
        assert np.mean(~(np.abs(got["normals_out"] - want["normals_out"]) < 1e-3)) < 1e-4


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(
            (case, name),
            id=f"{case}-{name}",
            marks=[pytest.mark.xdist_group(f"{case}-{name}"), *[pytest.mark.slow] * (name == "pt2")],
        )
        for case in CASES
        for name in RUNTIMES
    ],
)
def runtime(request, tmp_path_factory):
    case, name = request.param
    made = Runtime(name, CASES[case], tmp_path_factory.mktemp("graph"))
    if name == "onnx":
        assert off_cuda(made.path) == set(), "onnxruntime would leave these operators on the CPU"
    return made


@pytest.fixture(scope="module")
def many():
    return with_fields(tie_prone())


def test_the_table_has_every_operator():
    assert {type(operator).__name__ for operator in CASES.values()} >= {*operators.__all__, "Compose", "OneOf"}


@pytest.mark.parametrize("size", [1, 7, 300])
def test_selecting_marks_what_sorting_would_at_the_ends_of_the_range(size):
    scores = np.random.default_rng(size).choice([-(2**31), 1 - 2**31, 0, 2**31 - 1], size).astype(np.int32)
    scores[0] = -(2**31)
    counts = np.array([-1, 0, 1, size // 3, size - 1, size, size + 1])
    with pm.unfused():
        marks = pm.primitives.mark_lowest(torch.from_numpy(scores).repeat(7, 1), torch.from_numpy(counts))
    np.testing.assert_array_equal(marks, scores.argsort(kind="stable").argsort() < counts[:, None])


def test_agrees_on_a_thousand_shapes_grids_and_duplicates(runtime, many):
    runtime.assert_matches_definition(many)


def test_agrees_on_degenerate_clouds(runtime):
    flat, line = blobs(2, 50) * np.float32([1, 0, 1]), blobs(2, 50) * np.float32([1, 0, 0])
    identical = np.full((2, 50, 3), 0.3, np.float32)
    fewest = 2 if runtime.operator.mixes else 1
    for points in [blobs(fewest, 1), blobs(3, 2), flat, line, identical, blobs(2, 50) * 1e-6, blobs(2, 50) * 1e6]:
        runtime.assert_matches_definition(with_fields(points))
        assert all(np.isfinite(array).all() for array in runtime(with_fields(points)).values())
    if runtime.name == "onnx" and isinstance(runtime.operator, pm.PointWOLF):  # its mean is summed in blocks
        assert runtime(with_fields(blobs(0, 5)))["points_out"].shape == (0, 5, 3)


def test_a_cloud_depends_on_itself_and_its_seed_alone_unless_it_is_mixed(runtime):
    inputs = with_fields(blobs(6, 77), np.array([0, 1, -1, 2**63 - 1, -(2**63), 2**31]))
    runtime.assert_matches_definition(inputs)
    together = runtime(inputs)
    for rows in () if runtime.operator.mixes else ([3], [5, 0, 2]):
        apart = runtime({name: array[rows] for name, array in inputs.items()})
        np.testing.assert_array_equal(apart["index_out"], together["index_out"][rows])
        assert_same_points(apart["points_out"], together["points_out"][rows], 0 if "fused" in runtime.name else 1e-6)


def test_fields_follow_their_points_and_inputs_are_untouched(runtime):
    inputs = with_fields(blobs(8, 130))
    out = runtime(inputs)
    for name, array in with_fields(blobs(8, 130)).items():
        np.testing.assert_array_equal(inputs[name], array)
    index = out["index_out"]
    assert index.shape == (8, runtime.operator.output_count(130))
    features = np.take_along_axis(inputs["features"], index[..., None], 1) * (index[..., None] >= 0)
    if runtime.operator.mixes:  # a partner's point brings its own fields, and its target shows who that is
        partners = (out["target_out"][:, :8] * (1 - np.eye(8))).argmax(1)[:, None]
        features = np.where(index[..., None] >= 0, features, inputs["features"][partners, out["labels_out"]])
        np.testing.assert_array_equal(out["labels_out"][index >= 0], index[index >= 0])
        assert 0 < np.mean(index < 0) < 1
    else:
        np.testing.assert_array_equal(out["labels_out"], index)
        np.testing.assert_array_equal(out["target_out"], inputs["target"])
    np.testing.assert_array_equal(out["features_out"], features)
    np.testing.assert_allclose(np.linalg.norm(out["normals_out"], axis=2), 1, atol=1e-5)


def test_a_bad_cloud_spoils_its_own_row_alone_and_those_mixed_with_it(runtime):
    inputs = with_fields(blobs(9, 64))
    clean, sound = runtime(inputs), ~np.isin(np.arange(9), [1, 3])
    if runtime.operator.mixes:
        sound &= ~clean["target_out"][:, [1, 3]].any(1)
    assert sound.sum() >= 3
    inputs["points"][1, 7], inputs["points"][3] = np.nan, np.inf
    for name, array in runtime(inputs).items():
        np.testing.assert_array_equal(array[sound], clean[name][sound], name)
