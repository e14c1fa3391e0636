"""Time and peak memory as one cloud grows to ten million points, and `augment` on a compressed HDF5 file."""

import multiprocessing
import re
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import h5py
import numpy as np

import pointmorph as pm
from pointmorph.engine.files.augment import augment_file
from pointmorph.transforms import as_transform

from .timing import clouds, duration, race, row, table

_PRESET = "pointwolf-modelnet40"


def _memory(name: str) -> int:
    found = re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def measure(small: Path, source: Path) -> tuple[float, int]:
    """In a new process: the seconds from file to file, and the most memory that this adds, the input included."""
    transform = as_transform(_PRESET)
    augment_file(transform, small, small.with_stem("out"), seed=7, overwrite=True)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _memory("VmRSS")
    job = partial(augment_file, transform, source, source.with_stem("out"), seed=7, overwrite=True)
    job()
    peak = _memory("VmHWM") - before
    return min(timeit.repeat(job, number=1, repeat=2)), peak


def one_cloud(folder: Path) -> None:
    table(
        f"One cloud through `{_PRESET}`, file to file",
        "file",
        "points",
        "time",
        "a point",
        "peak memory",
        "of its size",
    )
    rng = np.random.default_rng(0)
    for suffix, counts in {".npy": (10**6, 3 * 10**6, 10**7), ".ply": (10**6, 10**7), ".las": (10**7,)}.items():
        for count in counts:
            fields = {} if suffix == ".npy" else {"intensity": np.ones(count, np.float32)}
            scan = pm.Scan(rng.random((count, 3), np.float32), fields=fields)
            paths = folder / f"small{suffix}", folder / f"large{suffix}"
            pm.write(paths[0], scan.at(np.arange(1000)), overwrite=True)
            pm.write(paths[1], scan, overwrite=True)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                seconds, peak = pool.submit(measure, *paths).result()
            share = peak / paths[1].stat().st_size
            cells = duration(seconds), f"{1e9 * seconds / count:.0f} ns", f"{peak / 1e6:.0f} MB"
            row(suffix, f"{count:,}", *cells, f"{share:.1f}×" + " (missed 5×)" * (share > 5))


def compressed_stack(folder: Path) -> None:
    table("2,048 × 1,024 points in gzip HDF5, four copies", "job", "time")
    points, pipeline, source = clouds(2048, 1024), pm.load(_PRESET), folder / "stack.h5"
    with h5py.File(source, "w") as file:
        file.create_dataset("data", data=points, compression="gzip")

    def with_h5py() -> None:
        with h5py.File(source) as before, h5py.File(folder / "plain.h5", "w") as after:
            after.create_dataset("data", data=pipeline(np.tile(before["data"], (4, 1, 1)), 7), compression="gzip")

    def ours() -> None:
        augment_file(as_transform(pipeline), source, folder / "out.h5", seed=7, copies=4, overwrite=True)

    for title, seconds in zip(
        ("`augment`, on all cores", "the pipeline and h5py"), race(ours, with_h5py, rounds=1), strict=True
    ):
        row(title, duration(seconds))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        one_cloud(Path(folder))
        compressed_stack(Path(folder))
