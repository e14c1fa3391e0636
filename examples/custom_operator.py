"""An operator of your own: it composes, saves, learns its range and exports like the built-in ones."""

import math
from typing import Annotated

import torch
from torch import Tensor

import pointmorph as pm


class Twist(pm.Operator):
    """Turns each point about the y axis, by an angle that grows with its height."""

    def __init__(self, degrees: Annotated[float, pm.Learnable()] = 30.0, *, p: float = 1.0) -> None:
        super().__init__(p=p)
        self.radians = math.radians(degrees)

    def sample(self, cloud: pm.Cloud, seeds: Tensor) -> Tensor:
        return (2 * pm.primitives.uniform(seeds, 1, 0) - 1) * self.radians  # [B, 1], radians per unit of height

    def transform(self, cloud: pm.Cloud, params: Tensor) -> pm.Cloud:
        rate, (x, y, z) = params.to(cloud.points.dtype), cloud.points.unbind(2)
        cos, sin = torch.cos(rate * y), torch.sin(rate * y)
        normals = cloud.normals
        if normals is not None:  # by the inverse transpose of the Jacobian
            a, b, c = normals.unbind(2)
            normals = torch.stack([cos * a + sin * c, b - rate * (a * z - c * x), cos * c - sin * a], 2)
            normals = normals / (normals * normals).sum(2, keepdim=True).sqrt()
        return pm.moved(cloud, torch.stack([cos * x + sin * z, y, cos * z - sin * x], 2), normals)


if __name__ == "__main__":
    pipeline = pm.Compose(Twist(45, p=0.8), pm.Jitter(), frame="object")
    points = torch.rand(4, 1024, 3)
    graph = pm.load_graph(pm.export_graph(pipeline, "twist.pt2", overwrite=True))
    print("largest difference:", abs(graph(points.numpy(), seed=7) - pipeline(points, seed=7).numpy()).max())
