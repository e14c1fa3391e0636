"""The pipelines that ship with pointmorph, each a YAML file in this folder."""

import os
from pathlib import Path

from ..options import nearest

_FOLDER = Path(__file__).parent


def preset_names() -> list[str]:
    """The names that `load` accepts in place of a file."""
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def find_pipeline(source: str | os.PathLike[str]) -> Path:
    """The file of a preset, or else `source` itself."""
    if isinstance(source, str) and source in preset_names():
        return _FOLDER / f"{source}.yaml"
    if not Path(source).is_file():
        raise FileNotFoundError(f"{str(source)!r} is neither a file nor a preset: {nearest(source, preset_names())}")
    return Path(source)
