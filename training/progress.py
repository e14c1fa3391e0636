"""What a run shows on standard error while it trains."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from .distributed import world


def make_console(quiet: bool) -> Console:
    """It prints text as it is, and in the first process alone."""
    return Console(stderr=True, quiet=quiet or world()[0] > 0, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bar(label: str, epochs: int, console: Console) -> Iterator[Callable[[float], None]]:
    """Yields a function that moves a bar, which only a terminal shows."""
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=console.quiet or not console.is_terminal) as bar:
        task = bar.add_task(label, total=epochs)
        yield lambda done: bar.update(task, completed=done)


def epoch_line(record: dict[str, Any], epochs: int) -> str:
    held = record.get("holdout", {})
    values = {"loss": record["loss"], "held-out accuracy": held.get("accuracy"), "held-out mIoU": held.get("miou")}
    values |= {"alpha": record.get("alpha"), "angle": record.get("learned", {}).get("angle", {}).get("mean")}
    shown = ", ".join(f"{name} {value:.3f}" for name, value in values.items() if value is not None)
    return f"epoch {record['epoch']}/{epochs}: {shown}"
