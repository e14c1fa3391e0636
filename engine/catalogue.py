"""A folder of shipped YAML files, which users can name in place of a path."""

import os
from dataclasses import dataclass
from pathlib import Path

from .options import nearest


@dataclass(frozen=True)
class Catalogue:
    folder: Path
    kind: str  # what one of its files is called in a message

    def names(self) -> list[str]:
        """The names that stand for a shipped file."""
        return sorted(path.stem for path in self.folder.glob("*.yaml"))

    def find(self, source: str | os.PathLike[str]) -> Path:
        """The shipped file of this name, or else `source` itself."""
        if isinstance(source, str) and source in self.names():
            return self.folder / f"{source}.yaml"
        if not Path(source).is_file():
            hint = nearest(Path(source).stem, self.names())
            raise FileNotFoundError(f"{str(source)!r} is neither a file nor a {self.kind}: {hint}")
        return Path(source)
