"""A run's settings: defaults, then a YAML file or recipe, then the caller's own."""

import os
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ..engine.files.strict_yaml import parse_yaml
from ..engine.operator import Operator
from ..engine.options import Axis, Count, Factors, NonNegative, Positive, Probability, nearest
from ..engine.pipeline_file import with_weights
from ..engine.presets import preset_names
from .recipes import find_config

BUILT_IN = "shapes"

Location = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]
Fraction = Annotated[float, Field(gt=0, le=1)]
MethodName = Literal["none", "fixed", "augtune", "adapc", "learned", "pointaugment"]
METHOD_NAMES = typing.get_args(MethodName)
_Model = TypeVar("_Model", bound=BaseModel)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Mismatch(Section):
    """Simulates data that differs from the training set: it changes every cloud that is validated or tested on."""

    degrees: float = 0
    scale: Factors = 1


class Pose(Section):
    """Simulates shapes that are not aligned: each, in every split, is turned once about the vertical axis."""

    degrees: float = 0
    std_degrees: Positive


class AugTuneConfig(Section):
    estimator: Literal["linear", "grid", "gradient"] = "linear"
    difficulty: Probability = 0.1


class AdaPCConfig(Section):
    augmentor: Literal["gaussian", "uniform", "neural"] = "gaussian"
    operations: Annotated[str, Field(pattern="^[STRJ]{1,4}$")] = "STR"
    drop: Probability = 0
    hypergradient: Literal["matching", "finite_difference", "exact"] | None = None
    spread: Positive | None = None
    learning_rate: Positive | None = None
    regularizer: NonNegative = 0
    split: Annotated[float, Field(gt=0, lt=1)] = 0.1
    search: Fraction = 0.25
    search_fraction: Fraction = 1
    retrain: bool = True

    @property
    def matching(self) -> bool:
        return self.hypergradient == "matching" or (self.hypergradient is None and self.augmentor == "gaussian")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.matching and self.augmentor != "gaussian":
            raise ValueError("hypergradient: matching needs augmentor: gaussian")
        if self.search_fraction < 1 and not self.retrain:
            raise ValueError("search_fraction needs retrain: true, as the search sees only that share of the data")
        return self


class LearnedConfig(Section):
    split: Annotated[float, Field(gt=0, lt=1)] = 0.2
    search: Positive = 0.5
    every: Count = 2
    reach: Positive = 0.7


class PointAugmentConfig(Section):
    width: Annotated[int, Field(ge=16, le=8192)] = 1024
    learning_rate: Positive = 1e-3


class Config(Section):
    """docs/training.md describes each setting."""

    version: Literal[1] = 1
    data: Location
    validation: Location | None = None
    task: Literal["classification", "segmentation"] = "classification"
    up: Axis | None = None
    points: Count = 1024
    classes: Literal["modelnet10"] | list[str] | None = None
    fraction: Fraction = 1
    per_class: Count | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    pose: Pose | None = None
    mismatch: Mismatch = Mismatch()

    model: Literal["pointnet", "pointnet-small", "pointnet++", "dgcnn", "dgcnn-small", "custom"] = "pointnet"
    method: MethodName = "fixed"
    pipeline: Location | dict[str, Any] | None = None
    augtune: AugTuneConfig = AugTuneConfig()
    adapc: AdaPCConfig = AdaPCConfig()
    learned: LearnedConfig = LearnedConfig()
    pointaugment: PointAugmentConfig = PointAugmentConfig()

    epochs: Count = 100
    batch_size: Annotated[int, Field(ge=2)] = 24
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: Positive = 0.002
    weight_decay: NonNegative = 1e-4
    halve_every: Count | None = None
    label_smoothing: Probability = 0
    clean_branch: bool = False
    consistency: NonNegative = 0
    orthogonality: NonNegative = 1e-3

    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    amp: bool = False
    replay: bool = True

    @property
    def search_epochs(self) -> int:
        return max(1, round((self.learned if self.method == "learned" else self.adapc).search * self.epochs))

    @property
    def segmentation(self) -> bool:
        return self.task == "segmentation"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pipeline is not None and self.method in ("none", "adapc"):
            raise ValueError(f"method: {self.method} takes no pipeline; use another method, or set pipeline=null")
        return self


SETTING_NAMES = tuple(Config.model_fields)


def check_names(settings: Iterable[str], names: Collection[str]) -> None:
    """Raises ValueError for a setting that is not among `names`."""
    for key in settings:
        if key not in names:
            raise ValueError(f"unknown setting {key!r}: {nearest(key, names)}")


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes`, section by section. A whole pipeline replaces the one in `base`."""
    result = dict(base)
    for key, value in changes.items():
        sections = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        whole = sections and key == "pipeline" and {"version", "steps"} <= set(value)
        result[key] = merged(result[key], value) if sections and not whole else value
    return result


def parse_assignment(text: str) -> dict[str, Any]:
    """`section.key=value`, whose value is YAML, as settings."""
    path, equals, written = text.partition("=")
    if not equals:
        raise ValueError(f"--set needs KEY=VALUE, got {text!r}")
    try:
        value = yaml.safe_load(written)
    except yaml.YAMLError as error:
        raise ValueError(f"--set {path}: not valid YAML: {error}") from None
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    return value


def read_settings(source: str | os.PathLike[str], find: Callable[[Any], Path] = find_config) -> dict[str, Any]:
    """The settings in a YAML file, or in the recipe of that name."""
    try:
        settings = parse_yaml(find(source))
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    if not isinstance(settings, dict):
        raise ValueError(f"{source}: expected `key: value` settings")
    return settings


def make_config(settings: Mapping[str, Any]) -> Config:
    """Validated settings, with folders made absolute. Raises ValueError, naming the key, for a bad one."""
    if isinstance(settings.get("pipeline"), Operator):
        settings = {**settings, "pipeline": with_weights(settings["pipeline"])}
    config = validate(Config, settings)
    names = {"data": [BUILT_IN], "validation": [BUILT_IN], "pipeline": preset_names()}  # these win over a folder's
    paths = {key: at for key in names if isinstance(at := getattr(config, key), str) and at not in names[key]}
    return config.model_copy(update={key: str(Path(at).resolve()) for key, at in paths.items()})


def validate(kind: type[_Model], settings: Mapping[str, Any]) -> _Model:
    """`settings` as a `kind`. Raises ValueError with one line about the first bad one."""
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise ValueError(_explain(kind, error)) from None


def _explain(section: Any, error: ValidationError) -> str:
    first = min(error.errors(), key=lambda item: item["type"] == "missing")
    path: list[str] = []
    for key in map(str, first["loc"]):
        fields = getattr(section, "model_fields", None)
        if fields is None:
            break
        path.append(key)
        if key not in fields:
            return f"unknown setting {'.'.join(path)!r}: {nearest(key, fields)}"
        section = fields[key].annotation
        section = next((kind for kind in typing.get_args(section) if hasattr(kind, "model_fields")), section)
    if first["type"] == "missing":
        return f"the setting {'.'.join(path)!r} is required"
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    literal = typing.get_origin(section) is Literal and isinstance(first["input"], str)
    alternatives = [item["msg"] for item in error.errors() if list(item["loc"][: len(path)]) == path]  # of a union
    reason = ", or ".join(dict.fromkeys(alternatives)).replace("or Input should be ", "or ")
    if literal:
        reason = nearest(first["input"], map(str, typing.get_args(section)))
    return f"{'.'.join(path)}={first['input']!r} is not valid: {reason}"
