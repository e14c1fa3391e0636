"""Imports a library that pointmorph does not install by default."""

import importlib
from typing import Any


def import_extra(module: str, requirement: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f'{error.name} is not installed; run: pip install "{requirement}"') from None
