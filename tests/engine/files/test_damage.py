"""Truncated files, lying headers and random damage."""

import io
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pointmorph as pm
from pointmorph.engine.files.reading import decode
from pointmorph.engine.files.request import Request
from tests.scans import examples


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return examples(tmp_path_factory.mktemp("examples"))


def test_every_truncated_file_is_refused_by_name(files, tmp_path):
    for name, data in files.items():
        if name != "a.obj":  # which has no counts, and is valid after any line
            (tmp_path / name).write_bytes(data[:-11])
            with pytest.raises(ValueError, match=rf"{name}: \w"):
                pm.read(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("ascii.ply", b"vertex 8", b"vertex 4000000000", "promises 4,000,000,000"),
        ("even.ply", b"vertex 8", b"vertex 4000000000", "cut short or its header is wrong"),
        ("even.ply", b"element camera 1", b"element camera 0", "bytes follow the data"),
        ("ascii.ply", b"3 0 1 3 ", b"3 0 1 8 ", "refers to vertex 8"),
        ("ascii.ply", b"1.0 -7", b"1.0 70000", "line 25: 70000 does not fit in int16"),
        ("binary.pcd", b"POINTS 4", b"POINTS 5", "WIDTH × HEIGHT is 4"),
        ("binary_compressed.pcd", b"COUNT 1 1 1 1 3", b"COUNT 1 1 1 1 4", "the data does not hold"),
        ("a.off", b"4 2 0", b"4 1 0", "more lines follow"),
        ("a.obj", b"f 1/1/1", b"f 6/1/1", "line 14: there is no vertex 6"),
        ("a.stl", struct.pack("<I", 12), struct.pack("<I", 2**32 - 1), "4,294,967,295 triangles"),
        ("a.las", struct.pack("<Q", 5), struct.pack("<Q", 2**40), "cut short or its header is wrong"),
        ("a.las", struct.pack("<Q", 5), struct.pack("<Q", 3), "counts 3 points, but there are 5"),
        ("a.laz", struct.pack("<Q", 5), struct.pack("<Q", 2**26), "do not fit the compressed chunks"),
        ("a.npy", b"(7, 4), }      ", b"(7000000, 4), }", "cut short or its header is wrong"),
    ],
)
def test_a_lying_header_is_refused(name, old, new, message, files, tmp_path):
    assert old in files[name]
    (tmp_path / name).write_bytes(files[name].replace(old, new, 1))
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        pm.read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.laz", "binary_compressed.pcd", "a.npz", "a.h5"])
def test_what_a_file_unpacks_to_is_limited(name, files):
    with pytest.raises(ValueError, match="the limit is 50"):
        decode(io.BytesIO(files[name]), Request(Path(name).suffix, max_bytes=50))


def test_a_pickle_is_never_loaded(tmp_path):
    np.savez(tmp_path / "in.npz", points=np.zeros((4, 3)), extra=np.array([{}], object))
    with pytest.raises(ValueError, match="pickle"):
        pm.read(tmp_path / "in.npz")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
@pytest.mark.parametrize("rounds", [40, pytest.param(1000, marks=pytest.mark.integration)])
def test_random_damage(rounds):
    command = [sys.executable, "-m", "tests.fuzz", str(rounds)]
    subprocess.run(command, cwd=Path(__file__).parents[3], check=True, timeout=1800)
