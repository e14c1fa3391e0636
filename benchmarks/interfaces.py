"""One preset through every interface, and the cost of starting."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.http as triton

import pointmorph as pm
from pointmorph.server.serving import serving

from . import baseline
from .targets import each_cloud
from .timing import clouds, duration, race, ratio_row, row, table

PRESET = "pointwolf-modelnet40"
SIZES = [(1, 777), (48, 2048), (3, 120_000)]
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


def _request(client: Any, model: str, points: Any) -> Any:
    inputs = [
        triton.InferInput("points", list(points.shape), "FP32"),
        triton.InferInput("seed", [len(points)], "INT64"),
    ]
    inputs[0].set_data_from_numpy(points)
    inputs[1].set_data_from_numpy(pm.seeds(7, len(points)))
    return client.infer(model, inputs).as_numpy("points_out")


def _run(*command: Any) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        graphs = [pm.export_graph(PRESET, folder / f"wolf.{suffix}") for suffix in ("onnx", "pt", "pt2")]
        table(
            f"`{PRESET}`, times faster than the baseline's PointWOLF", "interface", *(f"{b} × {n:,}" for b, n in SIZES)
        )
        with serving(PRESET) as url, triton.InferenceServerClient(url.removeprefix("http://")) as client:
            interfaces = {"Python": partial(pm.load(PRESET), seed=7), "HTTP, binary": partial(_request, client, PRESET)}
            interfaces |= {f"`{path.suffix}`": partial(pm.load_graph(path, threads=1), seed=7) for path in graphs}
            batches = [clouds(*size) for size in SIZES]
            for label, job in interfaces.items():
                times = [
                    race(partial(job, batch), each_cloud(baseline.pointwolf, batch), rounds=7) for batch in batches
                ]
                row(label, *(f"{theirs / ours:.1f}×" for ours, theirs in times))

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
