"""The outer steps: hypergradients against differentiation through the unrolled step, and what they leave alone."""

import copy

import pytest
import torch
from torch import nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

import pointmorph as pm
from examples import augtune_loop, bilevel_loop
from pointmorph.training.objective import Objective
from tests.clouds import blobs

RATE = 0.1
SEEDS = torch.arange(8)
TRAIN, VALIDATION = (pm.Cloud(torch.from_numpy(blobs(8, 12, s, "float64")), target=SEEDS % 3) for s in (0, 1))
KINDS = [pm.NeuralAugmentor, pm.GaussianAugmentor, pm.UniformAugmentor]


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.points = nn.Sequential(nn.Conv1d(3, 8, 1), nn.BatchNorm1d(8), nn.ReLU(), nn.AdaptiveMaxPool1d(1))
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(0.4), nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 3))
        self.unused = nn.Linear(1, 1)

    def forward(self, points):
        return self.head(self.points(points.mT))


def setup(kind, **options):
    torch.manual_seed(0)
    model = Model().double()
    return model, torch.optim.SGD(model.parameters(), RATE), kind(spread=0.5, **options).double()


def unrolled(model, augmentor):
    """d l_val(weights - rate * d l_train / d weights) / d augmentor, over the rate."""
    weights = dict(model.named_parameters())

    def logits(at, points):
        return functional_call(model, at | {name: buffer.clone() for name, buffer in model.named_buffers()}, points)

    augmented, clean = logits(weights, augmentor(TRAIN.points, SEEDS)), logits(weights, TRAIN.points)
    loss = sum(cross_entropy(out, TRAIN.target, label_smoothing=0.2) for out in (augmented, clean))
    loss = loss + 10 * (augmented - clean).square().mean()
    slopes = torch.autograd.grad(loss, list(weights.values()), create_graph=True, materialize_grads=True)
    model.eval()
    virtual = {name: weight - RATE * slope for (name, weight), slope in zip(weights.items(), slopes, strict=True)}
    outer = cross_entropy(logits(virtual, VALIDATION.points), VALIDATION.target)
    model.train()
    return [slope / RATE for slope in torch.autograd.grad(outer, list(augmentor.parameters()))]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("hypergradient", ["finite_difference", "exact"])
def test_the_hypergradient_matches_the_unrolled_step(kind, hypergradient):
    model, optimizer, augmentor = setup(kind, operations="STRJ", drop=0.3)
    objective = Objective(0.2, clean_branch=True, consistency=10)
    outer = pm.Bilevel(model, optimizer, augmentor, objective=objective, hypergradient=hypergradient, epsilon=1e-6)
    got = outer.hypergradient(TRAIN, VALIDATION, SEEDS)
    want = unrolled(model, augmentor)  # the generator was put back, so this draws the same dropout masks
    assert max(slope.abs().max() for slope in want) > 0.01
    torch.testing.assert_close(list(got.values()), want, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "make", [pm.Bilevel, lambda *a: pm.Bilevel(*a, hypergradient="exact"), lambda m, _, a: pm.GradientMatching(m, a)]
)
def test_an_outer_step_moves_the_augmentor_and_nothing_else(make):
    model, optimizer, augmentor = setup(pm.GaussianAugmentor, operations="R")
    model.head[3].eval()  # a user's frozen BatchNorm
    before, modes = copy.deepcopy(model.state_dict()), [module.training for module in model.modules()]
    make(model, optimizer, augmentor).step(TRAIN, VALIDATION, seed=1)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert [module.training for module in model.modules()] == modes
    assert all(weight.grad is None for weight in model.parameters())
    assert augmentor.mean.nonzero().tolist() == [[1]]


@pytest.mark.parametrize("matching", [False, True])
def test_the_regulariser_pulls_towards_the_identity(matching):
    model, optimizer, augmentor = setup(pm.GaussianAugmentor, operations="R")
    nn.init.constant_(augmentor.mean, 1)
    if matching:
        outer = pm.GradientMatching(model, augmentor, regularizer=10)
    else:
        outer = pm.Bilevel(model, optimizer, augmentor, regularizer=1000, learning_rate=0.03)
    for step in range(30):
        outer.step(TRAIN, VALIDATION, seed=step)
    assert abs(augmentor.mean[1]) < 0.3


@pytest.mark.parametrize("kind", KINDS)
def test_augmentors_start_near_the_identity_and_drop_operations_per_cloud(kind):
    torch.manual_seed(0)
    augmentor, seeds = kind("SR", drop=0.25), torch.arange(20_000)
    theta = augmentor.theta(seeds)
    torch.testing.assert_close(
        theta.std(0).float(), torch.tensor([0, 0.1, 0.02, 0.02, 0.02, 0, 0, 0]), rtol=0.05, atol=0
    )
    assert theta.mean(0).abs().max() < 0.005
    on = augmentor.sample(pm.Cloud(torch.zeros(20_000, 1, 3)), seeds).theta != 0
    assert (on[:, 2] == on[:, 4]).all()
    torch.testing.assert_close(
        torch.bincount(on[:, 1] + 2 * on[:, 2]) / 20_000, torch.tensor([1, 3, 3, 9]) / 16, atol=0.01, rtol=0
    )


def test_an_augmentor_jitters_then_scales_then_turns_then_shifts():
    augmentor = pm.GaussianAugmentor("STRJ")
    cloud = pm.Cloud(torch.tensor([[[1.0, 0, 0]]], dtype=torch.float64))
    params = augmentor.sample(cloud, torch.arange(1))
    assert params.jitter.min() > 0 and params.jitter.max() < 0.002
    theta = torch.tensor([[1, torch.pi / 2, *torch.tensor([2.0, 3, 4]).log(), 10, 20, 30]], dtype=torch.float64)
    out = augmentor.transform(cloud, params._replace(theta=theta, jitter=0 * params.jitter))
    assert out.points.flatten().tolist() == pytest.approx([14, 23, 26])  # (2, 1, 1), (4, 3, 4), (4, 3, -4)


def test_the_examples_learn():
    assert augtune_loop.main() > 0.8
    assert bilevel_loop.main() == pytest.approx(35, abs=8)
