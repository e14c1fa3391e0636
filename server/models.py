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
from .settings import Loader

Instance = Callable[[Signature, Arrays], Arrays]
"""A model on one device. It checks the values of its inputs, and may be called from several threads at once."""

_FEWEST_ROWS, _MOST_ROWS, _WARMING_COUNT, _WARMING_BYTES = 4, 64, 128, 2**28
_ROUNDING = 1e-3


@dataclass(eq=False)
class Model:
    """One version of a model, on each of its devices."""

    name: str
    version: int
    platform: str
    signatures: list[Signature]  # one for each set of fields, from the fewest to the most
    instances: dict[str, Instance]
    mergeable: bool = True  # whether a cloud's result has the same bits in any batch
    divisible: bool = True  # whether it is the same but for rounding, which is not so if clouds are mixed
    admitted: dict[Hashable, Any] = field(default_factory=dict)  # the costs of forms of request that it has seen

    @property
    def least(self) -> Signature:
        """What every request must bring."""
        return self.signatures[0]

    @property
    def most(self) -> Signature:
        """All that a request may bring or ask for."""
        return self.signatures[-1]

    def signature_for(self, inputs: Iterable[str], outputs: Iterable[str]) -> Signature:
        """The signature that comes closest to a request with these tensors."""
        names = {*inputs, *self.least.fields, *(["index"] if "index_out" in outputs else [])}
        names &= set(self.most.fields)
        return next(signature for signature in self.signatures if set(signature.fields) == names)


def load_model(name: str, version: int, path: Path, placement: Placement, loader: Loader | None = None) -> Model:
    """The model in a file or a run's folder, warmed on every device."""

    def load_on(devices: list[str], required: bool) -> Model:
        if path.is_file() and path.suffix.lower() in SUFFIXES:
            graphs = {device: load_graph(path, threads=1, device=device) for device in devices}
            instances = {device: _graph_instance(graph) for device, graph in graphs.items()}
            graph = graphs[devices[0]]
            return _warmed(Model(name, version, graph.platform, [graph.signature], instances), [graph.signature.dtype])
        from .pipelines import load_pipeline

        signatures, instances = load_pipeline(path, devices, required, loader)
        return _warmed(Model(name, version, "pointmorph", signatures, instances), ["float32", "float64"])

    if placement.gpus:
        try:
            return load_on(placement.gpus, placement.required)
        except DeviceError as error:
            if placement.required:
                raise
            log("model stays on the CPU", logging.WARNING, model=name, version=version, reason=str(error))
    return load_on(["cpu"], required=True)


def _graph_instance(graph: Graph) -> Instance:
    return lambda _, inputs: graph.run(inputs)


def _warmed(model: Model, dtypes: list[str]) -> Model:
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)  # the server's own threads fill the cores
    least = model.least
    # A classifier's products round differently from one size of batch to the next, which a trial may not show.
    candidate = not least.mixes and least.classes is None and least.parts is None
    # An operator may mix without saying so, and for only some seeds, so the trial takes many where they fit.
    fitting = _WARMING_BYTES // max(least.footprint.bytes_for(_WARMING_COUNT + least.min_points), 1)
    rows = min(max(fitting, _FEWEST_ROWS), _MOST_ROWS) if candidate else _FEWEST_ROWS
    drift = max(_warm(model, instance, dtype, rows) for instance in model.instances.values() for dtype in dtypes)
    model.mergeable = candidate and drift == 0
    model.divisible = not least.mixes and drift <= _ROUNDING
    return model


def _warm(model: Model, instance: Instance, dtype: str, rows: int) -> float:
    """Runs `instance` as requests will. Gives how far a cloud's result alone is from its result in a batch.

    A model that says that it mixes is not tried on lone clouds, which it may refuse.
    """
    drifts = [0.0]
    for signature in [model.least] if len(model.signatures) == 1 else [model.least, model.most]:
        inputs = example_inputs(signature, rows, _WARMING_COUNT, 2)
        inputs = {name: array.astype(dtype) if array.dtype.kind == "f" else array for name, array in inputs.items()}
        together = instance(signature, inputs)
        if not np.isfinite(together["points_out"]).all():
            raise ValueError("it gives points that are not finite for an ordinary cloud")
        for row in range(0 if signature.mixes else rows):
            alone = instance(signature, {name: array[row : row + 1] for name, array in inputs.items()})
            drifts += [np.abs(alone[name][0] - together[name][row]).max() for name in signature.outputs]
    return float(max(drifts))
