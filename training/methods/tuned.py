"""The method `augtune`."""

from typing import Any

import torch
from torch import Tensor, nn

from ...engine.augtune import AugTune
from ...engine.cloud import Cloud
from ...engine.compose import Compose
from ..config import Config
from ..data.task import Task
from ..distributed import average
from .base import Fixed


class Tuned(Fixed):
    """A pipeline that AugTune eases for each cloud, by the classifier as it is now."""

    replayable = False

    def __init__(self, config: Config, task: Task, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        super().__init__(config, task, model, optimizer)
        self.tuner = make_tuner(config, self.pipeline, model)
        self.alphas: list[Tensor] = []

    def prepare(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        return cloud

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        with torch.no_grad():
            cloud, (alpha,) = self.tuner.forward_with_extras(cloud, seeds)
        self.alphas.append(alpha)
        return cloud

    def report(self) -> dict[str, Any]:
        alphas, self.alphas = torch.cat(self.alphas), []
        shares = torch.cat([alphas.mean(0, keepdim=True), alphas.histc(10, 0, 1) / len(alphas)])
        average([shares])
        return {"alpha": shares[0].item(), "alpha_histogram": shares[1:].tolist()}


def make_tuner(config: Config, pipeline: Compose, model: nn.Module) -> AugTune:
    return AugTune(pipeline, model, segmentation=config.segmentation, normalize=True, **config.augtune.model_dump())
