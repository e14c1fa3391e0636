"""`export_graph`: writes a graph, checks it, and only then puts it in place."""

import copy
import logging
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..engine.augtune import AugTune
from ..engine.files.atomic import atomic_write
from ..engine.operator import Operator
from ..engine.operators.mixers import mixers_in, mixes
from ..engine.pipeline_file import load, to_document
from .errors import ExportError
from .flat import FlatPipeline
from .measuring import measure
from .runners import load_graph
from .runtime import onnxruntime
from .signature import ANY_CLASSES, Signature, graph_suffix, ordered_fields
from .torch_formats import write_pt2, write_torchscript
from .torchscript import check_writable
from .verification import verify


def export_graph(
    pipeline: Operator | str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    fields: str | Iterable[str] = (),
    dtype: str = "float32",
    up: str | None = None,
    min_points: int = 1,
    overwrite: bool = False,
) -> Path:
    """Writes a pipeline as one self-contained file that takes `points` and `seed`, with dynamic B and N.

    Args:
        pipeline: an operator, a preset's name or a pipeline file.
        path: ends in `.onnx`, `.pt` (TorchScript) or `.pt2` (torch.export).
        fields: what the graph carries besides points: "normals", "features", "labels", "target", "index".
        dtype: "float32" or "float64".
        up: overrides the pipeline's vertical axis.
        min_points: the least N, for an operator or classifier of your own that needs several points.
        overwrite: whether an existing file may be replaced.

    Raises:
        ExportError: if the graph cannot be made, or differs from the pipeline. No file is then written.
    """
    path = Path(path)
    suffix = graph_suffix(path)
    if dtype not in ("float32", "float64"):
        raise ValueError(f"dtype must be 'float32' or 'float64', got {dtype!r}")
    operator = pipeline if isinstance(pipeline, Operator) else load(pipeline)
    operator = copy.deepcopy(operator if up is None else operator.with_up(up)).cpu().eval().requires_grad_(False)
    fields = ordered_fields(fields)
    _check_exportable(operator, fields)
    signature = signature_of(operator, fields, dtype, min_points)

    check_format(suffix)
    write = write_torchscript if suffix == ".pt" else write_pt2
    if suffix == ".onnx":
        from .onnx_format import write_onnx as write  # onnxscript takes a second to import

    with atomic_write(path, overwrite=overwrite) as scratch:
        try:
            with _quiet():
                signature = replace(signature, footprint=measure(operator, signature))
                write(FlatPipeline(operator, signature), signature, scratch)
            graph = load_graph(scratch, threads=1)
        except OSError:
            raise
        except Exception as error:  # torch's compilers share no narrower base class
            raise ExportError(f"cannot export to {suffix}: {error}") from error
        verify(operator, graph)
    return path


def check_format(suffix: str) -> None:
    """Raises ModuleNotFoundError, saying what to install, unless such a file can be written and checked here."""
    if suffix == ".onnx":
        onnxruntime()
    elif suffix == ".pt":
        check_writable()


def _check_exportable(operator: Operator, fields: tuple[str, ...]) -> None:
    if isinstance(operator, AugTune):
        if operator.estimator == "gradient":
            raise ValueError('AugTune\'s "gradient" estimator does not export; use "linear" or "grid"')
        if "normals" in fields:
            raise ValueError("AugTune cannot carry normals through its blend; leave that field out")


def signature_of(
    operator: Operator, fields: Iterable[str] = (), dtype: str = "float32", min_points: int = 1
) -> Signature:
    """What `operator` takes and gives with these `fields`, and any that it cannot do without."""
    classes, parts = operator.label_limits(max(min_points, 64)) if isinstance(operator, AugTune) else (None, None)
    fields = ordered_fields([*fields, *operator.required_fields()])
    document = to_document(operator, strict=False)
    signature = Signature(document, fields, dtype, operator.extra_names(), min_points, classes, parts)
    return replace(signature, mixes=mixes(operator), mixed_classes=_mixed_classes(operator))


def _mixed_classes(operator: Operator) -> int | None:
    """The number of classes, if all the mixers in `operator` state the same one. None if it has no mixer."""
    if isinstance(operator, AugTune):  # which takes class numbers, and mixes none for a segmenter
        return operator.classes or None
    stated = {mixer.options()["classes"] or ANY_CLASSES for mixer in mixers_in(operator)}
    return None if not stated else stated.pop() if len(stated) == 1 else ANY_CLASSES


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides the exporters' remarks on their own internals, on which a user cannot act."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
