"""The bodies of the protocol's infer call: JSON, or JSON followed by raw tensors (the binary tensor extension)."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import Annotated, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, ValidationError

from ..engine.options import nearest
from ..export.datatypes import DATATYPE_OF, DATATYPES
from ..export.inputs import Arrays
from .calls import SEED_OUT, pick_seed, points_shape
from .replies import BINARY, JSON, Buffer, Headers, Reply
from .tensors import MAX_AXES, from_bytes, from_values, parse_json, to_bytes, to_json

HEADER_LENGTH = b"inference-header-content-length"

_Message = TypeVar("_Message", bound=BaseModel)
_Name = Annotated[str, Field(max_length=256)]
_Size = Annotated[int, Field(strict=True, ge=0, lt=2**48)]
_MOST_TENSORS = 32
_LONGEST_KEPT = 2048
_UNSUPPORTED = "Triton's, and not supported."


class Parameters(BaseModel):
    """Those of the binary tensor extension. Others are ignored, unless that would change the reply's meaning."""

    model_config = ConfigDict(frozen=True)
    binary_data_size: _Size | None = Field(default=None, description="Of a tensor whose bytes follow the JSON.")
    binary_data: StrictBool | None = Field(default=None, description="Whether this output is to be binary.")
    binary_data_output: StrictBool = Field(
        default=False, description="Whether outputs are binary unless they say otherwise."
    )
    shared_memory_region: None = Field(default=None, description=_UNSUPPORTED)
    classification: None = Field(default=None, description=_UNSUPPORTED)


_Parameters = Annotated[Parameters, BeforeValidator(lambda given: {} if given is None else given)]


class RequestedOutput(BaseModel):
    name: _Name
    parameters: _Parameters = Parameters()


class Tensor(RequestedOutput):
    shape: Annotated[list[_Size], Field(max_length=MAX_AXES)]
    datatype: Annotated[_Name, Field(json_schema_extra={"enum": [*DATATYPES]})]
    data: Any = Field(
        default=None, description="Row-major, flat or nested.", json_schema_extra={"type": "array", "items": {}}
    )


class InferRequest(BaseModel):
    id: Annotated[str, Field(max_length=1024)] | None = None
    parameters: _Parameters = Parameters()
    inputs: Annotated[list[Tensor], Field(max_length=_MOST_TENSORS, fail_fast=True)]
    outputs: Annotated[list[RequestedOutput], Field(max_length=_MOST_TENSORS, fail_fast=True)] | None = None


