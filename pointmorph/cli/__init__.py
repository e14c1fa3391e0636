"""The command line. Each command imports what it needs when it runs, so `--help` answers at once."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from .pipelines import augment, export, preview
from .serving import serve
from .training import compare, evaluate, train

app = typer.Typer(
    help="Augment 3D point clouds: one pipeline, one seed, the same result everywhere.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def demo(out: Annotated[Path, Option(help="The folder for its files.")] = Path("pointmorph-demo")) -> None:
    """Augment, export and serve built-in shapes, compare the results, and draw them."""
    from ..demo import run_demo

    run_demo(out)


def doctor() -> None:
    """Say which devices, providers and kernels are usable, and how to mend the others."""
    from ..doctor import run_doctor

    raise typer.Exit(run_doctor())


for command in (demo, augment, preview, export, train, evaluate, compare, serve, doctor):
    app.command()(command)


def main() -> None:
    """Runs a command, and reports a mistake in its input in one line."""
    from ..export.errors import ExportError

    atexit.register(gc.freeze)  # spares a last walk over all that torch made, a third of a second
    try:
        app(prog_name="pointmorph")
    except (ValueError, OSError, ArithmeticError, ModuleNotFoundError, ExportError) as error:
        sys.exit(f"error: {error}")
