"""The interchangeable ways of augmenting a training step."""

from .adapc import AdaPC
from .adversarial import PointAugment
from .base import Fixed, Method, make_objective
from .learned import Learned
from .tuned import Tuned, make_tuner

__all__ = ["METHODS", "make_objective", "make_tuner"]

METHODS = {
    "none": Method,
    "fixed": Fixed,
    "augtune": Tuned,
    "adapc": AdaPC,
    "learned": Learned,
    "pointaugment": PointAugment,
}
