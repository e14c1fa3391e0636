"""The generator: exact against Python's integers, and statistically sound along every axis that users vary."""

import numpy as np
import pytest
import torch
from scipy import stats

import pointmorph as pm
from pointmorph import primitives
from pointmorph.engine.constants import KEY_0, KEY_1, KEY_2
from pointmorph.engine.kernels import draws

EDGE_SEEDS = [0, 1, -1, 7, 2**31 - 1, 2**53, 2**63 - 1, -(2**63)]
ALPHA = 1e-5  # the seeds are fixed, so a test cannot flake; this allows for how many p-values are looked at


def reference_word(seed, stream, counter):
    k0 = (seed * 663608943 + 152033345) % 1073741789
    k1 = (seed * 786033571 + 771209591) % 1073741783 + stream * 444758509 % 1073741783
    k2 = (seed * 693372379 + 253476047) % 1073741741
    y = k0 + counter * 663608943 % 2**30
    a = (y * y + k1) % (2**31 - 1)
    return (((a * (a + k2) + y) % 2**31) ** 2 + a) % (2**31 - 1)


def test_words_match_unbounded_integer_arithmetic():
    want = [[reference_word(seed, 3, counter) for counter in range(100)] for seed in EDGE_SEEDS]
    assert primitives.bits(torch.tensor(EDGE_SEEDS), 100, 3).tolist() == want
    with pm.unfused():
        assert primitives.bits(torch.tensor(EDGE_SEEDS), 100, 3).tolist() == want


def test_the_kernel_is_exact_at_the_largest_counter():
    words, start = np.empty(4096, np.int32), 2**30 - 4096
    for seed in EDGE_SEEDS:
        draws.fill_bits(draws.keys_of(seed, 0), start, words)
        assert words.tolist() == [reference_word(seed, 0, start + i) for i in range(4096)]


@pytest.mark.parametrize("suffix", ["pt", "pt2", "onnx"])
def test_uniform_draws_agree_bit_for_bit_in_graphs(suffix, tmp_path):
    shift, points = pm.Translate([(0.1, 0.7), (-3, 1), (0, 1)]), np.zeros((5000, 1, 3))
    graph = pm.load_graph(pm.export_graph(shift, tmp_path / f"g.{suffix}", dtype="float64"))
    np.testing.assert_array_equal(graph(points, seed=5), shift(points, seed=5))


