"""The types of operators' options, and their validation with messages that name the option."""

import difflib
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError

from .checks import MAX_POINTS


@dataclass(frozen=True)
class Learnable:
    """Marks, in `Annotated`, an option whose numbers training may widen or narrow.

    Each number moves towards or away from 0; or if it is a `factor`, from 1.
    """

    factor: bool = False


def ends(span: Any, count: int) -> list[list[float]]:
    """[lows, highs] of a range, `count` of each. A lone number x means -x to x."""
    if np.ndim(span) == 0 or (len(span) == 3 and np.ndim(span) == 1):
        return [[-x for x in np.broadcast_to(span, count).tolist()], np.broadcast_to(span, count).tolist()]
    return np.broadcast_to(span, (count, 2)).T.tolist()


def _ordered(span: Any) -> Any:
    if any(low > high for low, high in zip(*ends(span, 3), strict=True)):
        raise ValueError("a range runs from low to high, and a lone number must not be negative")
    return span


def _ordered_pair(pair: Any) -> Any:
    return _ordered(pair) if isinstance(pair, tuple) else pair


Axis = Literal["x", "y", "z"]
Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=MAX_POINTS)]
SmallCount = Annotated[int, Field(ge=1, le=4096)]
Magnitude = Annotated[NonNegative, Learnable()]
Length = Annotated[Positive, Learnable()]
_Pair = tuple[float, float]

Span = Annotated[
    float | _Pair | tuple[float, float, float] | tuple[_Pair, _Pair, _Pair],
    AfterValidator(_ordered),
    Field(description="a number, a (low, high) pair, or three of either, one for each axis"),
    Learnable(),
]
Factors = Annotated[
    Positive | tuple[Positive, Positive, Positive],
    Field(description="a positive number, or three, one for each axis"),
    Learnable(factor=True),
]
Share = Annotated[
    Probability | tuple[Probability, Probability],
    AfterValidator(_ordered_pair),
    Field(description="a number from 0 to 1, or a (low, high) pair of them"),
]

_CONFIG = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)


def nearest(word: object, valid: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the closest valid one, and then all of them."""
    names = {name.lower(): name for name in valid}
    typed = str(word).lower()
    close = difflib.get_close_matches(typed, names, n=1) or [name for name in names if typed in name]
    hint = f"did you mean {names[close[0]]!r}? " if close else ""
    return f"{hint}Choose from: {', '.join(names.values()) or 'nothing'}"


@functools.cache
def _parameters(init: Callable[..., None]) -> tuple[inspect.Signature, dict[str, Any], dict[str, TypeAdapter[Any]]]:
    try:
        hints = typing.get_type_hints(init, include_extras=True)
    except NameError:  # a user's annotation names something that exists only for type checkers
        hints = {}
    hints.pop("return", None)
    # Inside a tuple, a hint that has a configuration of its own, such as a dataclass, can take ours too.
    wrapped: dict[str, Any] = {name: types.GenericAlias(tuple, hint) for name, hint in hints.items()}
    adapters = {name: TypeAdapter(hint, config=_CONFIG) for name, hint in wrapped.items()}
    return inspect.signature(init), hints, adapters


def learnable_options(init: Callable[..., None]) -> dict[str, Learnable]:
    """The options of the constructor `init` that are marked so."""
    marks = {name: getattr(hint, "__metadata__", ()) for name, hint in _parameters(init)[1].items()}
    return {name: mark for name, items in marks.items() for mark in items if isinstance(mark, Learnable)}


def _explain(error: ValidationError, hint: Any, value: object) -> str:
    first = error.errors()[0]
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    if first["type"] == "is_instance_of" and isinstance(value, type) and hint in value.__mro__:
        return f"that is the class; write {value.__name__}()"
    for choices in (hint, *typing.get_args(hint)):
        if typing.get_origin(choices) is Literal:
            return nearest(value, typing.get_args(choices))
    descriptions = [item.description for item in getattr(hint, "__metadata__", ()) if getattr(item, "description", "")]
    return f"expected {descriptions[0]}" if descriptions else first["msg"].replace("Input", "it")


def validated(init: Callable[..., None], owner: object, args: Any, kwargs: Any) -> inspect.BoundArguments:
    """The arguments of a call to the constructor `init`, with defaults, checked against its annotations."""
    signature, hints, adapters = _parameters(init)
    name = type(owner).__name__
    kinds = {key: parameter.kind for key, parameter in list(signature.parameters.items())[1:]}
    keywords = [key for key, kind in kinds.items() if kind != inspect.Parameter.VAR_POSITIONAL]
    if inspect.Parameter.VAR_KEYWORD not in kinds.values():
        for key in kwargs:
            if key not in keywords:
                raise TypeError(f"{name} has no option {key!r}: {nearest(key, keywords)}")
    try:
        bound = signature.bind(owner, *args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None

    def check(key: str, value: object) -> Any:
        try:
            return adapters[key].validate_python((value,))[0]
        except ValidationError as error:
            cause = _explain(error, hints[key], value)
            if kinds.get(key) == inspect.Parameter.VAR_POSITIONAL and isinstance(value, list | tuple):
                cause += f"; pass them one by one, as in {name}(*{key})"
            raise ValueError(f"{name}: {key}={value!r} is not valid: {cause}") from None

    for key, value in bound.arguments.items():
        if key in adapters and kinds.get(key) != inspect.Parameter.VAR_KEYWORD:
            many = kinds.get(key) == inspect.Parameter.VAR_POSITIONAL
            bound.arguments[key] = tuple(check(key, item) for item in value) if many else check(key, value)
    bound.apply_defaults()
    return bound
