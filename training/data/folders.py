"""Recognises a data set from its folder."""

from pathlib import Path

import numpy as np

from ...engine.shapes import SHAPE_NAMES, make_shapes
from .dataset import Dataset, Split
from .hdf5 import hdf5_files, load_hdf5
from .reading import load_listing
from .trees import list_class_folders, list_resampled, list_shapenetpart

BUILT_IN = "shapes"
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


def load_dataset(source: str, count: int) -> Dataset:
    """The data set in a folder or an HDF5 file, or the built-in "shapes", with `count` points a cloud."""
    folder = Path(source)
    if not folder.exists():
        if source == BUILT_IN:
            return _built_in(count)
        places = [text for key, text in _PUBLISHED.items() if key in source.lower()] or _PUBLISHED.values()
        raise FileNotFoundError(
            f"{source}: no such folder. {'; '.join(places)}. The data {BUILT_IN!r} needs no download"
        )
    if folder.is_file() or hdf5_files(folder):
        return load_hdf5(folder, count)
    listing = list_resampled(folder) or list_shapenetpart(folder) or list_class_folders(folder)
    if listing is None or not listing.entries:
        raise ValueError(
            f"{source} holds no data set: expected HDF5 files, or a folder of clouds or meshes for each class"
        )
    return load_listing(listing, count)
