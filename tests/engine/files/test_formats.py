"""Each format against hand-written files, and against readers from other projects."""

import struct
import subprocess
import sys
from dataclasses import replace

import h5py
import laspy
import numpy as np
import pytest
import torch
import trimesh

import pointmorph as pm
from tests import scans
from tests.peers import read_elsewhere
from tests.scans import CUBE, MIXED, QUADS, UTM, assert_same_scan, cloud, cube, polygons


def read_bytes(path, data, **options):
    path.write_bytes(data)
    return pm.read(path, **options)


def written(path, scan):
    pm.write(path, scan)
    return pm.read(path)


@pytest.mark.parametrize("faces", [QUADS, MIXED])
@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_keeps_every_element(encoding, faces, tmp_path):
    scan = read_bytes(tmp_path / "in.PLY", scans.ply(encoding, faces))
    np.testing.assert_array_equal(scan.points, CUBE, strict=True)
    np.testing.assert_array_equal(scan.fields["Heat"], -np.arange(8, dtype=np.int16), strict=True)
    assert polygons(scan) == faces and scan.faces.fields["part"][-1] == 299 + len(faces)
    pm.write(tmp_path / "out.ply", scan)
    expected = scans.ply(encoding.replace("big", "little"), faces).replace(b" \n", b"\n")
    assert (tmp_path / "out.ply").read_bytes() == expected


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_an_organised_pcd(encoding, tmp_path):
    scan = read_bytes(tmp_path / "in.pcd", scans.pcd(encoding))
    assert scan.grid == (2, 2) and np.isnan(scan.points[1]).all() and scan.points[3].tolist() == [2, 1, 3]
    assert [scan.fields[name][2] for name in ("red", "green", "blue")] == [0x10, 0x20, 0x32]
    assert scan.fields["pair"].tolist() == [[0, 0], [1, -1], [2, -2], [3, -3]]
    assert_same_scan(written(tmp_path / "out.pcd", scan), scan)
    assert (
        f"HEIGHT 2\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 4\nDATA {encoding}\n".encode()
        in (tmp_path / "out.pcd").read_bytes()
    )
    assert pm.write(tmp_path / "out.ply", scan).dropped == 1 and len(pm.read(tmp_path / "out.ply").points) == 3


def test_obj_keeps_corners_groups_and_lines(tmp_path):
    scan = read_bytes(tmp_path / "in.obj", scans.OBJ)
    assert scan.points[3].tolist() == [0, 1, 0] and polygons(scan) == [[0, 3, 2, 1], [0, 1, 4]]
    assert scan.faces.corner_fields["normals"].tolist() == [[0, 0, -1]] * 4 + [[0, -1, 0]] * 3
    assert scan.faces.corner_fields["texcoord"][1].tolist() == [1, 0.5]
    assert_same_scan(written(tmp_path / "out.obj", scan), scan)
    others = [line for line in (tmp_path / "out.obj").read_text().splitlines() if line[0] != "v"]
    assert [line.split()[0] for line in others] == ["mtllib", "o", "usemtl", "f", "usemtl", "f", "l"]
    assert_same_scan(written(tmp_path / "out.ply", scan.without("lines")), scan.without("lines"))


def test_off_with_colours_and_with_modelnets_header(tmp_path):
    scan = read_bytes(tmp_path / "in.off", scans.OFF)
    assert scan.fields["green"].tolist() == [0, 255, 0, 9] and scan.faces.fields["blue"][0] == 0.5
    assert_same_scan(written(tmp_path / "out.off", scan), scan)
    assert_same_scan(read_bytes(tmp_path / "glued.off", scans.OFF.replace(b"OFF\n", b"OFF")), scan)


