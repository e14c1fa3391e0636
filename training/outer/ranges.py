"""The outer step that learns a pipeline's ranges.

It climbs the implicit hypergradient of `influence.py` by comparing whole draws. One range at a time is made wider
and narrower, with the same clouds and seeds, so the two differ by that range alone. Operators thus need no
gradient, and run on their fused kernels throughout.

The validation shapes must be ones that the model never trains on, or there is nothing to generalise to.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ...engine.calling import seeds_for
from ...engine.cloud import Cloud
from ...engine.compose import Compose
from ...engine.primitives import split
from ...engine.ranges import ranges_of, with_values
from ..distributed import average
from ..objective import augmented_by
from .gradients import Weights
from .influence import Influence

_PROBE = 0.4  # how far the two trials lie from a range, as a logarithm; nearer ones differ mostly by noise
_NARROWEST, _WIDEST, _WIDEST_FACTOR = -3.0, 2.0, 1.1
_MEMORY = 0.95
_SOLVER_PACE = 6  # the solve must keep up with a model that steps more often


class RangeSearch:
    """Learns the `Learnable` options of a pipeline. `pipeline` is always the current result, an ordinary one.

    Call `step` beside the classifier's steps, which it leaves untouched.

    Args:
        model: the classifier.
        pipeline: where the search starts.
        learning_rate: the usual size of a step, in the logarithm of a number's distance from the identity.
        label_smoothing: that of the classifier's loss.
        model_rate: a learning rate at which Adam trains the classifier well.
    """

    def __init__(
        self,
        model: nn.Module,
        pipeline: Compose,
        *,
        learning_rate: float = 0.05,
        label_smoothing: float = 0.0,
        model_rate: float = 0.002,
    ) -> None:
        self.start, self.pipeline, self.ranges = pipeline, pipeline, ranges_of(pipeline)
        if not self.ranges:
            raise ValueError("the pipeline has no range to learn: it needs a Learnable option away from the identity")
        self.agreement, self.learning_rate = Influence(model, label_smoothing, _SOLVER_PACE * model_rate), learning_rate
        self.pace = 1.0  # scales the steps; lowering it towards the end of a search settles the ranges
        self.steps = 0
        self.strengths, self.powers = [0.0] * len(self.ranges), [0.0] * len(self.ranges)

    def values(self) -> dict[str, float]:
        """Each range by its name."""
        return {item.name: item.at(strength) for item, strength in zip(self.ranges, self.strengths, strict=True)}

    def _moved(self, which: int, strength: float, device: torch.device) -> Compose | None:
        strengths = [strength if number == which else other for number, other in enumerate(self.strengths)]
        pipeline = with_values(self.start, self.ranges, strengths)
        return None if pipeline is None else pipeline.to(device)

    def step(self, train: Cloud, validation: Cloud, seed: Any = None) -> None:
        """Updates one range from two batches, each a `Cloud(points, target=classes)`."""
        turns, which = divmod(self.steps, len(self.ranges))
        self.steps += 1
        device, now = train.points.device, self.strengths[which]
        own_seeds, trial_seeds = split(seeds_for(seed, train.points), 2)
        trials = [self._moved(which, now + by, device) for by in (_PROBE, -_PROBE)]
        clouds = [augmented_by(self.pipeline if trial is None else trial, train, trial_seeds) for trial in trials]
        augmented = augmented_by(self.pipeline, train, own_seeds)
        both = Cloud._make(None if pair[0] is None else torch.cat(pair) for pair in zip(*clouds, strict=True))
        wider, narrower = self.agreement(augmented, validation, both).chunk(2)
        sums = torch.stack([(wider - narrower).mean(), (wider - narrower).square().mean() / len(wider)])
        average([sums])
        gain, power = sums.tolist()
        # The gain over its standard error, so that every range moves by how sure its evidence is.
        self.powers[which] += (power - self.powers[which]) * max(1 - _MEMORY, 1 / (turns + 1))
        if self.powers[which] > 0:
            wanted = now + self.pace * self.learning_rate * gain / self.powers[which] ** 0.5
            wanted = min(max(wanted, _NARROWEST), _WIDEST_FACTOR if self.ranges[which].factor else _WIDEST)
            if (pipeline := self._moved(which, wanted, device)) is not None:
                self.pipeline, self.strengths[which] = pipeline, wanted

    def state_dict(self) -> dict[str, Tensor]:
        ranges = torch.tensor([self.strengths, self.powers], dtype=torch.float64)
        return self.agreement.state_dict() | {"ranges": ranges, "steps": torch.tensor(self.steps)}

    def load_state_dict(self, tensors: Weights) -> None:
        self.agreement.load_state_dict(tensors)
        (self.strengths, self.powers), self.steps = tensors["ranges"].tolist(), int(tensors["steps"])
        pipeline = self._moved(0, self.strengths[0], next(self.agreement.network.parameters()).device)
        if pipeline is None:
            raise ValueError("the saved ranges do not fit this pipeline")
        self.pipeline = pipeline
