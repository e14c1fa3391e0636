"""Calls that reach every branch of every Triton kernel, and their comparison with the definitions on the CPU.

The interpreter, the compiler and a real GPU all run this one table. It does not need pytest.
"""

from typing import NamedTuple

import numpy as np
import torch

import pointmorph as pm
from pointmorph.engine import primitives, triton_kernels
from pointmorph.engine.primitives.draws import row_seeds
from tests.clouds import assert_same_points, blobs, duplicated, grids, unit_vectors

SEEDS = torch.tensor([0, 1, -1, 2**63 - 1, -(2**63), 2**31, -1073741789])
SINGLE, DOUBLE = torch.float32, torch.float64


class Call(NamedTuple):
    name: str
    args: tuple
    tolerance: float = 0  # none: the bits must agree

    def __str__(self):
        def short(arg):
            return "x".join(map(str, arg.shape)) + str(arg.dtype)[6::6] if torch.is_tensor(arg) else str(arg)

        return "-".join([self.name, *map(short, self.args)])

    def fused(self, device="cpu"):
        args = (arg.to(device) if torch.is_tensor(arg) else arg for arg in self.args)
        return _as_tuple(triton_kernels.load(self.name)(*args))

    def defined(self):
        with pm.unfused():
            return _as_tuple((row_seeds if self.name == "row_seeds" else getattr(primitives, self.name))(*self.args))

    def check(self, device="cpu"):
        for position, (got, want) in enumerate(zip(self.fused(device), self.defined(), strict=True)):
            if want is None:
                assert got is None
            elif self.name == "blend" and position == 0:
                assert got.dtype == want.dtype
                assert_same_points(got.cpu(), want, self.tolerance)
            else:
                slack = self.tolerance * (100 if self.name == "blend" else 1)  # a normal near a fold is unstable
                torch.testing.assert_close(got.cpu(), want, rtol=slack, atol=slack)


def _as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def _numbers(*shape):
    return torch.from_numpy(np.random.default_rng(shape).uniform(-1, 1, shape))


def _cloud(rows, count, dtype=SINGLE):
    return (torch.from_numpy(blobs(rows, count, dtype=np.float64)) * 3 + 5).to(dtype)


def _lattice(count, side):
    """Whole coordinates, so with many ties."""
    return torch.from_numpy(np.random.default_rng(count).integers(0, side + 1, (2, count, 3))).float()


def _tied():
    halves = np.random.default_rng(0).integers(0, 8, (1, 216, 3)).astype(np.float32)
    halves[0, 0] = 2**15  # every odd coordinate is now half way between two cells
    return torch.from_numpy(np.concatenate([grids(5), duplicated(1), halves, np.full((1, 216, 3), 0.3, np.float32)]))


def _draws():
    many, bounds = torch.arange(-40, 40)[::2] * 2**57, _numbers(2, 4, 9).sort(0)[0]
    table = primitives.choice_table(range(1, 12), _numbers(11, 9).tolist())
    spread = torch.tensor([0.5, 0.9], dtype=DOUBLE)
    for seed in SEEDS[:5]:
        yield Call("row_seeds", (seed, 130))
    for seeds, count in [(many, 3), (SEEDS, 77), (SEEDS[2:4], 2051), (SEEDS[:0], 3)]:
        yield Call("bits", (seeds, count, 2))
        yield Call("uniform", (seeds, count, -1))
        yield Call("normal", (seeds, count, spread, 0, False), 2e-6)
    yield Call("split", (many, 3))
    yield Call("integers", (SEEDS, 5, 2**28 - 1, 0))
    yield Call("integers", (SEEDS, 1, 1, 0))
    yield Call("between", (SEEDS, bounds, 1))
    yield Call("between", (SEEDS, bounds[:, 1, :3].float(), 1))
    yield Call("choice", (many, table, 4, 2))
    yield Call("choice", (SEEDS, primitives.choice_table([1], [[7]]), 1, 0))
    yield Call("normal", (SEEDS, 8, spread, 0, True), 1e-14)
    yield Call("normal_between", (SEEDS, bounds[:, 0, :3], 0.1, 0), 1e-14)
    yield Call("directions", (SEEDS, 12, 3), 1e-14)


