"""Data set layouts, on small folders made here and on real ones."""

import json
import shutil

import h5py
import numpy as np
import pytest

from pointmorph.training.config import make_config
from pointmorph.training.data import reading
from pointmorph.training.data.folders import load_dataset
from pointmorph.training.data.task import load_task, load_test
from tests.clouds import blobs, radius

# Two triangles at z = 0 and z = 1, of areas 1/2 and 9/2, under ModelNet's glued header.
OFF = "OFF6 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 1\n0 3 1\n3 0 1 2\n3 3 4 5\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        with h5py.File(path, "w") as file:
            file.update(content)
    elif isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        np.savetxt(path, content, delimiter="," if path.suffix == ".txt" else " ")


def stack(count, **more):
    return {"data": blobs(count, 40, count) * 50 + 7, "label": np.arange(count, dtype=np.uint8)[:, None] % 2, **more}


def task(folder, **settings):
    return load_task(make_config({"data": folder, "points": 16} | settings))


def test_pointnet_hdf5(tmp_path):
    sides = (stack(6)["data"][..., 0] > 7).astype(np.uint8)
    for name in ("train0", "val0", "test0", "train_unlisted"):
        write(tmp_path / f"ply_data_{name}.h5", stack(6, pid=sides))
    write(tmp_path / "train_hdf5_file_list.txt", "data\\old\\ply_data_train0.h5\r\n\r\n")
    write(tmp_path / "val_hdf5_file_list.txt", "data/old/ply_data_val0.h5")
    write(tmp_path / "shape_names.txt", "cup\nflower pot\n")
    data = load_dataset(str(tmp_path), 40)
    assert (len(data.train), len(data.test), data.classes, data.up) == (12, 6, ["cup", "flower pot"], "y")
    np.testing.assert_allclose(radius(data.train.points), 1, rtol=1e-5)
    assert all(
        x[part == 1].min() > x[part == 0].max()
        for x, part in zip(data.test.points[..., 0], data.test.parts, strict=True)
    )


