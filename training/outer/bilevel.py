"""AdaPC's outer step: the augmentor descends the validation loss of a classifier that is one step further on."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from ...engine.calling import seeds_for
from ...engine.cloud import Cloud
from ...engine.modes import evaluating
from ...engine.operators.augmentors import Augmentor
from ..distributed import average, keeping_generators
from ..objective import Network, Objective, cloud_losses
from ..state import load_optimizer_tensors, optimizer_tensors
from .gradients import Weights, gradient, length, mean_gradient, stepped


class Bilevel:
    """The outer step of AdaPC's Algorithm 1. Call `step` before each step of the classifier.

    It changes only the augmentor: the classifier's weights, gradients and statistics stay as they are.

    Args:
        model: the classifier, in train mode.
        optimizer: the classifier's. Its learning rate is the size of the virtual step.
        augmentor: what is learned, by Adam with `learning_rate`.
        objective: the classifier's training loss.
        hypergradient: by central differences, or "exact" by a second derivative.
        regularizer: the weight of the augmentor's squared gap to the identity. As in the authors' code, it is
            relative to the hypergradient divided by the classifier's learning rate.
        epsilon: the length of the difference's step in the weights.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        augmentor: Augmentor,
        *,
        objective: Objective = Objective(),  # noqa: B008 (frozen)
        hypergradient: Literal["finite_difference", "exact"] = "finite_difference",
        learning_rate: float = 1e-3,
        regularizer: float = 0.0,
        epsilon: float = 0.01,
    ) -> None:
        if hypergradient not in ("finite_difference", "exact"):
            raise ValueError(f"hypergradient must be 'finite_difference' or 'exact', got {hypergradient!r}")
        self.network, self.inner, self.augmentor, self.objective = Network(model), optimizer, augmentor, objective
        self.exact, self.regularizer, self.epsilon = hypergradient == "exact", regularizer, epsilon
        self.optimizer = torch.optim.Adam(augmentor.parameters(), learning_rate, weight_decay=1e-4)

    def hypergradient(self, train: Cloud, validation: Cloud, seed: Any = None) -> Weights:
        """The validation loss's gradient in the augmentor's parameters, over the classifier's learning rate."""
        weights, augmented = self.network.weights(), self.augmentor(train, seed)
        points = augmented.points.detach()

        def training_loss(at: Weights, points: Tensor) -> Tensor:
            with keeping_generators(points.device):  # so that every pass draws the same dropout masks
                return self.objective(self.network.at(at), train, augmented._replace(points=points))

        if self.exact:
            slopes = gradient(training_loss(weights, points.requires_grad_()), weights, create_graph=True)
            descent: Weights = {name: slope.detach().clone() for name, slope in slopes.items()}
            average(list(descent.values()))
        else:
            descent = mean_gradient(training_loss(weights, points), weights)

        virtual = {
            name: w.requires_grad_() for name, w in stepped(weights, descent, -self.inner.param_groups[0]["lr"]).items()
        }
        with evaluating(self.network):
            wanted = mean_gradient(
                cloud_losses(self.network.at(virtual)(validation).logits, validation).mean(), virtual
            )

        if self.exact:
            agreement = torch.stack([(slopes[name] * wanted[name]).sum() for name in weights]).sum()
            (pull,) = torch.autograd.grad(-agreement, points)
        else:
            size = self.epsilon / length(wanted)
            ahead, behind = (
                torch.autograd.grad(training_loss(stepped(weights, wanted, step), points.requires_grad_()), points)[0]
                for step in (size, -size)
            )
            pull = (behind - ahead) / (2 * size)
        return mean_gradient((augmented.points * pull).sum(), dict(self.augmentor.named_parameters()))

    def step(self, train: Cloud, validation: Cloud, seed: Any = None) -> None:
        """Updates the augmentor from two batches, each a `Cloud(points, target=classes)`."""
        seeds, parameters = seeds_for(seed, train.points), dict(self.augmentor.named_parameters())
        slopes = self.hypergradient(train, validation, seeds)
        if self.regularizer:
            slopes = stepped(slopes, mean_gradient(self.augmentor.gap(seeds), parameters), self.regularizer)
        for name, parameter in parameters.items():
            parameter.grad = slopes[name]
        self.optimizer.step()
        self.optimizer.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        return optimizer_tensors(self.optimizer)

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        load_optimizer_tensors(self.optimizer, tensors)
