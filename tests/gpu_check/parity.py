"""The tables of kernels and of operators on a GPU, held to the tensor definitions on the CPU."""

import copy
from functools import partial

import numpy as np
import torch

import pointmorph as pm
from pointmorph.engine import triton_kernels
from tests.cases import CASES
from tests.clouds import assert_same_points, blobs, grids, tie_prone, with_fields
from tests.kernel_cases import CALLS


def _cloud_and_seeds(points, device):
    inputs = {name: torch.from_numpy(array).to(device) for name, array in with_fields(points).items()}
    seeds = inputs.pop("seed")
    return pm.Cloud(**inputs), seeds


def assert_agrees(operator, points, device):
    """`operator` on `device`, with whatever kernels are switched on, against its definition on the CPU."""
    with torch.no_grad():
        got = copy.deepcopy(operator).to(device)(*_cloud_and_seeds(points, device))
        with pm.unfused():
            want = operator(*_cloud_and_seeds(points, "cpu"))
    got = pm.Cloud._make(field.cpu() for field in got)
    for name in ("index", "labels", "features"):
        torch.testing.assert_close(getattr(got, name), getattr(want, name), rtol=0, atol=0)
    torch.testing.assert_close(got.target, want.target)
    assert got.points.dtype == want.points.dtype
    assert_same_points(got.points, want.points, 1e-5 if points.itemsize == 4 else 1e-11)
    # Where a warp folds, the Jacobian is singular and its normal has no stable direction.
    assert (~((got.normals - want.normals).abs() < 1e-3)).float().mean() < 1e-4, "the normals differ"


def _assert_identical(got, want, fault):
    assert all(torch.equal(a, b) for a, b in zip(got, want, strict=True)), fault


def _agrees(setting, operator, batches):
    for points in batches:
        assert_agrees(operator, points, setting.device)


@torch.no_grad()
def _replays(setting, operator):
    """An operator with no weights stays on the host, as if its user had forgotten to move it."""
    operator = copy.deepcopy(operator).to(setting.device) if list(operator.parameters()) else operator
    cloud, seeds = _cloud_and_seeds(blobs(setting.sized(8, 2), setting.sized(216, 20)), setting.device)
    for seed in (seeds, seeds[0]):
        replay = setting.captured(partial(operator, cloud, seed))
        seeds.add_(1), cloud.points.mul_(0.9)
        number = seed.cpu().numpy() if seed.ndim else int(seed)
        with setting.never_waiting():
            got, want = replay(), operator(cloud, number)
        _assert_identical(got, want, "a replay differs from a call")

    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast(torch.device(setting.device).type, torch.bfloat16):
            _assert_identical(operator(cloud, number), want, "TF32 or autocast changed the result")
    finally:
        torch.set_float32_matmul_precision("highest")


def _bad_clouds_spoil_only_themselves(setting, operator):
    setting.need_gpu()  # on the CPU they are refused
    operator, (cloud, seeds) = (
        copy.deepcopy(operator).to(setting.device),
        _cloud_and_seeds(blobs(5, 64), setting.device),
    )
    with torch.no_grad():
        clean = operator(cloud, seeds)
        cloud.points[1, 7], cloud.points[3] = torch.nan, torch.inf
        spoiled = operator(cloud, seeds)
    _assert_identical([field[::2] for field in spoiled], [field[::2] for field in clean], "a good cloud changed")


def _host_seeds_are_refused(setting):
    setting.need_gpu()
    points = torch.rand(4, 64, 3, device=setting.device)
    for seed in (7, np.arange(4), torch.arange(4)):
        try:
            setting.captured(lambda seed=seed: pm.Scale()(points + 0, seed))
        except RuntimeError as error:
            assert "the seed is on the host" in str(error), error
        else:
            raise AssertionError(f"the seed {seed} was captured")


def _no_seed_draws_anew(setting):
    replay = setting.captured(partial(pm.Scale(), torch.rand(4, 64, 3, device=setting.device)))
    assert not torch.equal(replay().clone(), replay()), "two replays drew the same"


def _compiles(setting):
    pipeline = pm.load("pointwolf-modelnet40").to(setting.device)
    points = torch.from_numpy(blobs(2, setting.sized(1024, 20))).to(setting.device)
    compiled = torch.compile(lambda *args: pipeline(*args), fullgraph=True, backend=setting.sized("inductor", "eager"))
    assert_same_points(compiled(points, torch.tensor(7, device=setting.device)).cpu(), pipeline(points, 7).cpu())


def _within(block, check, *args):
    def run():
        with block():
            return check(*args)

    return run


def _operators(setting, block):
    batches = [grids(2, 20)]
    if not setting.rehearsing:
        odd = [blobs(2, 1), np.full((2, 50, 3), 0.3, np.float32), blobs(2, 50) * 1e6, blobs(3, 1301, dtype=np.float64)]
        batches = [tie_prone(200), *odd]
    for name in setting.sized(CASES, ["pointwolf"]):
        yield f"{name} agrees with the CPU", _within(block, _agrees, setting, CASES[name], batches)
        yield f"{name} replays and never waits", _within(block, _replays, setting, CASES[name])
        if not any(getattr(module, "mixes", False) for module in CASES[name].modules()):
            yield f"{name} isolates bad clouds", _within(block, _bad_clouds_spoil_only_themselves, setting, CASES[name])
    yield "a host seed is refused in a capture", _within(block, _host_seeds_are_refused, setting)
    yield "each replay with no seed draws anew", _within(block, _no_seed_draws_anew, setting)


def definitions(setting):
    return _operators(setting, pm.unfused)


def fused(setting):
    return _operators(setting, setting.triton)


def compiler(setting):
    yield "torch.compile takes a preset whole", partial(_compiles, setting)


def kernels(setting):
    def check(name):
        calls = [call for call in CALLS if call.name == name][: setting.sized(None, 1)]
        for call in calls:
            try:
                call.check(setting.device)
            except AssertionError as error:
                raise AssertionError(f"{call}: {error}") from error
        return f"{len(calls)} calls"

    for name in setting.sized(sorted(triton_kernels.KERNELS), ["between", "unit_sphere"]):
        yield name, _within(setting.triton, check, name)