class InferReply(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[Tensor]


def header_length(text: str | bytes | None) -> int | None:
    """The value of the header that gives the length of a body's JSON."""
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise ValueError("the header Inference-Header-Content-Length must be a number of bytes")
    return int(text)


def validated(kind: type[_Message], document: Any) -> _Message:
    """`document` as a message. A mistake is told by its place, with the names of tensors for their positions."""
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
    place = []
    for step in first["loc"]:
        document = document[step] if isinstance(step, int) else document.get(step)
        named = isinstance(step, int) and isinstance(document, dict) and isinstance(document.get("name"), str)
        place.append(document["name"][:64] if named else str(step))
    cause = "is not supported" if first["type"] == "none_required" else first["msg"]
    raise ValueError(f"{'.'.join(place) or 'the body'}: {cause}")


def split_body(kind: type[_Message], body: Buffer, length: int | None, limit: int) -> tuple[_Message, memoryview]:
    """A body's JSON, of `length` and at most `limit` bytes, and the bytes after it."""
    view = memoryview(body)
    if length is None:
        length = len(view)
    elif length > len(view):
        raise ValueError(f"Inference-Header-Content-Length is {length}, but the body has {len(view)} bytes")
    text, rest = view[:length], view[length:]
    if len(rest) and length <= _LONGEST_KEPT:
        return cast(_Message, _kept_message(kind, bytes(text))), rest
    return validated(kind, parse_json(text, limit)), rest


@lru_cache(maxsize=256)
def _kept_message(kind: type[BaseModel], text: bytes) -> BaseModel:
    """With binary tensors, the JSON before them is the same from one call to the next."""
    return validated(kind, parse_json(text, _LONGEST_KEPT))


def read_tensors(tensors: Iterable[Tensor], rest: memoryview) -> Arrays:
    """The arrays of `tensors`, whose binary ones must take up exactly `rest`."""
    arrays: Arrays = {}
    for tensor in tensors:
        name, size, dtype = tensor.name, tensor.parameters.binary_data_size, DATATYPES.get(tensor.datatype)
        if name in arrays:
            raise ValueError(f"the tensor {name!r} is given twice")
        if dtype is None:
            raise ValueError(f"{name} has datatype {tensor.datatype!r}: {nearest(tensor.datatype, DATATYPES)}")
        if 0 in tensor.shape:
            raise ValueError(f"{name} is empty: its shape is {tensor.shape}")
        if (size is None) == (tensor.data is None):
            raise ValueError(f"{name} needs either `data` or `parameters.binary_data_size`")
        if size is None:
            arrays[name] = _from_data(tensor, dtype)
        elif size > len(rest):
            raise ValueError(f"{name} declares {size} bytes, but only {len(rest)} remain in the body")
        else:
            arrays[name], rest = from_bytes(name, rest[:size], dtype.newbyteorder("<"), tensor.shape), rest[size:]
    if len(rest):
        raise ValueError(f"the body has {len(rest)} bytes after its last tensor")
    return arrays


def _from_data(tensor: Tensor, dtype: np.dtype[Any]) -> NDArray[Any]:
    values = from_values(tensor.name, tensor.data, dtype)
    if values.ndim > 1 and list(values.shape) != tensor.shape:
        raise ValueError(f"{tensor.name} is nested as {list(values.shape)}, but its shape is {tensor.shape}")
    if values.size != math.prod(tensor.shape):
        raise ValueError(f"{tensor.name} has {values.size} values, which do not fill shape {tensor.shape}")
    return values.reshape(tensor.shape)


def write_body(
    fields: dict[str, Any], key: str, arrays: Arrays, as_text: Callable[[str], bool]
) -> tuple[Headers, list[Buffer]]:
    """The headers and body of a message that has these `fields`, and `arrays` under `key`."""
    tensors, blobs = [], []
    for name, array in arrays.items():
        tensor: dict[str, Any] = {"name": name, "datatype": DATATYPE_OF[array.dtype], "shape": array.shape}
        if as_text(name):
            tensor["data"] = array.ravel()
        else:
            tensor["parameters"] = {"binary_data_size": array.nbytes}
            blobs.append(to_bytes(array))
        tensors.append(tensor)
    header = to_json({**fields, key: tensors})
    return [BINARY, (HEADER_LENGTH, b"%d" % len(header))] if blobs else [JSON], [header, *blobs]


class InferCall:
    """A request to the infer route. Raises ValueError, naming the cause, if the body is malformed."""

    def __init__(self, body: Buffer, length: int | None, json_limit: int) -> None:
        request, rest = split_body(InferRequest, body, length, json_limit)
        self.id = request.id
        self.inputs = inputs = read_tensors(request.inputs, rest)
        self._binary = request.parameters.binary_data_output
        self._named = {output.name: output.parameters.binary_data for output in request.outputs or ()}
        self.form: Hashable = self._binary, *self._named.items()

        rows = points_shape(inputs)[0]
        if "seed" not in inputs:
            inputs["seed"] = pick_seed() + np.arange(rows)
        elif inputs["seed"].dtype == DATATYPES["UINT64"] and inputs["seed"].max() >= 2**63:
            raise ValueError("seed holds values that are not INT64")
        for name in ("seed", "target"):
            if name in inputs and inputs[name].shape == (rows, 1):  # as a model that Triton batches takes them
                inputs[name] = inputs[name][:, 0]

    @property
    def named_outputs(self) -> list[str]:
        return [name for name in self._named if name != SEED_OUT]

    def as_text(self, output: str) -> bool:
        if self._named and output not in self._named and output != SEED_OUT:
            return False
        binary = self._named.get(output)
        return not (self._binary if binary is None else binary)

    def reply(self, model: str, version: int, outputs: Arrays) -> Reply:
        outputs = outputs | {SEED_OUT: self.inputs["seed"].astype(np.int64, copy=False)}
        if self._named:
            outputs = {name: outputs[name] for name in (*self._named, SEED_OUT)}
        fields = {"model_name": model, "model_version": str(version)} | ({} if self.id is None else {"id": self.id})
        return Reply(*write_body(fields, "outputs", outputs, self.as_text))
