"""What the backbones share. Tensors keep their channels last, so a layer is a plain matrix product."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...engine.primitives import soft_targets
from ...engine.primitives.dispatch import is_exporting


class Prediction(NamedTuple):
    logits: Tensor
    features: Tensor  # [B, F], pooled over the points
    penalty: Tensor | None = None  # PointNet's orthogonality term


class Backbone(nn.Module):
    """A subclass writes `predict`. Classifiers ignore `category`, each cloud's class; segmenters need it."""

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        raise NotImplementedError

    def forward(self, points: Tensor, category: Tensor | None = None) -> Tensor:
        return self.predict(points, category).logits


class Layer(nn.Module):
    """Linear, BatchNorm and a rectifier, over the last axis."""

    def __init__(self, inputs: int, outputs: int, leak: float = 0.0) -> None:
        super().__init__()
        self.linear, self.norm, self.leak = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), leak

    def activate(self, values: Tensor) -> Tensor:
        rows = self.norm(values.flatten(0, -2))
        return nn.functional.leaky_relu(rows, self.leak, inplace=True).view(values.shape)

    def forward(self, values: Tensor) -> Tensor:
        return self.activate(self.linear(values))


def layers(*sizes: int, leak: float = 0.0) -> nn.Sequential:
    return nn.Sequential(*(Layer(inputs, outputs, leak) for inputs, outputs in itertools.pairwise(sizes)))


def head(*sizes: int, dropouts: tuple[float, ...], leak: float = 0.0) -> nn.Sequential:
    """Layers, each followed by its dropout, and then a plain linear map to the last size."""
    hidden = zip(layers(*sizes[:-1], leak=leak), dropouts, strict=True)
    return nn.Sequential(
        *(part for layer, rate in hidden for part in (layer, nn.Dropout(float(rate)))), nn.Linear(sizes[-2], sizes[-1])
    )


class JoinLayer(Layer):
    """A Layer over each point's features joined to its cloud's, without copying those to every point."""

    def __init__(self, per_point: int, per_cloud: int, outputs: int, leak: float = 0.0) -> None:
        super().__init__(per_point + per_cloud, outputs, leak)
        self.per_point = per_point

    def forward(self, values: Tensor, shared: Tensor) -> Tensor:  # type: ignore[override]
        own, common = self.linear.weight[:, : self.per_point], self.linear.weight[:, self.per_point :]
        return self.activate(values @ own.t() + (shared @ common.t()).unsqueeze(1))


def pooled(values: Tensor, axis: int) -> Tensor:
    """The maximum. With indices, its backward pass is cheaper; without, it exports as one node."""
    return values.max(axis)[0] if values.requires_grad else values.amax(axis)


@torch.jit.unused
def wants_gradient() -> bool:
    """Whether this is an eager pass that a backward one may follow."""
    return torch.is_grad_enabled() and not (is_exporting() or torch.jit.is_tracing())


def winners(values: Tensor) -> Tensor:
    """`argmax(1)` of [M, K, C]. Pooling an image whose channels come last is ten times as fast on a CPU."""
    image = values.unsqueeze(1).permute(0, 3, 1, 2)
    return nn.functional.max_pool2d(image, (1, values.size(1)), return_indices=True)[1].flatten(1)


@torch.jit.unused
def pooled_linear(linear: nn.Linear, values: Tensor) -> Tensor:
    """`pooled(linear(values), 1)`, whose backward pass visits only the point that wins each channel."""
    best = winners(values.detach() @ linear.weight.detach().t())
    best += torch.arange(len(values), device=values.device).unsqueeze(1) * values.size(1)
    rows = values.flatten(0, 1).index_select(0, best.flatten()).unflatten(0, best.shape)
    return (rows * linear.weight).sum(2) + linear.bias


def class_rows(category: Tensor | None, count: int, like: Tensor) -> Tensor:
    """What a segmenter is told of each cloud's class: one-hot rows, in the type of `like`."""
    if category is None:
        raise ValueError("a segmenter needs each cloud's class as its second argument")
    return soft_targets(category, count, like)


def grouped(values: Tensor, index: Tensor) -> Tensor:
    """[B, M, K, C]: the rows `index`, [B, M, K], of `values`, [B, N, C]."""
    offsets = torch.arange(values.size(0), device=values.device)[:, None, None] * values.size(1)
    return torch.embedding(values.flatten(0, 1), index + offsets)


class Aligner(nn.Module):
    """The end of a T-Net: pooled features to a square matrix, which starts as the identity."""

    def __init__(self, size: int, leak: float = 0.0) -> None:
        super().__init__()
        self.size, self.hidden, self.output = size, layers(1024, 512, 256, leak=leak), nn.Linear(256, size * size)
        nn.init.zeros_(self.output.weight)
        self.output.bias = nn.Parameter(torch.eye(size).flatten())

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.hidden(features)).unflatten(1, [self.size, self.size])
