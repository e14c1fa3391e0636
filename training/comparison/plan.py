"""What a comparison trains: named entries that differ in their augmentation alone."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ...engine.options import nearest
from ..config import METHOD_NAMES, Config, Section, make_config, merged, read_settings, validate
from .plans import PLANS

_SECTIONS = ("augtune", "adapc", "learned", "pointaugment")
AUGMENTATION = ("method", "pipeline", *_SECTIONS, "clean_branch", "consistency")


class Plan(Section):
    """docs/comparing.md describes each key."""

    version: Literal[1] = 1
    config: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    entries: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    seeds: Annotated[int, Field(ge=1, le=1000)] = 3
    robustness: bool = False
    baseline: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "seed" in self.settings:
            raise ValueError("a comparison sets each run's seed itself; `seeds` says how many there are")
        for name, entry in self.entries.items():
            if unequal := [key for key in entry if key not in AUGMENTATION]:
                raise ValueError(
                    f"{name!r} sets {unequal[0]!r}, but all entries share the data, model and budget. "
                    f"An entry may set {', '.join(AUGMENTATION)}"
                )
        folders = [folder_name(name) for name in self.entries]
        if twice := [name for name in self.entries if folders.count(folder_name(name)) > 1]:
            raise ValueError(f"the entries {twice[0]!r} and {twice[1]!r} need names that differ in letters or digits")
        if self.baseline is not None and self.baseline not in self.entries:
            raise ValueError(f"the baseline {self.baseline!r} is no entry: {nearest(self.baseline, self.entries)}")
        return self

    def configs(self) -> dict[str, Config]:
        """Each entry's checked settings. One that names only a pipeline has the method `fixed`."""
        shared = merged(read_settings(self.config) if self.config else {}, self.settings)
        configs = {}
        for name, entry in self.entries.items():
            own: dict[str, Any] = {"method": "fixed"} if "pipeline" in entry else {}
            own |= {"pipeline": None} if entry.get("method") in ("none", "adapc") else {}
            try:
                configs[name] = make_config(merged(shared | own, entry))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            if idle := [key for key in entry if key in _SECTIONS and key != configs[name].method]:
                raise ValueError(f"{name}: its {idle[0]!r} settings need `method: {idle[0]}`")
        return configs


def folder_name(name: str) -> str:
    return re.sub(r"[^\w]+", "-", name.lower()).strip("-")[:100] or "entry"


def _parsed(text: str) -> dict[str, Any]:
    """A method, a pipeline, or `METHOD:PIPELINE`."""
    method, _, pipeline = text.partition(":")
    if method not in METHOD_NAMES:
        return {"pipeline": text}
    return {"method": method} | ({"pipeline": pipeline} if pipeline else {})


def _settings(name: str, entry: Any) -> dict[str, Any]:
    """An entry in any of its forms as settings. An empty one means what its name does."""
    entry = name if entry in (None, "", {}) else entry
    settings = _parsed(entry) if isinstance(entry, str) else entry
    return dict(settings) if isinstance(settings, Mapping) else {"pipeline": entry}


def make_plan(
    source: str | os.PathLike[str] | None, entries: Iterable[str] | Mapping[str, Any], changes: Mapping[str, Any]
) -> Plan:
    """The plan in the file or of the name `source`, with `changes`, and with `entries` after its own."""
    document = merged(read_settings(source, PLANS.find) if source else {}, changes)
    given = [entries] if isinstance(entries, str) else entries
    own = document.get("entries") or {}
    if not isinstance(own, dict):
        raise ValueError(f"{source}: `entries` must be `name: settings` pairs")
    named = own | (dict(given) if isinstance(given, Mapping) else {text: text for text in given})
    if not named:
        raise ValueError("nothing to compare: name some methods or pipelines, or a plan")
    return validate(
        Plan, document | {"entries": {str(name): _settings(str(name), entry) for name, entry in named.items()}}
    )
