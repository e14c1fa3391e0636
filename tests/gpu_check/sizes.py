"""The Triton kernels on clouds of a million points, and on inputs of more than 2**31 numbers."""

from functools import partial

import torch

import pointmorph as pm
from pointmorph.engine import primitives
from tests.clouds import assert_same_points, blobs
from tests.kernel_cases import Call, blend_call

from .checks import Skipped
from .parity import assert_agrees

_COPIES = 5.5  # of the input, that a pipeline may hold at once

_MAPS = {
    "pointwolf-modelnet40": pm.load("pointwolf-modelnet40"),
    "conventional": pm.load("conventional"),
}
_CHOICES = {
    "distances": lambda points, seeds: primitives.distances(points, primitives.integers(seeds, 2, 9, 0), False),
    "heights": lambda points, seeds: primitives.heights(points, primitives.directions(seeds, 1, 0)[:, 0]),
    "neighbours": lambda points, _: primitives.neighbours(points, points[:, :2], 8),
    "within": lambda points, _: primitives.within(points, points[:, :2], 8, 0.2),
    "normals": lambda points, seeds: primitives.linear_normals(points, primitives.uniform(seeds, 9, 0).view(-1, 3, 3)),
}


def _large(setting, operator):
    with setting.triton():
        assert_agrees(operator, blobs(setting.sized(2, 1), setting.sized(1_000_003, 20)), setting.device)


def _need_room(setting, input_bytes):
    if not setting.rehearsing:
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info(setting.device)[0] < (needed := _COPIES * input_bytes):
            raise Skipped(f"it needs {needed / 2**30:.0f} GiB of free GPU memory")


def _huge(setting, job, count):
    """The last cloud lies wholly past the mark. Alone, it gives the same bits."""
    rows = setting.sized(2**31 // (3 * count) + 2, 2)
    _need_room(setting, rows * count * 12)
    points, seeds = torch.rand(rows, count, 3, device=setting.device), torch.arange(rows, device=setting.device)
    with setting.triton():
        got = job(points, seeds)[-1:].clone()
        assert torch.equal(got, job(points[-1:], seeds[-1:])), "the last cloud differs from itself alone"
    with pm.unfused():
        want = job(points[-1:].cpu(), seeds[-1:].cpu())
    if want.is_floating_point():
        assert_same_points(got.cpu(), want)
    else:
        assert torch.equal(got.cpu(), want), "the last cloud differs from the definition"
    return f"{points.numel():,} numbers"


def _one_huge_cloud(setting, call):
    """Copies of a small cloud have its sphere and its box, so the last copy gives its result."""
    small, copies = call.args[0], setting.sized(2**31 // call.args[0].numel() + 2, 2)
    _need_room(setting, copies * small.nbytes)
    with setting.triton():
        repeated = call._replace(args=(small.to(setting.device).repeat(1, copies, 1), *call.args[1:]))
        got = repeated.fused(setting.device)[0][:, -small.size(1) :].cpu()
    torch.testing.assert_close(got, call.defined()[0], rtol=0, atol=call.tolerance)
    return f"{copies * small.size(1):,} points"


def sizes(setting):
    jobs = setting.sized(_MAPS | _CHOICES, {"conventional": _MAPS["conventional"]} | _CHOICES)
    for name, operator in {"PointWOLF": pm.PointWOLF(), "FPS": pm.FarthestPointSample(setting.sized(256, 4))}.items():
        yield f"{name} on large clouds", partial(_large, setting, operator)
    for count in setting.sized([1024, 100_000], [20]):
        for name, job in jobs.items():
            yield f"{name} on very many clouds of {count:,}", partial(_huge, setting, job, count)
    small = torch.from_numpy(blobs(1, setting.sized(1024, 20)))
    measured = Call("unit_sphere", (small,), 1e-6), Call("distances", (small, torch.tensor([[7]]), False))
    for call in (blend_call(small), *measured):
        yield f"{call.name} on one huge cloud", partial(_one_huge_cloud, setting, call)
