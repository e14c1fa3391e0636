"""The built-in operators."""

from .augmentors import GaussianAugmentor, NeuralAugmentor, UniformAugmentor
from .dropout import Crop, Dropout, LocalDropout
from .elastic import Elastic
from .linear import Flip, Scale, Shear, Translate
from .noise import Jitter, Outliers
from .normalize import Normalize
from .pointwolf import PointWOLF
from .rotate import Rotate
from .sampling import FarthestPointSample, RandomSample, Shuffle

__all__ = [
    "Crop",
    "Dropout",
    "Elastic",
    "FarthestPointSample",
    "Flip",
    "GaussianAugmentor",
    "Jitter",
    "LocalDropout",
    "NeuralAugmentor",
    "Normalize",
    "Outliers",
    "PointWOLF",
    "RandomSample",
    "Rotate",
    "Scale",
    "Shear",
    "Shuffle",
    "Translate",
    "UniformAugmentor",
]
