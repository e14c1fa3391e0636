"""The HDF5 layouts of ModelNet, ShapeNetPart and ScanObjectNN: `data`, `label`, and `pid` for parts."""

import re
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

import numpy as np

from ...engine.checks import check_points_shape, check_values
from ...engine.files.stacks import open_source
from ...engine.seeding import seeds
from .dataset import Dataset, Split, joined, read_lines, standardized

_TEST = re.compile("(?<![a-z])test", re.IGNORECASE)
_SCANOBJECTNN = re.compile(r"training_objectdataset(.*)", re.IGNORECASE)


def hdf5_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in (".h5", ".hdf5") and path.name[0] != ".")


def _listed(folder: Path, split: str) -> list[Path] | None:
    """The files that a list names. Published lists hold their authors' paths, so only the last part counts."""
    lists = [path for name in ("files", "hdf5_file_list") if (path := folder / f"{split}_{name}.txt").is_file()]
    return [folder / PureWindowsPath(line).name for line in read_lines(lists[0])] if lists else None


def _find_splits(source: Path) -> tuple[list[Path], list[Path]]:
    files = [source] if source.is_file() else hdf5_files(source)
    variants = [(path, match[1]) for path in files if (match := _SCANOBJECTNN.fullmatch(path.name))]
    if len(variants) > 1:
        names = ", ".join(path.name for path, _ in variants)
        raise ValueError(
            f"{source} holds several variants of ScanObjectNN; give one of these files as the data: {names}"
        )
    if variants:
        test = variants[0][0].with_name(f"test_objectdataset{variants[0][1]}")
        return [variants[0][0]], [test] if test.is_file() else []
    if source.is_file():
        return files, []
    test_files = _listed(source, "test") or [path for path in files if _TEST.search(path.name)]
    listed = _listed(source, "train")
    train_files = [*listed, *(_listed(source, "val") or [])] if listed else [f for f in files if f not in test_files]
    if not train_files:
        return test_files, []
    return train_files, test_files


def _read(path: Path, count: int) -> tuple[Split, str | None]:
    with open_source(path) as source:
        arrays = {name.lower(): array for name, array in source.arrays.items()}
        if missing := {"data", "label"} - set(arrays):
            raise ValueError(f"{path} has no data set {min(missing)!r}; it has: {', '.join(source.arrays)}")
        points, target = arrays["data"][...], arrays["label"][...].ravel()
        parts = arrays["pid"][...] if "pid" in arrays else None
        up = re.search("[xyz]", str(source.root.attrs.get("up_axis", "")).lower())
    try:
        if points.ndim != 3 or len(target) != len(points) or (target < 0).any() or (target % 1).any():
            raise ValueError("needs `data` of shape [B, N, 3], and in `label` a whole number from 0 for each cloud")
        points = points[..., :3] if points.shape[1] > points.shape[2] else points
        check_points_shape(points.shape)
        check_values("data", points)
        return standardized(points, target, parts, count, seeds(0, len(points))), up[0] if up else None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def load_hdf5(source: Path, count: int, wanted: Callable[[Path], bool]) -> Dataset:
    """A folder of such files, or one file. A validation split, as ShapeNetPart has, is trained on."""
    train_files, test_files = ([path for path in files if wanted(path)] for files in _find_splits(source))
    if not train_files:
        raise ValueError(f"{source} has no files to train on besides the validation set")
    train, test = ([_read(path, count) for path in files] for files in (train_files, test_files))
    total = 1 + max(int(np.max(split.target)) for split, _ in train + test)
    lists = [
        path
        for name in ("shape_names.txt", "all_object_categories.txt")
        if (path := train_files[0].with_name(name)).is_file()
    ]
    names = [line.split("\t")[0] for line in read_lines(lists[0])] if lists else [str(label) for label in range(total)]
    if len(names) < total:
        raise ValueError(f"{lists[0]} names {len(names)} classes, but the labels reach {total - 1}")
    published = all(path.name.lower().startswith(("ply_data_", "training_objectdataset")) for path in train_files)
    up = train[0][1] or ("y" if published else None)
    return Dataset(
        joined([split for split, _ in train]), joined([split for split, _ in test]) if test else None, names, up
    )
