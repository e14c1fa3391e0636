"""What the server can serve: exported graphs, and pipelines. Only pipelines and torch's graphs import torch."""

import logging
import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..export.devices import DeviceError
from ..export.examples import example_inputs
from ..export.inputs import Arrays
from ..export.runners import Graph, load_graph
from ..export.signature import SUFFIXES, Signature
from .logs import log
from .placement import Placement

Instance = Callable[[Signature, Arrays], Arrays]
"""A model on one device. It checks the values of its inputs, and may be called from several threads at once."""

_WARMING_ROWS, _WARMING_COUNT = 4, 128


@dataclass(eq=False)
class Model:
    """One version of a model, on each of its devices."""

    name: str
    version: int
    platform: str
    signatures: dict[frozenset[str], Signature]  # by their fields; from the fewest to the most
    instances: dict[str, Instance]
    mergeable: bool = True
    admitted: dict[Hashable, Any] = field(default_factory=dict)  # the costs of forms of request that it has seen

    @property
    def least(self) -> Signature:
        """What every request must bring."""
        return next(iter(self.signatures.values()))

    @property
    def most(self) -> Signature:
        """All that a request may bring or ask for."""
        return next(reversed(self.signatures.values()))

    def signature_for(self, inputs: Iterable[str], outputs: Iterable[str]) -> Signature:
        """The signature that comes closest to a request with these tensors."""
        names = {*inputs, *self.least.fields, *(["index"] if "index_out" in outputs else [])}
        return self.signatures[frozenset(names.intersection(self.most.fields))]


def load_model(name: str, version: int, path: Path, placement: Placement) -> Model:
    """The model in a file or a run's folder, warmed on every device."""
    if placement.gpus:
        try:
            return _load_on(name, version, path, placement.gpus, placement.required)
        except DeviceError as error:
            if placement.required:
                raise
            log("model stays on the CPU", logging.WARNING, model=name, version=version, reason=str(error))
    return _load_on(name, version, path, ["cpu"], required=True)


def _load_on(name: str, version: int, path: Path, devices: list[str], required: bool) -> Model:
    if path.is_file() and path.suffix.lower() in SUFFIXES:
        graphs = {device: load_graph(path, threads=1, device=device) for device in devices}
        platform, signatures = graphs[devices[0]].platform, [graphs[devices[0]].signature]
        instances = {device: _graph_instance(graph) for device, graph in graphs.items()}
        dtypes = [signatures[0].dtype]
    else:
        from .pipelines import load_pipeline

        platform, dtypes = "pointmorph", ["float32", "float64"]
        signatures, instances = load_pipeline(path, devices, required)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)  # the server's own threads fill the cores
    model = Model(name, version, platform, {frozenset(each.fields): each for each in signatures}, instances)
    model.mergeable = all([_warm(model, instance, dtype) for instance in instances.values() for dtype in dtypes])  # noqa: C419
    return model


def _graph_instance(graph: Graph) -> Instance:
    return lambda _, inputs: graph.run(inputs)


def _warm(model: Model, instance: Instance, dtype: str) -> bool:
    """Runs `instance` as requests will, and tells whether a cloud's result is the same alone as in a batch."""
    independent = True
    for signature in [model.least] if len(model.signatures) == 1 else [model.least, model.most]:
        inputs = example_inputs(signature, _WARMING_ROWS, _WARMING_COUNT, 2)
        inputs = {name: array.astype(dtype) if array.dtype.kind == "f" else array for name, array in inputs.items()}
        together = instance(signature, inputs)
        for row in range(_WARMING_ROWS):
            alone = instance(signature, {name: array[row : row + 1] for name, array in inputs.items()})
            independent &= all(np.array_equal(alone[name][0], together[name][row]) for name in signature.outputs)
    return independent
