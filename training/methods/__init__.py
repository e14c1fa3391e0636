"""The interchangeable ways of augmenting a training step."""

from .adapc import AdaPC
from .base import Fixed, Method, make_objective
from .tuned import Tuned, make_tuner

__all__ = ["METHODS", "make_objective", "make_tuner"]

METHODS = {"none": Method, "fixed": Fixed, "augtune": Tuned, "adapc": AdaPC}
