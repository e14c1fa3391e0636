"""What a call on a GPU must not do, shown on the meta device, whose tensors have no values to read back."""

import copy

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import pointmorph as pm
from pointmorph.engine import calling, triton_kernels
from pointmorph.engine.primitives import dispatch, placement
from pointmorph.engine.primitives.draws import row_seeds
from tests.cases import CASES
from tests.clouds import blobs, with_fields

META, CUDA = torch.device("meta"), torch.device("cuda", 0)
EDGES = [0, 1, -1, 7, 2**63 - 1, -(2**63), 2**31]


class Uploads(TorchFunctionMode):
    """Notes each operation that takes values from the host to the device."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        from_host = function in (torch.tensor, torch.as_tensor) or any(
            torch.is_tensor(arg) and arg.is_cpu for arg in tree_leaves((args, kwargs))
        )
        if from_host and any(torch.is_tensor(value) and value.is_meta for value in tree_leaves(result)):
            self.seen.append(function.__name__)
        return result


def meta_cloud():
    inputs = {name: torch.from_numpy(array).to(META) for name, array in with_fields(blobs(3, 40)).items()}
    seeds = inputs.pop("seed")
    return pm.Cloud(**inputs), seeds


@pytest.fixture
def capturing(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)


@pytest.fixture(autouse=True)
def no_copies_yet(monkeypatch):
    monkeypatch.setattr(placement, "_copies", {})


@pytest.mark.parametrize("name", CASES)
def test_a_call_reads_nothing_back_and_sends_nothing_over(name):
    operator, (cloud, seeds) = copy.deepcopy(CASES[name]).to(META), meta_cloud()
    with Uploads() as uploads:
        result = operator(cloud, seeds)
    assert uploads.seen == [] and all(field.is_meta for field in result)


@pytest.mark.parametrize("name", [name for name in CASES if not list(CASES[name].parameters())])
def test_an_operator_left_on_the_host_sends_its_constants_once(name):
    cloud, seeds = meta_cloud()
    CASES[name](cloud, seeds)
    with Uploads() as uploads:
        CASES[name](cloud, seeds)
    assert uploads.seen == []


@pytest.mark.parametrize(
    "seed", [None, 7, torch.tensor(7, device=META), torch.zeros(3, dtype=torch.int32, device=META)]
)
def test_seeds_are_made_on_the_device(seed):
    points, state = meta_cloud()[0].points, torch.get_rng_state()
    with Uploads() as uploads:
        seeds = calling.seeds_for(seed, points)
    assert (uploads.seen, seeds.device, seeds.dtype, seeds.shape) == ([], META, torch.int64, (3,))
    assert torch.equal(state, torch.get_rng_state())


def test_an_upload_is_seen():
    points = meta_cloud()[0].points
    with Uploads() as uploads:
        calling.seeds_for(np.arange(3), points)
    assert uploads.seen == ["to"]


@pytest.mark.parametrize("seed", EDGES)
def test_a_seed_in_a_tensor_means_what_the_integer_does(seed):
    want = pm.seeds(seed, 5).tolist()
    with pm.unfused():
        assert row_seeds(torch.tensor(seed), 5).tolist() == want
    for given in (seed, np.int64(seed), torch.tensor(seed)):
        assert calling.seeds_for(given, torch.zeros(5, 1, 3)).tolist() == want


def test_bad_seeds_on_a_device_are_refused_by_type_and_shape():
    points = meta_cloud()[0].points
    with pytest.raises(TypeError, match="must be an integer"):
        pm.Scale()(points, torch.zeros(3, device=META))
    with pytest.raises(ValueError, match=r"shape \[3\], got \[4\]"):
        pm.Scale()(points, torch.arange(4, device=META))


@pytest.mark.parametrize("seed", [7, [1, 2], np.arange(2), torch.arange(2), torch.tensor(7)])
def test_a_host_seed_is_refused_during_a_capture(seed, capturing):
    with pytest.raises(RuntimeError, match=r"the seed is on the host.*pass an int64 tensor on cuda:0"):
        calling._tensor_seeds(seed, 2, CUDA)


def test_a_constant_that_has_not_crossed_yet_is_refused_during_a_capture(capturing):
    with pytest.raises(RuntimeError, match="call it once before the capture"):
        placement.placed(torch.ones(3), CUDA)


def test_a_kept_constant_cannot_go_stale_or_block_a_gradient():
    constant = torch.ones(3)
    with torch.inference_mode():
        first = placement.placed(constant, META)
    assert placement.placed(constant.clone(), META) is first and not first.is_inference()
    assert placement.placed(constant.mul_(2), META) is not first
    assert placement.placed(constant.requires_grad_(), META).requires_grad


def test_only_so_many_constants_are_kept(monkeypatch):
    monkeypatch.setattr(placement, "_MOST_COPIES", 2)
    assert all(placement.placed(torch.full([1], value), META).is_meta for value in range(5))
    assert len(placement._copies) == 2


@pytest.fixture
def with_triton(monkeypatch):
    """Stands the meta device in for CUDA, and gives the names of the kernels that a call to Scale would launch."""
    monkeypatch.setattr(triton_kernels, "is_installed", lambda: True)
    monkeypatch.setattr(triton_kernels, "defaults", triton_kernels.defaults.__wrapped__)
    monkeypatch.setattr(triton_kernels, "PROVEN", frozenset({"between"}))

    def launched():
        names = []

        def load(name):
            names.append(name)
            return getattr(pm.primitives, name).__wrapped__

        monkeypatch.setattr(triton_kernels, "load", load)
        with dispatch._choosing(dispatch._Choice(triton_device="meta")):
            pm.Scale()(torch.zeros(2, 5, 3, device=META), 7)
        return names

    return launched


@pytest.mark.parametrize(
    ("setting", "names"),
    [("", ["between"]), ("none", []), ("all", ["between", "scale_shift"]), ("scale_shift, blend", ["scale_shift"])],
)
def test_only_proven_kernels_run_unless_others_are_asked_for(setting, names, with_triton, monkeypatch):
    monkeypatch.setenv("POINTMORPH_TRITON", setting)
    assert with_triton() == names


def test_without_triton_the_definitions_run_and_a_request_for_it_is_an_error(with_triton, monkeypatch):
    monkeypatch.setattr(triton_kernels, "is_installed", lambda: False)
    monkeypatch.delenv("POINTMORPH_TRITON", raising=False)
    assert with_triton() == []
    for setting, error in [("all", ModuleNotFoundError), ("blnd", ValueError)]:
        monkeypatch.setenv("POINTMORPH_TRITON", setting)
        with pytest.raises(error, match="Triton kernel"):
            with_triton()


def test_every_proven_kernel_exists():
    assert triton_kernels.PROVEN <= triton_kernels.KERNELS
