"""Inputs and comparisons that the tests share."""

import itertools

import numpy as np

from pointmorph.engine.shapes import make_shapes


def blobs(rows, count, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, count, 3)).astype(dtype)


def grids(rows, count=216):
    """Regular grids of many spacings and places, in which nearly every distance is a tie."""
    rng = np.random.default_rng(1)
    sides = [(6, 6, 6), (3, 8, 9), (1, 12, 18), (2, 4, 27), (1, 1, 216)]
    cells = [np.array(list(itertools.product(*map(range, sides[row % 5]))))[:count] for row in range(rows)]
    return (np.stack(cells) * rng.uniform(0.01, 3, (rows, 1, 1)) + rng.normal(size=(rows, 1, 3))).astype(np.float32)


def duplicated(rows, count=216):
    """Clouds with only twenty distinct points."""
    return np.take_along_axis(blobs(rows, 20), np.random.default_rng(2).integers(0, 20, (rows, count, 1)), 1)


def tie_prone(shapes=1000):
    """Shapes of flat, symmetric parts, then grids and duplicates; 216 points each."""
    return np.concatenate([make_shapes(shapes, 216).points, grids(60), duplicated(20)])


def unit_vectors(shape, seed=0):
    vectors = np.random.default_rng(seed).normal(size=shape)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def with_fields(points, seeds=None):
    """A graph's inputs. Labels are the row numbers, so they show where each point came from."""
    rows, count, _ = points.shape
    rng = np.random.default_rng(3)
    return {
        "points": points,
        "seed": rng.integers(-(2**63), 2**63, rows) if seeds is None else seeds,
        "normals": unit_vectors(points.shape).astype(points.dtype),
        "features": rng.uniform(1, 2, (rows, count, 2)).astype(points.dtype),
        "labels": np.tile(np.arange(count), (rows, 1)),
        "target": np.arange(rows),
    }


def radius(points):
    points = np.asarray(points, np.float64)
    return np.linalg.norm(points - points.mean(-2, keepdims=True), axis=-1).max(-1)[..., None, None]


def assert_same_points(got, want, tolerance=1e-5):
    """Within `tolerance` of the radius, plus the type's rounding."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    allowed = tolerance * radius(want) + 2 * np.spacing(np.abs(got).max((-2, -1), keepdims=True))
    np.testing.assert_array_less(np.abs(got.astype(np.float64) - want) / allowed, 1.0)
