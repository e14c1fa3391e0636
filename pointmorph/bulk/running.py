"""A run over a folder or a pattern."""

import json
import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..engine.files.atomic import remove_scratch_files
from ..engine.files.augment import Options
from ..engine.files.formats import suffix_of
from ..engine.files.transform import check_fit_for_files
from ..engine.seeding import seeds
from ..transforms import as_transform
from .cluster import run_on_ray
from .journal import State, open_journal
from .local import Work, run_locally
from .plan import Task, make_plan
from .work import Job

_OBSTACLES = {
    State.FOREIGN: "already exists, and was not made from this file with these settings",
    State.CHANGED: "has changed since it was written",
}


@dataclass
class Report:
    """What a run did.

    Attributes:
        written: how many files it wrote.
        resumed: how many more an earlier run had written.
        dropped: how many invalid points it left out, counting each input once.
        others: files that hold no cloud, and were passed over.
        failures: for each output that could not be made, its input and the cause.
    """

    seed: int
    written: int = 0
    resumed: int = 0
    dropped: int = 0
    others: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def augment_files(
    pipeline: Any,
    source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    seed: int | None = None,
    copies: int = 1,
    format: str | None = None,
    options: Options | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    """Augments every cloud file under a folder, or that matches a pattern, into the same tree under `output`.

    Copy c of the file at relative path p is what `pipeline(cloud, seed=file_seed(seed, p, c))` gives. A file
    that fails is reported and the rest go on. Outputs that the same run has made before are not made again.

    Args:
        pipeline: an operator, a preset's name, or the path of a pipeline file or of an exported graph.
        source: a folder, a pattern, or a list of those and of files.
        seed: by default that of the last run into `output`, or else a random one.
        format: the suffix of the outputs, such as "ply"; by default each input's own.
        overwrite: whether to make every output anew, replacing whatever file has its name.
        workers: how many processes; by default one for each core.
        ray: the address of a Ray cluster to run on.
    """
    transform, output, options = as_transform(pipeline), Path(output), options or Options()
    check_fit_for_files(transform)
    if copies < 1 or (workers is not None and workers < 1):
        raise ValueError(f"copies and workers must be at least 1, got {copies} and {workers}")
    if options.up:
        transform = transform.with_up(options.up)
    seeds(seed or 0, 0)  # refuses one that is no int64
    sources = [Path(each) for each in ([source] if isinstance(source, str | os.PathLike) else source)]
    plan = make_plan(sources, output, copies, format and suffix_of(Path(f"output.{format.lstrip('.')}")))
    with open_journal(output) as journal:
        seed = next(choice for choice in (seed, journal.seed, secrets.randbits(32)) if choice is not None)
        settings = json.dumps([transform.fingerprint(), seed, asdict(options)])
        report, work = Report(seed, others=plan.others, failures=plan.failures), list[Work]()
        for task in plan.tasks:
            state = State.TO_REPLACE if overwrite else journal.state(task, settings)
            if state is State.DONE:
                report.resumed += 1
            elif state in _OBSTACLES:
                remedy = "delete it, or pass --overwrite to replace it"
                report.failures.append(f"{task.source}: {task.target} {_OBSTACLES[state]}; {remedy}")
            else:
                work.append((task, state is State.TO_REPLACE))
        if work:
            journal.intend((task for task, _ in work), settings, seed)
            progress(0, len(work))

        job, written = Job(transform, seed, options), list[Task]()
        outcomes = (
            run_locally(job, work, workers) if ray is None else run_on_ray(job, work, workers, ray, journal.folder)
        )
        try:
            for done, (task, outcome) in enumerate(outcomes, 1):
                if outcome.failure:
                    report.failures.append(outcome.failure)
                elif not outcome.is_cloud:
                    report.others.append(task.source)
                else:
                    written.append(task)
                    report.dropped += outcome.dropped * (task.copy == 0)
                progress(done, len(work))
        finally:
            outcomes.close()
            for folder in {task.target.parent for task, _ in work}:
                remove_scratch_files(folder)
            if written:
                journal.confirm(written)
    report.written = len(written)
    report.others, report.failures = sorted(set(report.others)), sorted(set(report.failures))
    return report