def _affine():
    for points, tolerance in [(_cloud(3, 1100), 2e-6), (_cloud(3, 1, DOUBLE), 1e-14)]:
        yield Call("scale_shift", (points, _numbers(3, 3), _numbers(3, 9)[:, ::3]))
        yield Call("linear", (points, _numbers(3, 3, 3)))
        yield Call("linear_normals", (points, _numbers(3, 3, 3) * 1e20), tolerance)
    yield Call("scale_shift", (_cloud(3, 9), _numbers(3, 1), None))
    yield Call("scale_shift", (_cloud(3, 9).mT.contiguous().mT, None, _numbers(1, 3)))
    yield Call("rotation", (400 * _numbers(40, 4, 9)[:, :, :3],), 1e-14)
    yield Call("rotation", (400 * _numbers(3).float(),), 1e-14)


def _spheres():
    yield Call("unit_sphere", (_tied(),), 1e-13)
    yield Call("unit_sphere", (_cloud(2, 1024),), 1e-13)
    yield Call("unit_sphere", (_cloud(2, 4500),), 1e-13)
    yield Call("unit_sphere", (_cloud(2, 100, DOUBLE) + 4e6,), 1e-9)
    yield Call("unit_sphere", (torch.full((1, 4099, 3), 1e6 / 7, dtype=DOUBLE),))


def blend_call(points, anchors=4, *, normals=False, shared=True, normalize=True, steep=False):
    rows, count, _ = points.shape
    vectors = torch.from_numpy(unit_vectors(points.shape)).to(points.dtype) if normals else None
    index = (_numbers(rows, anchors).abs() * count).long()
    matrix, shift = torch.eye(3) + 0.2 * _numbers(rows, anchors, 3, 3), 0.1 * _numbers(rows, anchors, 9)[:, :, 6:]
    falloff = _numbers(rows, 1 if shared else anchors, 3).abs() * (1e4 if steep else 4)
    args = points, vectors, index, matrix, shift, falloff, normalize, steep
    return Call("blend", args, 1e-5 if points.dtype == SINGLE else 1e-11)


def _blends():
    yield blend_call(_cloud(2, 1024))
    yield blend_call(_cloud(2, 4096))
    yield blend_call(_cloud(2, 1))
    yield blend_call(_tied(), normals=True)
    yield blend_call(_cloud(2, 200), 3, normals=True, shared=False, normalize=False)
    yield blend_call(_cloud(2, 1000, DOUBLE), normals=True)
    yield blend_call(_cloud(2, 4200))
    yield blend_call(_cloud(1, 2100), 1, normals=True, normalize=False)
    yield blend_call(_cloud(2, 2100), 9, steep=True)


def _choices():
    tied = _tied()
    for points, count in [
        (tied, 24),
        (_cloud(2, 5, DOUBLE), 12),
        (_cloud(2, 1), 1),
        (_cloud(2, 1024), 4),
        (_lattice(8192, 16), 6),
        (_lattice(8300, 16), 20),
        (_lattice(8300, 1)[:1], 12),
    ]:
        yield Call("farthest_points", (points, torch.full((len(points), 1), points.size(1) // 2), count))
    for points in (tied, _cloud(2, 2100, DOUBLE)):
        centres = (_numbers(len(points), 3).abs() * points.size(1)).long()
        yield Call("distances", (points, centres, False))
        yield Call("distances", (points, centres[:, :1], True))
        yield Call("heights", (points, _numbers(len(points), 3)))
    for points, queries, count in [(tied[3:], 1, 9), (_lattice(1100, 6), 2, 40), (_cloud(2, 3), 2, 300)]:
        yield Call("neighbours", (points, points[:, :queries] * 1.01, count))
        for radius in (0, 1.1, 1e9):
            yield Call("within", (points, points[:, :queries] * 1.01, count, radius))


CALLS = [*_draws(), *_affine(), *_spheres(), *_blends(), *_choices()]
