"""The yardsticks for speed: what a careful user would write without this project.

Each function augments one float32 cloud of shape [N, 3] in vectorised NumPy. PointWOLF
has the default options and expects a cloud in the unit sphere.
"""

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]


def farthest_points(points: Points, count: int, start: int) -> list[int]:
    """Indices chosen by exact farthest-point sampling."""
    chosen = [start]
    nearest = np.full(len(points), np.inf, np.float32)
    while len(chosen) < count:
        offset = points - points[chosen[-1]]
        np.minimum(nearest, np.einsum("nd,nd->n", offset, offset), out=nearest)
        chosen.append(int(nearest.argmax()))
    return chosen


def _axis_masks(rng: np.random.Generator, count: int) -> NDArray[np.bool_]:
    """Uniform draws from the seven non-empty subsets of the axes."""
    return (rng.integers(1, 8, (count, 1)) & np.array([1, 2, 4])) > 0


def rotations(angles: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rz @ Ry @ Rx for each row of Euler angles."""
    turns = np.tile(np.eye(3), (3, len(angles), 1, 1))
    for axis, (i, j) in enumerate([(1, 2), (2, 0), (0, 1)]):
        cos, sin = np.cos(angles[:, axis]), np.sin(angles[:, axis])
        turns[axis, :, i, i] = turns[axis, :, j, j] = cos
        turns[axis, :, i, j], turns[axis, :, j, i] = -sin, sin
    return turns[2] @ turns[1] @ turns[0]


def pointwolf(points: Points, rng: np.random.Generator) -> Points:
    """PointWOLF with four anchors, bandwidth 0.5, 10 degrees, scale 3 and shift 0.25."""
    anchors = points[farthest_points(points, 4, int(rng.integers(len(points))))]
    rotates, scales, shifts = rng.random((3, 4, 1)) < 0.5
    axes = _axis_masks(rng, 4)
    rotation = rotations(np.radians(rng.uniform(-10, 10, (4, 3))) * rotates)
    scale = np.where(scales & axes, rng.uniform(1, 3, (4, 3)), 1)
    shift = rng.uniform(-0.25, 0.25, (4, 3)) * (shifts & axes)

    offset = points - anchors[:, None]
    logits = np.square(offset) @ _axis_masks(rng, 1)[0].astype(np.float32) / (-2 * 0.5**2)
    weights = np.exp(logits - logits.max(0))
    linear = (scale[:, :, None] * rotation).astype(np.float32)
    moved = offset @ linear.transpose(0, 2, 1) + (anchors + shift).astype(np.float32)[:, None]
    blend = np.einsum("mn,mnd->nd", weights / weights.sum(0), moved)
    blend -= blend.mean(0)
    return blend / np.sqrt(np.einsum("nd,nd->n", blend, blend).max())


def conventional(points: Points, rng: np.random.Generator) -> Points:
    """The `conventional` preset: scale, turn about y, shift and jitter."""
    angle = np.clip(rng.normal(0, 0.06), -0.18, 0.18)
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) * rng.uniform(0.67, 1.5, 3)
    noise = np.clip(0.01 * rng.standard_normal(points.shape, np.float32), -0.05, 0.05)
    return points @ linear.T.astype(np.float32) + rng.uniform(-0.2, 0.2, 3).astype(np.float32) + noise
