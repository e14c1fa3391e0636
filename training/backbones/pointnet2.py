"""PointNet++ with single-scale grouping (Qi et al., NeurIPS 2017)."""

import torch
from torch import Tensor, nn

from ...engine.primitives import farthest_points, neighbours, take, within
from .base import Backbone, JoinLayer, Layer, Prediction, class_rows, grouped, head, layers, pooled


class _Abstraction(nn.Module):
    """Pools the points in a ball round each of `count` farthest points."""

    def __init__(self, count: int, radius: float, group: int, channels: int, *sizes: int) -> None:
        super().__init__()
        self.count, self.radius, self.group = count, radius, group
        self.first, self.rest = Layer(3 + channels, sizes[0]), layers(*sizes)

    def forward(self, points: Tensor, values: Tensor | None) -> tuple[Tensor, Tensor]:
        start = torch.zeros([points.size(0), 1], dtype=torch.int64, device=points.device)
        centres = take(points, farthest_points(points, start, self.count))
        # The first layer is linear, so it can run on each point before the grouping multiplies them.
        mapped = self.first.linear(points if values is None else torch.cat([points, values.to(points.dtype)], 2))
        groups = grouped(mapped, within(points, centres, self.group, self.radius))
        offsets = groups - (centres @ self.first.linear.weight[:, :3].t()).unsqueeze(2)
        return centres, pooled(self.rest(self.first.activate(offsets)), 2)


class _Encoder(nn.Module):
    def __init__(self, group: int) -> None:
        super().__init__()
        self.fine = _Abstraction(512, 0.2, group, 0, 64, 64, 128)
        self.coarse = _Abstraction(128, 0.4, 64, 128, 128, 128, 256)
        self.whole = layers(3 + 256, 256, 512, 1024)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        fine, fine_values = self.fine(points, None)
        coarse, coarse_values = self.coarse(fine, fine_values)
        features = pooled(self.whole(torch.cat([coarse, coarse_values.to(coarse.dtype)], 2)), 1)
        return fine, fine_values, coarse, coarse_values, features


class PointNet2(Backbone):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder, self.head = _Encoder(32), head(1024, 512, 256, classes, dropouts=(0.5, 0.5))

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        features = self.encoder(points)[4]
        return Prediction(self.head(features), features, None)


def _interpolated(points: Tensor, sources: Tensor, values: Tensor) -> Tensor:
    """`values` at `points`, from the three nearest `sources`, by inverse squared distance."""
    index = neighbours(sources, points, 3)
    weights = 1 / ((grouped(sources, index) - points.unsqueeze(2)).square().sum(3, keepdim=True)).clamp(min=1e-8)
    return (grouped(values, index) * (weights / weights.sum(2, keepdim=True))).sum(2)


class PointNet2Segmenter(Backbone):
    def __init__(self, categories: int, parts: int) -> None:
        super().__init__()
        self.categories, self.encoder = categories, _Encoder(64)
        self.join, self.to_coarse = JoinLayer(256, 1024, 256), Layer(256, 256)
        self.to_fine = layers(256 + 128, 256, 128)
        self.to_points = JoinLayer(128 + 3, categories, 128)
        self.head = head(128, 128, 128, 128, parts, dropouts=(0, 0, 0.5))

    def predict(self, points: Tensor, category: Tensor | None) -> Prediction:
        fine, fine_values, coarse, coarse_values, features = self.encoder(points)
        values = self.to_coarse(self.join(coarse_values, features))
        values = self.to_fine(torch.cat([_interpolated(fine, coarse, values), fine_values], 2))
        values = torch.cat([_interpolated(points, fine, values), points], 2)
        return Prediction(
            self.head(self.to_points(values, class_rows(category, self.categories, values))), features, None
        )
