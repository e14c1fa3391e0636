"""Pipelines as versioned YAML. A file names operators and gives their options; it can never run code."""

import inspect
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import yaml

from . import operators
from .compose import Compose, OneOf
from .files.atomic import atomic_write
from .files.strict_yaml import parse_yaml
from .operator import Operator
from .options import nearest
from .presets import find_pipeline, preset_names
from .runs import is_run, read_weights

VERSION = 1

_BUILT_IN: dict[str, type[Operator]] = {name: getattr(operators, name) for name in operators.__all__}
_BUILT_IN |= {"Compose": Compose, "OneOf": OneOf}


def load(source: str | os.PathLike[str], *, up: str | None = None) -> Compose:
    """The pipeline in a YAML file or a run's folder, or the preset of that name. `up` overrides its vertical axis."""
    try:
        pipeline = _from_run(Path(source)) if names_a_run(source) else from_document(parse_yaml(find_pipeline(source)))
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    return pipeline if up is None else pipeline.with_up(up)


def save(pipeline: Operator, path: str | os.PathLike[str]) -> None:
    """Writes `pipeline` as YAML, with every option, so that later changes to defaults do not reach it.

    Raises:
        ValueError: if `load` could not give the same pipeline back.
    """
    text = yaml.safe_dump(with_weights(pipeline), sort_keys=False, default_flow_style=None, width=120)
    with atomic_write(Path(path), overwrite=True) as scratch:
        scratch.write_text(text, encoding="utf-8")
        from_document(parse_yaml(scratch))


def with_weights(pipeline: Operator) -> dict[str, Any]:
    """All that a pipeline's file holds, as plain data."""
    if not isinstance(pipeline, Compose):
        raise ValueError(
            f"a saved pipeline is a Compose, which has draws of its own: use Compose({type(pipeline).__name__}(...))"
        )
    weights = {name: tensor.tolist() for name, tensor in pipeline.state_dict().items()}
    return to_document(pipeline) | ({"weights": weights} if weights else {})


def names_a_run(source: str | os.PathLike[str]) -> bool:
    """A preset's name wins over a run of the same name, as it does over a file."""
    return source not in preset_names() and is_run(source)


def _from_run(folder: Path) -> Compose:
    record, weights = read_weights(folder, "pipeline.")
    if record["method"] == "augtune":
        raise ValueError("an AugTune run holds a classifier: open it with pointmorph.load, or export it")
    if record["method"] == "pointaugment":
        raise ValueError("PointAugment's augmentor follows one classifier's training, and is no pipeline to reuse")
    return from_document(record["pipeline"] | {"weights": weights})


def _set_weights(pipeline: Compose, weights: Any) -> None:
    state = pipeline.state_dict()
    if not isinstance(weights, dict):
        raise ValueError("'weights' must map names to arrays of numbers")
    for name, values in weights.items():
        if name not in state:
            raise ValueError(f"weights: the pipeline has no tensor {name!r}: {nearest(name, state)}")
        try:
            tensor = torch.as_tensor(values, dtype=state[name].dtype)
        except (TypeError, ValueError, RuntimeError):
            tensor = torch.tensor(torch.nan)
        if tensor.shape != state[name].shape or not tensor.isfinite().all():
            raise ValueError(f"weights: {name!r} must be finite numbers of shape {list(state[name].shape)}")
        state[name].copy_(tensor)
    if missing := [name for name in state if name not in weights]:
        raise ValueError(f"weights: {missing[0]!r} is missing")


def to_document(pipeline: Operator, *, strict: bool = True) -> dict[str, Any]:
    """`pipeline` as plain data. Unless `strict`, an option that is not plain data is described instead."""
    if isinstance(pipeline, Compose):
        return {"version": VERSION, **_options_of(pipeline, strict)}
    inner = getattr(pipeline, "pipeline", None)  # AugTune keeps its frame, if the classifier's view is the same
    frame = inner.frame if isinstance(inner, Compose) and getattr(pipeline, "normalize", False) else "world"
    return {"version": VERSION, "frame": frame, "up": pipeline.up, "operator": _plain(pipeline, "", strict)}


