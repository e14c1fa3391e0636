"""Operators that let a test hold a server's thread, break a batch, or need much memory."""

import time
from pathlib import Path

import torch

import pointmorph as pm

HOLD, BREAK = 4242.0, 1313.0
ROOM = 20_000


class Gate(pm.Operator):
    """Adds 1. A batch with HOLD in it waits for as long as the file `closed` exists; one with BREAK fails.

    Args:
        always: whether every batch waits, even the one that warms the model.
    """

    def __init__(self, folder: str, always: bool = False) -> None:
        super().__init__()
        self.folder, self.always = folder, always

    def augment(self, cloud, seeds):
        if (cloud.points == BREAK).any():
            raise RuntimeError("a secret detail")
        if self.always or (cloud.points == HOLD).any():
            Path(self.folder, "entered").touch()
            while Path(self.folder, "closed").exists():
                time.sleep(0.005)
        return pm.moved(cloud, cloud.points + 1, cloud.normals)


class Hungry(pm.Operator):
    """Adds 1. For a batch of more than ROOM points it asks torch for more memory than any machine has."""

    def augment(self, cloud, seeds):
        if cloud.points[:, :, 0].numel() > ROOM:
            torch.empty(2**60, dtype=torch.uint8, device=cloud.points.device)
        return pm.moved(cloud, cloud.points + 1, cloud.normals)


class Mixer(pm.Operator):
    """Averages each cloud with the one before it in the batch."""

    def augment(self, cloud, seeds):
        return pm.moved(cloud, (cloud.points + cloud.points.roll(1, 0)) / 2, cloud.normals)


class DeclaredMixer(pm.Operator):
    """Says that it mixes, which no trial would show."""

    mixes = True

    def augment(self, cloud: pm.Cloud, seeds: torch.Tensor) -> pm.Cloud:
        return cloud


class Pairs(pm.Operator):
    """Needs 4 N² bytes at one step, as a graph network does, and at another 16,384 N, which is more for small N."""

    def augment(self, cloud, seeds):
        points = cloud.points
        wide = (points[:, :, :1] * torch.ones(4096, dtype=points.dtype)).mean(2, keepdim=True)
        return pm.moved(cloud, wide + (points @ points.transpose(1, 2)).amax(2, keepdim=True) + points, cloud.normals)
