"""NPY and NPZ, checked against their real size before anything is allocated. Pickled data is never loaded."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from types import EllipsisType
from typing import IO, Any, BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.lib import format as npy

from .records import check_room, read_records, remaining
from .scan import Array

_NAME_LENGTHS_AT = 26  # in the header of a member of a ZIP file


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is in Fortran's order, and its type."""
    try:
        major, _ = npy.read_magic(file)
        shape, fortran, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)
        if major == 3 and dtype.names:  # it differs from version 2 only in that the names are UTF-8
            dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
        return shape, fortran, dtype
    except Exception as error:  # the header is a Python literal, whose parsers share no narrower base class
        raise ValueError(f"this is not a valid NPY file: {error}") from None


def _checked_header(file: IO[bytes], end: int) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The header of an array that is safe to read from a file that stops at `end`."""
    shape, fortran, dtype = read_npy_header(file)
    if dtype.hasobject or not dtype.itemsize or min(shape, default=0) < 0:
        raise ValueError(
            f"an array of {dtype} {list(shape)} is not read; objects would need pickle, which can run code"
        )
    check_room(math.prod(shape) * dtype.itemsize, end - file.tell(), f"{dtype} values of shape {list(shape)}")
    return shape, fortran, dtype


def read_npy(file: BinaryIO, size: int | None = None) -> Array:
    """The array in the next `size` bytes, or in the rest of the file."""
    shape, fortran, dtype = _checked_header(file, file.tell() + (remaining(file) if size is None else size))
    return read_records(file, dtype, math.prod(shape), "values").reshape(shape, order="F" if fortran else "C")


def read_npz(file: BinaryIO, check_size: Callable[[int], None]) -> dict[str, Array]:
    """The arrays of an archive, once `check_size` has accepted the size that it unpacks to."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            check_size(sum(member.file_size for member in members))
            return {member.filename.removesuffix(".npy"): _read_member(file, archive, member) for member in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError) as error:
        raise ValueError(f"this is not a readable NPZ file: {error}") from None


def _read_member(file: BinaryIO, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:  # which checks the member's own header
        if member.compress_type != zipfile.ZIP_STORED:
            _checked_header(stream, member.file_size)
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)
    # zipfile would copy a stored array twice, and take longer still over its checksum.
    file.seek(member.header_offset + _NAME_LENGTHS_AT)
    start = file.seek(sum(struct.unpack("<HH", file.read(4))), io.SEEK_CUR)
    array = read_npy(file, member.file_size)
    header_bytes = file.tell() - array.nbytes - start
    file.seek(start)
    if isal_zlib.crc32(array.ravel("K").view(np.uint8).data, isal_zlib.crc32(file.read(header_bytes))) != member.CRC:
        raise zipfile.BadZipFile(f"the checksum of {member.filename} is wrong")
    return array


class NpyRows:
    """An NPY file's array, read a slice of rows at a time. A memory map would keep them all resident."""

    def __init__(self, path: Path) -> None:
        self._path, self._map = path, npy.open_memmap(path, mode="r")
        self.shape, self.ndim, self.dtype = self._map.shape, self._map.ndim, self._map.dtype

    def __getitem__(self, rows: slice | EllipsisType) -> Array:
        part = self._map[rows]
        if not (self._map.flags.c_contiguous and part.size):
            return np.array(part)
        offset = self._map.offset + part.ctypes.data - self._map.ctypes.data
        return np.fromfile(self._path, self.dtype, part.size, offset=offset).reshape(part.shape)


def write_npz(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Like `numpy.savez`, but for any names, and with no time stamps, so that equal arrays give equal files."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as stream:
                npy.write_array(stream, array, allow_pickle=False)
