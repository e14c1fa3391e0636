"""Every kernel in Triton's interpreter, which runs it on the CPU, held to the primitive's definition."""

import pytest
import torch

import pointmorph as pm
from pointmorph.engine import primitives, triton_kernels
from pointmorph.engine.primitives.dispatch import using_triton
from pointmorph.engine.triton_kernels import blend, farthest, runtime, sphere
from tests.cases import CASES
from tests.clouds import blobs, grids
from tests.gpu_check.parity import assert_agrees
from tests.kernel_cases import CALLS, Call, blend_call

# NumPy computes the lanes that a mask leaves out, and those of bad clouds.
pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow|All-NaN|divide by zero):RuntimeWarning")


@pytest.fixture
def launches(monkeypatch):
    """The names of the programs that have been launched."""
    names, launch = [], runtime.Kernel.launch

    def counting(kernel, *args):
        names.append(kernel.function.__name__)
        launch(kernel, *args)

    monkeypatch.setattr(runtime.Kernel, "launch", counting)
    return names


def points_of(rows, count):
    return torch.from_numpy(blobs(rows, count))


def choices(points, samples=5):
    start, direction = torch.ones(len(points), 1, dtype=torch.int64), torch.full((len(points), 3), 0.5)
    return [
        Call("farthest_points", (points, start, samples)),
        Call("distances", (points, start, False)),
        Call("heights", (points, direction)),
        Call("neighbours", (points, points[:, :1], 3)),
        Call("within", (points, points[:, :1], 3, 0.4)),
    ]


def test_the_table_has_every_kernel():
    assert {call.name for call in CALLS} == triton_kernels.KERNELS


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_a_kernel_matches_its_definition(call):
    call.check()


@pytest.mark.parametrize("name", CASES)
def test_an_operator_matches_its_definition(name):
    with using_triton(device="cpu"):
        assert_agrees(CASES[name], grids(2), "cpu")


@pytest.mark.parametrize(
    ("pipeline", "most"), [(pm.PointWOLF(), 8), ("pointwolf-modelnet40", 15), ("conventional", 12)]
)
def test_a_call_takes_few_launches(pipeline, most, launches):
    with using_triton(device="cpu"):
        (pm.load(pipeline) if isinstance(pipeline, str) else pipeline)(points_of(1, 1024), torch.tensor(7))
    assert 0 < len(launches) <= most


def test_only_the_kernels_that_are_asked_for_run_and_never_under_a_gradient(launches):
    points, scale = points_of(1, 9), pm.Scale()
    with using_triton("scale_shift", device="cpu"):
        scale(points, 0)
        with pm.unfused():
            scale(points, 0)
        assert scale(points.requires_grad_(), 0).requires_grad
    assert launches == ["_scale_shift"]


@pytest.mark.parametrize("count", [50, 4200])
def test_reductions_and_launches_may_be_divided(count, monkeypatch):
    """Small limits take the paths that otherwise need half a million points, or a billion programs."""
    monkeypatch.setattr(runtime, "MOST_PARTS", 2)
    monkeypatch.setattr(runtime, "MOST_PROGRAMS", 2)
    monkeypatch.setattr(farthest, "MOST_HELD", 0)
    monkeypatch.setattr(farthest, "MOST_BUCKETS", 4)
    points, seeds = points_of(3 if count < 100 else 1, count), torch.arange(3)
    calls = [blend_call(points), Call("unit_sphere", (points,), 1e-13), Call("bits", (seeds, count, 0))]
    for call in calls + choices(points):
        call.check()


def test_buckets_run_out_of_points_in_the_definitions_order(monkeypatch):
    monkeypatch.setattr(farthest, "MOST_HELD", 0)
    monkeypatch.setattr(farthest, "TILE", 4)
    choices(points_of(1, 21).round(), 25)[0].check()


def test_a_step_in_a_large_cloud_skips_the_buckets_that_it_cannot_reach(monkeypatch):
    visits, visit = [], farthest._visit
    monkeypatch.setattr(farthest, "_visit", lambda *args: visits.append(1) or visit(*args))
    choices(points_of(1, 16 * 1024) * torch.tensor([1, 0, 0]), 21)[0].check()
    assert 20 <= len(visits) < 20 * 16 / 3


