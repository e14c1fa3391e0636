"""What the two inference routes have in common, once their bodies are parsed."""

import secrets
from collections.abc import Hashable
from typing import Protocol

from ..engine.checks import check_points_shape
from ..export.inputs import Arrays
from .replies import Reply

SEED_OUT = "seed_out"
"""The output that every reply of the protocol has: the seeds that were used."""


class Demand(Protocol):
    """What a request asks of a model."""

    inputs: Arrays  # batched, and with seeds
    form: Hashable  # equal for calls that ask for the same outputs in the same way

    @property
    def named_outputs(self) -> list[str]:
        """The outputs that are asked for by name."""

    def as_text(self, output: str) -> bool:
        """Whether this output goes back as JSON."""


class Call(Demand, Protocol):
    """A parsed request, which knows how it wants to be answered."""

    id: str | None

    def reply(self, model: str, version: int, outputs: Arrays) -> Reply: ...


def points_shape(inputs: Arrays) -> tuple[int, ...]:
    """The shape of the points among `inputs`, once it is known to be [N, 3] or [B, N, 3]."""
    if "points" not in inputs:
        raise ValueError(f"the input 'points' is missing; the request has {', '.join(map(repr, inputs)) or 'none'}")
    check_points_shape(inputs["points"].shape)
    return inputs["points"].shape


def pick_seed() -> int:
    """A random seed. It and those that follow it lie below 2**53, so any JSON reader keeps them exact."""
    return secrets.randbits(52)
