"""How much a pipeline needs and gives for a cloud of any size. A graph records this. Needs no torch."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Footprint:
    """Upper bounds for one cloud, each as the coefficients of 1, N and N², in that order.

    The defaults suit a usual pipeline, and stand in where nothing was measured.

    Attributes:
        memory: bytes of working memory, beside the inputs.
        count: points in the output.
    """

    memory: tuple[float, ...] = (0, 1024, 0)
    count: tuple[float, ...] = (0, 1, 0)

    def bytes_for(self, points: int) -> int:
        return _evaluate(self.memory, points)

    def count_for(self, points: int) -> int:
        return _evaluate(self.count, points)


def _evaluate(coefficients: tuple[float, ...], points: int) -> int:
    fixed, linear, quadratic = coefficients
    return math.ceil(fixed + points * (linear + points * quadratic))
