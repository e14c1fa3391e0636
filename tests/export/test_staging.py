"""The lending of pinned memory, here from an ordinary block."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from pointmorph.export.staging import Staging


@pytest.fixture
def block():
    return np.zeros(4096, np.uint8)


@pytest.fixture
def staging(block):
    return Staging(lambda _: block)


def test_memory_is_lent_again_and_again(staging, block):
    for count in range(1, 1024, 37):
        array = staging.copy(np.arange(count, dtype=np.float32)[::-1])
        assert array.ctypes.data == block.ctypes.data and array.tolist() == list(range(count))[::-1]
        del array


@pytest.mark.parametrize(
    "view",
    [lambda array: array[1:][:1].T, lambda array: array[1].data.cast("B"), lambda array: torch.from_numpy(array)[1]],
    ids=["slice", "memoryview", "tensor"],
)
def test_nothing_is_lent_while_a_view_of_it_lives(staging, block, view):
    kept = view(staging.empty((4, 256), np.float32))
    assert not np.shares_memory(staging.empty((1,), np.uint8), block)
    del kept
    assert np.shares_memory(staging.empty((4096,), np.uint8), block)


def test_a_gap_is_filled_only_by_what_fits_it(staging, block):
    first, second, third = (staging.empty((size,), np.uint8) for size in (1, 1000, 2816))
    assert [array.ctypes.data - block.ctypes.data for array in (first, second, third)] == [0, 256, 1280]
    del second
    assert not np.shares_memory(staging.empty((1025,), np.uint8), block)
    assert staging.empty((1024,), np.uint8).ctypes.data == block.ctypes.data + 256


def test_threads_never_share_a_loan(staging):
    def borrow(number):
        held = [staging.copy(np.full(1 + (number * step) % 100, number)) for step in range(4)]
        return all((array == number).all() for array in held), held[number % 4] if number % 50 == 0 else None

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(borrow, range(1000)))
    assert all(intact and (kept is None or (kept == number).all()) for number, (intact, kept) in enumerate(results))


def test_ordinary_memory_serves_if_none_can_be_pinned():
    def pin(size):
        raise RuntimeError("CUDA error: out of memory")

    assert Staging(pin).copy(np.arange(3)).tolist() == [0, 1, 2]
    with pytest.raises(ZeroDivisionError):
        Staging(lambda size: size // 0)
