"""The method `adapc`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...engine.cloud import Cloud
from ...engine.compose import Compose
from ...engine.operators import GaussianAugmentor, NeuralAugmentor, UniformAugmentor
from ...engine.operators.augmentors import THETA_NAMES
from ...engine.seeding import seeds
from ..config import Config
from ..data.dataset import Array
from ..data.task import Task
from ..outer.bilevel import Bilevel
from ..outer.matching import GradientMatching
from .base import Method, make_objective
from .validation import Validation

QUANTILES = np.linspace(0.025, 0.975, 20).tolist()


class AdaPC(Method):
    """An augmentor that is learned against validation shapes during the search, and then frozen."""

    def __init__(self, config: Config, task: Task, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        super().__init__(config, task, model, optimizer)
        own = self.settings = config.adapc
        self.device = next(model.parameters()).device
        kind = {"gaussian": GaussianAugmentor, "uniform": UniformAugmentor, "neural": NeuralAugmentor}[own.augmentor]
        spread = own.spread or (1.0 if own.matching else 0.2)
        augmentor: Any = kind(own.operations, drop=own.drop, spread=spread, learned_up=task.up)
        self.augmentor = augmentor.with_up(task.up).to(self.device)
        self.pipeline = Compose(self.augmentor, frame="object", up=task.up)
        options: dict[str, Any] = own.model_dump(include={"learning_rate", "regularizer"}, exclude_none=True)
        self.outer: GradientMatching | Bilevel
        if own.matching:
            self.outer = GradientMatching(model, self.augmentor, **options)
        else:
            options |= {"objective": make_objective(config), "hypergradient": own.hypergradient or "finite_difference"}
            self.outer = Bilevel(model, optimizer, self.augmentor, **options)

    def begin_epoch(self, epoch: int, rng: np.random.Generator) -> Array:
        left = 1 - epoch / self.config.search_epochs
        self.searching, self.rng = left > 0, rng
        self.replayable = not self.searching
        if not self.searching:
            return np.arange(len(self.task.train))
        if isinstance(self.outer, GradientMatching):
            self.outer.pace = left
        self.validation = Validation(self.task, self.settings.split, rng)
        return self.validation.rows

    def prepare(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        return cloud if self.searching else self._draw(cloud, seeds)

    def _draw(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        with torch.no_grad():  # the data lies in the unit sphere already, so the pipeline's frame is not needed
            return self.augmentor.forward(cloud, seeds)

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        if not self.searching:
            return cloud
        chosen = self.validation.draw(len(seeds), self.rng)
        train = self.validation.mates(chosen, self.rng, self.device) if self.settings.matching else cloud
        with torch.autocast(self.device.type, enabled=False):  # differences of nearby losses need full precision
            self.outer.step(train, self.validation.batch(chosen, self.device), seeds)
        return self._draw(cloud, seeds)

    def report(self) -> dict[str, Any]:
        with torch.no_grad():
            theta = self.augmentor.theta(torch.from_numpy(seeds(0, 4096)).to(self.device)).cpu().numpy()
        theta[:, 2:5] = np.exp(theta[:, 2:5])
        learned = [
            (name, values)
            for name, values, unit in zip(THETA_NAMES, theta.T, self.augmentor.units, strict=True)
            if unit
        ]
        return {
            "learned": {
                name: {"mean": values.mean(), "std": values.std(), "quantiles": np.quantile(values, QUANTILES).tolist()}
                for name, values in learned
            }
        }

    def state_dict(self) -> dict[str, Tensor]:
        return self.outer.state_dict()

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        self.outer.load_state_dict(tensors)