def test_stl_as_text_and_as_binary_that_begins_with_solid(tmp_path):
    triangle = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    binary = b"solid not text".ljust(80) + struct.pack("<I12fH", 1, 0, 0, 1, *np.ravel(triangle), 0)
    for data in (scans.STL, scans.STL.upper(), binary):
        assert read_bytes(tmp_path / "in.stl", data).points.tolist() == triangle


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_las_keeps_its_header_and_every_dimension(suffix, tmp_path):
    scan = pm.read(scans.write_las(tmp_path / "in.las"))
    pm.write(tmp_path / f"out{suffix}", scan)
    before, after = laspy.read(tmp_path / "in.las"), laspy.read(tmp_path / f"out{suffix}")
    assert scan.up == "z" and after.points.array.tobytes() == before.points.array.tobytes()
    np.testing.assert_array_equal(scan.points, before.xyz)
    for name, values in scan.fields.items():
        np.testing.assert_array_equal(values, before[name], name)
    assert (after.header.system_identifier, after.evlrs[0].record_data) == ("our scanner", b"kept")
    assert after.header.vlrs.get("WktCoordinateSystemVlr")[0].string == 'PROJCS["UTM 32N"]'

    far = replace(scan.without("crs,echo"), points=scan.points + 5e6)  # beyond the reach of the old offset
    moved = written(tmp_path / f"far{suffix}", far)
    np.testing.assert_allclose(moved.points, far.points, rtol=0, atol=1e-6)
    assert moved.parts() == far.parts()


def test_a_new_las_holds_millimetres_and_fields_that_fit_no_dimension(tmp_path):
    given = cloud(dtype=np.float64)
    given = replace(given, points=given.points * 5e4 + UTM, fields=given.fields | {"intensity": np.linspace(0, 1, 50)})
    scan = written(tmp_path / "out.las", given)
    np.testing.assert_allclose(scan.points, given.points, rtol=0, atol=5e-4)
    np.testing.assert_array_equal(scan.normals, given.normals)
    np.testing.assert_array_equal(scan.fields["red"], given.fields["red"] * 257.0)
    np.testing.assert_array_equal(scan.fields["intensity_original"], given.fields["intensity"])
    np.testing.assert_array_equal(scan.fields["label"], given.fields["label"], strict=True)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npz", ".h5", ".csv", ".xyz", ".pts"])
def test_a_cloud_comes_back_whole(suffix, tmp_path):
    given = cloud(dtype=np.float64)
    given = replace(given, points=given.points + UTM)
    assert_same_scan(written(tmp_path / f"out{suffix}", given), given, types=suffix not in (".csv", ".xyz", ".pts"))
    np.testing.assert_array_equal(read_elsewhere(tmp_path / f"out{suffix}"), given.points)


@pytest.mark.parametrize("suffix", [".ply", ".off", ".obj", ".stl"])
def test_another_reader_finds_the_same_solid(suffix, tmp_path):
    pm.write(tmp_path / f"cube{suffix}", cube(QUADS))
    mesh = trimesh.load_mesh(tmp_path / f"cube{suffix}")
    assert mesh.is_watertight and mesh.volume == pytest.approx(8)


def test_the_width_of_a_sweep_comes_from_its_values(tmp_path):
    points = 40 * cloud(100).points  # 100 rows of either width are whole rows of the other too
    kitti = np.column_stack([points, np.linspace(0, 1, 100)]).astype("<f4")
    nuscenes = np.column_stack([points, np.arange(100), np.arange(100) % 32]).astype("<f4")
    for rows in (kitti, nuscenes):
        scan = read_bytes(tmp_path / "in.bin", rows.tobytes())
        assert scan.up == "z" and np.array_equal(scan.points, points)
        pm.write(tmp_path / "out.bin", scan, overwrite=True)
        assert (tmp_path / "out.bin").read_bytes() == rows.tobytes()
    with pytest.raises(ValueError, match=r"in\.bin: the width of its rows is ambiguous.*--columns"):
        read_bytes(tmp_path / "in.bin", points.tobytes())
    np.testing.assert_array_equal(pm.read(tmp_path / "in.bin", columns="x,y,z").points, points)


