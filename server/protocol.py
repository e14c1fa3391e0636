"""The bodies of an infer call: JSON, or JSON followed by raw tensors (the binary tensor extension)."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError
from pydantic_core import to_json

from ..engine.options import nearest
from ..export.inputs import Arrays

HEADER_LENGTH = "inference-header-content-length"
DATATYPES = {"FP16": "float16", "FP32": "float32", "FP64": "float64", "BOOL": "bool"} | {
    f"{sign.upper()}INT{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
DATATYPE_OF = {dtype: name for name, dtype in DATATYPES.items()}


class _Parameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False


class _Output(BaseModel):
    name: str
    parameters: _Parameters = _Parameters()


class _Input(_Output):
    shape: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(max_length=8)]
    datatype: str
    data: list[Any] | None = None


class InferRequest(BaseModel):
    id: str | None = None
    parameters: _Parameters = _Parameters()
    inputs: list[_Input]
    outputs: list[_Output] | None = None

    def wanted(self, available: list[str]) -> dict[str, bool]:
        """Each output that is asked for, and whether it is to be binary."""
        wanted = {}
        for output in self.outputs or [_Output(name=name) for name in available]:
            if output.name not in available:
                raise ValueError(f"unknown output {output.name!r}: {nearest(output.name, available)}")
            binary = output.parameters.binary_data
            wanted[output.name] = self.parameters.binary_data_output if binary is None else binary
        return wanted


def parse_request(body: bytes, header_length: str | None) -> tuple[InferRequest, Arrays]:
    """The request and its tensors. Raises ValueError, naming the cause, if the body is malformed."""
    offset = len(body)
    if header_length is not None:
        if not header_length.isdecimal() or int(header_length) > len(body):
            raise ValueError(f"{HEADER_LENGTH} is {header_length!r}, but the body has {len(body)} bytes")
        offset = int(header_length)
    try:
        request = InferRequest.model_validate_json(body[:offset])
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}") from None

    arrays: Arrays = {}
    for tensor in request.inputs:
        if tensor.name in arrays:
            raise ValueError(f"the input {tensor.name!r} is given twice")
        if tensor.datatype not in DATATYPES:
            raise ValueError(f"{tensor.name} has datatype {tensor.datatype!r}: {nearest(tensor.datatype, DATATYPES)}")
        dtype, size = np.dtype(DATATYPES[tensor.datatype]), tensor.parameters.binary_data_size
        if (size is None) == (tensor.data is None):
            raise ValueError(f"{tensor.name} needs either `data` or `parameters.binary_data_size`")
        values = _from_json(tensor, dtype) if size is None else _from_bytes(tensor, dtype, body, offset, size)
        if values.size != math.prod(tensor.shape):
            raise ValueError(f"{tensor.name} has {values.size} values, which do not fill shape {tensor.shape}")
        arrays[tensor.name] = values.reshape(tensor.shape)
        offset += size or 0
    if offset != len(body):
        raise ValueError(f"the body has {len(body) - offset} bytes after its last tensor")
    return request, arrays


def _from_bytes(tensor: _Input, dtype: np.dtype[Any], body: bytes, offset: int, size: int) -> NDArray[Any]:
    if size % dtype.itemsize or offset + size > len(body):
        raise ValueError(f"{tensor.name} declares {size} bytes of {tensor.datatype}, and {len(body) - offset} remain")
    return np.frombuffer(body, dtype.newbyteorder("<"), size // dtype.itemsize, offset).astype(dtype)


def _from_json(tensor: _Input, dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        values = np.array(tensor.data)
    except ValueError:
        raise ValueError(f"{tensor.name} has nested lists of unequal lengths") from None
    if values.ndim > 1 and list(values.shape) != tensor.shape:
        raise ValueError(f"{tensor.name} is nested as {list(values.shape)}, but its shape is {tensor.shape}")
    if values.dtype.kind in {"f": "fiu", "b": "b"}.get(dtype.kind, "iu") or values.size == 0:
        with np.errstate(over="ignore"):
            converted = values.astype(dtype)
        if dtype.kind == "f" or np.array_equal(converted, values):
            return converted
    raise ValueError(f"{tensor.name} holds values that are not {tensor.datatype}")


def render_reply(fields: dict[str, Any], outputs: Arrays, wanted: dict[str, bool]) -> tuple[bytes, dict[str, str]]:
    """The body and headers of a reply with these top-level `fields`."""
    tensors, blobs = [], []
    for name, binary in wanted.items():
        array = outputs[name]
        tensor: dict[str, Any] = {"name": name, "datatype": DATATYPE_OF[array.dtype.name], "shape": array.shape}
        if binary:
            blobs.append(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
            tensor["parameters"] = {"binary_data_size": array.nbytes}
        else:
            tensor["data"] = array.ravel().tolist()
        tensors.append(tensor)
    header = to_json(fields | {"outputs": tensors})
    if not blobs:
        return header, {"content-type": "application/json"}
    return b"".join([header, *blobs]), {"content-type": "application/octet-stream", HEADER_LENGTH: str(len(header))}
