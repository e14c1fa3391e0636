"""`pm.read` against NumPy and the libraries that decompress, on files in the page cache."""

import struct
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import laspy
import lzf
import numpy as np

import pointmorph as pm

from .timing import Job, duration, race, row, table

_POINTS = 1_000_000
_TEXT_ROWS = 200_000


def make_scan(count: int) -> pm.Scan:
    """A terrain in scan order, with an intensity and a colour."""
    rng = np.random.default_rng(0)
    x, y = np.divmod(np.arange(count), 1000) + rng.random((2, count))
    points = np.stack([x, y, 5 * np.sin(x / 40) * np.cos(y / 25)], 1).round(3).astype(np.float32)
    colours = {name: rng.integers(100, 104, count, np.uint8) for name in ("red", "green", "blue")}
    return pm.Scan(points, fields={"intensity": rng.integers(0, 256, count).astype(np.float32), **colours})


def binary_files(folder: Path, scan: pm.Scan) -> Iterator[tuple[str, Path]]:
    sweep, bare = scan.without("red,green,blue"), pm.Scan(scan.points)
    corners = np.arange(len(scan.points) // 3 * 3, dtype=np.int32)
    mesh = replace(bare, faces=pm.Faces(np.full(len(corners) // 3, 3), corners))
    files = {"PLY": (scan, "a.ply"), "PLY mesh": (mesh, "mesh.ply"), "PCD": (scan, "a.pcd"), "LAS": (scan, "a.las")}
    files |= {"KITTI": (sweep, "a.bin"), "STL": (mesh, "a.stl"), "NPY": (bare, "a.npy")}
    for title, (content, name) in (files | {"NPZ": (scan, "a.npz"), "HDF5": (scan, "a.h5")}).items():
        pm.write(folder / name, content)
        yield title, folder / name
    header, _, _ = (folder / "a.ply").read_bytes().partition(b"end_header\n")
    records = np.fromfile(folder / "a.ply", "<f4,<f4,<f4,<f4,u1,u1,u1", offset=len(header) + 11)
    (folder / "big.ply").write_bytes(header.replace(b"little", b"big") + b"end_header\n" + records.byteswap().tobytes())
    yield "PLY, big-endian", folder / "big.ply"


def compressed_files(folder: Path, scan: pm.Scan) -> Iterator[tuple[str, Path, Job]]:
    pm.write(folder / "a.laz", scan)
    yield "LAZ, against laspy", folder / "a.laz", lambda: laspy.read(folder / "a.laz").xyz

    raw = scan.points.T.tobytes()
    packed = lzf.compress(raw, 2 * len(raw))
    header = f"FIELDS x y z\nWIDTH {len(scan.points)}\nDATA binary_compressed\n".encode()
    header += struct.pack("<II", len(packed), len(raw))
    (folder / "packed.pcd").write_bytes(header + packed)

    def through_lzf() -> object:
        data = lzf.decompress((folder / "packed.pcd").read_bytes()[len(header) :], len(raw))
        return np.stack(np.frombuffer(data, np.float32).reshape(3, -1), 1)  # type: ignore[call-overload]

    yield "compressed PCD, against LZF and one copy", folder / "packed.pcd", through_lzf
    np.savez_compressed(folder / "packed.npz", points=scan.points)
    yield "compressed NPZ, against NumPy", folder / "packed.npz", lambda: np.load(folder / "packed.npz")["points"]
    with h5py.File(folder / "packed.h5", "w") as file:
        file.create_dataset("points", data=scan.points, compression="gzip")
    yield "gzip HDF5, against h5py", folder / "packed.h5", lambda: h5py.File(folder / "packed.h5")["points"][:]


def text_files(folder: Path, scan: pm.Scan) -> Iterator[tuple[str, Path, Job]]:
    rows = np.column_stack([scan.points, *scan.fields.values()]).astype(np.float64)
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    ply = f"ply\nformat ascii 1.0\nelement vertex {len(rows)}\n{properties}end_header"
    for title, name, values, style, separator, header in [
        ("XYZ", "a.xyz", rows[:, :3], "%.3f", " ", ""),
        ("XYZ of 19 digits", "long.xyz", rows[:, :3], "%.18e", " ", ""),
        ("XYZ in lined-up columns", "wide.xyz", rows[:, :3], "%12.3f", " ", ""),
        ("CSV of 7 columns", "a.csv", rows, ["%.3f"] * 3 + ["%d"] * 4, ",", "x,y,z,intensity,r,g,b"),
        ("PTS of 7 columns", "a.pts", rows, ["%.3f"] * 3 + ["%d"] * 4, " ", str(len(rows))),
        ("ASCII PLY", "text.ply", rows[:, :3], "%.3f", " ", ply),
        ("XYZ of 1,024 rows", "tiny.xyz", rows[:1024, :3] / 1000, "%.6f", " ", ""),
        ("CSV of 1,024 rows, with a header", "tiny.csv", rows[:1024, :3] / 1000, "%.6f", ",", "x,y,z"),
        ("TXT of 10,000 × 6", "small.txt", np.tile(rows[:10_000, :3] / 1000, 2), "%.6f", ",", ""),
    ]:
        np.savetxt(folder / name, values, style, separator, header=header, comments="")
        skipped = len(header.splitlines())
        yield (
            title,
            folder / name,
            partial(np.loadtxt, folder / name, delimiter=separator.strip() or None, skiprows=skipped),
        )


def report(title: str, path: Path, yardstick: Job, limit: float) -> None:
    ours, theirs = race(partial(pm.read, path), yardstick, rounds=9)
    row(
        title,
        duration(ours),
        duration(theirs),
        f"{ours / theirs:.2f}×",
        f"{limit}×" + " (missed)" * (ours > limit * theirs),
    )


def main() -> None:
    columns = "file", "pointmorph", "yardstick", "time ratio", "at most"
    with tempfile.TemporaryDirectory() as name:
        folder, scan = Path(name), make_scan(_POINTS)
        table(f"Reading {_POINTS:,} points, against numpy.fromfile and one copy", *columns)
        for title, path in binary_files(folder, scan):
            report(title, path, lambda path=path: np.fromfile(path, np.uint8).copy(), 2)  # type: ignore[misc]
        table(f"Reading {_POINTS:,} compressed points", *columns)
        for title, path, yardstick in compressed_files(folder, scan):
            report(title, path, yardstick, 1.2)
        table(f"Reading {_TEXT_ROWS:,} rows of text, against numpy.loadtxt", *columns)
        for title, path, yardstick in text_files(folder, make_scan(_TEXT_ROWS)):
            report(title, path, yardstick, 1)
