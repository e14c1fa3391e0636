"""Kernels on the sizes and settings that the parity table does not reach."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pointmorph as pm
from pointmorph import primitives
from tests.cases import CASES
from tests.clouds import assert_same_points, blobs, unit_vectors, with_fields


def greedy(points, start, count):
    """Farthest-point sampling on whole numbers, written plainly."""
    chosen, nearest = [start], np.full(len(points), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, ((points - points[chosen[-1]]) ** 2).sum(1))
        nearest[chosen] = -1
        chosen.append(int(nearest.argmax()))
    return chosen


@pytest.mark.parametrize(("size", "count"), [(300, 300), (5000, 150), (5000, 5000), (30_000, 700)])
@pytest.mark.parametrize("side", [1, 16, 2**14])
def test_farthest_points_are_exact_with_ties_to_the_lowest_index(size, count, side):
    points = np.random.default_rng(size).integers(0, side + 1, (size, 3)).astype(np.float32)
    points[0], points[1] = 0, side  # the grid then holds these points exactly
    got = primitives.farthest_points(points[None], np.array([[5]]), count)
    assert got[0].tolist() == greedy(points.astype(np.int64), 5, count)


@given(
    st.integers(1, 700), st.integers(1, 900), st.integers(-(2**63), 2**63 - 1), st.floats(0, 1), st.integers(1, 2**31)
)
def test_choices_match_their_definitions_at_any_size(size, count, seed, share, spread):
    seeds = torch.tensor([seed])
    scores = torch.from_numpy(np.random.default_rng(size).integers(-spread, spread, (1, size), np.int32))

    def choose():
        thinned = primitives.thin(scores, torch.tensor([[share]], dtype=torch.float64), seeds, 1)
        return primitives.permutation(seeds, size, count, 0).tolist(), thinned.tolist()

    fused = choose()
    with pm.unfused():
        assert fused == choose()


@pytest.mark.parametrize("kind", ["uniform", "skewed", "two values", "equal", "extreme"])
@pytest.mark.parametrize("size", [1, 7, 64, 3001])
def test_the_lowest_scores_are_marked_however_they_are_spread(kind, size):
    rng = np.random.default_rng(size)
    scores = {
        "uniform": rng.integers(-(2**31), 2**31, size),
        "skewed": 2 ** rng.uniform(0, 30, size) - 1,
        "two values": 2**30 * rng.integers(0, 2, size),
        "equal": np.full(size, 5),
        "extreme": rng.choice([-(2**31), 1 - 2**31, 2**31 - 2, 2**31 - 1], size),
    }[kind].astype(np.int32)
    counts = np.array([-1, 0, 1, size // 3, size - 1, size, size + 1])
    ranks = scores.argsort(kind="stable").argsort()
    np.testing.assert_array_equal(primitives.mark_lowest(np.tile(scores, (7, 1)), counts), ranks < counts[:, None])


@pytest.mark.parametrize(("size", "count"), [(257, 300), (700, 20), (4500, 33)])
@pytest.mark.parametrize("side", [0, 4, 2**14])
def test_the_tree_finds_the_neighbours_that_the_definition_does(size, count, side):
    rng = np.random.default_rng(size)
    points, queries = (torch.from_numpy(rng.integers(0, side + 1, (2, n, 3)).astype(np.float32)) for n in (size, 70))

    def search():
        groups = [primitives.within(points, queries, count, share * side) for share in (0.0, 0.05, 0.3, 9.0)]
        return torch.stack([primitives.neighbours(points, queries, count), *groups])

    fused = search()
    with pm.unfused():
        assert torch.equal(fused, search())


@pytest.mark.parametrize("kind", [pm.GaussianAugmentor, pm.UniformAugmentor, pm.NeuralAugmentor])
def test_an_augmentor_on_arrays_follows_its_weights_and_keeps_their_gradient_on_tensors(kind):
    augmentor, points = kind(spread=1), blobs(3, 50)
    assert augmentor.takes_arrays(differentiable=False) and not augmentor.takes_arrays()
    for change in (lambda weight: weight.data.add_(0.25), lambda weight: setattr(weight, "data", weight.data / 2)):
        before = augmentor(points, seed=1)
        change(list(augmentor.parameters())[-1])
        learning = augmentor(torch.from_numpy(points), seed=1)
        assert learning.requires_grad and not np.allclose(before, learning.detach().numpy())
        assert_same_points(augmentor(points, seed=1), learning.detach())


@pytest.mark.parametrize("name", CASES)
def test_float64_kernels_keep_their_precision_across_tiles(name):
    inputs = with_fields(blobs(3, 1301, dtype=np.float64))
    seeds, cloud = inputs.pop("seed"), pm.Cloud(**inputs)
    got = CASES[name](cloud, seeds)
    with pm.unfused():
        want = CASES[name](cloud, seeds)
    assert_same_points(got.points, want.points, 1e-11)
    np.testing.assert_allclose(got.normals, want.normals, atol=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_the_thread_count_changes_no_bit(name, two_threads):
    points = blobs(101, 4100)
    cloud = pm.Cloud(points, unit_vectors(points.shape).astype(np.float32))
    parallel = CASES[name](cloud, seed=1)
    torch.set_num_threads(1)
    for got, want in zip(parallel, CASES[name](cloud, seed=1), strict=True):
        np.testing.assert_array_equal(got, want)


def test_parameters_that_do_not_fit_are_refused_not_read_past():
    operator, cloud = pm.PointWOLF(), pm.Cloud(torch.rand(4, 20, 3))
    params = operator.sample(cloud, torch.arange(4))
    with pytest.raises(ValueError, match="do not fit"):
        operator.transform(pm.Cloud(torch.rand(5, 20, 3)), params)
    with pytest.raises(IndexError, match="out of range"):
        operator.transform(cloud, params._replace(anchors=params.anchors + 20))
    with pytest.raises(IndexError, match="out of range"):
        pm.gathered(cloud, torch.full((4, 1), -1))


def test_an_error_on_another_thread_reaches_the_caller(two_threads):
    rows = np.zeros((64, 4096), np.int64)
    rows[0, 0] = -1
    with pytest.raises(IndexError, match="out of range"):
        primitives.take(blobs(64, 4096), rows)


def run_python(code):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], check=True, text=True, capture_output=True, timeout=300
    ).stdout


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_kernels_run_on_threads_in_dataloader_workers(start):
    assert "same" in run_python(f"""
        import functools, torch, pointmorph as pm
        torch.set_num_threads(2)
        clouds, augment = torch.rand(1, 64, 2048, 3), functools.partial(pm.load("pointwolf-modelnet40"), seed=1)
        want = augment(clouds[0])  # starts the parent's threads
        init = (lambda _: torch.set_num_threads(2)) if {start!r} == "fork" else None
        (got,) = torch.utils.data.DataLoader(
            clouds.numpy(), batch_size=None, collate_fn=augment, num_workers=1, worker_init_fn=init,
            multiprocessing_context={start!r},
        )
        print("same" if (got == want.numpy()).all() else "different")
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("operator", ["PointWOLF(anchors=256)", "load('pointwolf-modelnet40')", "load('conventional')"])
def test_peak_memory_is_within_four_times_the_input(operator):
    ratio = run_python(f"""
        import re, numpy as np, pointmorph as pm
        from pathlib import Path
        def kilobytes(key): return int(re.search(key + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])
        augment, points = pm.{operator}, np.random.default_rng(0).random((3_000_000, 3), np.float32)
        augment(points[:5000])
        Path("/proc/self/clear_refs").write_text("5")
        before = kilobytes("VmRSS")
        augment(points)
        print((kilobytes("VmHWM") - before) * 1024 / points.nbytes)
    """)
    assert 0.9 < float(ratio) < 4


@pytest.mark.slow
def test_no_kernel_indexes_out_of_bounds(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.chdir(Path(__file__).parents[2])
    assert "done" in run_python("""
        import pointmorph as pm
        from tests.cases import CASES
        from tests.clouds import blobs
        for count in (1, 2, 15, 17, 257, 4001):
            for points in (blobs(2, count), 0 * blobs(2, count)):
                for operator in CASES.values():
                    operator(pm.Cloud(points, points, points), seed=count)
                pm.primitives.neighbours(points, points[:, :70], 20)
                pm.primitives.within(points, points[:, :9], 20, 0.1)
        print("done")
    """)


@pytest.mark.parametrize("radius", [1e-3, 0.2, 1, 10, 3000])
def test_waves_keep_their_phase_at_any_number_of_wavelengths(radius):
    points = blobs(4, 700) * np.float32(radius)
    cloud = pm.Cloud(points, unit_vectors(points.shape).astype(np.float32))
    got = pm.Elastic(0.02)(cloud, seed=1)
    with pm.unfused():
        want = pm.Elastic(0.02)(cloud, seed=1)
    assert_same_points(got.points, want.points, 1e-6)
    np.testing.assert_allclose(got.normals, want.normals, atol=2e-5)
