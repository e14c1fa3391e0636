"""Writing a file so that it appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SCRATCH = ".pointmorph-"


@contextmanager
def atomic_write(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yields a scratch path with the same suffix beside `path`, which becomes `path` if the block succeeds."""
    _check_free(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{_SCRATCH}{secrets.token_hex(6)}{path.suffix.lower()}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        _check_free(path, overwrite)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} already exists; pass --overwrite (in Python, overwrite=True) to replace it")


def remove_scratch_files(folder: Path) -> None:
    """Removes what killed writers left in `folder`. Nothing may be writing there."""
    for scratch in folder.glob(f"{_SCRATCH}*"):
        scratch.unlink(missing_ok=True)
