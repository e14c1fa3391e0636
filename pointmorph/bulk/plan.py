"""Which files a run reads, and where each result goes."""

import glob
import os
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ..engine.files.augment import numbered
from ..engine.files.formats import SUFFIXES, suffix_of


class Task(NamedTuple):
    """One copy of one file."""

    source: Path
    name: str  # the source's path within the input, with slashes
    copy: int
    target: Path


class Plan(NamedTuple):
    tasks: list[Task]
    others: list[Path]  # files that are in no format of ours
    failures: list[str]


def is_many(sources: Sequence[Path], output: Path) -> bool:
    """Whether a run is over many files, and not from one file to another."""
    return len(sources) > 1 or sources[0].is_dir() or _is_pattern(sources[0]) or output.is_dir() or not output.suffix


def _is_pattern(source: Path) -> bool:
    """A file's own name may hold a pattern's characters."""
    return not source.exists() and glob.escape(str(source)) != str(source)


def _root(sources: Sequence[Path]) -> Path:
    """A lone folder itself; or else the deepest folder above all paths, and before any wildcard."""
    if len(sources) == 1 and sources[0].is_dir():
        return sources[0]
    fixed = [
        Path(*takewhile(lambda part: glob.escape(part) == part, s.parts)) if _is_pattern(s) else s.parent
        for s in sources
    ]
    return Path(os.path.commonpath(fixed))


def make_plan(sources: Sequence[Path], output: Path, copies: int, suffix: str | None) -> Plan:
    """Mirrors the files that `sources` name, hold or match into `output`.

    Hidden files are passed over, and so is `output` if it lies among them.
    """
    if len({(source.is_absolute(), source.parts.count("..")) for source in sources}) > 1:
        sources = [Path(os.path.abspath(source)) for source in sources]  # noqa: PTH100 (`resolve` would follow links)
    root, matches, failures = _root(sources), list[Path](), list[str]()
    if output.exists() and not output.is_dir():
        raise NotADirectoryError(f"{output} is a file, but many inputs need a folder for their outputs")
    if root.resolve() == output.resolve():
        raise ValueError(f"{output} is the input; write to another folder")
    for source in sources:
        if not (source.exists() or _is_pattern(source)):
            raise FileNotFoundError(f"{source}: no such file or folder")
        matches += map(Path, glob.glob(str(source), recursive=True)) if _is_pattern(source) else [source]  # noqa: PTH207
    outside = None if root.resolve().is_relative_to(output.resolve()) else output.resolve()
    files = sorted({path for match in matches for path in _files(match, outside, frozenset(), failures)})
    clouds = [path for path in files if path.suffix.lower() in SUFFIXES]
    if not clouds:
        raise FileNotFoundError(f"{sources[0]} holds no file that ends in one of {', '.join(SUFFIXES)}")

    tasks = []
    for path in clouds:
        name = path.relative_to(root).as_posix()
        target = output / (name if suffix is None else name[: -len(suffix_of(path))] + suffix)
        tasks += [Task(path, name, copy, numbered(target, copy, copies)) for copy in range(copies)]
    return Plan(_without_clashes(tasks, failures), sorted(set(files) - set(clouds)), failures)


def _files(path: Path, outside: Path | None, above: frozenset[Path], failures: list[str]) -> Iterator[Path]:
    """The files at or under `path` that are not within `outside`. Links are followed, unless they lead back up."""
    real = path.resolve()
    if real in above or (outside and real.is_relative_to(outside)):
        return
    if not path.is_dir():
        yield path
        return
    try:
        with os.scandir(path) as listing:
            entries = [(path / entry.name, entry.is_dir()) for entry in listing if not entry.name.startswith(".")]
    except OSError as error:
        failures.append(f"{path}: {error.strerror}")
        return
    for entry, is_folder in entries:
        yield from _files(entry, outside, above | {real}, failures) if is_folder else [entry]


def _without_clashes(tasks: list[Task], failures: list[str]) -> list[Task]:
    """Refuses every task whose output would be an input, or the output of another."""
    inputs = {_identity(source) for source in {task.source for task in tasks}} - {None}
    claims: dict[Path, list[Task]] = {}
    for task in tasks:
        claims.setdefault(task.target, []).append(task)
    kept = []
    for target, claimants in claims.items():
        if len(claimants) > 1:
            failures.append(f"{' and '.join(str(task.source) for task in claimants)} would both be written to {target}")
        elif _identity(target) in inputs:
            failures.append(f"{claimants[0].source}: its output {target} is an input; write to another folder")
        else:
            kept += claimants
    return kept


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
