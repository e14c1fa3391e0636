"""NPY and NPZ, checked against their real size before anything is allocated. Pickled data is never loaded."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import IO, BinaryIO

import numpy as np

from .records import check_room, remaining
from .scan import Array


def read_npy(file: IO[bytes], size: int | None = None) -> Array:
    """The array in a file of `size` bytes."""
    size = remaining(file) if size is None else size
    try:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        )(file)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise ValueError(f"this is not a readable NPY file: {error}") from None
    if not dtype.hasobject:
        check_room(
            math.prod(shape) * max(dtype.itemsize, 1), size - file.tell(), f"{dtype} values of shape {list(shape)}"
        )
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def read_npz(file: BinaryIO, check_size: Callable[[int], None]) -> dict[str, Array]:
    """The arrays of an archive, once `check_size` has accepted the size that it unpacks to."""
    try:
        with zipfile.ZipFile(file) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
            arrays = {}
            for member in archive.infolist():
                with archive.open(member) as stream:
                    arrays[member.filename.removesuffix(".npy")] = read_npy(stream, member.file_size)
            return arrays
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(f"this is not a readable NPZ file: {error}") from None


def write_npz(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Like `numpy.savez`, but for any names, and with no time stamps, so that equal arrays give equal files."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
