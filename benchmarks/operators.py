"""Every operator through every interface, in times faster than its fastest peer."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import torch

from .cases import CASES, Case
from .peers import Peer
from .plain import Sample
from .routes import ROUTES, Route, differentiating
from .timing import Job, clouds, duration, row, sprint, table

SIZES = [(1, 777), (48, 2048), (3, 120_000)]
FIELDS = "+fields"
"""After an interface's name: with normals and labels."""

DEFAULT = ["python", f"python{FIELDS}", *list(ROUTES)[1:]]


@cache
def _batch(rows: int, count: int, fields: bool) -> Sample:
    points = clouds(rows, count)
    if not fields:
        return Sample(points)
    return Sample(points, points / np.linalg.norm(points, axis=2, keepdims=True), (points[..., 0] > 0).astype(np.int64))


def _peer_job(peer: Peer, batch: Sample, backward: bool) -> Job | None:
    rows = range(len(batch.points))[: peer.most_clouds]
    each = [Sample(*[None if field is None else field[at] for field in batch]) for at in rows]
    if not backward:
        return peer.job(each)
    job = peer.job([cloud._replace(points=torch.tensor(cloud.points, requires_grad=True)) for cloud in each])
    return job and differentiating(job)


def _differentiable(case: Case) -> bool:
    return any(peer.differentiable for peer in case.peers)


def measure(case: Case, routes: dict[str, Route], rows: int, count: int) -> dict[str, tuple[float, float, str]]:
    """For each interface: its seconds, those of the fastest peer on the same task, and that peer's name."""
    tasks = {name: (name.endswith(FIELDS), name.startswith("backward") and _differentiable(case)) for name in routes}
    jobs = {name: route(_batch(rows, count, tasks[name][0])) for name, route in routes.items()}
    rivals = [
        ((fields, backward), peer, job)
        for fields, backward in sorted(set(tasks.values()))
        for peer in case.peers
        if (peer.differentiable or not backward) and (job := _peer_job(peer, _batch(rows, count, fields), backward))
    ]
    times = sprint(*jobs.values(), *(job for _, _, job in rivals))
    fastest = dict.fromkeys(tasks.values(), (np.inf, ""))
    for (task, peer, _), seconds in zip(rivals, times[len(jobs) :], strict=True):
        fastest[task] = min(fastest[task], (seconds * rows / min(rows, peer.most_clouds or rows), peer.name))
    return {name: (seconds, *fastest[tasks[name]]) for name, seconds in zip(jobs, times, strict=False)}


def _ratio(ours: float, theirs: float) -> str:
    if theirs == np.inf:
        return duration(ours)
    return np.format_float_positional(theirs / ours, 2, fractional=False, trim="-")


def _cells(case: Case, interfaces: Sequence[str]) -> list[str]:
    with ExitStack() as stack:
        routes = {}
        for name in interfaces:
            if case.operator.mixes and name.startswith("command"):  # a file's labels could not stay true
                continue
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            fields = ["normals", "labels"] if name.endswith(FIELDS) else []
            routes[name] = stack.enter_context(ROUTES[name.removesuffix(FIELDS)](case.operator, fields, folder))
        results = [measure(case, routes, max(rows, 1 + case.operator.mixes), count) for rows, count in SIZES]
    first = [result[interfaces[0]] for result in results if interfaces[0] in routes]
    cells = [", ".join(dict.fromkeys(peer for _, _, peer in first if peer)), " / ".join(duration(t[0]) for t in first)]
    for name in interfaces:
        forward_only = name.startswith("backward") and not _differentiable(case)
        ratios = [_ratio(*result[name][:2]) for result in results] if name in routes else ["refused"]
        cells.append(" / ".join(ratios) + " †" * forward_only)
    return cells


def main(operators: Sequence[str] = tuple(CASES), interfaces: Sequence[str] = tuple(DEFAULT)) -> None:
    sizes = " / ".join(f"{rows} × {count:,}" for rows, count in SIZES)
    table(f"Times faster than the fastest peer, at {sizes}", "operator", "peer", f"time, {interfaces[0]}", *interfaces)
    for name in operators:
        row(name, *_cells(CASES[name], interfaces))
    copies = [sprint(_batch(rows, count, False).points.copy)[0] for rows, count in SIZES]
    print(f"\nA plain copy of the points takes {' / '.join(map(duration, copies))}.")
    print("† No peer has a gradient, so both of our passes stand against its forward pass.")
    print("A mixer gets two clouds in place of one. Where no peer can handle a size, our time is given.")
