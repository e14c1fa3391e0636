"""The models that are being served, kept in step with their files."""

import logging
import time
from typing import Literal, NamedTuple

from ..engine.options import nearest
from ..export.devices import DeviceError
from ..export.triton import VERSION_NAME
from .logs import log
from .models import Model, load_model
from .placement import Placement
from .replies import Refusal
from .settings import Loader
from .sources import Found, Source, Sources

_UNLOADED = "unloaded"


class Version(NamedTuple):
    """The latest attempt to load a version. If that failed, `model` is still the one from before."""

    source: Source | None  # None until it is first tried
    model: Model | None = None
    reason: str = ""

    @property
    def state(self) -> Literal["READY", "LOADING", "UNAVAILABLE"]:
        return "READY" if self.model else "UNAVAILABLE" if self.reason else "LOADING"


class Repository:
    """One thread at a time changes it, while the event loop reads it.

    A change replaces whole tables, so readers need no lock, and a request keeps its model for as long as it runs.
    """

    def __init__(self, sources: Sources, placement: Placement, loader: Loader | None = None) -> None:
        self.models: dict[str, dict[int, Version]] = {}  # with the newest version first
        self.unloaded: frozenset[str] = frozenset()
        self.started = False
        self._sources, self._placement, self._loader = sources, placement, loader
        self._seen: Found = {}
        self._problems: list[str] = []

    def versions(self, name: str, wanted: str | None = None) -> dict[int, Version]:
        """All versions of a model, or the one that is `wanted`."""
        models = self.models
        if name not in models:
            if not self.started:
                raise Refusal(503, "the server is still loading its models")
            raise Refusal(404, f"unknown model {name[:256]!r}: {nearest(name[:256], models)}")
        if wanted is None:
            return models[name]
        if not VERSION_NAME.fullmatch(wanted) or int(wanted) not in models[name]:
            raise Refusal(404, f"{name} has no version {wanted[:64]!r}, only {', '.join(map(str, models[name]))}")
        return {int(wanted): models[name][int(wanted)]}

    def find(self, name: str, wanted: str | None = None) -> Model:
        """The version that is `wanted`, or else the newest that is ready."""
        versions = self.versions(name, wanted).values()
        for version in versions:
            if version.model:
                return version.model
        if any(version.state == "LOADING" for version in versions):
            raise Refusal(503, f"{name} is still loading")
        raise Refusal(404, f"{name} is not available: {next(iter(versions)).reason}")

    def start(self, strict: bool) -> None:
        """Loads everything. If `strict`, a model that was named at the start must load, and all must get their GPU."""
        self._seen = self._scan()
        for name, sources in self._seen.items():
            self._update(name, sources, strict=strict)
        self.started = True

    def poll(self) -> None:
        """Follows changes that have lasted since the previous poll, and so are not half written."""
        try:
            before, self._seen = self._seen, self._scan()
        except OSError as error:
            self._report([f"the models stay as they are, as their files cannot be read: {error}"])
            return
        for name in {*self._seen, *self.models}:
            if self._seen.get(name) == before.get(name):
                self._update(name, self._seen.get(name, {}))

    def load(self, name: str) -> None:
        """Brings one model up to date now. Refuses if its newest version does not load."""
        try:
            found = self._scan()
        except OSError as error:
            raise Refusal(503, f"the models' files cannot be read: {error}") from None
        if name not in found:
            raise Refusal(404, f"unknown model {name[:256]!r}: {nearest(name[:256], found)}")
        self.unloaded -= {name}
        self._update(name, found[name], retry=True)
        if reason := self.models[name][max(found[name])].reason:
            raise Refusal(400, f"version {max(found[name])} of {name} does not load: {reason}")

    def unload(self, name: str) -> None:
        """Stops serving a model until it is loaded by name. Requests that it already has are finished."""
        self._publish(name, dict.fromkeys(self.versions(name), Version(None, reason=_UNLOADED)))
        self.unloaded |= {name}
        log("model unloaded", model=name)

    def _scan(self) -> Found:
        found, problems = self._sources.scan()
        self._report(problems)
        return found

    def _report(self, problems: list[str]) -> None:
        for problem in problems:
            if problem not in self._problems:
                log("repository problem", logging.WARNING, reason=problem)
        self._problems = problems

    def _publish(self, name: str, versions: dict[int, Version]) -> None:
        models = self.models | {name: dict(sorted(versions.items(), key=lambda item: -item[0]))}
        self.models = {name: versions for name, versions in models.items() if versions}

    def _update(self, name: str, sources: dict[int, Source], *, strict: bool = False, retry: bool = False) -> None:
        if name in self.unloaded:
            self._publish(name, dict.fromkeys(sources, Version(None, reason=_UNLOADED)))
            return
        versions = dict.fromkeys(sources, Version(None)) | self.models.get(name, {})
        for number, source in sorted(sources.items(), reverse=True):
            if versions[number].source != source or (retry and versions[number].reason):
                self._publish(name, versions)
                versions[number] = self._attempt(name, number, source, versions[number].model, strict)
        # A version whose files are gone serves on for as long as only broken ones have taken its place.
        replaced = not sources or any(versions[number].model for number in sources)
        for number in versions.keys() - sources.keys():
            if replaced or not versions[number].model:
                del versions[number]
                log("model removed", model=name, version=number)
        self._publish(name, versions)

    def _attempt(self, name: str, number: int, source: Source, old: Model | None, strict: bool) -> Version:
        start = time.perf_counter()
        try:
            model = load_model(name, number, source.path, self._placement, self._loader)
        except Exception as error:  # a model may fail in any way, and must not take the others with it
            reason = str(error) or type(error).__name__
            if strict and (source.given or isinstance(error, DeviceError)):
                raise ValueError(f"{name} cannot be served: {reason}") from error
            log("model failed to load", logging.ERROR, model=name, version=number, reason=reason)
            return Version(source, old, reason)
        facts = {"platform": model.platform, "devices": list(model.instances), "merges": model.mergeable}
        log("model loaded", model=name, version=number, **facts, seconds=round(time.perf_counter() - start, 3))
        return Version(source, model)
