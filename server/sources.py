"""Finds the models in the paths that the server was given. No request ever names a path."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..engine.presets import find_pipeline, preset_names
from ..engine.runs import CONFIG, WEIGHTS, is_run
from ..export.signature import SUFFIXES
from ..export.triton import VERSION_NAME

Argument = str | os.PathLike[str]

_MODEL_SUFFIXES = (*SUFFIXES, ".yaml", ".yml")
_LAYOUT = f"NAME/1/model.EXT, NAME.EXT or a run's folder, where .EXT is one of {', '.join(_MODEL_SUFFIXES)}"


class Source(NamedTuple):
    """A model's file or a run's folder, as it was when it was seen."""

    path: Path
    stamp: tuple[tuple[int, ...], ...]  # changes whenever the content does
    given: bool  # whether it was named at the start, and not found in a repository


Found = dict[str, dict[int, Source]]
"""Sources by model name and version."""


def _files(path: Path) -> list[Path]:
    """Those that a model is read from. A run writes others all the time."""
    return [file for name in (CONFIG, WEIGHTS) if (file := path / name).exists()] if path.is_dir() else [path]


def _source(path: Path, given: bool) -> Source:
    stats = [file.stat() for file in _files(path)]
    return Source(path, tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats), given)


def model_name(path: Path) -> str:
    """A folder's name, or a file's stem."""
    return path.name if path.is_dir() else path.stem


def _version_in(folder: Path) -> Path | None:
    """If this is a version's folder, the model's file in it; or the folder itself, for a run."""
    if not VERSION_NAME.fullmatch(folder.name):
        return None
    files = (file for suffix in _MODEL_SUFFIXES if (file := folder / f"model{suffix}").is_file())
    return next(files, folder if is_run(folder) else None)


def _versions(entry: Path) -> Iterator[tuple[int, Path]]:
    """The versions of one entry of a repository."""
    if is_run(entry) or (entry.is_file() and entry.suffix.lower() in _MODEL_SUFFIXES):
        yield 1, entry
    elif entry.is_dir():
        yield from ((int(folder.name), path) for folder in entry.iterdir() if (path := _version_in(folder)))


def _entries(folder: Path) -> list[Path]:
    """What may be a model in a folder. If it holds versions, such as 1/model.onnx, it stands for them itself."""
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(".")]
    if versions := [entry for entry in entries if _version_in(entry)]:
        entries = [*(entry for entry in entries if entry not in versions), folder]
    return [entry for entry in entries if entry.name.isprintable()]


class Sources:
    """Presets, files, runs and repository folders. With no arguments, all presets."""

    def __init__(self, arguments: Iterable[Argument]) -> None:
        self._given: dict[str, Path] = {}
        self._repositories: list[Path] = []
        self._found: Found = {}
        for argument in list(arguments) or preset_names():
            is_folder = argument not in preset_names() and Path(argument).is_dir()
            path = Path(os.path.abspath(argument if is_folder else find_pipeline(argument)))  # noqa: PTH100 (keeps links)
            if path.is_dir() and not is_run(path):
                self._repositories.append(path)
            elif not model_name(path).isprintable():
                raise ValueError(f"{str(argument)!r} cannot give a model its name; rename it")
            elif self._given.setdefault(model_name(path), path) is not path:
                raise ValueError(f"two models would be named {model_name(path)!r}; rename {argument}")

    def scan(self) -> tuple[Found, list[str]]:
        """What is there now, and why anything was passed over. Raises OSError if a repository cannot be read."""
        found: Found = {}
        problems: list[str] = []
        for name, path in self._given.items():
            found[name] = {1: _source(path, given=True) if path.exists() else Source(path, (), given=True)}
        for repository in self._repositories:
            root, empty = repository.resolve(), True
            for entry in _entries(repository):
                try:
                    versions = self._scan_entry(entry, root, problems)
                except OSError as error:
                    versions = self._found.get(model_name(entry), {})
                    problems.append(f"{entry} stays as it was, as it cannot be read: {error}")
                if versions and found.setdefault(model_name(entry), versions) is not versions:
                    problems.append(f"{entry} is ignored, as another model is named {model_name(entry)!r}")
                empty = empty and not versions
            if empty:
                problems.append(f"{repository} holds no models: a repository has {_LAYOUT}")
        self._found = found
        return found, problems

    @staticmethod
    def _scan_entry(entry: Path, root: Path, problems: list[str]) -> dict[int, Source]:
        versions = {}
        for version, path in _versions(entry):
            if all(file.resolve().is_relative_to(root) for file in _files(path)):
                versions[version] = _source(path, given=False)
            else:
                problems.append(f"{path} is ignored, as it links to a place outside the repository")
        return versions
