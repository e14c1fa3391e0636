"""How much a step on a cloud would do for the validation set, which is what both searches climb."""

import torch
from torch import Tensor, nn

from ...engine.cloud import Cloud
from ...engine.modes import evaluating
from ..objective import Network, cloud_losses
from ..state import flattened
from .gradients import Weights, length, mean_gradient, stepped

_MEMORY = 0.95
EPSILON = 0.03  # the length, in the weights, of a finite difference


class Agreement:
    """Keeps the running gap between validation and training gradients, and scores clouds against it.

    The model's weights, gradients and statistics stay as they are.
    """

    def __init__(self, model: nn.Module, label_smoothing: float = 0.0) -> None:
        self.network, self.label_smoothing = Network(model), label_smoothing
        self.gap = {name: torch.zeros_like(weight) for name, weight in self.network.weights().items()}
        self.power = {name: torch.zeros_like(gap) for name, gap in self.gap.items()}

    def _direction(self, train: Cloud, validation: Cloud) -> Weights:
        """The running gap between the two batches' gradients, over its running size."""
        losses = [cloud_losses(self.network(cloud).logits, cloud).mean() for cloud in (validation, train)]
        direction = {}
        for name, slope in mean_gradient(losses[0] - losses[1], self.network.weights()).items():
            self.gap[name].lerp_(slope, 1 - _MEMORY)
            self.power[name].lerp_(slope.square(), 0.005)
            direction[name] = self.gap[name] / (self.power[name].sqrt() + 1e-6)
        return direction

    def __call__(self, train: Cloud, validation: Cloud, trials: Cloud) -> Tensor:
        """Adds two batches to the gap, and returns the slope of each trial cloud's loss along it."""
        with evaluating(self.network):
            direction = self._direction(train, validation)
            with torch.no_grad():
                size, weights = EPSILON / length(direction), self.network.weights()
                ahead, behind = (
                    cloud_losses(self.network.at(at)(trials).logits, trials, self.label_smoothing)
                    for at in (stepped(weights, direction, size), stepped(weights, direction, -size))
                )
        return ahead - behind

    def state_dict(self) -> dict[str, Tensor]:
        return flattened({"gap": self.gap, "power": self.power})

    def load_state_dict(self, tensors: Weights) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(tensors[name])
