"""What a call accepts, gives back and refuses."""

import gc
import weakref

import numpy as np
import pytest
import torch

import pointmorph as pm
from tests.clouds import assert_same_points, blobs

PIPELINE = pm.load("pointwolf-modelnet40")
POINTS = blobs(4, 60)


def test_the_same_kind_comes_back():
    want = PIPELINE(POINTS, seed=7)
    assert type(want) is np.ndarray and want.dtype == np.float32
    assert torch.equal(PIPELINE(torch.from_numpy(POINTS), seed=7), torch.from_numpy(want))
    np.testing.assert_array_equal(PIPELINE(POINTS[0], seed=7), want[0])
    cloud = PIPELINE(pm.Cloud(POINTS[0], labels=torch.ones(60, dtype=torch.int16), target=3), seed=7)
    np.testing.assert_array_equal(cloud.points, want[0])
    assert cloud.labels.dtype == torch.int16 and cloud.target == 3 and cloud.normals is None
    np.testing.assert_array_equal(cloud.index, np.arange(60), strict=True)
    assert PIPELINE(POINTS[:0], seed=7).shape == (0, 60, 3)


def test_an_integer_seed_stands_for_seeds():
    want = PIPELINE(POINTS, seed=pm.seeds(7, 4))
    for seed in (7, np.uint8(7), torch.tensor(7), pm.seeds(7, 4).tolist(), torch.from_numpy(pm.seeds(7, 4))):
        np.testing.assert_array_equal(PIPELINE(POINTS, seed=seed), want)
    assert not np.allclose(PIPELINE(POINTS, seed=8), want)


def test_without_a_seed_torchs_generator_decides():
    torch.manual_seed(1)
    first, second = PIPELINE(POINTS), PIPELINE(POINTS)
    torch.manual_seed(1)
    np.testing.assert_array_equal(PIPELINE(POINTS), first)
    assert not np.allclose(first, second)


@pytest.mark.parametrize("mode", ["fused", "unfused"])
def test_memory_layouts_do_not_matter(mode):
    frozen = POINTS.copy()
    frozen.flags.writeable = False
    wide = np.concatenate([POINTS, POINTS], 2)
    layouts = [frozen, wide[..., :3], np.asfortranarray(POINTS), POINTS[::-1].copy()[::-1], POINTS.astype(">f4")]
    layouts += [torch.from_numpy(wide)[..., 3:], torch.from_numpy(POINTS).mT.contiguous().mT]
    for points in layouts:
        if mode == "unfused":
            with pm.unfused():
                got = PIPELINE(points, seed=7)
        else:
            got = PIPELINE(points, seed=7)
        assert_same_points(got, PIPELINE(POINTS, seed=7))


def test_half_precision_is_computed_in_float32_and_rounded_once():
    half = POINTS.astype(np.float16)
    want = PIPELINE(half.astype(np.float32), seed=7).astype(np.float16)
    np.testing.assert_array_equal(PIPELINE(half, seed=7), want, strict=True)
    for dtype in (torch.float16, torch.bfloat16):
        points = torch.from_numpy(POINTS).to(dtype)
        assert torch.equal(PIPELINE(points, seed=7), PIPELINE(points.float(), seed=7).to(dtype))
    with pytest.raises(OverflowError, match="too large"):
        pm.Scale(1e5, 1e5)(half)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.uint8, np.uint16, bool, np.int32])
def test_features_keep_their_type_and_values(dtype):
    features = np.random.default_rng(0).uniform(0, 200, (4, 60, 5)).astype(dtype)
    out = pm.Compose(pm.Outliers(3), pm.Shuffle(p=0.5))(pm.Cloud(POINTS, features=features), seed=1)
    want = np.take_along_axis(features, out.index[..., None], 1) * (out.index[..., None] >= 0)
    np.testing.assert_array_equal(out.features, want, strict=True)