def along(axis, count=2**19):
    """Uniform values that are neighbours along one axis of (seed, stream, index)."""
    steps = np.arange(count)
    if axis == "index":
        return primitives.uniform(np.array([0]), count, 0)[0]
    if axis == "stream":
        return np.array([primitives.uniform(np.array([1]), 1, stream)[0, 0] for stream in range(count // 8)])
    seeds = {
        "seed": steps,
        "seed through zero": steps - count // 2,
        "seed's high bits": steps << 40,
        "seed by a modulus": steps * 1073741789,
        "position in a pipeline": primitives.split(np.array([7]), count)[:, 0],
        "seed of a step": primitives.split(steps, 2)[1],
        "row of a batch": pm.seeds(7, count),
    }[axis]
    return primitives.uniform(np.ascontiguousarray(seeds), 1, 0)[:, 0]


AXES = ["index", "stream", "seed", "seed through zero", "seed's high bits", "seed by a modulus"]
AXES += ["position in a pipeline", "seed of a step", "row of a batch"]


def battery(values):
    """p-values of tests that the usual weak hashes fail."""
    words = (values * 2**31).astype(np.int64)

    def cells(columns, bins):
        cell = np.ravel_multi_index((np.array(columns) * bins).astype(int), [bins] * len(columns))
        return stats.chisquare(np.bincount(cell, minlength=bins ** len(columns))).pvalue

    results = {"uniform": stats.kstest(values, "uniform").pvalue, "low bits": cells([words % 1024 / 1024], 1024)}
    for size, bins in [(2, 64), (3, 12), (4, 6), (8, 2)]:
        results[f"{size}-tuples"] = cells(values[: len(values) // size * size].reshape(-1, size).T, bins)
    for order in range(1, 13):  # a polynomial's differences become constant
        for modulus in (2**31 - 1, 2**31):
            results[f"difference {order} mod {modulus}"] = cells([np.diff(words, order) % modulus / modulus], 512)
    power = np.abs(np.fft.rfft(values - 0.5)[1:-1]) ** 2 * 12 / len(values)
    results["spectrum"] = min(1, len(power) * np.exp(-power.max()))
    repeats, expected = len(words) - len(np.unique(words)), len(words) ** 2 / 2**32
    results["repeats"] = min(stats.poisson.cdf(repeats, expected), stats.poisson.sf(repeats - 1, expected))
    return results


@pytest.mark.parametrize("axis", AXES)
def test_neighbours_are_independent_and_uniform(axis):
    assert {name: p for name, p in battery(along(axis)).items() if p < ALPHA} == {}


@pytest.mark.parametrize("key", [KEY_0, KEY_1, KEY_2])
def test_a_seed_that_zeroes_a_key_is_as_good_as_any(key):
    modulus, multiplier, offset = key
    seed = -offset * pow(multiplier, -1, modulus) % modulus
    assert min(battery(primitives.uniform(np.array([seed]), 2**15, 0)[0]).values()) > ALPHA


def test_the_battery_rejects_a_polynomial_hash():
    values = ((np.arange(2**19) * 48271 + 12345) % (2**31 - 1)) ** 2 % (2**31 - 1) / 2**31
    assert min(battery(values).values()) < ALPHA


def test_each_bit_of_the_seed_flips_each_bit_of_the_word_half_the_time():
    seeds = np.arange(20_000)
    words = primitives.bits(seeds, 1, 0)
    for bit in range(64):
        flips = (words ^ primitives.bits(seeds ^ np.int64(1) << bit, 1, 0)) >> np.arange(31) & 1
        assert np.abs(flips.mean(0) - 0.5).max() < 5 * 0.5 / np.sqrt(len(seeds))


def test_whole_rows_of_neighbouring_seeds_and_streams_are_uncorrelated():
    rows = np.concatenate([primitives.uniform(np.arange(-32, 32), 8192, stream) for stream in range(-2, 4)])
    scores = np.corrcoef(rows)[np.triu_indices(len(rows), 1)] * np.sqrt(8192)
    assert stats.kstest(scores, "norm").pvalue > ALPHA
    assert np.abs(scores).max() < 5.5


@pytest.mark.parametrize("double", [False, True])
def test_normal_draws(double):
    values = primitives.normal(np.arange(4), 2**18, np.array([2.0, 1e30]), 0, double) / 2
    assert stats.kstest(values.ravel(), "norm").pvalue > ALPHA
    assert stats.binomtest(int((np.abs(values) > 4).sum()), values.size, 2 * stats.norm.sf(4)).pvalue > ALPHA
    twins = stats.norm.cdf(values.reshape(4, 2, -1).transpose(1, 0, 2).reshape(2, -1))  # made from the same word
    assert stats.chisquare(np.histogram2d(*twins, bins=64, range=[(0, 1)] * 2)[0].ravel()).pvalue > ALPHA


def test_every_permutation_is_equally_likely():
    _, counts = np.unique(primitives.permutation(np.arange(60_000), 5, 5, 0), axis=0, return_counts=True)
    assert len(counts) == 120
    assert stats.chisquare(counts).pvalue > ALPHA


def test_choice_follows_its_weights():
    table = primitives.choice_table([1, 0, 3, 6], [[0], [1], [2], [3]])
    counts = np.bincount(primitives.choice(np.arange(1000), table, 50, 0).astype(int).ravel())
    assert counts[1] == 0
    assert stats.chisquare(counts[[0, 2, 3]], [5000, 15_000, 30_000]).pvalue > ALPHA


def test_seeds_are_splitmix64_plus_the_row():
    first = 6457827717110365317  # SplitMix64's published first output for the seed 1234567
    assert pm.seeds(1234567, 3).tolist() == [first // 4, first // 4 + 1, first // 4 + 2]
    np.testing.assert_array_equal(pm.seeds(7, 100)[40:], pm.seeds(7, 60, start=40))
    assert len(np.unique([pm.seeds(seed, 1000) for seed in range(-50, 50)])) == 100_000
