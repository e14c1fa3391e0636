"""Procedural shapes, so that the demo and the tests need no download. Y is up, and each faces +Z."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]
_Vary = Callable[[float], float]


class _Solid(NamedTuple):
    """A box, an upright cylinder or an ellipsoid, by its centre and half its size along each axis."""

    kind: str
    part: int
    centre: tuple[float, float, float]
    half: tuple[float, float, float]


def _legs(part: int, x: float, z: float, height: float) -> list[_Solid]:
    return [_Solid("cylinder", part, (i * x, -height, j * z), (0.04, height, 0.04)) for i in (-1, 1) for j in (-1, 1)]


def _airplane(vary: _Vary) -> list[_Solid]:
    length = vary(1.0)
    return [
        _Solid("ellipsoid", 0, (0, 0, 0), (vary(0.13), vary(0.13), length)),
        _Solid("box", 1, (0, 0, vary(0.15)), (vary(0.9), 0.015, vary(0.15))),
        _Solid("box", 2, (0, 0.02, -0.85 * length), (vary(0.3), 0.012, 0.08)),
        _Solid("box", 2, (0, 0.18, -0.85 * length), (0.012, vary(0.16), 0.08)),
    ]


def _chair(vary: _Vary) -> list[_Solid]:
    width, depth, back = vary(0.42), vary(0.42), vary(0.5)
    seat = _Solid("box", 0, (0, 0, 0), (width, 0.04, depth))
    return [
        seat,
        _Solid("box", 1, (0, back, -depth), (width, back, 0.035)),
        *_legs(2, 0.9 * width, 0.9 * depth, vary(0.4)),
    ]


def _table(vary: _Vary) -> list[_Solid]:
    width, depth = vary(0.9), vary(0.5)
    return [_Solid("box", 0, (0, 0, 0), (width, 0.03, depth)), *_legs(1, 0.85 * width, 0.8 * depth, vary(0.42))]


def _desk(vary: _Vary) -> list[_Solid]:
    """A table turned a quarter, so that a classifier has to notice the pose."""
    return [_Solid(kind, part, centre[::-1], half[::-1]) for kind, part, centre, half in _table(vary)]


def _lamp(vary: _Vary) -> list[_Solid]:
    height, reach, shade, base = vary(0.7), vary(0.25), vary(0.22), vary(0.3)
    return [
        _Solid("cylinder", 0, (0, -height, 0), (base, 0.03, base)),
        _Solid("cylinder", 1, (0, 0, 0), (0.03, height, 0.03)),
        _Solid("box", 1, (0, height, reach), (0.025, 0.025, reach)),
        _Solid("ellipsoid", 2, (0, height - 0.1, 2 * reach), (shade, 0.7 * shade, shade)),
    ]


def _sofa(vary: _Vary) -> list[_Solid]:
    width, depth, back, arm = vary(0.9), vary(0.38), vary(0.3), vary(0.15)
    arms = [_Solid("box", 2, (side * width, arm, 0), (0.08, arm, depth)) for side in (-1, 1)]
    return [
        _Solid("box", 0, (0, -0.1, 0), (width, 0.12, depth)),
        _Solid("box", 1, (0, back, -depth), (width, back, 0.08)),
        *arms,
    ]


_BUILDERS = {"airplane": _airplane, "chair": _chair, "lamp": _lamp, "sofa": _sofa, "table": _table, "desk": _desk}
SHAPE_NAMES = tuple(_BUILDERS)


class Shapes(NamedTuple):
    points: _Array  # float32 [B, N, 3], centred, of radius 1
    normals: _Array  # float32 [B, N, 3]
    parts: _Array  # int64 [B, N], from 0 to 2 within each kind
    kinds: _Array  # int64 [B], indices into SHAPE_NAMES


def _surface(solid: _Solid, count: int, rng: np.random.Generator) -> tuple[_Array, _Array]:
    half = np.array(solid.half)
    if solid.kind == "box":
        normals = np.eye(3)[rng.choice(3, count, p=(1 / half) / (1 / half).sum())] * rng.choice([-1, 1], (count, 1))
        points = np.where(normals == 0, rng.uniform(-1, 1, (count, 3)), normals)
    else:
        points = rng.normal(size=(count, 3)) * ((1, 0, 1) if solid.kind == "cylinder" else 1)
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        normals = points / half
        if solid.kind == "cylinder":
            points[:, 1] = rng.uniform(-1, 1, count)
            cap = rng.random(count) < half[0] / (half[0] + 2 * half[1])
            side = np.sign(points[cap, 1:2]) * (0, 1, 0)
            points[cap] = points[cap] * (1, 0, 1) * np.sqrt(rng.random((cap.sum(), 1))) + side
            normals[cap] = side
    return points * half + solid.centre, normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _shape(kind: int, count: int, rng: np.random.Generator) -> tuple[_Array, _Array, _Array]:
    solids = _BUILDERS[SHAPE_NAMES[kind]](lambda size: size * rng.uniform(0.75, 1.25))
    areas = np.array([np.dot(s.half, np.roll(s.half, 1)) * (1 if s.kind == "box" else 0.7) for s in solids])
    counts = rng.multinomial(count, areas / areas.sum())
    surfaces = [_surface(solid, share, rng) for solid, share in zip(solids, counts, strict=True)]
    order = rng.permutation(count)
    points, normals = (np.concatenate(pieces)[order] for pieces in zip(*surfaces, strict=True))
    points -= points.mean(0)
    radius = np.linalg.norm(points, axis=1).max()
    return points / (radius or 1), normals, np.repeat([solid.part for solid in solids], counts)[order]


def make_shapes(count: int, points: int = 1024, seed: int = 0) -> Shapes:
    """`count` shapes of each kind in turn, every one with proportions of its own."""
    rng = np.random.default_rng(seed)
    kinds = np.arange(count) % len(SHAPE_NAMES)
    xyz, normals, parts = map(np.stack, zip(*(_shape(kind, points, rng) for kind in kinds.tolist()), strict=True))
    return Shapes(xyz.astype(np.float32), normals.astype(np.float32), parts.astype(np.int64), kinds)
