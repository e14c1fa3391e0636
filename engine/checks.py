"""What a valid cloud is, for every way in: Python calls, files, exported graphs and requests. Needs no torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_POINTS = 2**28
"""The most points in one cloud. The random draws of a larger one would outrun the hash's counter."""

MAX_COORDINATE = 1e18
"""The square of anything much larger overflows float32."""


def check_points_shape(shape: tuple[int, ...]) -> None:
    """Raises ValueError unless `shape` is [N, 3] or [B, N, 3], with N in range."""
    if len(shape) not in (2, 3) or shape[-1] != 3:
        hint = ""
        if len(shape) in (2, 3) and shape[-2] == 3:
            hint = "; this looks like a channels-first layout, so swap the last two axes"
        elif len(shape) in (2, 3) and shape[-1] > 3:
            hint = "; pass the columns after x, y and z as normals or features"
        raise ValueError(f"points must have shape [N, 3] or [B, N, 3], got {list(shape)}{hint}")
    if shape[-2] == 0:
        raise ValueError(f"points has shape {list(shape)}: an empty cloud cannot be augmented")
    if shape[-2] > MAX_POINTS:
        raise ValueError(f"a cloud may have at most {MAX_POINTS:,} points, got {shape[-2]:,}")


def check_field_shapes(points: tuple[int, ...], fields: Mapping[str, tuple[int, ...]]) -> None:
    """Raises ValueError unless each field's shape fits points of shape `points`."""
    per_point, per_cloud = points[:-1], points[:-2]
    for name, shape in fields.items():
        expected = points if name == "normals" else per_cloud if name == "target" else per_point
        channels = name in ("features", "target")
        if shape != expected and not (channels and shape[:-1] == expected):
            also = " with or without a last axis of channels" if channels else ""
            raise ValueError(
                f"{name} has shape {list(shape)}, but points of shape {list(points)} need {list(expected)}{also}"
            )


def check_values(name: str, vectors: NDArray[Any], first_cloud: int = 0) -> None:
    """Raises ValueError, naming the first bad point, unless all of `vectors` are finite and in range."""
    if vectors.dtype == np.float16:
        vectors = vectors.astype(np.float32)  # NumPy compares float16 many times more slowly
    if vectors.size == 0 or (float(vectors.min()) >= -MAX_COORDINATE and float(vectors.max()) <= MAX_COORDINATE):
        return
    *cloud, point, axis = np.argwhere(~(np.abs(vectors) <= np.float64(MAX_COORDINATE)))[0]
    value = vectors[(*cloud, point, axis)]
    cause = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"{value:g}, beyond {MAX_COORDINATE:g}"
    place = f"point {point}" + (f" of cloud {cloud[0] + first_cloud}" if cloud else "")
    raise ValueError(f"{name} must be finite, but {'xyz'[axis]} of {place} is {cause}")


def check_mixable(name: str, clouds: int) -> None:
    """Raises ValueError if a batch of so many `clouds` leaves the mixer `name` without a partner."""
    if clouds == 1:
        raise ValueError(
            f"{name} mixes each cloud with another of its batch, but got a lone cloud. "
            "Call it on a batch, [B, N, 3], of two or more"
        )


def check_class_numbers(target: NDArray[Any], classes: int) -> None:
    """Raises ValueError unless an integer `target` can become one-hot rows for `classes`, which is 0 if not known."""
    if classes == 0 or target.ndim != 1:
        raise ValueError(
            f"a mixer cannot mix a target of {target.dtype} {list(target.shape)}: pass float [B, C] rows, such as "
            "one-hot ones, or pass class numbers [B] and give the mixer its option `classes`"
        )
    if (wrong := target[(target < 0) | (target >= classes)]).size:
        raise ValueError(f"target must be from 0 to {classes - 1} for {classes} classes, got {wrong[0]}")
