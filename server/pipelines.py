"""Presets, pipeline files and runs as models. They carry whichever fields a request brings."""

import copy
import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..engine.augtune import AugTune
from ..engine.operator import Operator
from ..engine.pipeline_file import load
from ..export.devices import check_torch_device
from ..export.eager import run_eager
from ..export.inputs import Arrays, check_inputs
from ..export.measuring import estimate_fused, measure
from ..export.signature import FIELDS, Signature, ordered_fields
from ..export.streams import streams_on
from ..export.writing import signature_of
from .models import Instance
from .settings import Loader


def load_pipeline(
    path: Path, devices: list[str], required: bool, loader: Loader | None
) -> tuple[list[Signature], dict[str, Instance]]:
    """A signature for each set of fields, and an instance for each device.

    Unless the devices are `required`, a pipeline that the fused kernels can run stays with them, on the CPU.
    """
    pipeline = (loader or load)(path).eval().requires_grad_(False)
    if pipeline.takes_arrays() and not required:
        devices = ["cpu"]
    for device in devices:
        check_torch_device(device)

    least = signature_of(pipeline)
    refused = ["normals"] if isinstance(pipeline, AugTune) else []
    optional = [name for name in FIELDS if name not in (*least.fields, *refused)]
    choices = [chosen for size in range(len(optional) + 1) for chosen in itertools.combinations(optional, size)]
    signatures = [replace(least, fields=ordered_fields([*least.fields, *chosen])) for chosen in choices]

    fused = pipeline.takes_arrays() and devices == ["cpu"]
    footprint = estimate_fused(pipeline) if fused else measure(pipeline, signatures[-1])
    instances: dict[str, Instance] = {
        device: partial(_run, pipeline if device == "cpu" else copy.deepcopy(pipeline).to(device), device)
        for device in devices
    }
    return [replace(signature, footprint=footprint) for signature in signatures], instances


def _run(pipeline: Operator, device: str, signature: Signature, inputs: Arrays) -> Arrays:
    if signature.fields or device != "cpu":  # a pipeline checks points on the CPU by itself, and faster
        check_inputs(signature, inputs)
    if device == "cpu":
        return run_eager(pipeline, signature, inputs)
    return streams_on(device).run(partial(run_eager, pipeline, signature), inputs)  # type: ignore[arg-type]
