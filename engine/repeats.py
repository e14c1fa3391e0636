"""Finds the repeats with which dropout, crop and sampling fill a cloud. Needs no torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def first_copies(index: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
    """The rows of one cloud that hold the first copy of each source row. New points are compared by position."""
    old, new = np.flatnonzero(index >= 0), np.flatnonzero(index < 0)
    old = old[np.unique(index[old], return_index=True)[1]]
    new = new[np.unique(points[new], axis=0, return_index=True)[1]]
    return np.sort(np.concatenate([old, new]))
