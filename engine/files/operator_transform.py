"""A pipeline as the `Transform` that files and adapters go through."""

import copy
import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..calling import seeds_for
from ..cloud import Cloud
from ..operator import Operator
from ..operators.mixers import check_fit_for_samples, mixes
from ..pipeline_file import to_document
from .augment import augment_scan
from .columns import in_native_order
from .known_operators import KEEP_ROWS, may_mirror, operator_names
from .scan import Array, Scan
from .transform import Beside, Moved, find_labels, moved_rows
from .writing import as_numpy


@dataclass(frozen=True)
class OperatorTransform:
    pipeline: Operator
    device: str = "cpu"

    @cached_property
    def may_mirror(self) -> bool:
        return may_mirror(self.document())

    @property
    def mixes(self) -> bool:
        return mixes(self.pipeline)

    @cached_property
    def keeps_rows(self) -> bool:
        return operator_names(self.document()) <= KEEP_ROWS

    @property
    def up(self) -> str:
        return self.pipeline.up

    def with_up(self, up: str) -> "OperatorTransform":
        return OperatorTransform(self.pipeline.with_up(up), self.device)

    def document(self) -> dict[str, Any]:
        return to_document(self.pipeline, strict=False)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.document(), sort_keys=True).encode())
        for weights in self.pipeline.state_dict().values():
            digest.update(weights.flatten().view(torch.uint8).numpy(force=True).tobytes())
        return digest.hexdigest()

    def move(
        self, points: Array, normals: Array | None, seeds: Array, *, indexed: bool, beside: Beside = None
    ) -> Moved:
        given = find_labels(self.pipeline.required_fields(), beside, points)
        with torch.no_grad():
            if normals is None and not given and (not indexed or self.keeps_rows):
                return Moved(as_numpy(self.pipeline(self._placed(points), seeds)), None, None, False)
            # Unsigned labels widen if points can be added.
            given = {"points": points, "labels": np.zeros(points.shape[:2], np.uint8)} | given
            parts = {name: self._placed(array) for name, array in given.items()}
            cloud = self.pipeline(Cloud(normals=self._placed(normals), **parts), seeds)
        index = as_numpy(cloud.index)
        adds_points = as_numpy(cloud.labels).dtype != given["labels"].dtype or index.min() < 0
        index = index if adds_points else moved_rows(index, points.shape[1])
        return Moved(as_numpy(cloud.points), None if normals is None else as_numpy(cloud.normals), index, adds_points)

    def _placed(self, array: Array | None) -> Any:
        if array is None or self.device == "cpu":
            return array
        return torch.tensor(np.ascontiguousarray(in_native_order(array)), device=self.device)

    def in_worker(self, device: str = "cpu") -> "OperatorTransform":
        torch.set_num_threads(1)
        if device == "cpu" or not torch.cuda.is_available():
            return self
        return OperatorTransform(copy.deepcopy(self.pipeline).to(device), device)


def call_on_each(pipeline: Operator, data: Scan | list[Any], seed: Any, compact: bool) -> Any:
    """`pipeline(data, seed)` for a scan, or for a list of lone clouds that may differ in size."""
    if isinstance(data, Scan):
        count = len(data.points) if data.points.ndim == 3 else 1
        return augment_scan(OperatorTransform(pipeline), data, seeds_for(seed, np.empty(count)), compact=compact)
    if not all(isinstance(cloud, np.ndarray | torch.Tensor | Cloud | Scan) for cloud in data):
        raise TypeError("points must be a tensor or a NumPy array, or a list of clouds; got list of something else")
    check_fit_for_samples(pipeline, "a list")
    row_seeds = seeds_for(seed, np.empty(len(data)))
    return [pipeline(cloud, row_seeds[row : row + 1], compact=compact) for row, cloud in enumerate(data)]
