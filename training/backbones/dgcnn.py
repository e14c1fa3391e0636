"""DGCNN (Wang et al., ACM Transactions on Graphics, 2019), and a small one for CPUs."""

import torch
from torch import Tensor, nn

from ...engine.primitives import neighbours
from ...engine.primitives.orders import lowest
from .base import (
    Aligner,
    Backbone,
    JoinLayer,
    Layer,
    Prediction,
    class_rows,
    grouped,
    head,
    layers,
    pooled,
    pooled_linear,
    wants_gradient,
    winners,
)

_LEAK = 0.2


def _feature_neighbours(values: Tensor, count: int) -> Tensor:
    """Learned features have no grid to snap to, so these distances are floats."""
    values = values.detach()
    distances = values.square().sum(2).unsqueeze(1) - 2 * values @ values.transpose(1, 2)
    index = lowest(distances.float(), count, 1 << 62)[1]
    return torch.where(index < values.size(1), index, index[:, :, :1])


class _EdgeConv(nn.Module):
    """The maximum, over a point's nearest neighbours, of layers on (neighbour - point, point)."""

    def __init__(self, count: int, channels: int, *sizes: int) -> None:
        super().__init__()
        self.count, self.spatial = count, channels == 3
        self.first, self.rest = Layer(2 * channels, sizes[0], _LEAK), layers(*sizes, leak=_LEAK)

    def forward(self, values: Tensor) -> Tensor:
        if self.spatial:
            index = neighbours(values.float(), values.float(), self.count)
        else:
            index = _feature_neighbours(values, self.count)
        # The first layer is linear, so it can run on each point instead of on each edge.
        across, own = self.first.linear.weight.chunk(2, 1)
        edges = grouped(values @ across.t(), index) + (values @ (own - across).t()).unsqueeze(2)
        return pooled(self.rest(self.first.activate(edges)), 2)


class _Stack(nn.Module):
    """Edge convolutions one after another. Gives all their outputs, joined."""

    def __init__(self, count: int, *sizes: tuple[int, ...]) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(_EdgeConv(count, *stage) for stage in sizes)

    def forward(self, values: Tensor) -> Tensor:
        levels = []
        for convolution in self.convolutions:
            values = convolution(values)
            levels.append(values)
        return torch.cat(levels, 2)


class DGCNN(Backbone):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.edges, self.embed = _Stack(20, (3, 64), (64, 64), (64, 128), (128, 256)), Layer(512, 1024, _LEAK)
        self.head = head(2048, 512, 256, classes, dropouts=(0.5, 0.5), leak=_LEAK)

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        values = self.embed(self.edges(points))
        features = torch.cat([pooled(values, 1), values.mean(1)], 1)
        return Prediction(self.head(features), features, None)


class DGCNNSegmenter(Backbone):
    def __init__(self, categories: int, parts: int) -> None:
        super().__init__()
        self.categories = categories
        self.transform = nn.Sequential(_EdgeConv(40, 3, 64, 128), Layer(128, 1024, _LEAK))
        self.aligner = Aligner(3, _LEAK)
        self.edges, self.embed = _Stack(40, (3, 64, 64), (64, 64, 64), (64, 64)), Layer(192, 1024, _LEAK)
        self.label, self.join = Layer(categories, 64, _LEAK), JoinLayer(192, 1024 + 64, 256, _LEAK)
        self.head = nn.Sequential(nn.Dropout(0.5), head(256, 256, 128, parts, dropouts=(0.5, 0), leak=_LEAK))

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        local = self.edges(points @ self.aligner(pooled(self.transform(points), 1)))
        features = pooled(self.embed(local), 1)
        shared = torch.cat([features, self.label(class_rows(category, self.categories, features))], 1)
        return Prediction(self.head(self.join(local, shared)), features, None)


class _LightEdgeConv(nn.Module):
    """An edge convolution of one linear layer, normalised after the maximum, so that no edge needs a gradient."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.across, self.own = nn.Linear(inputs, outputs, bias=False), Layer(inputs, outputs)

    def forward(self, values: Tensor, index: Tensor) -> Tensor:
        """`values` is [P, C] for all the batch's points, and `index` [P, K] holds each one's neighbours."""
        across = self.across(values)
        if not torch.jit.is_scripting() and wants_gradient():
            most = across.gather(0, index.gather(1, winners(torch.embedding(across.detach(), index))))
        else:
            most = torch.embedding(across, index).amax(1)
        return self.own.activate(most - across + self.own.linear(values))


class _SmallStack(nn.Module):
    """Two edge convolutions over each point's eight nearest in space. Gives the points' features, and the cloud's."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = _LightEdgeConv(3, 32), _LightEdgeConv(32, 32)
        self.embed, self.norm = nn.Linear(64, 128), nn.BatchNorm1d(128)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        offsets = torch.arange(points.size(0), device=points.device)[:, None, None] * points.size(1)
        index = (neighbours(points.float(), points.float(), 8) + offsets).flatten(0, 1)
        first = self.first(points.flatten(0, 1), index)
        local = torch.cat([first, self.second(first, index)], 1).view(points.size(0), points.size(1), 64)
        if not torch.jit.is_scripting() and wants_gradient():
            features = pooled_linear(self.embed, local)
        else:
            features = pooled(self.embed(local), 1)
        return local, self.norm(features).relu()


class SmallDGCNN(Backbone):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.edges, self.head = _SmallStack(), head(128, 128, classes, dropouts=(0,))

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        features = self.edges(points)[1]
        return Prediction(self.head(features), features, None)


class SmallDGCNNSegmenter(Backbone):
    def __init__(self, categories: int, parts: int) -> None:
        super().__init__()
        self.categories = categories
        self.edges, self.join, self.head = _SmallStack(), JoinLayer(64, 128 + categories, 64), nn.Linear(64, parts)

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        local, features = self.edges(points)
        shared = torch.cat([features, class_rows(category, self.categories, features)], 1)
        return Prediction(self.head(self.join(local, shared)), features, None)