def test_compact_removes_the_repeats():
    pipeline = pm.Compose(pm.Dropout(0.5), pm.Outliers(4), pm.Jitter())
    full, compact = (pipeline(pm.Cloud(POINTS[0]), seed=1, compact=flag) for flag in (False, True))
    np.testing.assert_array_equal(compact.points, np.delete(full.points, np.s_[30:60], 0))
    np.testing.assert_array_equal(pipeline(POINTS[0], seed=1, compact=True), compact.points)
    named = pipeline(pm.Cloud(POINTS[0], index=np.arange(60) // 10), seed=1, compact=True)
    np.testing.assert_array_equal(named.index, np.where(compact.index < 0, -1, compact.index // 10))
    with pytest.raises(ValueError, match="lone cloud"):
        pipeline(POINTS, compact=True)


def test_forward_hooks_see_tensors():
    scale, seen = pm.Scale(), []
    scale.register_forward_hook(lambda module, args, out: seen.append(type(out.points)))
    scale(POINTS)
    assert seen == [torch.Tensor]


def spoiled(value):
    points = POINTS.copy()
    points[2, 5, 1] = value
    return points


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (spoiled(np.nan), ValueError, "y of point 5 of cloud 2 is NaN"),
        (torch.from_numpy(spoiled(np.inf)).requires_grad_(), ValueError, "is infinite"),
        (spoiled(1e30)[2], ValueError, "y of point 5 is 1e\\+30, beyond"),
        (pm.Cloud(POINTS, spoiled(np.nan)), ValueError, "normals must be finite"),
        (POINTS[:, :0], ValueError, "empty cloud"),
        (POINTS.transpose(0, 2, 1), ValueError, "channels-first"),
        (np.zeros((60, 6)), ValueError, "normals or features"),
        (POINTS[0, 0], ValueError, r"\[N, 3\] or \[B, N, 3\]"),
        (POINTS.astype(int), TypeError, "float32"),
        (pm.Cloud(POINTS, features=np.full((4, 60), "a")), TypeError, "features must hold real numbers"),
        (POINTS.tolist(), TypeError, "got list"),
        (pm.Cloud(POINTS, normals=POINTS[:, :59]), ValueError, r"normals has shape \[4, 59, 3\]"),
        (pm.Cloud(POINTS, labels=np.zeros(4, int)), ValueError, r"labels has shape \[4\].*need \[4, 60\]"),
        (pm.Cloud(POINTS, features=np.zeros((4, 2, 60))), ValueError, "features has shape"),
        (pm.Cloud(POINTS, target=np.zeros(3, int)), ValueError, "target has shape"),
    ],
)
def test_bad_input_names_its_cause(data, error, message):
    with pytest.raises(error, match=message):
        PIPELINE(data, seed=1)


@pytest.mark.parametrize("seed", [1.5, True, "7", [1, 2], 2**63, np.full(4, 2**63, np.uint64), torch.ones(4)], ids=repr)
def test_bad_seeds_are_refused(seed):
    with pytest.raises((TypeError, ValueError), match="seed must"):
        PIPELINE(POINTS, seed=seed)


@pytest.mark.parametrize("operator", [pm.Scale(), pm.Translate(p=0), pm.Flip(), pm.Shear()], ids=repr)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_bad_value_is_found_wherever_it_lies_and_the_largest_good_ones_pass(operator, dtype, two_threads):
    points = np.ones((3, 60_003, 3), dtype)
    for place, value in [((0, 0, 0), np.nan), ((1, 30_001, 1), -np.inf), ((2, 60_002, 2), 1.1e18)]:
        bad = points.copy()
        bad[place] = value
        with pytest.raises(ValueError, match=f"of point {place[1]} of cloud {place[0]} is"):
            operator(bad)
    np.testing.assert_array_equal(np.isfinite(operator(points * dtype(9.9e17))), True)


@pytest.mark.parametrize("operator", [pm.Scale(), pm.Shear()], ids=repr)
def test_refused_points_are_not_kept_alive(operator):
    points = spoiled(np.nan)
    with pytest.raises(ValueError, match="NaN"):
        operator(points)
    points = weakref.ref(points)
    gc.collect()
    assert points() is None
