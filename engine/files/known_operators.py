"""What is known of a pipeline from its document alone, which is all that an exported graph records."""

from collections.abc import Iterator
from typing import Any

KEEP_HANDEDNESS = frozenset(
    {"Compose", "OneOf", "Elastic", "Jitter", "Normalize", "PointWOLF", "Rotate", "Scale", "Shear", "Translate"}
)
"""These never turn a mesh inside out, but for a strong Shear."""

KEEP_ROWS = KEEP_HANDEDNESS | {"Flip", "GaussianAugmentor", "NeuralAugmentor", "UniformAugmentor"}
"""These leave each point in its row, so fields can follow with no `index`."""

IGNORE_UP = (KEEP_HANDEDNESS - {"Rotate"}) | {
    "Corruption", "Crop", "Dropout", "FarthestPointSample", "LocalDropout", "Outliers", "RandomSample", "Shuffle",
}  # fmt: skip
"""These give the same result whichever axis is vertical."""

_STRONG_SHEAR = 0.5  # up to this, no row's diagonal entry is outweighed, so the determinant is not negative


def _operators(document: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(document, dict):
        for key, value in document.items():
            if isinstance(value, dict) and len(document) == 1:
                yield key, value
            yield from _operators(value)
    elif isinstance(document, list):
        for value in document:
            yield from _operators(value)


def operator_names(document: Any) -> set[str]:
    """The operators anywhere in a pipeline's document. Those of users are named with their modules."""
    return {name for name, _ in _operators(document)}


def may_mirror(document: Any) -> bool:
    """False only if no draw can turn a mesh inside out."""
    return any(
        name not in KEEP_HANDEDNESS or (name == "Shear" and options["amount"] > _STRONG_SHEAR)
        for name, options in _operators(document)
    )
