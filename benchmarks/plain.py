"""Vectorised NumPy for the operators that no installable library has, one cloud a call and with no checks.

Normals follow linear maps and selections. Under a warp they are left as they are, which is less than ours does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from . import baseline

Array = NDArray[Any]


class Sample(NamedTuple):
    points: Array
    normals: Array | None = None
    labels: Array | None = None

    def at(self, rows: Array) -> "Sample":
        return Sample(*[None if field is None else field.take(rows, 0) for field in self])


Step = Callable[[Sample, Generator], Sample]


def _squares(vectors: Array) -> Array:
    return np.einsum("nd,nd->n", vectors, vectors)


def _directions(rng: Generator, count: int) -> Array:
    vectors = rng.standard_normal((count, 3), np.float32)
    return vectors / np.sqrt(_squares(vectors))[:, None]


def _sphere(points: Array) -> tuple[Array, Array, Array]:
    """The offsets from the centroid, the radius and the centroid. A product is far faster than `mean(0)`."""
    centre = np.full(len(points), 1 / len(points), np.float32) @ points
    offsets = points - centre
    return offsets, np.sqrt(_squares(offsets).max()), centre


def _mapped(cloud: Sample, matrix: Array) -> Sample:
    normals = cloud.normals
    if normals is not None:
        normals = normals @ np.linalg.inv(matrix).astype(np.float32)
        normals /= np.sqrt(_squares(normals))[:, None]
    return Sample(cloud.points @ matrix.T.astype(np.float32, order="C"), normals, cloud.labels)


def _lowest(scores: Array, count: float) -> Array:
    return np.argpartition(scores, max(int(count), 1) - 1)[: max(int(count), 1)]


def _refilled(rows: Array, count: int, rng: Generator) -> Array:
    """`rows` and random repeats of them, so that the clouds of a batch keep one size."""
    return np.concatenate([rows, rows.take(rng.integers(len(rows), size=count - len(rows)))])


def _about_a_point(points: Array, rng: Generator) -> Array:
    return _squares(points - points[rng.integers(len(points))])


def _appended(cloud: Sample, points: Array, normals: Array) -> Sample:
    new = points, normals, np.full(len(points), -1)
    return Sample(*[old if old is None else np.concatenate([old, more]) for old, more in zip(cloud, new, strict=True)])


def on_points(function: Callable[[Array, Generator], Array]) -> Step:
    return lambda cloud, rng: Sample(function(cloud.points, rng), *cloud[1:])


def in_sphere(step: Step) -> Step:
    """`step` in the cloud's unit sphere."""

    def framed(cloud: Sample, rng: Generator) -> Sample:
        offsets, radius, centre = _sphere(cloud.points)
        points, *fields = step(Sample(offsets / radius, *cloud[1:]), rng)
        return Sample(points * radius + centre, *fields)

    return framed


pointwolf, conventional = on_points(baseline.pointwolf), on_points(baseline.conventional)


def jitter(cloud: Sample, rng: Generator) -> Sample:
    return Sample(cloud.points + 0.03 * rng.standard_normal(cloud.points.shape, np.float32), *cloud[1:])


def stretch(cloud: Sample, rng: Generator) -> Sample:
    points, *fields = _mapped(cloud, np.diag(rng.uniform(1 / 1.8, 1.8, 3)))
    offsets, radius, _ = _sphere(points)
    return Sample(offsets / radius, *fields)


def tilt(cloud: Sample, rng: Generator) -> Sample:
    return _mapped(cloud, baseline.rotations(rng.uniform(-0.3, 0.3, (1, 3)))[0])


def augmentor(cloud: Sample, rng: Generator) -> Sample:
    """A learned scale, turn and shift, without the cost of any network."""
    theta = 0.1 * rng.standard_normal(7)
    cos, sin = np.cos(theta[0]), np.sin(theta[0])
    points, *fields = _mapped(cloud, np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) * np.exp(theta[1:4]))
    return Sample(points + theta[4:].astype(np.float32), *fields)


