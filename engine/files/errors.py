"""Errors that say which file is at fault, and how to go on."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class NotACloudError(ValueError):
    """A file of a kind with many uses, such as .txt, holds something other than points."""


class TooLargeError(ValueError):
    """A file is past the limit on its text, or else on what it unpacks to."""

    def __init__(self, message: str, is_text: bool = False) -> None:
        super().__init__(message)
        self.is_text = is_text


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts `path` before the message of any error about data."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise (NotACloudError if isinstance(error, NotACloudError) else ValueError)(f"{path}: {error}") from None


def loss(cause: str, parts: list[str], remedy: str, *, is_mesh: bool = False) -> ValueError:
    """The refusal to lose `parts`, with the ways round it. A mesh can be sampled; an array named `faces` cannot."""
    sampling = ", sample the surface with --sample N" if is_mesh and "faces" in parts else ""
    parts = [part for part in parts if not (part.startswith("faces.") and "faces" in parts)]
    names = ",".join(parts)
    return ValueError(
        f"{cause} {', '.join(parts)}. {remedy}{sampling}, or pass --drop {shlex.quote(names)} "
        "(in Python, use `scan.without`)"
    )
