"""The papers' training recipes, each a YAML file in this folder."""

import os
from pathlib import Path

from ...engine.options import nearest

_FOLDER = Path(__file__).parent


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def find_config(source: str | os.PathLike[str]) -> Path:
    """The file of a recipe, or else `source` itself."""
    if isinstance(source, str) and source in recipe_names():
        return _FOLDER / f"{source}.yaml"
    if not Path(source).is_file():
        raise FileNotFoundError(f"{str(source)!r} is neither a file nor a recipe: {nearest(source, recipe_names())}")
    return Path(source)
