"""Augmenting HDF5 and NPY files."""

import json
import tracemalloc

import h5py
import numpy as np
import pytest

import pointmorph as pm
from pointmorph.engine.files import augment, streaming
from pointmorph.transforms import as_transform
from tests.clouds import blobs, unit_vectors

PIPELINE = pm.Compose(pm.PointWOLF(), pm.Outliers(3), pm.Shuffle())
POINTS = blobs(10, 50)
NORMALS = unit_vectors(POINTS.shape).astype(np.float32)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(streaming, "_BATCH_POINTS", 200)


def augment_file(pipeline, source, target, dataset=None, drop=(), compact=False, **settings):
    options = pm.Options(dataset=dataset, drop=drop, compact=compact)
    return augment.augment_file(as_transform(pipeline), source, target, options=options, **settings)


def write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


def test_everything_in_an_hdf5_file_is_kept(tmp_path):
    parts, colours = np.full((10, 50), 200, np.uint8), np.arange(1500, dtype=np.uint16).reshape(10, 50, 3)
    with h5py.File(tmp_path / "in.H5", "w") as file:
        file.create_dataset("data", data=POINTS, compression="gzip").attrs["unit"] = "m"
        file["Normal"], file["pid"], file["extra/rgb"] = NORMALS, parts, colours
        file["label"], file["name"] = np.arange(10)[:, None], [f"shape é{i}" for i in range(10)]
        file["classes"], file["year"], file["alias"] = [b"a", b"b"], 2015, h5py.SoftLink("/data")
        file["extra"].attrs["note"], file.attrs["up"] = [1, 2], "y"
    augment_file(PIPELINE, tmp_path / "in.H5", tmp_path / "out.h5", seed=7, copies=2)

    twice = [np.concatenate([array] * 2) for array in (POINTS, NORMALS, colours, parts)]
    want = PIPELINE(pm.Cloud(*twice), seed=7)
    with h5py.File(tmp_path / "out.h5") as file:
        for name, array in zip(["alias", "Normal", "extra/rgb", "pid"], want, strict=False):
            np.testing.assert_array_equal(file[name], array, name)
        assert (file["pid"].dtype, file["extra/rgb"].dtype) == (np.int16, np.uint16)
        assert file["label"][:, 0].tolist() == [*range(10)] * 2
        assert file["name"].asstr()[13] == "shape é3"
        assert (file["classes"][:].tolist(), file["year"][()]) == ([b"a", b"b"], 2015)
        assert (file["data"].compression, file["data"].attrs["unit"], file.attrs["up"]) == ("gzip", "m", "y")
        assert file["extra"].attrs["note"].tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f8"])
def test_npy_batches_and_lone_clouds(dtype, tmp_path):
    points = POINTS.astype(dtype)
    for array, copies, batch in [(points, 1, points), (points[0], 1, points[0]), (points[0], 3, points[[0, 0, 0]])]:
        np.save(tmp_path / "in.npy", np.asfortranarray(array))
        augment_file(PIPELINE, tmp_path / "in.npy", tmp_path / "out.npy", seed=7, copies=copies, overwrite=True)
        np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), PIPELINE(batch, seed=7).astype(dtype), strict=True)


def test_unit_columns_are_normals_and_other_columns_follow_their_points(tmp_path):
    colours = np.abs(POINTS[::-1])
    np.save(tmp_path / "in.npy", np.concatenate([POINTS, colours, NORMALS], 2))
    assert augment_file(PIPELINE, tmp_path / "in.npy", tmp_path / "out.h5", seed=7).normals == "columns 6 to 8"
    want = PIPELINE(pm.Cloud(POINTS, NORMALS, colours), seed=7)
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["data"], np.concatenate([want.points, want.features, want.normals], 2))


def test_an_unusual_data_set_can_be_named(tmp_path):
    source = write_h5(tmp_path / "in.h5", partial=POINTS[:, :20], complete=POINTS)
    with pytest.raises(ValueError, match=r"--dataset.*complete \[10, 50, 3\]"):
        augment_file(PIPELINE, source, tmp_path / "out.h5", seed=7)
    assert augment_file(PIPELINE, source, tmp_path / "out.h5", seed=7, dataset="partial").points == 23


def test_a_group_with_points_of_its_own_is_left_alone(tmp_path):
    arrays = {
        f"{group}/{name}": a for group in ("test", "train") for name, a in (("data", POINTS), ("normals", NORMALS))
    }
    augment_file(PIPELINE, write_h5(tmp_path / "in.h5", **arrays), tmp_path / "out.h5", seed=7, dataset="train/data")
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["train/normals"], PIPELINE(pm.Cloud(POINTS, NORMALS), seed=7).normals)
        np.testing.assert_array_equal(file["test/normals"], NORMALS)
        np.testing.assert_array_equal(file["test/data"], POINTS)


