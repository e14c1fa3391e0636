"""Whole commands in new processes, and the cost of starting."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .timing import clouds, duration, race, ratio_row, row, table

PRESET = "pointwolf-modelnet40"
COMMAND = [sys.executable, "-m", "pointmorph"]
FIRST_CALL = """
import time, numpy, pointmorph
augment, points = pointmorph.PointWOLF(), numpy.random.rand(1024, 3).astype("float32")
start = time.perf_counter()
augment(points)
print(time.perf_counter() - start)
"""
SCRIPT = """
import sys, numpy
from benchmarks.baseline import pointwolf
rng = numpy.random.default_rng(7)
numpy.save(sys.argv[2], [pointwolf(cloud, rng) for cloud in numpy.load(sys.argv[1])])
"""


def _run(*command: Any) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table("Whole commands on NPY files", "job", "`pointmorph augment`", "a script on the baseline", "ratio")
        for rows in (2500, 40_000):
            np.save(folder / "in.npy", np.tile(clouds(2500, 1024), (rows // 2500, 1, 1)))
            files = folder / "in.npy", folder / "out.npy"
            ours = partial(_run, *COMMAND, "augment", *files, "--pipeline", PRESET, "--overwrite")
            ratio_row(f"{rows:,} × 1,024", *race(ours, partial(_run, sys.executable, "-c", SCRIPT, *files), rounds=1))

    table("Starting", "job", "time", "target")
    row("`--help`", duration(*race(partial(_run, *COMMAND, "--help"), rounds=5)), "300 ms")
    _run(sys.executable, "-c", FIRST_CALL)
    row("first call, kernel cache warm", duration(float(_run(sys.executable, "-c", FIRST_CALL))), "1 s")
