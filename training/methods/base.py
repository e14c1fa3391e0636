"""What a method is, and the two that do not look at the model."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...engine.cloud import Cloud
from ...engine.compose import Compose
from ...engine.pipeline_file import from_document, load
from ...engine.primitives import soft_targets
from ..config import Config
from ..data.dataset import Array
from ..data.task import Task
from ..objective import Objective, augmented_by


class Method:
    """`none`: no augmentation. Other methods override what they need."""

    replayable = True
    """Whether `augment` now does the same device work at every step and no more, so a CUDA graph may replay it."""

    def __init__(self, config: Config, task: Task, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        self.config, self.task = config, task
        self.pipeline = Compose(frame="object", up=task.up)

    def begin_epoch(self, epoch: int, rng: np.random.Generator) -> Array:
        """The rows of the training set to use in this epoch."""
        return np.arange(len(self.task.train))

    def prepare(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        """Augmentation that needs no model. It gets many batches at once, which shares a call's cost."""
        return cloud

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        """Augmentation just before a batch's step."""
        return cloud

    def report(self) -> dict[str, Any]:
        """What to record of the epoch that has ended."""
        return {}

    def state_dict(self) -> dict[str, Tensor]:
        """What resuming needs, besides the pipeline's weights."""
        return {}

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        """Restores `state_dict`."""


class Fixed(Method):
    """A pipeline that does not change."""

    def __init__(self, config: Config, task: Task, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        super().__init__(config, task, model, optimizer)
        self.pipeline = pipeline_of(config.pipeline or self.default_pipeline()).with_up(task.up)

    def default_pipeline(self) -> str | None:
        return "pointwolf-shapenetpart" if self.config.segmentation else "pointwolf-modelnet40"

    def ready(self, cloud: Cloud) -> Cloud:
        """`cloud` with a target that the pipeline can carry: for a mixer, each class's probability."""
        if not self.pipeline.mixes or cloud.target is None or cloud.labels is not None:
            return cloud
        return cloud._replace(target=soft_targets(cloud.target, len(self.task.classes), cloud.points))

    def prepare(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        return augmented_by(self.pipeline, self.ready(cloud), seeds)


def pipeline_of(source: str | dict[str, Any] | None) -> Compose:
    """What the setting `pipeline` stands for."""
    if source is None:
        return Compose(frame="object")
    return from_document(source) if isinstance(source, dict) else load(source)


def make_objective(config: Config) -> Objective:
    return Objective(config.label_smoothing, config.clean_branch, config.consistency, config.orthogonality)
