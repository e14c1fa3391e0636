"""A pipeline as the `Transform` that files and adapters go through."""

import copy
import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..cloud import Cloud
from ..operator import Operator
from ..pipeline_file import to_document
from ..seeding import resolve_seeds
from .augment import augment_scan
from .scan import Array, Scan
from .transform import Moved, moved_rows
from .writing import as_numpy


@dataclass(frozen=True)
class OperatorTransform:
    pipeline: Operator
    device: str = "cpu"
    may_mirror = True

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

    def move(self, points: Array, normals: Array | None, seeds: Array, *, indexed: bool) -> Moved:
        with torch.no_grad():
            if normals is None and not indexed:
                return Moved(as_numpy(self.pipeline(self._placed(points), seeds)), None, None, False)
            probe = np.zeros(points.shape[:2], np.uint8)  # unsigned labels widen if points can be added
            cloud = self.pipeline(Cloud(self._placed(points), self._placed(normals), None, self._placed(probe)), seeds)
        points_out, normals_out, _, labels, _, index = (None if part is None else as_numpy(part) for part in cloud)
        assert points_out is not None and labels is not None and index is not None
        adds_points = labels.dtype != probe.dtype
        return Moved(points_out, normals_out, index if adds_points else moved_rows(index, points.shape[1]), adds_points)

    def _placed(self, array: Array | None) -> Any:
        if array is None or self.device == "cpu":
            return array
        return torch.tensor(array.astype(array.dtype.newbyteorder("="), order="C"), device=self.device)

    def in_worker(self, threads: int, device: str = "cpu") -> "OperatorTransform":
        torch.set_num_threads(threads)
        if device == "cpu" or not torch.cuda.is_available():
            return self
        return OperatorTransform(copy.deepcopy(self.pipeline).to(device), device)


def call_on_each(pipeline: Operator, data: Scan | list[Any], seed: Any, compact: bool) -> Any:
    """`pipeline(data, seed)` for a scan, or for a list of lone clouds that may differ in size."""
    if isinstance(data, Scan):
        count = len(data.points) if data.points.ndim == 3 else 1
        return augment_scan(OperatorTransform(pipeline), data, drawn_seeds(seed, count), compact=compact)
    if not all(isinstance(cloud, np.ndarray | torch.Tensor | Cloud | Scan) for cloud in data):
        raise TypeError("points must be a tensor or a NumPy array, or a list of clouds; got list of something else")
    row_seeds = drawn_seeds(seed, len(data))
    return [pipeline(cloud, row_seeds[row : row + 1], compact=compact) for row, cloud in enumerate(data)]


def drawn_seeds(seed: Any, count: int) -> Array:
    """One seed for each of `count` clouds, from what a pipeline accepts as its `seed`."""
    if seed is None:
        seed = torch.randint(2**62, (count,), device="cpu")
    return resolve_seeds(seed if type(seed) is int else as_numpy(seed), count)