def elastic(cloud: Sample, rng: Generator) -> Sample:
    frequency = _directions(rng, 12) * (2 * np.pi * (0.5 + rng.random((12, 1), np.float32)))
    angles = frequency @ cloud.points.T + 2 * np.pi * rng.random((12, 1), np.float32)
    return Sample(cloud.points + np.sin(angles).T @ (0.02 * _directions(rng, 12)), *cloud[1:])


def outliers(cloud: Sample, rng: Generator, count: int = 32) -> Sample:
    (_, radius, centre), directions = _sphere(cloud.points), _directions(rng, count)
    return _appended(cloud, directions * (radius * np.cbrt(rng.random((count, 1), np.float32))) + centre, directions)


def strays(cloud: Sample, rng: Generator) -> Sample:
    return outliers(cloud, rng, 30 * len(cloud.points) // 1024)


def blobs(cloud: Sample, rng: Generator) -> Sample:
    count = 300 * len(cloud.points) // 1024
    clusters = rng.integers(rng.integers(1, 8), size=count)
    centres, spreads = cloud.points[rng.integers(len(cloud.points), size=7)], rng.uniform(0.075, 0.125, (7, 1))
    noise = spreads.astype(np.float32).take(clusters, 0) * rng.standard_normal((count, 3), np.float32)
    points = centres.take(clusters, 0) + noise
    normals = points if cloud.normals is None else _directions(rng, count)
    return _appended(cloud, points / np.maximum(_squares(points), 1)[:, None], normals)


def crop(cloud: Sample, rng: Generator) -> Sample:
    heights = cloud.points @ _directions(rng, 1)[0]
    return cloud.at(_refilled(_lowest(heights, rng.uniform(0.6, 0.9) * len(heights)), len(heights), rng))


def local_dropout(cloud: Sample, rng: Generator) -> Sample:
    nearest = np.minimum.reduce([_about_a_point(cloud.points, rng) for _ in range(3)])
    return cloud.at(_refilled(_lowest(-nearest, rng.uniform(0.7, 0.9) * len(nearest)), len(nearest), rng))


def holes(cloud: Sample, rng: Generator) -> Sample:
    count, clusters = len(cloud.points), int(rng.integers(1, 8))
    rows, size = np.arange(count), 300 * count // 1024 // clusters
    for _ in range(clusters):
        rows = rows.take(_lowest(-_about_a_point(cloud.points.take(rows, 0), rng), len(rows) - size))
    return cloud.at(_refilled(rows, count, rng))


def _spliced(cloud: Sample, rows: Array, donor: Sample) -> Sample:
    result = Sample(*[None if field is None else field.copy() for field in cloud])
    for field, values in zip(result, donor, strict=True):
        if field is not None:
            field[rows] = values
    return result


def rsmix(cloud: Sample, other: Sample, rng: Generator) -> Sample:
    count = rng.beta(1, 1) * len(cloud.points) / 2
    here, there = (each.points[rng.integers(len(each.points))] for each in (cloud, other))
    points, *fields = other.at(_lowest(_squares(other.points - there), count))
    return _spliced(cloud, _lowest(_squares(cloud.points - here), count), Sample(points + (here - there), *fields))


def wolfmix(cloud: Sample, other: Sample, rng: Generator) -> Sample:
    cloud = pointwolf(cloud, rng)
    return rsmix(cloud, other, rng) if rng.random() < 0.5 else cloud


def _matched(cloud: Sample, other: Sample) -> Sample:
    return other.at(linear_sum_assignment(cdist(cloud.points, other.points, "sqeuclidean"))[1])


def cut_mix(cloud: Sample, other: Sample, rng: Generator) -> Sample:
    rows = np.flatnonzero(rng.random(len(cloud.points)) < rng.beta(1, 1))
    return _spliced(cloud, rows, _matched(cloud, other).at(rows))


def mixup(cloud: Sample, other: Sample, rng: Generator) -> Sample:
    share, other = rng.beta(0.4, 0.4), _matched(cloud, other)
    return Sample(cloud.points + share * (other.points - cloud.points), *(other if share > 0.5 else cloud)[1:])
