"""Layouts with a file for each shape. Each lists its files; `reading` turns them into arrays."""

import json
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...engine.files.reading import READABLE_SUFFIXES
from .dataset import read_lines

_SPLITS = dict.fromkeys(["train", "training", "val", "valid", "validation", "dev"], False)  # whether it is for testing
_SPLITS |= dict.fromkeys(["test", "testing", "eval"], True)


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


def _visible_files(folder: Path) -> Iterator[Path]:
    """Those at any depth. Unlike `Path.glob`, this follows links to folders, unless they lead back up."""
    for top, folders, files in os.walk(folder, followlinks=True):
        above = {place.resolve() for place in (Path(top), *Path(top).parents)}
        folders[:] = [name for name in folders if _is_visible(name) and Path(top, name).resolve() not in above]
        yield from (Path(top, name) for name in files if _is_visible(name))


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__"))


def list_class_folders(folder: Path, wanted: Callable[[Path], bool]) -> Listing | None:
    """`<class>/<file>`, with or without a `train` or `test` folder above or below the class's."""
    places = {
        path: path.parent.relative_to(folder).parts
        for path in sorted(_visible_files(folder))
        if path.parent != folder and path.suffix.lower() in READABLE_SUFFIXES and wanted(path) and path.is_file()
    }
    tops = {parts[0] for parts in places.values()}
    others = sorted(top for top in tops if top.lower() not in _SPLITS)
    if others and len(tops) - len(others) > 1:  # one such name alone is a class, as in bus, car and train
        raise ValueError(f"{folder} has the folder {others[0]!r} beside its splits: is it a class or a split? Move it")
    entries = []
    for path, parts in places.items():
        if not others and len(parts) < 2:
            raise ValueError(f"{path} is in no class's folder")
        label, splits = (parts[0], parts[1:]) if others else (parts[1], parts[:1])
        entries.append(Entry(path, label, any(_SPLITS.get(name.lower(), False) for name in splits)))
    if not entries:
        return None
    modelnet = all(e.path.suffix.lower() == ".off" and e.path.name.startswith(f"{e.label}_") for e in entries)
    return Listing(entries, sorted({entry.label for entry in entries}), "z" if modelnet else None)
