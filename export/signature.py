"""What an exported graph takes and gives, and the metadata that it carries. Needs no torch."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..engine.options import nearest
from .footprint import Footprint

VERSION = 1
METADATA_KEY = "pointmorph"
SUFFIXES = (".onnx", ".pt", ".pt2")
FIELDS = ("normals", "features", "labels", "target", "index")
"""In the order in which a graph takes and gives them. `index` is only an output."""

ANY_CLASSES = -1
"""The width of soft targets that a graph takes and gives for any number of classes."""


class TensorSpec(NamedTuple):
    dtype: str
    shape: tuple[int | str, ...]  # a name, or ANY_CLASSES, stands for a dynamic axis


@dataclass(frozen=True)
class Signature:
    """Everything that a graph's metadata records."""

    pipeline: dict[str, Any]
    fields: tuple[str, ...] = ()
    dtype: str = "float32"
    extras: tuple[str, ...] = ()  # further outputs, with a value for each cloud
    min_points: int = 1
    classes: int | None = None  # `target` lies below this, where a classifier reads it
    parts: int | None = None  # and `labels` below this
    footprint: Footprint = field(default_factory=Footprint)
    mixes: bool = False  # whether a cloud's result depends on the others in its batch
    mixed_classes: int | None = None  # the width of `target_out`, where a mixer makes it soft

    def _spec(self, name: str, count: str) -> TensorSpec:
        return {
            "points": TensorSpec(self.dtype, ("B", count, 3)),
            "seed": TensorSpec("int64", ("B",)),
            "normals": TensorSpec(self.dtype, ("B", count, 3)),
            "features": TensorSpec(self.dtype, ("B", count, "C")),
            "labels": TensorSpec("int64", ("B", count)),
            "target": TensorSpec("int64", ("B",)),
            "index": TensorSpec("int64", ("B", count)),
        }[name]

    @cached_property
    def inputs(self) -> dict[str, TensorSpec]:
        specs = {name: self._spec(name, "N") for name in ("points", "seed", *self.fields) if name != "index"}
        if "target" in specs and self.mixed_classes == ANY_CLASSES:
            specs["target"] = self.outputs["target_out"]
        return specs

    @cached_property
    def outputs(self) -> dict[str, TensorSpec]:
        fields = {f"{name}_out": self._spec(name, "N_out") for name in ("points", *self.fields)}
        if "target" in self.fields and self.mixed_classes is not None:
            fields["target_out"] = TensorSpec(self.dtype, ("B", self.mixed_classes))
        return fields | {name: TensorSpec(self.dtype, ("B",)) for name in self.extras}

    @property
    def object_frame(self) -> bool:
        """Whether moving the input moves the output by as much, and changes nothing else."""
        return self.pipeline.get("frame") == "object"

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | bytes | None, path: Path) -> "Signature":
        if not text:
            raise ValueError(f"{path} was not exported by pointmorph: it has no {METADATA_KEY!r} metadata")
        record = json.loads(text)
        if record.get("version") != VERSION:
            raise ValueError(f"{path} has format version {record.get('version')}, but this pointmorph reads {VERSION}")
        del record["version"]
        footprint = Footprint(**{key: tuple(terms) for key, terms in record.pop("footprint").items()})
        return cls(**record | {key: tuple(record[key]) for key in ("fields", "extras")}, footprint=footprint)


def ordered_fields(fields: str | Iterable[str]) -> tuple[str, ...]:
    """Field names, as a list or joined by commas, in a graph's order."""
    names = [name.strip() for name in (fields.split(",") if isinstance(fields, str) else fields) if name.strip()]
    for name in names:
        if name not in FIELDS:
            raise ValueError(f"unknown field {name!r}: {nearest(name, FIELDS)}")
    return tuple(name for name in FIELDS if name in names)


def graph_suffix(path: Path) -> str:
    """The suffix that gives a graph file's format."""
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path}: a graph's name must end in .onnx (ONNX), .pt (TorchScript) or .pt2 (torch.export)")
    return path.suffix.lower()
