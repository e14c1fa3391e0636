"""Scans through pipelines and exported graphs."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

import pointmorph as pm
from pointmorph.engine.files.augment import augment_file, augment_scan
from pointmorph.engine.files.formats import suffix_of
from pointmorph.engine.files.known_operators import IGNORE_UP, KEEP_ROWS, operator_names
from pointmorph.engine.files.meshes import mirrors, normal_matrices
from pointmorph.engine.files.scan import area_vectors, unit
from pointmorph.transforms import as_transform
from tests import scans
from tests.cases import CASES
from tests.clouds import assert_same_points
from tests.peers import read_elsewhere
from tests.scans import QUADS, assert_same_scan, cloud, cube

WOLF = pm.load("pointwolf-modelnet40")
MIRROR = pm.Flip("x", axis_p=1)


def test_fields_follow_their_points():
    scan, pipeline = cloud(), pm.Compose(pm.PointWOLF(), pm.Outliers(3), pm.Shuffle())
    want = pipeline(pm.Cloud(scan.points, scan.normals, scan.fields["red"], scan.fields["label"]), seed=7)
    got = pipeline(scan, seed=7)
    for result, expected in zip((got.points, got.normals, got.fields["red"], got.fields["label"]), want, strict=False):
        np.testing.assert_array_equal(result, expected)
    assert (got.fields["red"].dtype, got.fields["label"].dtype) == (np.uint8, np.int32)
    assert_same_scan(scan, cloud())


def test_compact_and_lists():
    clouds = [cloud(30), cloud(50).points]
    first, second = pm.Dropout(0.5)(clouds, seed=7, compact=True)
    np.testing.assert_array_equal(first.points, clouds[0].points[first.fields["label"]])
    np.testing.assert_array_equal(second, pm.Dropout(0.5)(clouds[1], pm.seeds(7, 1, start=1), compact=True))
    assert (len(first.points), len(second)) == (15, 25)


def test_invalid_returns_stay_in_place_or_are_counted(tmp_path):
    (tmp_path / "in.pcd").write_bytes(scans.pcd("binary"))
    scan = pm.read(tmp_path / "in.pcd")
    kept, shuffled = WOLF(scan, seed=7), pm.RandomSample(5)(scan, seed=7)
    assert kept.grid == (2, 2) and np.isnan(kept.points[1]).all() and kept.dropped == 0
    np.testing.assert_array_equal(kept.points[[0, 2, 3]], WOLF(scan.points[[0, 2, 3]], seed=7))
    assert shuffled.grid is None and shuffled.dropped == 1 and set(shuffled.fields["pair"][:, 0]) == {0, 2, 3}


def test_a_lone_array_loses_its_invalid_points_and_a_missing_normal_stays_missing(tmp_path):
    scan = cloud()
    scan.points[4], scan.normals[9] = np.nan, np.nan
    np.save(tmp_path / "in.npy", np.column_stack([scan.points, scan.normals, np.arange(50, dtype=np.float32)]))
    summary = augment_file(as_transform(WOLF), tmp_path / "in.npy", tmp_path / "out.npy", seed=7, copies=2)
    result = np.load(tmp_path / "out.npy")
    assert summary.dropped == 1 and result[0, np.isnan(result[0]).any(1), 6].tolist() == [9]
    np.testing.assert_array_equal(result[..., :3], WOLF(np.stack([scan.valid().points] * 2), seed=7))


@pytest.mark.parametrize(
    "pipeline", [MIRROR, pm.Compose(pm.Outliers(2), pm.Shuffle(), MIRROR), pm.Rotate(axis="uniform")]
)
def test_a_mesh_keeps_its_faces_and_stays_right_side_out(pipeline, tmp_path):
    pm.write(tmp_path / "out.off", pipeline(cube(QUADS), seed=7))
    assert trimesh.load_mesh(tmp_path / "out.off").volume == pytest.approx(8)


def test_the_normals_of_corners_stay_square_to_their_faces():
    def face_normals(mesh):
        return unit(area_vectors(mesh.points[mesh.faces.corners.reshape(6, 4)[:, :3]])).repeat(4, 0)

    mesh = pm.Rotate(axis="uniform")(cube(QUADS), seed=1)
    mesh.faces.corner_fields["normals"] = face_normals(mesh)
    result = pm.Compose(pm.Scale(0.2, 5), pm.Shear(0.5), MIRROR, pm.Shuffle())(mesh, seed=7)
    np.testing.assert_allclose(result.faces.corner_fields["normals"], face_normals(result), atol=1e-9)


def test_noise_does_not_tear_an_stl_mesh(tmp_path):
    pm.write(tmp_path / "in.stl", cube())
    augment_file(as_transform(pm.Jitter(0.05)), tmp_path / "in.stl", tmp_path / "out.stl", seed=7)
    mesh = trimesh.load_mesh(tmp_path / "out.stl")
    assert mesh.is_watertight and mesh.volume != pytest.approx(8)


def test_faces_and_edges_are_not_lost_unasked(tmp_path):
    (tmp_path / "in.ply").write_bytes(scans.ply("ascii"))
    run = lambda **options: augment_file(  # noqa: E731
        as_transform(pm.RandomSample(5)),
        tmp_path / "in.ply",
        tmp_path / "out.ply",
        seed=7,
        options=pm.Options(**options),
    )
    with pytest.raises(ValueError, match=r"in\.ply: .*--drop edge"):
        run()
    with pytest.raises(ValueError, match="--sample N, or pass --drop faces"):
        run(drop=("edge",))
    assert run(sample=100).points == 5 and pm.read(tmp_path / "out.ply").parts() == ["normals", "part", "Heat"]


def test_a_las_file_turns_about_z_and_keeps_its_millimetres(tmp_path):
    source, pipeline = scans.write_las(tmp_path / "in.las"), pm.Compose(pm.Rotate(), pm.Outliers(2), frame="object")
    scan = pm.read(source)
    summary = augment_file(as_transform(pipeline), source, tmp_path / "out.laz", seed=7, copies=2)
    want = pipeline.with_up("z")(np.stack([scan.points] * 2), seed=7)
    assert [path.name for path in summary.paths] == ["out_0.laz", "out_1.laz"]
    for path, points in zip(summary.paths, want, strict=True):
        np.testing.assert_allclose(read_elsewhere(path), points, rtol=0, atol=5.001e-4)
        assert pm.read(path).fields["classification"].tolist() == [*scan.fields["classification"], 0, 0]


def test_copies_of_a_scan_make_one_batch_in_a_file_of_arrays(tmp_path):
    pm.write(tmp_path / "in.ply", cloud())
    augment_file(as_transform(WOLF), tmp_path / "in.ply", tmp_path / "out.npz", seed=7, copies=3)
    with np.load(tmp_path / "out.npz") as arrays:
        np.testing.assert_array_equal(arrays["points"], WOLF(np.stack([cloud().points] * 3), seed=7))
        assert arrays["label"].shape == (3, 50)


def test_an_exported_graph_does_what_its_pipeline_does(tmp_path):
    pipeline, seeds = pm.Compose(pm.Rotate(), pm.Outliers(2), pm.Shuffle()), pm.seeds(7, 1)
    full = as_transform(pm.export_graph(pipeline, tmp_path / "full.pt", fields="normals,labels,index"))
    got, want = augment_scan(full, cloud(), seeds), pipeline(cloud(), seeds)
    assert_same_points(got.points, want.points)
    np.testing.assert_array_equal(got.fields["label"], want.fields["label"], strict=True)

    with pytest.raises(ValueError, match="--fields normals,index"):
        augment_scan(as_transform(pm.export_graph(pipeline, tmp_path / "bare.pt")), cloud(), seeds)
    with pytest.raises(ValueError, match="export it with --up z"):
        augment_scan(full, replace(cloud(), up="z"), seeds)
    moving = as_transform(pm.export_graph(pm.Compose(pm.Scale()), tmp_path / "moving.pt"))
    assert augment_scan(moving, replace(cube(), fields={"label": np.arange(8)}), seeds).parts() == ["label", "faces"]


def test_the_operators_that_a_graph_is_trusted_with_deserve_it():
    cases = [case for case in CASES.values() if {type(m).__name__ for m in case.modules()} <= KEEP_ROWS]
    assert {type(case).__name__ for case in cases} == KEEP_ROWS - {"Compose", "OneOf"}
    for case in cases:
        assert case(pm.Cloud(scans.CUBE), seed=7).index.tolist() == list(range(8))
        if not (transform := as_transform(case)).may_mirror:
            assert not any(mirrors(normal_matrices(scans.CUBE, transform, pm.seeds(seed, 1))) for seed in range(4))


def test_a_strong_shear_leaves_a_mesh_right_side_out():
    meshes = [pm.Shear(2)(cube(), seed) for seed in range(8)]
    assert any(scans.polygons(mesh) != scans.MIXED for mesh in meshes)
    for mesh in meshes:
        assert trimesh.Trimesh(mesh.points, mesh.faces.corners[mesh.faces.fans()[0]]).volume > 0
    assert not as_transform(pm.Shear()).may_mirror


def test_the_operators_that_may_ignore_the_vertical_axis_do():
    cases = [case for case in CASES.values() if operator_names(as_transform(case).document()) <= IGNORE_UP]
    assert {type(case).__name__ for case in cases} == IGNORE_UP
    for case in cases:
        np.testing.assert_array_equal(case.with_up("z")(cloud().points, seed=7), case(cloud().points, seed=7))


def test_every_real_file_reads_augments_and_opens_elsewhere(real_data, tmp_path):
    """The data's README has a row for each file: its name, its size, and its points or triangles."""
    table = [line.split("|")[1:4] for line in (real_data / "README.md").read_text().splitlines() if line[:2] == "| "]
    rows = [(real_data / "formats" / name.strip(), count.split()) for name, _, count in table]
    rows = [(path, count) for path, count in rows if path.is_file() and count and path.suffix != ".seg"]
    assert len(rows) > 50
    for path, count in rows:
        scan, target = pm.read(path), tmp_path / f"out{suffix_of(path)}"
        size = len(scan.faces) if count[1:] == ["f"] else len(scan.points)
        assert size == int(count[0].strip("(,")), path
        augment_file(as_transform(WOLF), path, target, seed=7, overwrite=True)
        want, result = WOLF(scan, seed=7), pm.read(target)
        assert result.parts() == scan.parts(), path
        for name, values in scan.fields.items():
            np.testing.assert_array_equal(result.fields[name], values, f"{path}: {name}", strict=True)
        points = want.points[want.faces.corners] if target.suffix == ".stl" else want.points
        points = np.unique(points, axis=0) if target.suffix == ".obj" else points
        step = 0.00501 if target.suffix in (".las", ".laz") else 0
        np.testing.assert_allclose(
            read_elsewhere(target), points, rtol=0 if step else 1e-7, atol=step, err_msg=str(path)
        )


def test_copies_of_a_file_of_records_make_one_batch(tmp_path):
    points = cloud().points
    np.save(tmp_path / "in.npy", np.rec.fromarrays([*points.T, np.arange(50)], names="x,y,z,ring"))
    augment_file(as_transform(WOLF), tmp_path / "in.npy", tmp_path / "out.npy", seed=7, copies=2)
    result = np.load(tmp_path / "out.npy")
    np.testing.assert_array_equal(result[..., :3], WOLF(np.stack([points] * 2), seed=7))
    assert result[1, :, 3].tolist() == list(range(50))


class ByPart(pm.Operator):
    def required_fields(self):
        return ("labels",)

    def augment(self, cloud, seeds):
        return pm.moved(cloud, cloud.points + cloud.labels[:, :, None], cloud.normals)


def test_a_pipeline_that_reads_labels_gets_those_of_a_mesh():
    result = ByPart()(replace(cube(), fields={"label": np.arange(8)}), seed=7)
    np.testing.assert_array_equal(result.points, scans.CUBE + np.arange(8)[:, None])
