"""Files on the plain route: a cloud or mesh in any format, answered with all that it holds."""

import io
import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ..engine.files.augment import augment_scan
from ..engine.files.errors import TooLargeError
from ..engine.files.formats import suffix_of
from ..engine.files.reading import decode
from ..engine.files.request import Request
from ..engine.files.scan import Scan, split_names
from ..engine.files.surface import sample_surface, working_bytes
from ..engine.files.writing import encode
from ..engine.seeding import seeds
from ..export.graph_transform import SignedTransform
from ..export.inputs import Arrays
from ..export.signature import Signature
from .admission import Cost, admit
from .calls import pick_seed
from .models import Model
from .plain import SEED_HEADER, VERSION_HEADER, integer_in, is_npy
from .replies import BINARY, Buffer, Refusal, Reply, check_limit
from .settings import MIB, Settings

DROPPED_HEADER = b"pointmorph-dropped-points"
WORKING_COPIES = 8
"""About how many times its own size a file takes while it is read, carried and written."""

_BEGINNINGS = {
    ".ply": rb"ply\s",
    ".pcd": rb"# \.PCD|VERSION ",
    ".off": rb"(ST)?C?N?OFF",
    ".npz": rb"PK\x03\x04",
    ".h5": rb"\x89HDF",
    ".laz": rb"LASF.{100}[\x80-\xff]",  # the high bit of the point format marks compression
    ".las": rb"LASF",
}

Compute = Callable[[Cost, Arrays], Arrays]


def _recognised(body: Buffer) -> str | None:
    return next((suffix for suffix, start in _BEGINNINGS.items() if re.match(start, body[:128], re.DOTALL)), None)


def is_file(body: Buffer, query: dict[str, str]) -> bool:
    """Whether a request needs the readers of files. Bare points, as NPY or JSON, have a faster way."""
    return bool(query.keys() - {"seed"}) or _recognised(body) is not None


class _Served(SignedTransform):
    """Each run is admitted and computed like a request of its own, so the model's limits hold for it."""

    def __init__(self, model: Model, settings: Settings, compute: Compute, scan: Scan) -> None:
        self.signature, self._model, self._settings, self._compute = model.most, model, settings, compute
        self._field_bytes = sum(values.nbytes for values in scan.fields.values())

    def narrowest(self, fields: list[str]) -> Signature:
        return self._model.signature_for(fields, ())

    def run(self, signature: Signature, inputs: Arrays) -> Arrays:
        cost = admit(self._model, _Run(inputs, signature), self._settings)
        # The fields do not go through the model, but grow with the points that it adds.
        grown = self._field_bytes * cost.points // (inputs["points"].size // 3)
        check_limit(
            "the reply's fields would have {} bytes", grown, self._settings.max_output_mib * MIB, "--max-output-mib"
        )
        return self._compute(cost, inputs)


class _Run:
    def __init__(self, inputs: Arrays, signature: Signature) -> None:
        self.inputs, self.named_outputs = inputs, list(signature.outputs)
        self.form: Hashable = ("file", signature.fields)

    def as_text(self, output: str) -> bool:
        return False


def answer_file(body: Buffer, query: dict[str, str], model: Model, settings: Settings, compute: Compute) -> Reply:
    """The reply to a file: what `augment` would write for it. This waits for `compute`, so it needs a thread."""
    suffix = _suffix(query["format"]) if "format" in query else ".npy" if is_npy(body) else _recognised(body)
    if suffix is None:
        raise ValueError("the body's format cannot be told from its first bytes; name it, as in ?format=csv")
    output = _suffix(query.get("output", suffix))
    seed = pick_seed() if (given := integer_in(query, "seed")) is None else given
    scan = _read(body, suffix, query, seed, settings)
    clouds = len(scan.points) if scan.points.ndim == 3 else 1
    result = augment_scan(_Served(model, settings, compute, scan), scan, seeds(seed, clouds))

    file = _LimitedFile(settings.max_output_mib * MIB)
    dropped = encode(file, result, output).dropped
    headers = [(VERSION_HEADER, b"%d" % model.version), (SEED_HEADER, b"%d" % seed), (DROPPED_HEADER, b"%d" % dropped)]
    return Reply([BINARY, *headers], [file.getvalue()])


def _suffix(format: str) -> str:
    return suffix_of(PurePath(f"file.{format[:16].lstrip('.')}"))


def _read(body: Buffer, suffix: str, query: dict[str, str], seed: int, settings: Settings) -> Scan:
    limits = settings.max_body_mib * MIB, settings.max_json_mib * MIB
    request = Request(suffix, split_names(query.get("columns")) or None, query.get("dataset"), *limits)
    try:
        scan = decode(io.BytesIO(body), request)
    except TooLargeError as error:
        option = "--max-json-mib" if error.is_text else "--max-body-mib"
        raise Refusal(413, f"the file is too large: {error} (set by {option})") from None
    if (count := integer_in(query, "sample")) is not None and scan.faces is not None:
        check_limit("sample asks for {} points", count, settings.max_points, "--max-points")
        memory = working_bytes(scan, count)
        check_limit("sampling needs about {} bytes", memory, settings.max_memory_mib * MIB, "--max-memory-mib")
        scan = sample_surface(scan, count, seed)
    if query.get("up", "z") not in ("x", "y", "z"):
        raise ValueError(f"up must be x, y or z, got {query['up'][:16]!r}")
    return replace(scan.without(query.get("drop", "")), up=query.get("up", scan.up))


class _LimitedFile(io.BytesIO):
    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def write(self, data: Any) -> int:
        check_limit(
            "the reply would have at least {} bytes",
            self.tell() + memoryview(data).nbytes,
            self._limit,
            "--max-output-mib",
        )
        return super().write(data)
