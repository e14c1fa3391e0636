"""One module for each file format, imported when a file needs it. None needs torch."""

import importlib
from pathlib import PurePath
from typing import BinaryIO, Protocol, cast

from ..request import Request
from ..scan import Scan

_MODULES = {
    "ply": ".ply",
    "pcd": ".pcd",
    "las": ".las .laz",
    "text": ".xyz .pts .csv .tsv .txt .asc .xyzn .xyzrgb",
    "arrays": ".npy .npz .h5 .hdf5 .hdf",
    "sweeps": ".bin",
    "off": ".off",
    "obj": ".obj",
    "stl": ".stl",
}
SUFFIXES = {suffix: module for module, suffixes in _MODULES.items() for suffix in suffixes.split()}
NUSCENES = ".pcd.bin"


class Format(Protocol):
    def read(self, file: BinaryIO, request: Request) -> Scan:
        """Raises ValueError, naming the cause, unless the file is whole and valid."""

    def held(self, scan: Scan, suffix: str) -> set[str]:
        """Which of `scan.parts()` a file can hold; and "grid" and "batch" if it can hold those."""

    def write(self, file: BinaryIO, scan: Scan, suffix: str) -> None:
        """Writes a scan that has no parts but those that are `held`."""


def suffix_of(path: PurePath) -> str:
    """The lower-case end of a name that gives its format."""
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}")
    return NUSCENES if path.name.lower().endswith(NUSCENES) else path.suffix.lower()


def format_of(suffix: str) -> Format:
    return cast(Format, importlib.import_module(f"{__name__}.{SUFFIXES[suffix.replace(NUSCENES, '.bin')]}"))
