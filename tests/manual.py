"""The manual's pages, their blocks of code, and a folder with the files that those blocks name."""

import re
import shlex
from pathlib import Path

import h5py
import numpy as np

import pointmorph as pm
from pointmorph.engine.shapes import SHAPE_NAMES, make_shapes
from tests.scans import cube

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """The words of each line in the page's shell blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def write_files(folder):
    """Small stand-ins for a reader's own clouds and data sets."""
    shapes = make_shapes(60, 64)
    scan = pm.Scan(shapes.points[0], fields={"red": np.arange(64, dtype=np.uint8)})
    for name in ("scan.ply", "scan.laz", "scan.csv"):
        pm.write(folder / name, scan)
    pm.write(folder / "cloud.npy", shapes.points[0])
    pm.write(folder / "ModelNet40/box/train/box_0001.off", cube())
    for name in ("train.h5", "modelnet40/ply_data_train0.h5", "modelnet40/ply_data_test0.h5"):
        (folder / name).parent.mkdir(exist_ok=True)
        with h5py.File(folder / name, "w") as file:
            file.update(data=shapes.points, label=shapes.kinds)
    for number, (points, kind) in enumerate(zip(shapes.points, shapes.kinds, strict=True)):
        pm.write(folder / "my-shapes" / SHAPE_NAMES[kind] / f"{number}.xyz", points)
