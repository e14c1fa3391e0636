"""An exported graph, or anything with a signature, as the `Transform` that files go through. Needs no torch."""

import hashlib
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..engine.files.known_operators import IGNORE_UP, KEEP_ROWS, may_mirror, operator_names
from ..engine.files.scan import Array
from ..engine.files.transform import Beside, Moved, find_labels, moved_rows
from .inputs import Arrays
from .runners import Graph, load_graph
from .signature import Signature


class SignedTransform:
    """A `Transform` for whatever has a signature and runs on named arrays."""

    signature: Signature  # with every field that it can carry

    def narrowest(self, fields: list[str]) -> Signature:
        """The signature to run with, when these fields are needed."""
        return self.signature

    def run(self, signature: Signature, inputs: Arrays) -> Arrays:
        raise NotImplementedError

    @cached_property
    def _names(self) -> set[str]:
        return operator_names(self.signature.pipeline)

    @property
    def up(self) -> str:
        return str(self.signature.pipeline.get("up", "y"))

    @property
    def may_mirror(self) -> bool:
        return may_mirror(self.signature.pipeline)

    @property
    def mixes(self) -> bool:
        return self.signature.mixes

    def with_up(self, up: str) -> Self:
        if up != self.up and not self._names <= IGNORE_UP:
            raise ValueError(
                f"the data's vertical axis is {up}, but this pipeline's is fixed as {self.up}: export it with "
                f"--up {up}, or pass --up {self.up} to use it as it is"
            )
        return self

    def document(self) -> dict[str, Any]:
        return self.signature.pipeline

    def move(
        self, points: Array, normals: Array | None, seeds: Array, *, indexed: bool, beside: Beside = None
    ) -> Moved:
        needed = ["normals"] * (normals is not None) + ["index"] * (indexed and not self._names <= KEEP_ROWS)
        if not set(needed) <= set(self.signature.fields):
            raise ValueError(f"to keep all that this file holds, export the graph with --fields {','.join(needed)}")
        signature = self.narrowest(needed)
        inputs = {"points": points, "seed": seeds} | ({} if normals is None else {"normals": normals})
        limits = {"target": signature.classes, "labels": signature.parts}
        inputs |= find_labels([name for name in signature.fields if limits.get(name)], beside, points)
        sizes: dict[int | str, int] = {"B": len(points), "N": points.shape[1], "C": 1, 3: 3}
        for name, spec in signature.inputs.items():
            if name not in inputs:
                inputs[name] = np.zeros([sizes[size] for size in spec.shape], spec.dtype)
        outputs = self.run(signature, inputs)
        index = outputs.get("index_out")
        adds_points = index is not None and ("Outliers" in self._names or bool(index.min() < 0))
        return Moved(
            outputs["points_out"].astype(points.dtype, copy=False),
            None if normals is None else outputs["normals_out"].astype(normals.dtype, copy=False),
            index if index is None or adds_points else moved_rows(index, points.shape[1]),
            adds_points,
        )


@dataclass(frozen=True)
class GraphTransform(SignedTransform):
    """It holds the file's bytes, so that it can be sent to a worker on another machine."""

    signature: Signature
    suffix: str
    data: bytes
    threads: int | None = None

    @classmethod
    def load(cls, path: Path) -> "GraphTransform":
        return cls(load_graph(path, threads=1).signature, path.suffix, path.read_bytes())

    @cached_property
    def _graph(self) -> Graph:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"graph{self.suffix}")
            path.write_bytes(self.data)
            return load_graph(path, threads=self.threads)

    def run(self, signature: Signature, inputs: Arrays) -> Arrays:
        return self._graph.run(inputs)

    def fingerprint(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def in_worker(self, device: str = "cpu") -> "GraphTransform":
        if self.suffix.lower() != ".onnx":
            import torch

            torch.set_num_threads(1)
        return replace(self, threads=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphTransform, (self.signature, self.suffix, self.data, self.threads)  # less the open session