def test_scanobjectnn_variants_are_never_mixed(tmp_path):
    for variant, count in (("", 4), ("_augmentedrot_scale75", 8)):
        write(tmp_path / f"training_objectdataset{variant}.h5", stack(count, mask=np.zeros((count, 40))))
        write(tmp_path / f"test_objectdataset{variant}.h5", stack(count // 2))
    with pytest.raises(ValueError, match="several variants"):
        load_dataset(str(tmp_path), 16)
    data = load_dataset(str(tmp_path / "training_objectdataset.h5"), 16)
    assert (len(data.train), len(data.test), data.up) == (4, 2, "y")


def test_meshes_are_sampled_by_area_and_cached(tmp_path, monkeypatch):
    for name in ("bed/train/bed_0001", "bed/test/bed_0002", "night_stand/train/night_stand_0001"):
        write(tmp_path / f"{name}.off", OFF)
    data = load_dataset(str(tmp_path), 4000)
    assert (data.train.target.tolist(), len(data.test), data.classes, data.up) == (
        [0, 1],
        1,
        ["bed", "night_stand"],
        "z",
    )
    assert (data.train.points[..., 2] > 0).mean() == pytest.approx(0.9, abs=0.02)
    with monkeypatch.context() as patch:
        patch.setattr(reading, "read", None)
        np.testing.assert_array_equal(load_dataset(str(tmp_path), 4000).train.points, data.train.points)
    write(tmp_path / "bed/test/bed_0002.off", OFF[:30])
    with pytest.raises(ValueError, match=r"bed_0002\.off"):
        load_dataset(str(tmp_path), 4000)


def test_normal_resampled(tmp_path):
    for name in ("tv_stand/tv_stand_0001", "tv_stand/tv_stand_0002", "bed/bed_0001"):
        write(tmp_path / f"{name}.txt", np.hstack(blobs(2, 30)))
    write(tmp_path / "modelnet40_train.txt", "bed_0001\nbed_0002\ntv_stand_0001\n")
    write(tmp_path / "modelnet40_test.txt", "tv_stand_0002\n")
    with pytest.warns(UserWarning, match="only 3 of the 4"):
        data = load_dataset(str(tmp_path), 16)
    assert (data.train.target.tolist(), data.test.target.tolist(), data.classes) == ([0, 1], [1], ["bed", "tv_stand"])


def test_shapenetpart_numbers_parts_across_classes(tmp_path):
    write(tmp_path / "synsetoffset2category.txt", "Bag\t01\nCap\t02\n")
    for synset, name, parts in (("01", "a", 2), ("02", "b", 3), ("02", "c", 3)):
        write(tmp_path / synset / "points" / f"{name}.pts", blobs(1, 12)[0])
        write(tmp_path / synset / "points_label" / f"{name}.seg", "\n".join(str(i % parts + 1) for i in range(12)))
    for split, names in (("train", ["shape_data/01/a", "shape_data/02/b"]), ("test", ["shape_data/02/c"])):
        write(tmp_path / "train_test_split" / f"shuffled_{split}_file_list.json", json.dumps(names))
    made = task(tmp_path, task="segmentation")
    assert (made.classes, made.class_parts, len(made.test)) == (["Bag", "Cap"], [[0, 1], [2, 3, 4]], 1)

    # Alone, a cap's parts would be numbered from 0, and be scored as a bag's.
    shutil.copytree(tmp_path / "02", tmp_path / "caps" / "02")
    write(tmp_path / "caps" / "synsetoffset2category.txt", "Cap\t02\n")
    with pytest.raises(ValueError, match="gives 'Cap' the part 0"):
        task(tmp_path, task="segmentation", validation=tmp_path / "caps")
    record = {"classes": made.classes, "class_parts": made.class_parts, "up": "y", "data": made.fingerprint}
    with pytest.raises(ValueError, match="gives 'Cap' the part 0"):
        load_test(make_config({"data": tmp_path / "caps", "task": "segmentation"}), record, other_data=True)


@pytest.mark.parametrize("pattern", ["{label}/{split}/{n}.npy", "{split}/{label}/{n}.XYZ", "{label}/{n}.npy"])
def test_class_folders(pattern, tmp_path):
    for n in range(10):
        write(
            tmp_path / pattern.format(label="ab"[n % 2], split="Test" if n < 2 else "train", n=n), blobs(1, 9 + n, n)[0]
        )
    write(tmp_path / "a" / "._junk.npy", "not a cloud")
    with pytest.raises(ValueError, match="pass --up"):
        task(tmp_path)
    made = task(tmp_path, up="z", holdout=0)
    assert (made.train.points.shape, sorted(made.test.target), made.classes) == ((8, 16, 3), [0, 1], ["a", "b"])


def test_linked_class_folders_are_read_and_a_loop_of_links_is_not(tmp_path):
    for n, place in enumerate(["data/train/a", "data/test/a", "elsewhere"]):
        write(tmp_path / place / f"{n}.npy", blobs(1, 9, n)[0])
    (tmp_path / "data/train/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/train/a/up").symlink_to(tmp_path / "data")
    data = load_dataset(str(tmp_path / "data"), 8)
    assert (data.classes, data.train.target.tolist(), len(data.test)) == (["a", "b"], [0, 1], 1)


def rows_of(split):
    return {cloud.tobytes() for cloud in split.points}


def test_splits_are_stratified_disjoint_and_the_same_for_every_run():
    made, other = task("shapes"), task("shapes", seed=5, method="adapc")
    assert np.bincount(made.holdout.target).tolist() == [10] * 6 and rows_of(made.holdout) == rows_of(other.holdout)
    assert len(rows_of(made.train) | rows_of(made.holdout) | rows_of(made.test)) == 750
    assert np.bincount(task("shapes", per_class=7, holdout=0).train.target).tolist() == [7] * 6
    some = task("shapes", fraction=0.2, holdout=0, classes=["sofa", "chair"])
    assert (np.bincount(some.train.target).tolist(), len(some.test), some.holdout) == ([20, 20], 50, None)


def test_a_separate_validation_set_is_matched_by_class_name(tmp_path):
    for n in range(4):
        write(tmp_path / "lamp" / f"{n}.npy", blobs(1, 20, n)[0])
    made = task("shapes", validation=tmp_path)
    assert (len(made.train), made.validation.target.tolist(), made.holdout.target.tolist()) == (600, [2, 2], [2, 2])
    assert not rows_of(made.validation) & rows_of(made.holdout)
    with pytest.raises(ValueError, match="no shape of the run's classes"):
        task("shapes", validation=tmp_path, classes=["sofa", "chair"])


@pytest.mark.parametrize("layout", ["folders", "hdf5"])
def test_a_validation_set_inside_the_data_is_not_trained_on(layout, tmp_path):
    for split, count in (("train_latest" if layout == "hdf5" else "train", 10), ("valid", 8), ("test", 6)):
        if layout == "hdf5":
            write(tmp_path / f"{split}.h5", stack(count))
        for n, cloud in enumerate(stack(count)["data"] if layout == "folders" else ()):
            write(tmp_path / split / "ab"[n % 2] / f"{n}.npy", cloud)
    made = task(tmp_path, up="y", validation=next(tmp_path.glob("valid*")))
    assert [len(split) for split in (made.train, made.validation, made.holdout, made.test)] == [10, 4, 4, 6]
    assert len(task(tmp_path, up="y", holdout=0).train) == 18
    with pytest.raises(ValueError, match="must not be the data"):
        task(tmp_path, up="y", validation=tmp_path)


def test_a_class_may_be_called_train_but_a_parent_folder_is_no_class(tmp_path):
    for n in range(6):
        write(tmp_path / "vehicles" / ("bus", "car", "train")[n % 3] / f"{n}.npy", blobs(1, 9, n)[0])
    assert task(tmp_path / "vehicles", up="z").classes == ["bus", "car", "train"]
    with pytest.raises(ValueError, match="only the class 'vehicles'"):
        task(tmp_path, up="z")


def test_bad_data_names_its_cause(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"modelnet\.cs\.princeton\.edu"):
        task(tmp_path / "ModelNet40")
    with pytest.raises(ValueError, match="holds no data set"):
        task(tmp_path)
    write(tmp_path / "lamp" / "many.npy", blobs(2, 9))
    with pytest.raises(ValueError, match=r"many\.npy holds a batch"):
        task(tmp_path)
    write(tmp_path / "lamp.xyz", blobs(1, 9)[0])
    with pytest.raises(ValueError, match="give an HDF5 file, or a folder"):
        task(tmp_path / "lamp.xyz")
    write(tmp_path / "ply_data_train0.h5", stack(4))
    with pytest.raises(ValueError, match="needs part labels"):
        task(tmp_path, task="segmentation")
    write(tmp_path / "ply_data_train0.h5", stack(4) | {"data": np.full((4, 9, 3), np.nan)})
    with pytest.raises(ValueError, match=r"train0\.h5: data must be finite"):
        task(tmp_path)


@pytest.mark.filterwarnings("ignore:.*shapes in its lists")
@pytest.mark.parametrize(
    ("name", "shapes", "classes", "up"),
    [
        ("modelnet40", 12_311, 40, "y"),
        ("shapenetpart", 6607, 16, "y"),
        ("formats/native/ModelNet10", 9, 3, "z"),
        ("formats/native/ModelNet40_npy", 4, 2, None),
        ("formats/native/ModelNet10_pcd/", 2, 1, None),
        ("formats/native/modelnet40_normal_resampled", 2, 1, "y"),
        ("formats/native/shapenetcore_partanno_segmentation_benchmark_v0", 3, 1, "y"),
    ],
)
def test_real_data_sets(name, shapes, classes, up, real_data):
    data = load_dataset(str(real_data / name), 32)
    assert (len(data.train) + len(data.test or ()), len(data.classes), data.up) == (shapes, classes, up)
