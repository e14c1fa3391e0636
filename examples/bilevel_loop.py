"""An augmentor learned inside a training loop of your own. It finds that the validation shapes are turned by 35°."""

import math

import torch
from torch import nn

import pointmorph as pm
from pointmorph.engine.shapes import make_shapes
from pointmorph.training.backbones import make_backbone


def main() -> float:
    torch.manual_seed(0)
    points, _, _, classes = map(torch.from_numpy, make_shapes(600, 96))
    turned = pm.Rotate((35, 35))(torch.from_numpy(make_shapes(600, 96, seed=1).points))  # of the same classes
    model = make_backbone("pointnet-small", 6)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)

    augmentor = pm.GaussianAugmentor("R", spread=1)
    outer = pm.GradientMatching(model, augmentor)  # or the paper's: pm.Bilevel(model, optimizer, augmentor)
    for rows in torch.randint(len(points), (250, 24)):
        batch = pm.Cloud(points[rows], target=classes[rows])
        outer.step(batch, pm.Cloud(turned[rows], target=classes[rows]))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(augmentor(batch.points).detach()), classes[rows]).backward()
        optimizer.step()

    return math.degrees(augmentor.theta(torch.arange(1000))[:, 1].mean().item())


if __name__ == "__main__":
    print(f"learned angle: {main():.1f}°")
