"""PointNet (Qi et al., CVPR 2017), and a small one for CPUs."""

import itertools
from typing import cast

import torch
from torch import Tensor, nn

from .base import (
    Aligner,
    Backbone,
    JoinLayer,
    Prediction,
    class_rows,
    head,
    layers,
    pooled,
    pooled_linear,
    wants_gradient,
)


class _TNet(nn.Module):
    def __init__(self, size: int, *hidden: int) -> None:
        super().__init__()
        self.points, self.aligner = layers(size, *hidden, 1024), Aligner(size)

    def forward(self, values: Tensor) -> Tensor:
        return self.aligner(pooled(self.points(values), 1))


def _orthogonality(matrix: Tensor) -> Tensor:
    identity = torch.eye(matrix.size(1), dtype=matrix.dtype, device=matrix.device)
    return (matrix @ matrix.transpose(1, 2) - identity).square().sum([1, 2]).mean()


class PointNet(Backbone):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.input_transform, self.first = _TNet(3, 64, 128), layers(3, 64, 64)
        self.feature_transform, self.second = _TNet(64, 64, 128), layers(64, 64, 128, 1024)
        self.head = head(1024, 512, 256, classes, dropouts=(0.3, 0.3))

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        values = self.first(points @ self.input_transform(points))
        matrix = self.feature_transform(values)
        features = pooled(self.second(values @ matrix), 1)
        return Prediction(self.head(features), features, _orthogonality(matrix))


class PointNetSegmenter(Backbone):
    def __init__(self, categories: int, parts: int) -> None:
        super().__init__()
        self.categories = categories
        self.input_transform, self.first = _TNet(3, 64, 128), layers(3, 64, 128, 128)
        self.feature_transform, self.second = _TNet(128, 256), layers(128, 512, 2048)
        self.join = JoinLayer(64 + 128 + 128 + 512 + 2048, 2048 + categories, 256)
        self.head = nn.Sequential(nn.Dropout(0.2), head(256, 256, 128, parts, dropouts=(0.2, 0)))

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        values, levels = points @ self.input_transform(points), []
        for layer in self.first:
            values = layer(values)
            levels.append(values)
        matrix = self.feature_transform(values)
        values = values @ matrix
        for layer in self.second:
            values = layer(values)
            levels.append(values)
        features = pooled(values, 1)
        shared = torch.cat([features, class_rows(category, self.categories, features)], 1)
        return Prediction(self.head(self.join(torch.cat(levels, 2), shared)), features, _orthogonality(matrix))


def _plain(*sizes: int) -> nn.Sequential:
    """Linear maps with rectifiers between them. With no BatchNorm, they need He's initialisation."""
    linears = [nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(sizes)]
    for linear in linears:
        nn.init.kaiming_normal_(linear.weight, nonlinearity="relu")
    return nn.Sequential(*[part for linear in linears for part in (linear, nn.ReLU(inplace=True))][:-1])


class SmallPointNet(Backbone):
    """32-64-128, with no T-Nets and no BatchNorm."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.points, self.head = _plain(3, 32, 64, 128), _plain(128, 128, classes)

    @torch.jit.unused
    def _pool_for_training(self, points: Tensor) -> Tensor:
        *hidden, last = self.points
        values = points.flatten(0, 1)  # a rectifier that works in place on a view would copy it
        for layer in hidden:
            values = layer(values)
        return pooled_linear(cast(nn.Linear, last), values.unflatten(0, points.shape[:2]))

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        if not torch.jit.is_scripting() and wants_gradient():
            features = self._pool_for_training(points).relu()
        else:
            features = pooled(self.points(points), 1).relu()
        return Prediction(self.head(features), features, None)


class SmallPointNetSegmenter(Backbone):
    def __init__(self, categories: int, parts: int) -> None:
        super().__init__()
        self.categories = categories
        self.first, self.second = _plain(3, 32, 64), _plain(64, 128)
        self.context, self.head = _plain(128 + categories, 64), _plain(64, 64, parts)

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        local = self.first(points)
        features = pooled(self.second(local.relu()), 1).relu()
        shared = self.context(torch.cat([features, class_rows(category, self.categories, features)], 1))
        return Prediction(self.head((local + shared.unsqueeze(1)).relu()), features, None)
