"""What several commands share."""

import importlib
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

PIPELINE_HELP = "A preset's name, a pipeline file or a run's folder."
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Imports = Annotated[
    list[str] | None, Option("--import", metavar="MODULE", help="A module with operators of your own. Repeatable.")
]


def import_all(modules: list[str] | None) -> tuple[str, ...]:
    """Imports each module, given by its name or as a file under the current folder. Returns their names."""
    names = tuple(".".join(Path(module.removesuffix(".py")).parts) for module in modules or ())
    if names:
        sys.path.append(str(Path.cwd()))
    for module, name in zip(modules or (), names, strict=True):
        if Path(module).is_absolute() or not all(name.split(".")):
            raise ValueError(f"--import takes a module's name, or a file under the current folder; got {module!r}")
        importlib.import_module(name)
    return names