def test_arrays_with_columns_records_and_batches(tmp_path):
    given = cloud()
    np.save(tmp_path / "wide.npy", np.column_stack([given.points, np.arange(50) + 2, given.normals]))
    wide = pm.read(tmp_path / "wide.npy")
    assert np.array_equal(wide.normals, given.normals) and wide.fields["column4"][3] == 5
    np.save(tmp_path / "records.npy", np.array([(3, 7, 2, 1)], [("Z", "f4"), ("ring", "u1"), ("y", "f4"), ("x", "f4")]))
    assert pm.read(tmp_path / "records.npy").points.tolist() == [[1, 2, 3]]
    for name in ("wide.npy", "records.npy"):
        pm.write(tmp_path / "out.npy", pm.read(tmp_path / name), overwrite=True)
        assert (tmp_path / "out.npy").read_bytes() == (tmp_path / name).read_bytes()

    batch = pm.Cloud(torch.rand(4, 9, 3), labels=torch.ones(4, 9, dtype=torch.int64), target=torch.arange(4))
    scan = written(tmp_path / "batch.h5", batch)
    assert scan.points.shape == (4, 9, 3) and scan.extras["target"].tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="holds one cloud, not a batch of 4"):
        pm.write(tmp_path / "batch.ply", scan)


def test_an_hdf5_file_cannot_pull_in_another(tmp_path):
    (tmp_path / "private").write_bytes(bytes(36))
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("data", (3, 3), "f4", external=[(str(tmp_path / "private"), 0, 36)])
    with pytest.raises(ValueError, match="stored in another file"):
        pm.read(tmp_path / "in.h5")


