"""Splits that stay on a device. Without a GPU, the CPU is told that it has room for a copy."""

import weakref

import numpy as np
import pytest
import torch

from pointmorph.training.data import residency
from pointmorph.training.data.dataset import Split
from pointmorph.training.data.task import as_cloud
from tests.clouds import blobs

GPU = pytest.param("cuda:0", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


@pytest.fixture(params=["cpu", GPU])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(residency, "_free_bytes", lambda _: 2**20)
    return torch.device(request.param)


def make_split():
    return Split(blobs(9, 5), np.arange(9), np.arange(45).reshape(9, 5))


def is_resident(split, device):
    """A copy does not follow a change on the host."""
    first = as_cloud(split, slice(1), device).target.item()
    split.target[0] += 1
    return as_cloud(split, slice(1), device).target.item() == first


@pytest.mark.parametrize("rows", [np.array([8, 0, 0, -2]), slice(6, 12)], ids=["numbers", "slice"])
def test_a_resident_split_gives_the_hosts_rows(device, rows):
    split = make_split()
    as_cloud(split, rows, device).points.zero_()  # as a careless model might
    cloud = as_cloud(split, rows, device)
    for tensor, array in [(cloud.points, split.points), (cloud.labels, split.parts), (cloud.target, split.target)]:
        assert tensor.device == device
        np.testing.assert_array_equal(tensor.cpu().numpy(), array[rows], strict=True)
    assert is_resident(split, device)
    with pytest.raises(IndexError):
        as_cloud(split, np.array([9]), device)


def test_a_split_that_would_crowd_the_model_stays_on_the_host(device, monkeypatch):
    split = make_split()
    monkeypatch.setattr(residency, "_free_bytes", lambda _: 2 * split.points.nbytes + 2 * split.parts.nbytes)
    assert not is_resident(split, device)


def test_a_split_stays_on_the_host_if_memory_runs_out(device, monkeypatch):
    def exhausted(*args, **kwargs):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch, "tensor", exhausted)
    assert not is_resident(make_split(), device)


def test_a_copy_goes_with_its_split(device):
    split = make_split()
    copy = weakref.ref(residency._resident(split, device)[0])
    assert copy() is not None
    del split
    assert copy() is None


def test_the_cpu_makes_no_copy():
    assert not is_resident(make_split(), torch.device("cpu"))
