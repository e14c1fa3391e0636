"""The method `pointaugment`."""

from typing import Any

import torch
from torch import Tensor, nn

from ...engine.cloud import Cloud
from ...engine.modes import evaluating
from ..config import Config
from ..data.task import Task
from ..distributed import average, broadcast
from ..objective import Network, cloud_losses
from ..outer.gradients import mean_gradient
from ..pointaugment import AugmentorNetwork, augmentor_loss
from ..state import flattened, in_group, load_optimizer_tensors, optimizer_tensors
from .base import Fixed


class PointAugment(Fixed):
    """An adversary's changes to each cloud, after those of `pipeline` if there is one."""

    replayable = False

    def __init__(self, config: Config, task: Task, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        super().__init__(config, task, model, optimizer)
        own, self.network = config.pointaugment, Network(model)
        self.augmentor = AugmentorNetwork(own.width).to(next(model.parameters()).device)
        broadcast(list(self.augmentor.state_dict().values()))
        self.optimizer = torch.optim.Adam(self.augmentor.parameters(), own.learning_rate, weight_decay=1e-4, fused=True)
        self.distances: list[Tensor] = []

    def default_pipeline(self) -> str | None:
        return None

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        augmented = cloud._replace(points=self.augmentor(cloud.points))
        weights, smoothing = dict(self.augmentor.named_parameters()), self.config.label_smoothing
        with evaluating(self.network):
            with torch.no_grad():
                logits = self.network(cloud).logits
                original, confidence = cloud_losses(logits, cloud, smoothing), (-cloud_losses(logits, cloud)).exp()
            loss = augmentor_loss(cloud_losses(self.network(augmented).logits, cloud, smoothing), original, confidence)
        for name, slope in mean_gradient(loss, weights).items():
            weights[name].grad = slope
        nn.utils.clip_grad_norm_(weights.values(), 1.0)  # one hard cloud can make the loss's exponential huge
        self.optimizer.step()
        points = augmented.points.detach()
        self.distances.append((points - cloud.points).norm(dim=2).mean())
        return cloud._replace(points=points)

    def report(self) -> dict[str, Any]:
        distance, self.distances = torch.stack(self.distances).mean(), []
        average([distance])
        return {"displacement": distance.item()}

    def state_dict(self) -> dict[str, Tensor]:
        return flattened({"augmentor": self.augmentor.state_dict(), "optimizer": optimizer_tensors(self.optimizer)})

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        self.augmentor.load_state_dict(in_group(tensors, "augmentor"))
        load_optimizer_tensors(self.optimizer, in_group(tensors, "optimizer"))
