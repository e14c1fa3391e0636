"""The built-in operators."""

from .augmentors import GaussianAugmentor, NeuralAugmentor, UniformAugmentor
from .corruption import Corruption
from .dropout import Crop, Dropout, LocalDropout
from .elastic import Elastic
from .linear import Flip, Scale, Shear, Translate
from .mixers import PointCutMix, PointMixup, RSMix
from .noise import Jitter, Outliers
from .normalize import Normalize
from .pointwolf import PointWOLF
from .rotate import Rotate
from .sampling import FarthestPointSample, RandomSample, Shuffle

__all__ = [
    "Corruption",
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
    "PointCutMix",
    "PointMixup",
    "PointWOLF",
    "RSMix",
    "RandomSample",
    "Rotate",
    "Scale",
    "Shear",
    "Shuffle",
    "Translate",
    "UniformAugmentor",
]
