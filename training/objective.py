"""One way to call any model, and the losses on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, mse_loss

from ..engine.cloud import Cloud
from ..engine.operator import Operator
from .backbones import Backbone, Prediction

Predict = Callable[[Cloud], Prediction]


class Network(nn.Module):
    """Calls a model on a Cloud. One with `labels` is for segmentation, and the model then also gets `target`.

    A model of the user's own gives only logits, which then stand in for its pooled features.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, cloud: Cloud) -> Prediction:
        category = None if cloud.labels is None else cloud.target
        if isinstance(self.model, Backbone):
            return self.model.predict(cloud.points, category)
        logits = self.model(cloud.points) if category is None else self.model(cloud.points, category)
        if not isinstance(logits, Tensor):
            raise TypeError(f"the model must return one tensor of logits, got {type(logits).__name__}")
        return Prediction(logits, logits if category is None else logits.mean(1))

    def weights(self) -> dict[str, Tensor]:
        """The trainable parameters."""
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def at(self, weights: Mapping[str, Tensor]) -> Predict:
        """The network with other weights, and with copies of its buffers so that BatchNorm's stay as they are."""
        tensors = dict(weights) | {name: buffer.clone() for name, buffer in self.named_buffers()}
        return lambda cloud: functional_call(self, tensors, (cloud,))


def augmented_by(pipeline: Operator, cloud: Cloud, seeds: Tensor) -> Cloud:
    """`cloud` after `pipeline`. A segmenter is still told its class, whatever points were mixed into it."""
    with torch.no_grad():
        if cloud.labels is None:
            return pipeline.forward(cloud, seeds)
        return pipeline.forward(cloud._replace(target=None), seeds)._replace(target=cloud.target)


def cloud_losses(logits: Tensor, cloud: Cloud, label_smoothing: float = 0.0) -> Tensor:
    """Each cloud's cross-entropy, [B]. Points labelled -1 do not count."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    if cloud.labels is None:
        assert cloud.target is not None
        return cross_entropy(logits, cloud.target, reduction="none", label_smoothing=label_smoothing)
    labels = cloud.labels.flatten()
    losses = cross_entropy(
        logits.flatten(0, 1), labels, reduction="none", ignore_index=-1, label_smoothing=label_smoothing
    )
    return losses.view_as(cloud.labels).sum(1) / (cloud.labels >= 0).sum(1).clamp(min=1)


@dataclass(frozen=True)
class Objective:
    """The training loss: cross-entropy on the augmented clouds, and optionally the terms that AdaPC adds."""

    label_smoothing: float = 0.0
    clean_branch: bool = False  # cross-entropy on the original clouds too
    consistency: float = 0.0  # the weight of the squared gap between the two's pooled features
    orthogonality: float = 1e-3

    def _term(self, prediction: Prediction, cloud: Cloud) -> Tensor:
        loss = cloud_losses(prediction.logits, cloud, self.label_smoothing).mean()
        return loss if prediction.penalty is None else loss + self.orthogonality * prediction.penalty

    def __call__(self, predict: Predict, clean: Cloud, augmented: Cloud) -> Tensor:
        prediction = predict(augmented)
        loss = self._term(prediction, augmented)
        if self.clean_branch or self.consistency:
            original = predict(clean)
            loss = loss + self.consistency * mse_loss(prediction.features, original.features)
            if self.clean_branch:
                loss = loss + self._term(original, clean)
        return loss