def with_nan():
    points = POINTS.copy()
    points[8, 4, 2] = np.nan
    return points


@pytest.mark.parametrize(
    ("arrays", "target", "message"),
    [
        ({"data": with_nan()}, "out.h5", r"in\.h5: data must be finite, but z of point 4 of cloud 8 is NaN"),
        ({"data": POINTS.transpose(0, 2, 1)}, "out.h5", "channels-first"),
        ({"data": POINTS[:0]}, "out.h5", "no clouds"),
        ({"data": POINTS.astype(int)}, "out.h5", "floating-point"),
        ({"data": POINTS, "label": np.arange(10)}, "out.npy", "would lose label"),
        ({"data": POINTS, "nx": POINTS[..., 0], "ny": POINTS[..., 1], "nz": POINTS[..., 2]}, "out.h5", "nx, ny, nz"),
        ({"data": POINTS}, "out.e57", "must end in"),
        ({"data": POINTS}, "in.h5", "is the input"),
    ],
)
def test_a_refusal_leaves_nothing_behind(arrays, target, message, tmp_path):
    source = write_h5(tmp_path / "in.h5", **arrays)
    before = source.read_bytes()
    with pytest.raises(ValueError, match=message):
        augment_file(PIPELINE, source, tmp_path / target, seed=7, overwrite=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("name", ["in.h5", "in.npy"])
def test_a_truncated_file_is_named(name, tmp_path):
    np.save(tmp_path / "in.npy", POINTS)
    write_h5(tmp_path / "in.h5", data=POINTS)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:3000])
    with pytest.raises(ValueError, match=f"{name} is not a readable"):
        augment_file(PIPELINE, tmp_path / name, tmp_path / "out.h5", seed=7)


@pytest.mark.parametrize("shuffle", [False, True])
def test_chunks_compressed_on_other_threads_read_back(shuffle, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_BATCH_POINTS", 7000)  # batches that straddle chunks
    points = blobs(70, 1000).astype(">f4")
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("data", data=points, compression="gzip", compression_opts=2, shuffle=shuffle)
    augment_file(pm.Scale(), tmp_path / "in.h5", tmp_path / "out.h5", seed=7)
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["data"], pm.Scale()(points, seed=7).astype(">f4"), strict=True)
        assert (file["data"].compression_opts, file["data"].shuffle) == (2, shuffle)


