"""What is known of a pipeline from its document alone, which is all that an exported graph records."""

from collections.abc import Iterator
from typing import Any

KEEP_HANDEDNESS = frozenset(
    {"Compose", "OneOf", "Elastic", "Jitter", "Normalize", "PointWOLF", "Rotate", "Scale", "Shear", "Translate"}
)
"""These never turn a mesh inside out."""

KEEP_ROWS = KEEP_HANDEDNESS | {"Flip", "GaussianAugmentor", "NeuralAugmentor", "UniformAugmentor"}
"""These leave each point in its row, so fields can follow with no `index`."""

IGNORE_UP = (KEEP_HANDEDNESS - {"Rotate"}) | {
    "Corruption", "Crop", "Dropout", "FarthestPointSample", "LocalDropout", "Outliers", "RandomSample", "Shuffle",
}  # fmt: skip
"""These give the same result whichever axis is vertical."""


def operator_names(document: Any) -> Iterator[str]:
    """The operators anywhere in a pipeline's document. Those of users are named with their modules."""
    if isinstance(document, dict):
        for key, value in document.items():
            if isinstance(value, dict) and len(document) == 1:
                yield key
            yield from operator_names(value)
    elif isinstance(document, list):
        for value in document:
            yield from operator_names(value)
