"""AugTune inside a training loop of your own, with a model of your own."""

import torch
from torch import Tensor, nn

import pointmorph as pm
from pointmorph.engine.shapes import make_shapes


class Classifier(nn.Module):
    """Any module that maps [B, N, 3] to logits will do."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.points = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 64), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, classes))

    def forward(self, points: Tensor) -> Tensor:
        return self.head(self.points(points).amax(1))


def main() -> float:
    torch.manual_seed(0)
    points, _, _, classes = map(torch.from_numpy, make_shapes(600, 96))
    model = Classifier(6)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)

    tuned = pm.AugTune(pm.load("pointwolf-modelnet40"), model)
    for rows in torch.randint(len(points), (400, 24)):
        batch = tuned(pm.Cloud(points[rows], target=classes[rows]))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch.points), classes[rows]).backward()
        optimizer.step()

    points, _, _, classes = map(torch.from_numpy, make_shapes(120, 96, seed=1))
    return (model(points).argmax(1) == classes).float().mean().item()


if __name__ == "__main__":
    print(f"accuracy on new shapes: {main():.2f}")
