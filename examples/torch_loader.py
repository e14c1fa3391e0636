"""A DataLoader whose data depends on the seed, the epoch and the sample, and not on its workers."""

import torch
from torch.utils.data import DataLoader, TensorDataset

import pointmorph as pm

if __name__ == "__main__":
    shapes = TensorDataset(torch.rand(64, 1024, 3), torch.randint(40, (64,)))
    dataset = pm.AugmentedDataset(shapes, "pointwolf-modelnet40", seed=7)
    loader = DataLoader(dataset, batch_size=32, num_workers=2, persistent_workers=True)
    for epoch in range(2):
        dataset.set_epoch(epoch)
        points, _ = next(iter(loader))
        print(f"epoch {epoch}: the same as with no workers: {torch.equal(points[5], dataset[5][0])}")
