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


def import_all(modules: list[str] | None) -> None:
    if modules:
        sys.path.append(str(Path.cwd()))
    for module in modules or ():
        importlib.import_module(module.removesuffix(".py"))
