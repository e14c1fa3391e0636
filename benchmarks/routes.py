"""The interfaces through which an operator can be called, each as a job on a batch."""

import contextlib
import copy
import io
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import pointmorph as pm
from pointmorph.cli import app
from pointmorph.server.serving import serving

from .plain import Sample
from .timing import Job

Route = Callable[[Sample], Job]


def _named(batch: Sample) -> dict[str, Any]:
    return {name: field for name, field in batch._asdict().items() if field is not None}


def _calling(call: Callable[..., Any], batch: Sample) -> Job:
    """A batch of one goes as a lone cloud."""
    fields = {name: field[0] if len(field) == 1 else field for name, field in _named(batch).items()}
    return partial(call, pm.Cloud(**fields) if len(fields) > 1 else fields["points"], 7)


def differentiating(job: Job) -> Job:
    """`job`, and then the gradient of its output's points."""

    def both_ways() -> None:
        result: Any = job()
        outputs = result if isinstance(result, list) else [result.points if isinstance(result, pm.Cloud) else result]
        torch.autograd.backward(outputs, [output.detach() for output in outputs])

    return both_ways


@contextmanager
def _python(operator: pm.Operator, fields: list[str], folder: Path) -> Iterator[Route]:
    yield partial(_calling, operator)


@contextmanager
def _first(operator: pm.Operator, fields: list[str], folder: Path) -> Iterator[Route]:
    """Calls that are never replayed, as when each cloud has another size."""
    twins = itertools.cycle([copy.copy(operator) for _ in range(200)])  # more than there is room to count
    yield partial(_calling, lambda data, seed: next(twins)(data, seed))


@contextmanager
def _tensor(operator: pm.Operator, fields: list[str], folder: Path) -> Iterator[Route]:
    """As a training script calls it: on tensors, with no seed."""
    frozen = copy.deepcopy(operator).requires_grad_(False)
    yield lambda batch: _calling(
        lambda data, _: frozen(data), Sample(*[None if field is None else torch.tensor(field) for field in batch])
    )


@contextmanager
def _backward(operator: pm.Operator, fields: list[str], folder: Path) -> Iterator[Route]:
    yield lambda batch: differentiating(
        _calling(operator, batch._replace(points=torch.tensor(batch.points, requires_grad=True)))
    )


@contextmanager
def _graph(suffix: str, operator: pm.Operator, fields: list[str], folder: Path) -> Iterator[Route]:
    graph = pm.load_graph(pm.export_graph(operator, folder / f"graph.{suffix}", fields=fields), threads=1)
    yield lambda batch: partial(graph.run, _named(batch) | {"seed": pm.seeds(7, len(batch.points))})


def _saved(operator: pm.Operator, folder: Path) -> Path:
    pm.save(operator if isinstance(operator, pm.Compose) else pm.Compose(operator), folder / "pipeline.yaml")
    return folder / "pipeline.yaml"


@contextmanager
def _http(operator: pm.Operator, fields: list[str], folder: Path) -> Iterator[Route]:
    with serving(_saved(operator, folder), device="cpu") as url, pm.Client(url) as client:
        yield partial(_calling, client)


@contextmanager
def _command(operator: pm.Operator, fields: list[str], folder: Path) -> Iterator[Route]:
    """`pointmorph augment` from file to file, in this process. `interfaces` times the start of a new one."""
    source, target = (str(folder / f"{stem}.{'npz' if fields else 'npy'}") for stem in ("in", "out"))
    arguments = ["augment", source, target, "--pipeline", str(_saved(operator, folder)), "--seed", "7", "--overwrite"]
    arguments += ["--workers", "1"]

    def run() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
            if app(arguments, standalone_mode=False):
                raise RuntimeError(errors.getvalue())

    def job(batch: Sample) -> Job:
        np.savez(source, **_named(batch)) if fields else np.save(source, batch.points)
        return run

    yield job


ROUTES = {
    "python": _python,
    "first": _first,
    "tensor": _tensor,
    "backward": _backward,
    "onnx": partial(_graph, "onnx"),
    "pt": partial(_graph, "pt"),
    "pt2": partial(_graph, "pt2"),
    "http": _http,
    "command": _command,
}