@pytest.mark.parametrize("most_held", [8192, 0])
def test_a_bad_cloud_spoils_its_own_row_alone_and_its_choices_stay_in_range(most_held, monkeypatch):
    monkeypatch.setattr(farthest, "MOST_HELD", most_held)
    good, bad = points_of(3, 40), points_of(3, 40)
    bad[0, 7], bad[2] = torch.nan, torch.inf
    for clean, spoiled in zip([blend_call(good), *choices(good)], [blend_call(bad), *choices(bad)], strict=True):
        got = spoiled.fused()[0]
        assert torch.equal(got[1], clean.fused()[0][1])
        if got.dtype == torch.int64:
            assert 0 <= got.min() <= got.max() < 40


def test_parameters_that_do_not_fit_are_refused_not_read_past():
    operator, cloud = pm.PointWOLF(), pm.Cloud(points_of(2, 20))
    params = operator.sample(cloud, torch.arange(2))
    with using_triton(device="cpu"):
        with pytest.raises(ValueError, match="do not fit"):
            operator.transform(pm.Cloud(points_of(3, 20)), params)
        points = operator.transform(
            cloud, params._replace(anchors=params.anchors + torch.tensor([[2**40], [0]]))
        ).points
    assert points[0].isnan().all() and points[1].isfinite().all()


FAR_JOBS = {
    "scale_shift": lambda points: primitives.scale_shift(points, torch.full((1, 3), 2.0), None),
    "linear": lambda points: primitives.linear(points, torch.arange(9.0).view(1, 3, 3)),
    "unit_sphere": lambda points: primitives.unit_sphere(points)[0],
    "blend": lambda points: primitives.blend(points, None, *blend_call(points[-1:], 1).args[2:])[0],
    "farthest_points": lambda points: primitives.farthest_points(points, torch.tensor([[3]]), 4),
    "heights": lambda points: primitives.heights(points, torch.ones(1, 3)),
    "bits": lambda points: primitives.bits(torch.full([len(points)], 5), 3072, 0)[:, 2048:],
}


@pytest.mark.parametrize("name", FAR_JOBS)
def test_offsets_pass_two_to_the_31(name, monkeypatch):
    """Only the last program of each launch runs, so the rest of these 8 GiB tensors is never touched."""
    try:
        points = torch.empty(2**31 // 3072 + 2, 1024, 3)
    except RuntimeError:
        pytest.skip("this system does not lend out memory that it lacks")
    points[-1] = points_of(1, 1024)
    launch = runtime.Kernel.launch

    def last_only(kernel, programs, args, warps):
        launch(kernel, 1, (programs - 1, *args[1:]), warps)

    with using_triton(device="cpu"):
        want = FAR_JOBS[name](points[-1:].clone())
        monkeypatch.setattr(runtime.Kernel, "launch", last_only)
        assert torch.equal(FAR_JOBS[name](points)[-1:], want)


@pytest.mark.parametrize("name", ["unit_sphere", "blend", "distances"])
def test_offsets_within_one_cloud_pass_two_to_the_31(name, monkeypatch):
    """Only its last tile is touched. The cloud's sphere and box are taken to be that tile's."""
    tile, tiles = points_of(1, 1024), 2**31 // 3072 + 2
    try:
        points = torch.empty(1, tiles * 1024, 3)
    except RuntimeError:
        pytest.skip("this system does not lend out memory that it lacks")
    points[:, -1024:] = tile
    parameters, launch = blend_call(tile, 1).args[3:6], runtime.Kernel.launch
    job = {
        "unit_sphere": lambda points, _: primitives.unit_sphere(points)[0],
        "blend": lambda points, last: primitives.blend(points, None, last, *parameters, False, False)[0],
        "distances": lambda points, last: primitives.distances(points, last, False),
    }[name]

    def last_only(kernel, programs, args, warps):
        if kernel.function.__name__ == "_box_parts":
            args[2][:] = torch.cat([tile.amin(1), tile.amax(1)], 1)
        else:
            launch(kernel, 1, (programs - 1, *args[1:]), warps)

    spheres = {dtype: sphere.measure(tile, dtype) for dtype in (torch.float32, torch.float64)}
    with using_triton(device="cpu"):
        want = job(tile, torch.tensor([[1023]]))
        monkeypatch.setattr(runtime.Kernel, "launch", last_only)
        for module in (blend, sphere):
            monkeypatch.setattr(module, "measure", lambda _, dtype: spheres[dtype])
        assert torch.equal(job(points, torch.tensor([[tiles * 1024 - 1]]))[:, -1024:], want)


def test_a_cloud_whose_indices_would_wrap_round_is_refused():
    with using_triton(device="cpu"), pytest.raises(ValueError, match="N from 1 to"):
        primitives.linear(torch.zeros(1, 1, 3).expand(1, 2**31 - 1, 3), torch.eye(3)[None])
