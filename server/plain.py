"""The bodies of the plain route: a cloud as NPY or JSON, answered in kind."""

import io
import re
from collections.abc import Hashable
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ..engine.files.numpy_files import read_npy_header
from ..engine.options import nearest
from ..engine.seeding import resolve_seeds
from ..export.datatypes import DATATYPE_OF
from ..export.inputs import Arrays
from .calls import pick_seed, points_shape
from .replies import BINARY, JSON, Buffer, Reply
from .tensors import MAX_AXES, from_bytes, from_values, parse_json, to_bytes, to_json

SEED_HEADER, VERSION_HEADER = b"pointmorph-seed", b"pointmorph-model-version"
KEYS = {"points": float, "seed": np.int64, "normals": float, "features": float, "labels": np.int64, "target": np.int64}
"""What a JSON object may hold. Numbers are read as float64, so that none is narrowed."""

FILE_PARAMETERS = {
    "format": "The body's suffix, such as csv, unless its first bytes tell.",
    "output": "The reply's suffix, if not the body's.",
    "sample": "How many points to draw from the surface of a mesh.",
    "columns": "Names for the columns of a .bin, text or NumPy file.",
    "dataset": "The array of points in an HDF5 or NPZ file.",
    "drop": "Parts to leave out, joined by commas.",
    "up": "The data's vertical axis.",
}
"""With any of these, the body is read as a file."""

_LONGEST_NPY_HEADER = 4096


def is_npy(body: Buffer) -> bool:
    """The content decides, as curl labels every body a form unless told otherwise."""
    return body[: len(npy.MAGIC_PREFIX)] == npy.MAGIC_PREFIX


def _read_npy(body: memoryview) -> NDArray[Any]:
    """`np.load` would allocate whatever the header claims before it looked for the data."""
    start = io.BytesIO(body[:_LONGEST_NPY_HEADER])
    shape, fortran_order, dtype = read_npy_header(start)
    if dtype.kind != "f" or dtype.newbyteorder("=") not in DATATYPE_OF:
        raise ValueError(f"points must be float16, float32 or float64, got {dtype}")
    if not 0 < len(shape) <= MAX_AXES or any(type(size) is not int or size < 1 for size in shape):
        raise ValueError(f"points must have shape [N, 3] or [B, N, 3] and not be empty, got {list(shape)}")
    points = from_bytes("points", body[start.tell() :], dtype, shape[::-1] if fortran_order else shape)
    return np.ascontiguousarray(points.T) if fortran_order else points


def _write_npy(points: NDArray[Any]) -> list[Buffer]:
    header = io.BytesIO()
    description = {"descr": points.dtype.newbyteorder("<").str, "fortran_order": False, "shape": points.shape}
    npy.write_array_header_1_0(header, description)
    return [header.getvalue(), to_bytes(points)]


def _read_object(document: dict[str, Any]) -> Arrays:
    for key in document:
        if key not in KEYS:
            raise ValueError(f"unknown key {key[:64]!r}: {nearest(key[:64], KEYS)}")
    target = document.get("target")
    soft = isinstance(target, list) and any(isinstance(row, list) for row in target[:1])  # [B, C], for a mixer
    types = KEYS | {"target": float} if soft else KEYS
    return {key: from_values(key, values, np.dtype(types[key])) for key, values in document.items()}


def parse_query(query: bytes) -> dict[str, str]:
    parameters = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    for key in parameters:
        if key != "seed" and key not in FILE_PARAMETERS:
            raise ValueError(f"unknown query parameter {key[:64]!r}: {nearest(key[:64], ['seed', *FILE_PARAMETERS])}")
    return parameters


def integer_in(query: dict[str, str], key: str) -> int | None:
    if key in query and not re.fullmatch(r"-?[0-9]{1,19}", query[key]):
        raise ValueError(f"{key} must be an integer that fits in an int64, got {query[key][:64]!r}")
    return int(query[key]) if key in query else None


class PlainCall:
    """A request to the plain route, where `seed` means what it does in Python. Raises ValueError if malformed."""

    id: str | None = None

    def __init__(self, body: Buffer, query: bytes, json_limit: int) -> None:
        self._npy = is_npy(body)
        self.form: Hashable = self._npy
        document = None if self._npy else parse_json(body, json_limit)
        self._bare = not isinstance(document, dict)
        if self._npy:
            arrays = {"points": _read_npy(memoryview(body))}
        else:
            arrays = _read_object(document if isinstance(document, dict) else {"points": document})

        seed = integer_in(parse_query(query), "seed")
        if seed is not None and "seed" in arrays:
            raise ValueError("seed is given both in the query and in the body")
        self._seed = arrays.pop("seed")[()] if "seed" in arrays else pick_seed() if seed is None else seed
        self._lone = len(points_shape(arrays)) == 2
        self.inputs = {name: array[None] if self._lone else array for name, array in arrays.items()}
        self.inputs["seed"] = resolve_seeds(self._seed, len(self.inputs["points"]))

    @property
    def named_outputs(self) -> list[str]:
        return []

    def as_text(self, output: str) -> bool:
        return not self._npy

    def reply(self, model: str, version: int, outputs: Arrays) -> Reply:
        headers = [(VERSION_HEADER, b"%d" % version)]
        if np.ndim(self._seed) == 0:
            headers.append((SEED_HEADER, b"%d" % self._seed))
        arrays = {name.removesuffix("_out"): np.ascontiguousarray(array) for name, array in outputs.items()}
        results = {name: array[0] if self._lone else array for name, array in arrays.items()}
        if self._npy:
            return Reply([BINARY, *headers], _write_npy(results["points"]))
        return Reply([JSON, *headers], [to_json(results["points"] if self._bare else results | {"seed": self._seed})])