@pytest.mark.parametrize(
    ("scan", "name", "message"),
    [
        (cloud(), "out.off", r"out\.off: a \.off file cannot hold label, curvature\..*--drop label,curvature"),
        (cloud(), "out.bin", "cannot hold normals, red"),
        (cube(), "out.xyz", "cannot hold faces.*--sample N"),
        (cloud(), "out.stl", "no faces"),
        (replace(cube(), points=CUBE + UTM + 0.1), "out.stl", "float32, which would move points"),
        (pm.Scan(CUBE, fields={"kind": np.array(["tree"] * 8)}), "out.ply", "cannot hold kind"),
        (pm.Scan(CUBE, fields={"time": np.full(8, 2**60 + 1)}), "out.ply", "cannot hold time"),
        (pm.Scan(CUBE, fields={"_": np.zeros(8)}), "out.pcd", "cannot hold _"),
        (pm.Scan(CUBE, fields={"label": np.zeros(7)}), "out.ply", "'label' has shape"),
        (cube([[0, 1, 8]]), "out.ply", "refers to vertex 8"),
        (pm.Scan(CUBE, faces=pm.Faces(np.array([4]), np.arange(3))), "out.off", "add up to 4, but there are 3"),
    ],
)
def test_a_format_says_what_it_cannot_hold(scan, name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        pm.write(tmp_path / name, scan)
    assert not list(tmp_path.iterdir())


def test_a_fields_name_cannot_add_to_a_header(tmp_path):
    given = pm.Scan(CUBE, fields={"a b\nend_header": np.arange(8.0)})
    for suffix in (".ply", ".pcd"):
        assert list(written(tmp_path / f"out{suffix}", given).fields) == ["a_b_end_header"]


def test_samples_spread_by_area_with_outward_normals(tmp_path):
    pm.write(tmp_path / "box.off", replace(cube(), points=CUBE * [1, 2, 4]))
    scan = pm.read(tmp_path / "box.off", sample=20_000, seed=-3)
    sides = scan.points / [1, 2, 4]
    np.testing.assert_allclose((sides * scan.normals).sum(1), 1)
    np.testing.assert_allclose(np.abs(scan.normals).mean(0), np.array([8, 4, 2]) / 14, atol=0.01)
    np.testing.assert_allclose(sides[scan.normals[:, 0] == -1, 1:].std(0), 3**-0.5, atol=0.01)
    assert np.array_equal(pm.read(tmp_path / "box.off", sample=20_000, seed=-3).points, scan.points)
    assert not np.array_equal(pm.read(tmp_path / "box.off", sample=20_000, seed=4).points, scan.points)


def test_reading_and_writing_need_no_torch(tmp_path):
    for name, data in scans.examples(tmp_path).items():
        (tmp_path / name).write_bytes(data)
    code = (
        "import os, sys, pointmorph as pm\n"
        "for name in os.listdir(): pm.write('out-' + name, pm.read(name))\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_las_steps_shrink_with_the_cloud(tmp_path):
    scan = pm.read(scans.write_las(tmp_path / "in.las"))
    small = replace(scan, points=(scan.points - scan.points.mean(0)) / 2000)
    step = scan.header.native.scales.max() / 2000
    np.testing.assert_allclose(written(tmp_path / "out.las", small).points, small.points, rtol=0, atol=step)


def test_a_field_named_like_an_axis_of_las_leaves_the_points_alone(tmp_path):
    scan = written(tmp_path / "out.las", pm.Scan(CUBE, fields={"X": np.arange(8)}))
    np.testing.assert_allclose(scan.points, CUBE)
    assert scan.fields["X_original"].tolist() == list(range(8))


def test_a_sweep_holds_normals_only_if_it_has_columns_for_them(tmp_path):
    rows = np.column_stack([cloud().points, cloud().normals])
    pm.write(tmp_path / "out.bin", read_bytes(tmp_path / "in.bin", rows.tobytes(), columns="x,y,z,nx,ny,nz"))
    assert (tmp_path / "out.bin").read_bytes() == rows.tobytes()
    bare = read_bytes(tmp_path / "in.bin", cloud().points.tobytes(), columns="x,y,z")
    with pytest.raises(ValueError, match="cannot hold normals"):
        pm.write(tmp_path / "more.bin", replace(bare, normals=cloud().normals))


def test_a_hash_in_the_name_of_a_material_is_no_comment(tmp_path):
    data = scans.OBJ.replace(b"wood", b"Material #25").replace(b"steel", b"mat#2")
    pm.write(tmp_path / "out.obj", read_bytes(tmp_path / "in.obj", b"# usemtl none\n" + data))
    lines = (tmp_path / "out.obj").read_text().splitlines()
    assert [line for line in lines if "usemtl" in line] == ["usemtl Material #25", "usemtl mat#2"]


def test_text_in_a_numpy_file_stays_text(tmp_path):
    kinds = np.array(["Zoë", "oak"] * 4)
    given = pm.Scan(CUBE, fields={"kind": kinds.astype(object)}, extras={"name": np.array("chair")})
    scan = written(tmp_path / "out.npz", given)
    np.testing.assert_array_equal(scan.fields["kind"], kinds, strict=True)
    np.testing.assert_array_equal(scan.extras["name"], given.extras["name"], strict=True)
    assert written(tmp_path / "out.h5", scan).fields["kind"][0] == "Zoë".encode()


def test_a_mesh_with_no_face_is_written_as_its_points(tmp_path):
    nothing = np.zeros(0, np.int64)
    assert_same_scan(written(tmp_path / "out.ply", pm.Scan(CUBE, faces=pm.Faces(nothing, nothing))), pm.Scan(CUBE))


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_numpy_records_keep_names_in_any_script(tmp_path):
    np.save(tmp_path / "in.npy", np.rec.fromarrays([*CUBE.T, np.arange(8)], names=["x", "y", "z", "強度"]))
    np.testing.assert_array_equal(pm.read(tmp_path / "in.npy").fields["強度"], np.arange(8))


def test_bfloat16_points_are_written_exactly(tmp_path):
    points = torch.linspace(-1e20, 3, 24).reshape(8, 3).bfloat16() / 1e10
    np.testing.assert_array_equal(written(tmp_path / "out.ply", points).points, points.float())
