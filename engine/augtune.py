"""AugTune, from the PointWOLF paper: eases each augmentation until a classifier finds it only a little harder."""

from typing import Annotated, Literal, NamedTuple, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from .cloud import Cloud, moved
from .compose import Compose
from .modes import evaluating
from .operator import Operator
from .primitives import scale_shift, soft_targets, unit_sphere
from .primitives.dispatch import is_exporting, is_recording

_DESCENT_STEPS = 10


class _Subject(NamedTuple):
    """A batch in the pipeline's frame, and the map from there to what the classifier sees."""

    cloud: Cloud
    view: tuple[Tensor, Tensor] | None


def _retargeted(cloud: Cloud, target: Tensor | None) -> Cloud:
    return Cloud(cloud.points, cloud.normals, cloud.features, cloud.labels, target, cloud.index)


class AugTune(Operator):
    """Blends each cloud P with its augmented version P' as `alpha * P + (1 - alpha) * P'`.

    With c(P) the classifier's probability of the true class, it aims at `max(c(P'), (1 - difficulty) * c(P))`.
    Call it on a `Cloud` with `target`. Normals are refused, since no operator exposes a Jacobian to blend.

    Args:
        pipeline: the operators to tune. If it sets `tuned`, only that many leading steps are; the rest follow.
        classifier: maps points [B, N, 3] to logits [B, C]. It is run in eval mode and left untouched.
        estimator: how alpha is found. "linear" interpolates the two confidences; "grid" tries 0, 0.1, ... 1;
            "gradient" descends from the linear estimate, and does not export.
        difficulty: the paper's lambda.
        segmentation: whether the classifier maps (points, target) to logits [B, N, P] for the cloud's `labels`.
            The confidence is then the mean over the labelled points.
        normalize: whether the classifier sees each cloud in its unit sphere, or else in the caller's coordinates.
    """

    __constants__ = ["segmentation"]  # noqa: RUF012 (TorchScript then compiles only the call that applies)

    def __init__(
        self,
        pipeline: Operator,
        classifier: nn.Module,
        *,
        estimator: Literal["linear", "grid", "gradient"] = "linear",
        difficulty: Annotated[float, Field(ge=0, le=1)] = 0.1,
        segmentation: bool = False,
        normalize: bool = False,
    ) -> None:
        super().__init__()
        self.pipeline = pipeline if isinstance(pipeline, Compose) else Compose(pipeline)
        self.classifier = classifier
        self.estimator, self.difficulty, self.segmentation = estimator, difficulty, segmentation
        self.up, self.normalize = self.pipeline.up, normalize
        self.wide = next(classifier.parameters(), torch.empty(0)).dtype == torch.float64
        tuned = self.pipeline.tuned_steps()
        for step in tuned:
            if obstacle := step.blend_obstacle():
                raise ValueError(f"AugTune cannot blend {obstacle}. Put it after the pipeline's `tuned` steps")
        if self.pipeline.p < 1:
            raise ValueError("AugTune needs a pipeline with p=1; give its steps a probability instead")
        self.tuned = len(tuned)
        self.mixes = self.pipeline.mixes
        self.classes = (self.label_limits(1024)[0] or 0) if self.mixes and not segmentation else 0
        self.renormalize = bool(tuned) and tuned[-1].normalizes()

    def options(self) -> dict[str, object]:
        return super().options() | {"pipeline": self.pipeline}

    def with_up(self, up: str) -> Self:
        if up != self.up:
            raise ValueError(
                f"AugTune's classifier knows clouds with {self.up} up, and would misjudge those with {up} up"
            )
        return self

    def output_count(self, count: int) -> int:
        return self.pipeline.output_count(count)

    def required_fields(self) -> tuple[str, ...]:
        return ("labels", "target") if self.segmentation else ("target",)

    def extra_names(self) -> tuple[str, ...]:
        return ("alpha",)

    def label_limits(self, count: int) -> tuple[int | None, int | None]:
        """The bounds on `target` and on `labels`, from a trial of the classifier on `count` points."""
        device = next(self.classifier.parameters(), torch.empty(0)).device
        points = torch.ones(1, count, 3, dtype=torch.float64 if self.wide else torch.float32, device=device)
        target = torch.zeros(1, dtype=torch.int64, device=device)
        with evaluating(self.classifier), torch.no_grad():
            if self.segmentation:
                return getattr(self.classifier, "categories", None), self.classifier(points, target).size(-1)
            return self.classifier(points).size(-1), None

    def _blend(self, original: Tensor, augmented: Tensor, alpha: Tensor) -> Tensor:
        points = augmented + alpha.to(original.dtype)[:, None, None] * (original - augmented)
        if not self.renormalize:
            return points
        _, radius, centre = unit_sphere(augmented)
        return scale_shift(unit_sphere(points)[0], radius, centre)

    def _log_confidence(self, subject: _Subject, versions: list[Tensor]) -> Tensor:
        """float64 [V, B] for V versions of the cloud's points."""
        target, labels, count, view = subject.cloud.target, subject.cloud.labels, len(versions), subject.view
        if target is None or target.is_floating_point():
            raise ValueError("AugTune needs a Cloud with integer `target`, the class of each cloud")
        if view is not None:
            versions = [scale_shift(version, view[0], view[1]) for version in versions]
        points, truth = (
            torch.cat(versions).to(torch.float64 if self.wide else torch.float32),
            target.long().repeat(count),
        )
        if self.segmentation:
            if labels is None:
                raise ValueError("AugTune for segmentation needs a Cloud with `labels`")
            logits, truth = self.classifier(points, truth), labels.long().repeat(count, 1)
        else:
            logits, truth = self.classifier(points).unsqueeze(1), truth.unsqueeze(1)
        if not torch.jit.is_scripting():
            _check_range(truth, logits.size(2), self.segmentation)
        # A sum over the labelled points will do for their mean, as only ratios within a cloud are used.
        chances = logits.double().softmax(2).gather(2, truth.clamp(min=0).unsqueeze(2))[:, :, 0] * (truth >= 0)
        return chances.sum(1).clamp(min=1e-300).log().reshape(count, -1)

    def _estimate(self, subject: _Subject, augmented: Tensor) -> Tensor:
        original = subject.cloud.points
        before, after = self._log_confidence(subject, [original, augmented]).unbind(0)
        # In ratios to c(P), so that tiny confidences give no 0/0.
        ratio = (after - before).clamp(max=0.0).exp()
        wanted = ratio.clamp(min=1 - self.difficulty)
        alpha = (wanted - ratio) / (1 - ratio).clamp(min=1e-12)
        if self.estimator == "grid":
            return self._search_grid(subject, augmented, ratio, wanted, before)
        if self.estimator == "gradient":
            return self._descend(subject, augmented, alpha, wanted, before)
        return alpha

    def _search_grid(
        self, subject: _Subject, augmented: Tensor, ratio: Tensor, wanted: Tensor, before: Tensor
    ) -> Tensor:
        blends = [
            self._blend(subject.cloud.points, augmented, torch.full_like(ratio, tenth / 10)) for tenth in range(1, 11)
        ]
        if torch.jit.is_scripting() or _exporting():  # one copy of the classifier in the graph
            scores = self._log_confidence(subject, blends)
        else:  # a tenth of the memory
            scores = torch.cat([self._log_confidence(subject, [blend]) for blend in blends])
        errors = (torch.cat([ratio.unsqueeze(0), (scores - before).exp()]) - wanted).abs()
        return errors.argmin(0).double() / 10

    @torch.jit.unused
    def _descend(self, subject: _Subject, augmented: Tensor, alpha: Tensor, wanted: Tensor, before: Tensor) -> Tensor:
        best, least, needed = alpha, torch.full_like(alpha, torch.inf), alpha > 0
        for step in range(_DESCENT_STEPS):
            with torch.enable_grad():
                alpha = alpha.detach().requires_grad_()
                score = self._log_confidence(subject, [self._blend(subject.cloud.points, augmented, alpha)])[0]
                error = ((score - before).exp() - wanted).square()
                (slope,) = torch.autograd.grad(error.sum(), alpha)
            best, least = torch.where(error < least, alpha, best), torch.minimum(error, least)
            alpha = (alpha - 0.25 * 0.65**step * slope.sign()).clamp(0, 1)  # the slope's size varies too much to use
        return best * needed

    @torch.jit.unused
    def _estimate_untouched(self, subject: _Subject, augmented: Tensor) -> Tensor:
        with evaluating(self.classifier), torch.no_grad():
            return self._estimate(subject, augmented)

    def _finish(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        """The steps after the tuned ones. A mixer among them mixes a classifier's target, and not a segmenter's."""
        target = cloud.target
        if not self.mixes or target is None:
            return self.pipeline.run(cloud, seeds, self.tuned, -1)
        if self.segmentation:
            return _retargeted(self.pipeline.run(_retargeted(cloud, None), seeds, self.tuned, -1), target)
        soft = soft_targets(target, self.classes, cloud.points)
        return self.pipeline.run(_retargeted(cloud, soft), seeds, self.tuned, -1)

    def forward_with_extras(self, cloud: Cloud, seeds: Tensor) -> tuple[Cloud, list[Tensor]]:
        """The result, and [alpha]. At alpha = 0 the result is the pipeline's own for these seeds."""
        if cloud.normals is not None:
            raise ValueError("AugTune cannot carry normals through its blend; leave them out")
        cloud, frame = self.pipeline.enter(cloud)
        augmented = self.pipeline.run(cloud, seeds, 0, self.tuned).points
        view = None if self.normalize else frame
        if self.normalize and frame is None:
            _, radius, centre = unit_sphere(cloud.points.detach())
            view = (1 / radius.clamp(min=1e-30), -centre / radius.clamp(min=1e-30))
        fixed = _Subject(moved(cloud, cloud.points.detach(), None), view)
        if torch.jit.is_scripting() or _exporting():  # an export holds a copy in eval mode
            alpha = self._estimate(fixed, augmented.detach()).detach()
        else:
            alpha = self._estimate_untouched(fixed, augmented.detach())
        cloud = moved(cloud, self._blend(cloud.points, augmented, alpha), None)
        return self.pipeline.leave(self._finish(cloud, seeds), frame), [alpha.to(augmented.dtype)]

    def augment(self, cloud: Cloud, seeds: Tensor) -> Cloud:
        return self.forward_with_extras(cloud, seeds)[0]


@torch.jit.unused
def _exporting() -> bool:
    return is_exporting()


@torch.jit.unused
def _check_range(truth: Tensor, count: int, segmentation: bool) -> None:
    name, lowest = ("labels", -1) if segmentation else ("target", 0)
    if not is_recording() and truth.is_cpu and not lowest <= truth.min() <= truth.max() < count:
        raise ValueError(f"{name} must be from {lowest} to {count - 1}, the classifier's last class")