def test_memory_does_not_grow_with_an_hdf5_file(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_BATCH_POINTS", 2**14)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        size = file.create_dataset("data", (2000, 1024, 3), "f4", fillvalue=1).nbytes
    augment_file(pm.Scale(), write_h5(tmp_path / "warm.h5", data=POINTS), tmp_path / "warm.npy", seed=7)
    tracemalloc.start()
    augment_file(pm.Scale(), tmp_path / "in.h5", tmp_path / "out.h5", seed=7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 10


class ByClass(pm.Operator):
    def required_fields(self):
        return ("target",)

    def augment(self, cloud, seeds):
        return pm.moved(cloud, cloud.points + cloud.target[:, None, None], cloud.normals)


def test_a_pipeline_that_reads_labels_gets_the_files(tmp_path):
    source = write_h5(tmp_path / "in.h5", data=POINTS, label=np.arange(10.0)[:, None])
    for name in ("out.h5", "out.npz"):
        augment_file(ByClass(), source, tmp_path / name, seed=7)
        np.testing.assert_allclose(pm.read(tmp_path / name).points, POINTS + np.arange(10)[:, None, None], atol=1e-6)
    with pytest.raises(ValueError, match="needs a whole number for each cloud, named target or label"):
        augment_file(ByClass(), write_h5(tmp_path / "bare.h5", data=POINTS), tmp_path / "none.h5", seed=7)


def test_normals_by_other_names(tmp_path):
    want = PIPELINE(pm.Cloud(POINTS, NORMALS), seed=7).normals
    for arrays in ({"norm": NORMALS}, dict(zip(("nx", "ny", "nz"), np.moveaxis(NORMALS, -1, 0), strict=True))):
        source = write_h5(tmp_path / "in.h5", pos=POINTS, **arrays)
        augment_file(PIPELINE, source, tmp_path / "out.npz", seed=7, overwrite=True)
        with np.load(tmp_path / "out.npz") as file:
            np.testing.assert_array_equal(np.dstack([file[name] for name in arrays]), want)


@pytest.mark.parametrize("target", ["out.h5", "out.npz"])
@pytest.mark.parametrize("points", [POINTS, POINTS[0]], ids=["batch", "lone"])
def test_arrays_of_faces_are_kept_only_with_the_rows(points, target, tmp_path):
    faces = np.arange(150).reshape(50, 3) % 50
    source = write_h5(tmp_path / "in.h5", data=points, faces=faces)
    with pytest.raises(ValueError, match="would lose faces"):
        augment_file(pm.Shuffle(), source, tmp_path / target, seed=7)
    augment_file(pm.Scale(), source, tmp_path / target, seed=7)
    np.testing.assert_array_equal(pm.read(tmp_path / target).links["faces"], faces)


@pytest.mark.parametrize(("drop", "left"), [("normals", ["column4"]), ("column4", ["normals"])])
def test_streaming_drops_what_is_asked(drop, left, tmp_path):
    table = np.concatenate([POINTS, POINTS[..., :1] + 5, NORMALS], 2)
    np.save(tmp_path / "in.npy", table)
    write_h5(tmp_path / "in.h5", data=table[..., :4], normal=NORMALS)
    for suffix in (".npy", ".h5"):
        augment_file(PIPELINE, tmp_path / f"in{suffix}", tmp_path / f"out{suffix}", seed=7, drop=(drop,))
        result = pm.read(tmp_path / f"out{suffix}")
        assert result.parts() == left
        np.testing.assert_array_equal(result.points, PIPELINE(POINTS, seed=7))


def test_a_compact_hdf5_file_keeps_its_groups_and_links(tmp_path):
    source = write_h5(tmp_path / "in.h5", data=POINTS[0], alias=h5py.SoftLink("/data"), nothing=h5py.Empty("f4"))
    with h5py.File(source, "a") as file:
        file.create_group("meta").attrs["epsg"] = 32617
    augment_file(pm.Dropout(0.5), source, tmp_path / "out.h5", seed=7, compact=True)
    with h5py.File(tmp_path / "out.h5") as file:
        assert (file["meta"].attrs["epsg"], file["nothing"].shape) == (32617, None)
        assert len(file["alias"]) == len(file["data"]) < 50


@pytest.mark.parametrize("compression", ["gzip", "lzf"])
@pytest.mark.parametrize("options", [pm.Options(compact=True), pm.Options(columns=("y", "x", "z"))])
def test_a_file_that_is_read_whole_keeps_its_compression(options, compression, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("data", data=POINTS[0], compression=compression, shuffle=True)
        file.create_dataset("parts/pid", data=np.arange(50), compression=compression)
        file["plain"], file["year"] = np.arange(50), 2015
    augment.augment_file(
        as_transform(pm.Dropout(0.5)), tmp_path / "in.h5", tmp_path / "out.h5", seed=7, options=options
    )
    with h5py.File(tmp_path / "out.h5") as file:
        stored = [(file[name].compression, file[name].shuffle) for name in ("data", "parts/pid", "plain", "year")]
        assert stored == [(compression, True), (compression, False), (None, False), (None, False)]
        assert len(file["data"]) == len(file["parts/pid"]) == (25 if options.compact else 50)


@pytest.mark.parametrize(
    ("pipeline", "target", "copies"),
    [(pm.Shuffle(), "out.npz", 1), (pm.Scale(), "out.xyz", 1), (pm.Scale(), "out.npz", 2)],
)
def test_sampling_is_not_suggested_for_an_array_of_faces(pipeline, target, copies, tmp_path):
    np.savez(tmp_path / "in.npz", points=POINTS[0], faces=np.arange(12).reshape(4, 3))
    with pytest.raises(ValueError, match="--drop faces") as refusal:
        augment_file(pipeline, tmp_path / "in.npz", tmp_path / target, seed=7, copies=copies)
    assert "--sample" not in str(refusal.value)


@pytest.mark.parametrize("target", ["out.h5", "out.npz"])
def test_named_normals_come_before_columns_of_unit_length(target, tmp_path):
    source = write_h5(tmp_path / "in.h5", data=np.concatenate([POINTS, NORMALS[::-1]], 2), normals=NORMALS)
    augment_file(PIPELINE, source, tmp_path / target, seed=7)
    result, want = pm.read(tmp_path / target), PIPELINE(pm.Cloud(POINTS, NORMALS, NORMALS[::-1]), seed=7)
    np.testing.assert_array_equal(result.normals, want.normals)
    np.testing.assert_array_equal(np.dstack(list(result.fields.values())), want.features)


def test_the_note_of_how_a_file_was_made_is_never_that_of_its_source(tmp_path):
    augment_file(pm.Scale(), write_h5(tmp_path / "in.h5", data=POINTS[0]), tmp_path / "once.h5", seed=7)
    augment_file(pm.Dropout(0.5), tmp_path / "once.h5", tmp_path / "twice.h5", seed=8, compact=True)
    with h5py.File(tmp_path / "once.h5") as once, h5py.File(tmp_path / "twice.h5") as twice:
        assert json.loads(once.attrs["pointmorph"])["seed"] == 7 and "pointmorph" not in twice.attrs