def from_document(document: Any) -> Compose:
    """The pipeline that a parsed file describes."""
    if not isinstance(document, dict):
        raise ValueError("expected a mapping with the keys 'version' and 'steps'")
    options = dict(document)
    if "version" not in options:
        raise ValueError(f"the key 'version' is missing; add the line `version: {VERSION}`")
    if (version := options.pop("version")) != VERSION:
        raise ValueError(f"'version' is {version!r}, but this pointmorph reads only version {VERSION}")
    keys = ["version", "weights", *inspect.signature(Compose).parameters]
    for key in document:
        if key not in keys:
            raise ValueError(f"unknown key {key!r}: {nearest(key, keys)}")
    weights = options.pop("weights", None)
    with torch.random.fork_rng([]):  # a learned operator draws its first weights
        torch.default_generator.manual_seed(0)
        pipeline = _build(Compose, options, "")
    assert isinstance(pipeline, Compose)
    if weights is not None:
        _set_weights(pipeline.requires_grad_(False), weights)
    return pipeline


def _options_of(operator: Operator, strict: bool) -> dict[str, Any]:
    options = sorted(operator.options().items(), key=lambda item: item[0] == "steps")
    return {key: _plain(value, f"{type(operator).__name__}'s option {key!r}", strict) for key, value in options}


def _plain(value: Any, what: str, strict: bool) -> Any:
    if isinstance(value, Operator):
        kind = type(value)
        name = kind.__name__ if _BUILT_IN.get(kind.__name__) is kind else f"{kind.__module__}.{kind.__name__}"
        return {name: _options_of(value, strict)}
    if isinstance(value, tuple | list):
        return [_plain(item, what, strict) for item in value]
    if value is None or type(value) in (bool, int, float, str):
        return value
    if strict:
        raise ValueError(f"{what} is a {type(value).__name__}; a file holds only numbers, text, lists and operators")
    return f"<{type(value).__name__}>"


def _subclasses(kind: type[Operator]) -> Iterator[type[Operator]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _find_operator(name: str, place: str) -> type[Operator]:
    """A built-in operator, or a user's that is imported: by `module.Class`, or by a unique class name."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    own = {
        f"{k.__module__}.{k.__name__}": k for k in _subclasses(Operator) if not k.__module__.startswith("pointmorph.")
    }
    if name in own:
        return own[name]
    module, _, short = name.rpartition(".")
    matches = [full for full, kind in own.items() if kind.__name__ == short and module in ("", "__main__")]
    if len(matches) == 1:
        return own[matches[0]]
    if matches:
        raise ValueError(f"{place}: {name!r} could be any of {', '.join(matches)}")
    remedy = "An operator of your own must be imported first (on the command line, with --import)"
    if module and short not in _BUILT_IN:  # the list of built-in names would only bury the remedy
        raise ValueError(f"{place}: unknown operator {name!r}. {remedy}. Imported so far: {', '.join(own) or 'none'}")
    raise ValueError(f"{place}: unknown operator {name!r}: {nearest(name, [*_BUILT_IN, *own])}. {remedy}")


def _step(entry: Any, place: str) -> Operator:
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise ValueError(
            f"{place}: expected one operator with its options indented under it, like `Scale: {{low: 0.8}}`"
        )
    ((name, options),) = entry.items()
    kind = _find_operator(str(name), place)
    if options is not None and not isinstance(options, dict):
        raise ValueError(f"{place}: the options of {name} must be `key: value` pairs, got {options!r}")
    return _build(kind, options or {}, place)


def _value(value: Any, place: str) -> Any:
    """An option's value, in which a mapping stands for an operator."""
    if isinstance(value, list):
        return [_value(item, f"{place}[{position}]") for position, item in enumerate(value)]
    return _step(value, place) if isinstance(value, dict) else value


def _build(kind: type[Operator], options: dict[Any, Any], place: str) -> Operator:
    prefix = f"{place}." if place else ""
    options, steps = {str(key): value for key, value in options.items()}, []
    for key, parameter in inspect.signature(kind).parameters.items():
        if parameter.kind == inspect.Parameter.VAR_POSITIONAL:
            entries = options.pop(key, None)
            if not isinstance(entries, list):
                raise ValueError(f"'{prefix}{key}' must be given, as a list of operators")
            steps = [_step(entry, f"{prefix}{key}[{position}]") for position, entry in enumerate(entries)]
    options = {key: _value(value, prefix + key) for key, value in options.items()}
    try:
        return kind(*steps, **options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}" if place else str(error)) from None
