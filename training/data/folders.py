"""Recognises a data set from its folder."""

from pathlib import Path

import numpy as np

from ...engine.files.stacks import STACK_SUFFIXES
from ...engine.shapes import SHAPE_NAMES, make_shapes
from ..config import BUILT_IN
from .dataset import Dataset, Split
from .hdf5 import hdf5_files, load_hdf5
from .reading import load_listing
from .trees import list_class_folders, list_resampled, list_shapenetpart

_PUBLISHED = {
    "modelnet": "ModelNet is published at https://modelnet.cs.princeton.edu",
    "shapenet": "ShapeNetPart is published at https://cs.stanford.edu/~ericyi/project_page/part_annotation",
    "scanobject": "ScanObjectNN is published at https://hkust-vgd.github.io/scanobjectnn",
}


def _built_in(count: int) -> Dataset:
    splits = []
    for seed, size in enumerate((600, 150)):
        shapes = make_shapes(size, count, seed)
        parts = np.unique(shapes.kinds[:, None] * 3 + shapes.parts, return_inverse=True)[1].reshape(shapes.parts.shape)
        splits.append(Split(shapes.points, shapes.kinds, parts))
    return Dataset(splits[0], splits[1], list(SHAPE_NAMES), "y")


def load_dataset(source: str, count: int, without: str | None = None) -> Dataset:
    """The data set in a folder or an HDF5 file, or the built-in "shapes", with `count` points a cloud.

    `without` is a validation set's place. If it lies inside the folder, its files are left out.
    """
    if without is not None and Path(source).is_relative_to(without):
        raise ValueError(
            "validation must not be the data, or hold it; leave it out, and a share of the data is set aside"
        )
    if source == BUILT_IN:
        return _built_in(count)
    folder = Path(source)
    if not folder.exists():
        places = [text for key, text in _PUBLISHED.items() if key in source.lower()] or _PUBLISHED.values()
        raise FileNotFoundError(
            f"{source}: no such folder. {'; '.join(places)}. The data {BUILT_IN!r} needs no download"
        )

    def wanted(path: Path) -> bool:
        return without is None or not path.is_relative_to(without)

    if folder.is_file() and STACK_SUFFIXES.get(folder.suffix.lower()) != "HDF5":
        raise ValueError(f"{source} is no data set: give an HDF5 file, or a folder")
    if folder.is_file() or hdf5_files(folder):
        return load_hdf5(folder, count, wanted)
    listing = list_resampled(folder) or list_shapenetpart(folder) or list_class_folders(folder, wanted)
    if listing is None or not listing.entries:
        raise ValueError(
            f"{source} holds no data set: expected HDF5 files, or a folder of clouds or meshes for each class"
        )
    return load_listing(listing, count)
