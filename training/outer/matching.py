"""The default outer step, which is far less noisy than AdaPC's hypergradient.

That hypergradient is the slope, in the augmentation, of how well a cloud's training gradient agrees with the
validation gradient. Three changes make it find a distant pose:

- The agreement is with the gap between the validation and training gradients, averaged over steps and divided by
  its running size, as in Adam. What all batches share cancels, and the gap closes when the two distributions match.
- The agreement is compared between a few whole draws for each cloud, not differentiated. Its slope is too rough
  under max-pooling, while the comparison sees across the augmentor's full spread.
- The mean and spread follow the natural gradient, as in separable natural evolution strategies (Schaul et al.,
  2011), so the search starts wide and slows as it narrows.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ...engine.calling import seeds_for
from ...engine.cloud import Cloud
from ...engine.operators.augmentors import GaussianAugmentor
from ...engine.primitives import split
from ..distributed import average
from .agreement import Agreement
from .gradients import Weights, gradient

_DRAWS = 4  # for each of half the batch's clouds
_NARROWING = 0.03  # a steady pull on each spread, so that one which nothing supports does not drift wide
_LOG_SPREADS = math.log(0.03), math.log(1.5)  # wider angles wrap round, and leave no signal


def _rows(cloud: Cloud, rows: Tensor) -> Cloud:
    return Cloud._make(None if field is None else field[rows] for field in cloud)


class GradientMatching:
    """Moves a Gaussian augmentor until training on its draws gives the validation set's gradient.

    Call `step` beside each step of the classifier, which it leaves untouched. Start the augmentor wide
    (`spread=1`). Batches whose classes match, row by row, give the least noise.

    Args:
        model: the classifier.
        augmentor: what is learned.
        learning_rate: of the mean, in standard deviations, and of the spread's logarithm.
        regularizer: the weight of the mean's squared gap to the identity.
    """

    def __init__(
        self,
        model: nn.Module,
        augmentor: GaussianAugmentor,
        *,
        learning_rate: float = 0.15,
        regularizer: float = 0.0,
    ) -> None:
        if not isinstance(augmentor, GaussianAugmentor):
            raise TypeError(f"GradientMatching learns a GaussianAugmentor; for {type(augmentor).__name__} use Bilevel")
        self.agreement, self.augmentor = Agreement(model), augmentor
        self.learning_rate, self.regularizer = learning_rate, regularizer
        self.pace = 1.0  # scales the mean's steps; lowering it towards the end of a search settles the mean

    def step(self, train: Cloud, validation: Cloud, seed: Any = None) -> None:
        """Updates the augmentor from two batches, each a `Cloud(points, target=classes)`."""
        augmentor, count = self.augmentor, (len(train.points) + 1) // 2
        seeds = split(seeds_for(seed, train.points), 1 + _DRAWS)
        trial_seeds = seeds[1:, :count].flatten()
        with torch.no_grad():
            augmented = augmentor(train, seeds[0])
            trials = augmentor(_rows(train, torch.arange(count).repeat(_DRAWS)), trial_seeds)
        self._follow(self.agreement(augmented, validation, trials).view(_DRAWS, count), trial_seeds)

    def _follow(self, agreement: Tensor, seeds: Tensor) -> None:
        """Moves towards the draws that agree better than their cloud's other draws."""
        mean, log_std = self.augmentor.mean, self.augmentor.log_std
        pull = gradient(self.augmentor.gap(seeds), {"mean": mean})["mean"] if self.regularizer else 0
        with torch.no_grad():
            advantage = (agreement - agreement.mean(0)).view(-1, 1)
            noise = (self.augmentor.shaped(seeds) - mean) / log_std.exp()
            sums = [
                (advantage * noise).mean(0),
                (advantage * (noise * noise - 1)).mean(0),
                advantage.double().square().mean(),
            ]
            average(sums)
            rate = self.learning_rate / sums[2].sqrt().clamp(min=1e-30) * (self.augmentor.units > 0)
            std = log_std.exp()
            mean.add_(self.pace * std * (rate * sums[0] - self.learning_rate * self.regularizer * std * pull))
            log_std.add_(rate * sums[1] - self.learning_rate * _NARROWING).clamp_(*_LOG_SPREADS)

    def state_dict(self) -> dict[str, Tensor]:
        return self.agreement.state_dict()

    def load_state_dict(self, tensors: Weights) -> None:
        self.agreement.load_state_dict(tensors)
