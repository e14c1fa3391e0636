"""Arrays from JSON values and raw bytes. Every failure is a ValueError that names the tensor."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic_core import from_json

from ..export.datatypes import DATATYPE_OF
from .replies import Buffer, check_limit

MAX_AXES = 8
_BYTES_PER_BRACKET, _SPARE_BRACKETS = 4, 4096  # the densest rows are those of one channel: "[0],"
_JSON_TYPES: dict[str, set[type]] = {"f": {float, int}, "i": {int}, "u": {int}, "b": {bool}}


def parse_json(text: Buffer, limit: int) -> Any:
    """It accepts NaN and Infinity, as Python writes them, so that the error can later say where they are."""
    check_limit("binary tensors have more room: the JSON has {} bytes", len(text), limit, "--max-json-mib")
    data = bytes(text)
    most = len(data) // _BYTES_PER_BRACKET + _SPARE_BRACKETS
    if len(data) > most and data.count(b"[") + data.count(b"{") > most:  # each would take a Python object
        raise ValueError("the body is not valid JSON for a cloud: it has too many brackets for its length")
    try:
        return from_json(data)
    except ValueError as error:
        raise ValueError(f"the body is not valid JSON: {error}") from None


def to_json(document: Any) -> bytes:
    """Contiguous arrays may stand in it. Floats get the fewest digits that give them back exactly."""
    return orjson.dumps(document, default=np.generic.item, option=orjson.OPT_SERIALIZE_NUMPY)


def from_values(name: str, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """The array that nested lists spell. NumPy alone would take text for numbers, and round 1.5 to 1."""
    shape: list[int] = []
    flat = [values]
    while (types := set(map(type, flat))) == {list} and len(shape) < MAX_AXES:
        if len(set(map(len, flat))) > 1:
            raise ValueError(f"{name} has nested lists of unequal lengths")
        shape.append(len(flat[0]))
        flat = flat[0] if len(flat) == 1 else list(itertools.chain.from_iterable(flat))
    if types <= _JSON_TYPES[dtype.kind]:
        try:
            with np.errstate(over="raise"):
                return np.fromiter(flat, dtype, len(flat)).reshape(shape)
        except (OverflowError, FloatingPointError):
            pass
    raise ValueError(f"{name} holds values that are not {DATATYPE_OF[dtype]}")


def from_bytes(name: str, data: memoryview, dtype: np.dtype[Any], shape: Sequence[int]) -> NDArray[Any]:
    """An array in the machine's byte order, which shares `data` where that is aligned and writable."""
    if (size := math.prod(shape) * dtype.itemsize) != len(data):
        raise ValueError(f"{name} has {len(data)} bytes, but {dtype.name} {list(shape)} takes {size}")
    array = np.frombuffer(data, dtype).reshape(shape)
    return array if dtype.isnative and array.flags.carray else array.astype(dtype.newbyteorder("="))


def to_bytes(array: NDArray[Any]) -> memoryview:
    """Its values in row-major order, little-endian."""
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data
