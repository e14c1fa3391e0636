"""What `pointmorph augment` does and prints."""

import gc
import secrets
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..engine.files.augment import augment_file
from ..engine.files.transform import Transform
from ..transforms import as_transform


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    # A thread that refreshes the bar could hold a lock while a worker is forked.
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task, shown = bar.add_task("Augmenting", total=None), 0.0

        def update(done: int, total: int) -> None:
            nonlocal shown
            due = bar.get_time() - shown > 0.1
            bar.update(task, completed=done, total=total, refresh=due)
            shown = bar.get_time() if due else shown

        yield update


def _opened(pipeline: str) -> Transform:
    """Importing torch makes many objects that all stay, so the garbage collector is kept from walking over them."""
    if "torch" in sys.modules:
        return as_transform(pipeline)
    gc.disable()
    try:
        return as_transform(pipeline)
    finally:
        gc.freeze()
        gc.enable()


def _dropped(count: int) -> str:
    return f", {count:,} invalid points dropped" if count else ""


def augment_one(pipeline: str, source: Path, output: Path, *, seed: int | None, **settings: Any) -> None:
    seed = secrets.randbits(32) if seed is None else seed
    with _progress_bar() as progress:
        summary = augment_file(_opened(pipeline), source, output, seed=seed, progress=progress, **settings)
    paths = f"{summary.paths[0]}" + f" to {summary.paths[-1].name}" * (len(summary.paths) > 1)
    normals = f", normals in {summary.normals}" if summary.normals else ""
    size = f"{summary.clouds:,} × {summary.points:,} points"
    print(f"Wrote {paths}: {size}{normals}{_dropped(summary.dropped)}, seed {seed}")


def augment_many(pipeline: str, sources: list[Path], output: Path, **settings: Any) -> None:
    """Exits with status 1 if any file failed."""
    from ..bulk.running import augment_files

    with _progress_bar() as progress:
        report = augment_files(pipeline, sources, output, progress=progress, **settings)
    for failure in report.failures:
        print(f"error: {failure}", file=sys.stderr)
    if report.others:
        kinds = Counter(path.suffix.lower() or path.name for path in report.others)
        listing = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(8))
        print(f"Passed over files that hold no cloud: {listing}{', ...' * (len(kinds) > 8)}")
    counts = {"already done": report.resumed, "failed": len(report.failures)}
    rest = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    print(f"Wrote {report.written:,} files to {output}{rest}{_dropped(report.dropped)}, seed {report.seed}")
    if report.failures or not (report.written or report.resumed):
        sys.exit(1)
