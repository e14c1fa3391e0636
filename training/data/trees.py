"""Layouts with a file for each shape. Each lists its files; `reading` turns them into arrays."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path

from ...engine.files.reading import READABLE_SUFFIXES
from .dataset import read_lines

_SPLITS = {"train": False, "training": False, "val": False, "validation": False, "test": True, "testing": True}


@dataclass(frozen=True)
class Entry:
    path: Path
    label: str
    test: bool
    parts: Path | None = None


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    classes: list[str]
    up: str | None


def _warn_of_absent(folder: Path, listed: int, found: int) -> None:
    if found < listed:
        warnings.warn(f"{folder}: only {found:,} of the {listed:,} shapes in its lists are there", stacklevel=2)


def list_resampled(folder: Path) -> Listing | None:
    """`modelnet40_normal_resampled`: class folders of text files, and lists of the two splits."""
    if not (folder / "modelnet40_train.txt").is_file():
        return None
    names = [
        (name, test)
        for test in (False, True)
        for name in read_lines(folder / f"modelnet40_{'test' if test else 'train'}.txt")
    ]
    entries = [Entry(folder / (label := name.rpartition("_")[0]) / f"{name}.txt", label, test) for name, test in names]
    present = [entry for entry in entries if entry.path.is_file()]
    _warn_of_absent(folder, len(entries), len(present))
    return Listing(present, sorted({entry.label for entry in present}), "y")


def list_shapenetpart(folder: Path) -> Listing | None:
    """ShapeNetPart: `<synset>/points/*.pts` beside `<synset>/points_label/*.seg`, and JSON lists of the splits."""
    if not (folder / "synsetoffset2category.txt").is_file():
        return None
    synsets = dict(line.split()[::-1] for line in read_lines(folder / "synsetoffset2category.txt"))
    splits = {
        Path(name).name: split == "test"
        for split in ("train", "val", "test")
        if (path := folder / "train_test_split" / f"shuffled_{split}_file_list.json").is_file()
        for name in json.loads(path.read_text(encoding="utf-8-sig"))
    }
    files = [(path, name) for synset, name in synsets.items() for path in sorted(folder.glob(f"{synset}/points/*.pts"))]
    listed = [(path, name) for path, name in files if path.stem in splits]
    _warn_of_absent(folder, len(splits), len(listed))
    entries = [
        Entry(path, name, splits.get(path.stem, False), path.parents[1] / "points_label" / f"{path.stem}.seg")
        for path, name in listed or files
    ]
    return Listing(entries, list(dict.fromkeys(entry.label for entry in entries)), "y")


def list_class_folders(folder: Path) -> Listing | None:
    """`<class>/<file>`, with or without a `train` or `test` folder above or below the class's."""
    entries = []
    for path in sorted(folder.glob("*/**/*")):
        *folders, _ = names = path.relative_to(folder).parts
        if (
            path.suffix.lower() in READABLE_SUFFIXES
            and path.is_file()
            and not any(name.startswith((".", "__")) for name in names)
        ):
            labels = [name for name in folders if name.lower() not in _SPLITS]
            if labels:
                entries.append(Entry(path, labels[0], any(_SPLITS.get(name.lower(), False) for name in folders)))
    if not entries:
        return None
    modelnet = all(e.path.suffix.lower() == ".off" and e.path.name.startswith(f"{e.label}_") for e in entries)
    return Listing(entries, sorted({entry.label for entry in entries}), "z" if modelnet else None)
