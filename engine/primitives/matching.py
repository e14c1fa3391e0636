"""A one-to-one matching of two clouds, near the least sum of squared distances.

Two pairs (a, b) and (c, d) cost less as (a, d) and (c, b) exactly if (a - c) . (b - d) < 0. Rows begin paired in
order. Each sweep lists the pairs along a space-filling curve through their midpoints, and makes that test between
pairs at a falling series of strides. It takes time and memory in proportion to N, and only integers, so every runtime
finds the same matching.
"""

import numpy as np
import torch
from torch import Tensor

from .. import constants
from ..kernels import matching as kernels
from .dispatch import is_exporting, primitive
from .grid import snap
from .placement import placed

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67)


def matching_plan(sweeps: int) -> Tensor:
    """The plan for `matching`. A sweep's row holds its shift of the curve, then a stride for each of 16 octaves."""
    # Multiples of irrational numbers spread evenly, so no two sweeps test the same pairs.
    fractions = np.arange(1, sweeps + 1)[:, None] * np.sqrt(_PRIMES) % 1
    shifts, strides = 2 * constants.GRID * fractions[:, :3], 2.0 ** np.arange(14, -2, -1) * (1 + fractions[:, 3:])
    return torch.from_numpy(np.column_stack([shifts, strides]).astype(np.int64))


def _along_curve(pairs: Tensor, shift: Tensor) -> Tensor:
    """`pairs`, two sides as [B, 8, N], in order of their midpoints along a Z curve."""
    levels = torch.arange(kernels.CURVE_CELLS, device=pairs.device)
    spread = levels
    for bit in range(1, 10):  # moves bit k to bit 3k
        spread = spread + (levels - levels % (1 << bit)) * (3 << (2 * bit - 2))
    cells = ((pairs[:, :3] + pairs[:, 4:7]).long() + shift.unsqueeze(1)) // kernels.CURVE_STEP
    x, y, z = spread.expand(pairs.size(0), 3, -1).gather(2, cells % kernels.CURVE_CELLS).unbind(1)
    keys = (4 * x + 2 * y + z) * constants.WORD + torch.arange(pairs.size(2), device=pairs.device)
    return pairs.gather(2, keys.sort(1)[1].unsqueeze(1).expand_as(pairs))


def _side(points: Tensor) -> Tensor:
    """int32 [B, 4, N]: each point's cell and row."""
    rows = torch.arange(points.size(1), device=points.device).int().expand(points.size(0), 1, -1)
    return torch.cat([snap(points), rows], 1)


def _exchange(first: list[Tensor], second: list[Tensor], stride: Tensor) -> list[Tensor]:
    """The four planes of `second`, after each pair has been tested against the one `stride` places from it."""
    count = first[0].size(1)
    here = torch.arange(count, device=stride.device)
    there = torch.where(here % (2 * stride) < stride, here + stride, here - stride)
    there = torch.where(there < count, there, here).expand_as(first[0])
    changes = [plane.gather(1, there) - plane for plane in second]
    x, y, z = [(first[axis] - first[axis].gather(1, there)) * changes[axis] for axis in range(3)]
    better = (x + y + z > 0).int()  # to multiply by, as `where` would branch on every value
    return [second[axis].addcmul(changes[axis], better) for axis in range(4)]


def _sweep(pairs: Tensor, shift: Tensor, strides: Tensor) -> Tensor:
    planes = list(_along_curve(pairs, shift).unbind(1))
    first, second = planes[:4], planes[4:]
    for stride in strides.unbind(0):
        second = _exchange(first, second, stride)
    return torch.stack(first + second, 1)


@torch.jit.unused
def _as_loop(pairs: Tensor, shifts: Tensor, strides: Tensor) -> Tensor:
    """The sweeps as one loop node, where an exporter would unroll a Python loop."""
    sweeps = shifts.size(0)

    def unfinished(step: Tensor, _: Tensor) -> Tensor:
        return step < sweeps

    def body(step: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        return step + 1, _sweep(pairs, shifts.index_select(0, step[None])[0], strides.index_select(0, step[None])[0])

    result: Tensor = torch.while_loop(unfinished, body, (shifts.new_zeros(()), pairs))[1]
    return result


def _swept(pairs: Tensor, shifts: Tensor, strides: Tensor) -> Tensor:
    if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only a block with this exact test)
        if is_exporting():
            return _as_loop(pairs, shifts.clone(), strides)
    for sweep in range(shifts.size(0)):
        pairs = _sweep(pairs, shifts[sweep], strides[sweep])
    return pairs


@primitive(kernels.matching, differentiable=False)
def matching(points: Tensor, others: Tensor, plan: Tensor) -> Tensor:
    """int64 [B, N]: for each of `points`, a row of `others`, [B, N, 3], and each row once.

    Moving or scaling either cloud does not change the best matching, so each is snapped to a grid of its own.
    """
    plan = placed(plan, points.device).long()
    shifts = plan[:, :3]
    strides = plan[:, 3:] % torch.full([1], (points.size(1) + 1) // 2, dtype=torch.int64, device=points.device) + 1
    pairs = _swept(torch.cat([_side(points), _side(others)], 1), shifts, strides)
    rows, matches = pairs[:, 3].long(), pairs[:, 7].long()
    return matches.scatter(1, rows, matches)
