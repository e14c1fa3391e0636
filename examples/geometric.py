"""PyTorch Geometric: among a data set's transforms, or on a whole batch."""

import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import Center, Compose

import pointmorph as pm

if __name__ == "__main__":
    graphs = [Data(pos=torch.rand(count, 3), y=torch.randint(4, (count,))) for count in (500, 800, 650)]
    augment = pm.Augment(pm.Compose(pm.PointWOLF(), pm.RandomSample(256), frame="object"))
    print(Compose([augment, Center()])(graphs[0]))
    print(augment(next(iter(DataLoader(graphs, batch_size=3))), seed=7))
    print(next(iter(DataLoader(pm.AugmentedDataset(graphs, augment.pipeline, seed=7), batch_size=3))))
