"""A folder of files for runs over many, and an operator that kills the process that runs it."""

import os
import signal
from pathlib import Path

import pointmorph as pm
from tests.scans import cloud

NAMES = ["a.ply", "chair/train/1.pcd", "chair/train/2.XYZ", "chair/test/[1].npz", "table/é 1.laz", "table/b.h5"]


def make_tree(root, names=NAMES):
    for number, name in enumerate(names):
        pm.write(root / name, cloud(20 + number, seed=number))
    return root


def contents(root):
    """The bytes of each file under `root`, but for the run's own record."""
    files = [path for path in root.rglob("*") if path.is_file() and path.parent.name != ".pointmorph"]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


class Fatal(pm.Operator):
    """Changes nothing, but kills its process on a cloud of `count` points: every time, or if `fuse` exists."""

    def __init__(self, count: int, fuse: str = "") -> None:
        super().__init__()
        self.count, self.fuse = count, fuse

    def augment(self, cloud, seeds):
        if cloud.points.shape[1] == self.count:
            try:
                self.fuse and Path(self.fuse).unlink()
            except FileNotFoundError:
                return cloud
            os.kill(os.getpid(), signal.SIGKILL)
        return cloud
