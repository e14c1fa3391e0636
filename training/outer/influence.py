"""The direction in which the trained weights would move if the validation shapes were trained on too.

By the implicit function theorem, that direction `v` solves `H v = g`, with `H` the training loss's curvature and
`g` the validation gradient (Lorraine et al., 2020). A one-step hypergradient takes `g` itself for `v`. That sees
only the steep directions, in which any augmentation looks like a shift away from the validation set, and so it
narrows every range. What augmentation gains lies in the flat directions, which the solve brings out.
"""

import torch
from torch import Tensor, nn

from ...engine.cloud import Cloud
from ..objective import cloud_losses
from .agreement import EPSILON, Agreement
from .gradients import Weights, length, mean_gradient, stepped

_DECAY = 0.002  # damps the solve, and forgets a model that has since moved on


class Influence(Agreement):
    """Scores clouds against `v`. Each call takes one step of the solve, of the size `rate` as in Adam.

    `H` is the Gauss-Newton matrix, which is never indefinite and needs no second derivative of the model.
    """

    def __init__(self, model: nn.Module, label_smoothing: float, rate: float) -> None:
        super().__init__(model, label_smoothing)
        self.rate, self.calls = rate, torch.zeros((), dtype=torch.int64)

    def _curvature(self, logits: Tensor, train: Cloud) -> Tensor:
        """A number whose gradient in the weights is `H v`."""
        with torch.no_grad():
            size = EPSILON / length(self.gap)
            change = (self.network.at(stepped(self.network.weights(), self.gap, size))(train).logits - logits) / size
            chances = logits.softmax(-1)
            bent = chances * (change - (chances * change).sum(-1, keepdim=True))
        return (logits * bent).sum(-1).mean()

    def _direction(self, train: Cloud, validation: Cloud) -> Weights:
        logits = self.network(train).logits
        wanted = cloud_losses(self.network(validation).logits, validation, self.label_smoothing).mean()
        # The training gradient is zero on average. Subtracting it cancels the noise that batches of one class share.
        residual = wanted - cloud_losses(logits, train, self.label_smoothing).mean() - self._curvature(logits, train)
        self.calls += 1
        for name, slope in mean_gradient(residual, self.network.weights()).items():
            self.power[name].lerp_(slope.square(), max(0.005, 1 / int(self.calls)))
            self.gap[name].mul_(1 - _DECAY).addcdiv_(slope, self.power[name].sqrt() + 1e-6, value=self.rate)
        return self.gap

    def state_dict(self) -> dict[str, Tensor]:
        return super().state_dict() | {"calls": self.calls}
