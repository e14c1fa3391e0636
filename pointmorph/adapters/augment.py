"""A pipeline as a transform for the samples and batches of any framework."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.calling import seeds_for
from ..engine.cloud import Cloud
from ..engine.files.scan import Scan
from ..engine.operator import Operator
from ..engine.operators.mixers import check_fit_for_samples, mixes
from ..loading import load
from . import geometric, packed
from .fields import Fields, augment_fields, find_normals, joined, mix_fields, stacked
from .samples import fields_of, is_list_of_samples, labels_of, target_of, with_fields


class Augment:
    """Augments a sample or a batch, and gives back the same kind with every per-point field following.

    It takes points; a tuple that begins with them; a dictionary that has them as `points`, `pos`, `coord` or
    `xyz`; a `Cloud` or a `Scan`; PyTorch Geometric's `Data` and `Batch`; Pointcept's batches; and a list of
    samples or of clouds. It suits the `transform` of a data set, and never changes its input.
    A pipeline that mixes takes collated batches only, and mixes their targets too.

    Args:
        pipeline: an operator, a preset's name, a pipeline file or a run's folder.
        up: the data's vertical axis, if not the pipeline's.
    """

    def __init__(self, pipeline: Operator | str | os.PathLike[str], *, up: str | None = None) -> None:
        if not isinstance(pipeline, Operator | str | os.PathLike):
            raise TypeError(
                f"expected an operator, a preset's name or a path, got {type(pipeline).__name__}. "
                "A Client or a loaded graph needs no adapter: call it on each batch of points"
            )
        pipeline = pipeline if isinstance(pipeline, Operator) else load(pipeline)
        self.pipeline = pipeline if up is None else pipeline.with_up(up)
        self._needed = pipeline.required_fields()
        self._mixes = mixes(pipeline)

    def __repr__(self) -> str:
        return f"Augment({self.pipeline!r})"

    def __call__(self, data: Any, seed: Any = None) -> Any:
        """Each cloud of a batch has its own draw. `seed` means what it does to a pipeline."""
        if isinstance(data, Cloud | Scan):
            return self.pipeline(data, seed)
        if is_list_of_samples(data):
            return self.each(data, seed)
        if geometric.is_graph_batch(data):
            return geometric.join_graphs(data, self.each(geometric.split_graphs(data), seed), self.pipeline)
        if packed.is_packed(data):
            return packed.join_packed(data, self.each(packed.split_packed(data), seed))
        if geometric.is_graph(data) or next(iter((fields := fields_of(data)).values())).ndim == 2:
            return self.each([data], seed)[0]
        labels = labels_of(data, self._needed, next(iter(fields.values()))) if self._needed else {}
        if not self._mixes:
            return with_fields(data, augment_fields(self.pipeline, fields, find_normals(fields), labels, seed)[0])
        targets = target_of(data, fields)
        if targets:
            (labels["target"],) = targets.values()
        fields, target = mix_fields(self.pipeline, fields, find_normals(fields), labels, seed)
        return with_fields(data, fields | dict.fromkeys(targets, target))

    def each(self, samples: Sequence[Any], seed: Any = None) -> list[Any]:
        """Augments a list of samples, which may differ in size. Those that are alike go through in one call."""
        if self._mixes:
            check_fit_for_samples(self.pipeline, "a sample, a list or a packed batch")
        seeds, results = seeds_for(seed, np.empty(len(samples))), list(samples)
        groups: dict[Any, dict[int, Fields]] = {}
        for row, sample in enumerate(samples):
            if isinstance(sample, Cloud | Scan):
                results[row] = self.pipeline(sample, seeds[row : row + 1])
                continue
            if packed.is_packed(sample):
                lone = len(sample["offset"]) == 1
                results[row] = self(sample, seeds[row : row + 1] if lone else int(seeds[row]) % 2**63)
                continue
            is_graph = geometric.is_graph(sample)
            fields = geometric.node_fields(sample) if is_graph else fields_of(sample)
            layout = tuple([(key, values.shape, values.dtype, values.device) for key, values in fields.items()])
            groups.setdefault((is_graph, find_normals(fields), layout), {})[row] = fields

        for (is_graph, normals, layout), members in groups.items():
            batch = {key: stacked([fields[key] for fields in members.values()]) for key, *_ in layout}
            indexed = is_graph and any(geometric.has_links(samples[row]) for row in members)
            found = [
                labels_of(samples[row], self._needed, members[row][layout[0][0]]) for row in members if self._needed
            ]
            labels = {name: joined([own[name] for own in found]) for name in self._needed}
            batch, index = augment_fields(self.pipeline, batch, normals, labels, seeds[list(members)], indexed=indexed)
            for place, (row, *values) in enumerate(zip(members, *batch.values(), strict=True)):
                fields = dict(zip(batch, values, strict=True))
                if is_graph:
                    rows = index[place] if indexed else None
                    results[row] = geometric.with_node_fields(
                        samples[row], fields, rows, self.pipeline, seeds[row : row + 1]
                    )
                else:
                    results[row] = with_fields(samples[row], fields)
        return results


def cloud_count(batch: Any) -> int:
    """How many clouds a sample or a batch holds."""
    if is_list_of_samples(batch):
        return len(batch)
    if geometric.is_graph(batch):
        return int(batch.num_graphs) if geometric.is_graph_batch(batch) else 1
    if packed.is_packed(batch):
        return len(batch["offset"])
    points = next(iter(fields_of(batch).values()))
    return len(points) if points.ndim == 3 else 1
