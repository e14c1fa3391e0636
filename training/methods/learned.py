"""The method `learned`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...engine.cloud import Cloud
from ..config import Config
from ..data.dataset import Array
from ..data.task import Task
from ..outer.ranges import RangeSearch
from .base import Fixed
from .validation import Validation


class Learned(Fixed):
    """The search for a pipeline's ranges. The run then trains afresh, on all its shapes, with the result."""

    replayable = False

    def __init__(self, config: Config, task: Task, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        super().__init__(config, task, model, optimizer)
        own, self.device = config.learned, next(model.parameters()).device
        self.validation = Validation(task, own.split, np.random.default_rng(config.seed))
        rate = {"model_rate": config.learning_rate} if config.optimizer == "adam" else {}
        self.outer = RangeSearch(model, self.pipeline, label_smoothing=config.label_smoothing, **rate)
        steps = config.epochs * max(1, len(self.validation.rows) // config.batch_size) / own.every
        # Pure noise then moves a range equally far in a search of any length.
        self.outer.learning_rate = min(0.2, own.reach * (len(self.outer.ranges) / steps) ** 0.5)

    def begin_epoch(self, epoch: int, rng: np.random.Generator) -> Array:
        self.rng, self.steps, self.outer.pace = rng, 0, 1 - epoch / self.config.epochs
        return self.validation.rows

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        if self.steps % self.config.learned.every == 0:
            chosen = self.validation.draw(len(seeds), self.rng)
            train = self.ready(self.validation.mates(chosen, self.rng, self.device))
            with torch.autocast(self.device.type, enabled=False):  # differences of nearby losses need full precision
                self.outer.step(train, self.validation.batch(chosen, self.device), seeds)
            self.pipeline = self.outer.pipeline
        self.steps += 1
        return cloud

    def report(self) -> dict[str, Any]:
        return {"ranges": self.outer.values()}

    def state_dict(self) -> dict[str, Tensor]:
        return self.outer.state_dict()

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        self.outer.load_state_dict(tensors)
        self.pipeline = self.outer.pipeline
