"""A record, kept in the output folder, of what each output is made from. It lets a run resume."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any

import filelock

from ..engine.files.atomic import atomic_write
from .plan import Task

_FOLDER = ".pointmorph"


class State(Enum):
    MISSING = auto()
    DONE = auto()
    TO_REPLACE = auto()  # it has been emptied; or an earlier run was told to replace it, and did not get that far
    FOREIGN = auto()  # not made from this input with these settings
    CHANGED = auto()  # no longer of the size at which it was written


class Journal:
    """It is written before the work. An output appears whole or not at all, so one that is there is done.

    A run that is not killed also records its outputs' sizes, by which the next one notices later damage.
    """

    def __init__(self, output: Path) -> None:
        self.folder = output / _FOLDER
        self._output, self._path = output, self.folder / "journal.json"
        try:
            record = json.loads(self._path.read_bytes()) if self._path.exists() else {"seed": None, "outputs": {}}
            self.seed: int | None = record["seed"]
            self._entries: dict[str, list[Any]] = dict(record["outputs"])
            self._sizes: dict[str, int] = dict(record.get("sizes", {}))
        except (ValueError, LookupError, TypeError):
            raise ValueError(f"{self._path} is damaged; delete it, and pass --overwrite to start again") from None

    def _name(self, task: Task) -> str:
        return task.target.relative_to(self._output).as_posix()

    def state(self, task: Task, settings: str) -> State:
        if (found := _stamp(task.target)) is None:
            return State.MISSING
        key, replaced = self._entries.get(self._name(task), (None, None))
        if key != _key(task, settings):
            return State.FOREIGN
        if replaced == found or (size := found[0]) == 0:
            return State.TO_REPLACE
        return State.DONE if self._sizes.get(self._name(task), size) == size else State.CHANGED

    def intend(self, tasks: Iterable[Task], settings: str, seed: int) -> None:
        """Records that `tasks` are about to run, and which files they will replace."""
        for task in tasks:
            self._entries[self._name(task)] = [_key(task, settings), _stamp(task.target)]
            self._sizes.pop(self._name(task), None)
        self.seed = seed
        self._save()

    def confirm(self, tasks: Iterable[Task]) -> None:
        """Records the sizes of the outputs that `tasks` have just written."""
        self._sizes |= {self._name(task): stamp[0] for task in tasks if (stamp := _stamp(task.target))}
        self._save()

    def _save(self) -> None:
        record = {"seed": self.seed, "outputs": self._entries, "sizes": self._sizes}
        with atomic_write(self._path, overwrite=True) as scratch:
            scratch.write_text(json.dumps(record), encoding="utf-8")


def _stamp(path: Path) -> list[int] | None:
    """What tells one version of a file from another."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _key(task: Task, settings: str) -> str:
    return hashlib.sha256(json.dumps([settings, task.name, task.copy, _stamp(task.source)]).encode()).hexdigest()[:24]


@contextmanager
def open_journal(output: Path) -> Iterator[Journal]:
    """The journal of `output`, which no other run may write to meanwhile."""
    (output / _FOLDER).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(output / _FOLDER / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise OSError(f"another run is writing to {output}") from None
    try:
        yield Journal(output)
    finally:
        lock.release()
