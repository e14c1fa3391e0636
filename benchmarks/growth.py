"""Time against the number of points. Work that is linear in N has an exponent of 1, and a quadratic search of 2."""

import math
from collections.abc import Sequence
from functools import partial

import pointmorph as pm

from .cases import CASES
from .timing import clouds, row, sprint, table

COUNTS = (4000, 32_000, 256_000)
LIMIT = 1.3  # N log N, and the step from one cache to the next, stay below this
SEARCHES = {
    "`neighbours`, 16 of each point": lambda points, _: pm.primitives.neighbours(points, points, 16),
    "FarthestPointSample, N / 8": lambda points, seed: pm.FarthestPointSample(points.shape[1] // 8)(points, seed),
}


def main(operators: Sequence[str] = (*CASES, *SEARCHES)) -> None:
    table("Nanoseconds a point, in a batch of two", "operator", *(f"{count:,}" for count in COUNTS), "exponent")
    batches = [clouds(2, count) for count in COUNTS]
    for name in operators:
        call = SEARCHES.get(name) or CASES[name].operator
        times = sprint(*(partial(call, batch, 7) for batch in batches))
        exponent = math.log(times[-1] / times[-2], COUNTS[-1] / COUNTS[-2])
        each = (f"{5e8 * seconds / count:,.1f}" for seconds, count in zip(times, COUNTS, strict=True))
        row(name, *each, f"{exponent:.2f}" + f" (missed {LIMIT})" * (exponent > LIMIT))
