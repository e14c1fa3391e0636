"""A point cloud with its fields, and the few ways in which operators change one."""

from typing import NamedTuple

from torch import Tensor

from .primitives import either, joined, padded, scale_shift, soft_targets, take, unit_sphere


class Cloud(NamedTuple):
    """A batch of B clouds of N points, with the fields that travel with them.

    A call to an operator also accepts NumPy arrays here, and a lone cloud without the B axis.

    Attributes:
        points: float [B, N, 3].
        normals: float [B, N, 3]. They follow the Jacobian of every map, and come out of it with unit length.
        features: [B, N] or [B, N, C] of any type. They follow their points; a new point gets zeros.
        labels: integer [B, N]. They follow their points; a new point gets -1.
        target: one value or row for each cloud, [B] or [B, C]. A mixer gives float [B, C].
        index: int64 [B, N], each point's row in the input; -1 for a new point, or one from another cloud.
    """

    points: Tensor
    normals: Tensor | None = None
    features: Tensor | None = None
    labels: Tensor | None = None
    target: Tensor | None = None
    index: Tensor | None = None  # type: ignore[assignment]


def moved(cloud: Cloud, points: Tensor, normals: Tensor | None) -> Cloud:
    """`cloud` with the same points in new places."""
    return Cloud(points, normals, cloud.features, cloud.labels, cloud.target, cloud.index)


def into_sphere(cloud: Cloud) -> tuple[Cloud, tuple[Tensor, Tensor]]:
    """`cloud` in its unit sphere, and the frame that `out_of_sphere` maps it back to."""
    unit, radius, centre = unit_sphere(cloud.points)
    return moved(cloud, unit, cloud.normals), (radius, centre)


def out_of_sphere(cloud: Cloud, frame: tuple[Tensor, Tensor]) -> Cloud:
    return moved(cloud, scale_shift(cloud.points, frame[0], frame[1]), cloud.normals)


def _gather(field: Tensor | None, rows: Tensor) -> Tensor | None:
    return None if field is None else take(field, rows)


def gathered(cloud: Cloud, rows: Tensor) -> Cloud:
    """The points `rows`, int64 [B, K], of `cloud`, with their fields."""
    return Cloud(
        take(cloud.points, rows),
        _gather(cloud.normals, rows),
        _gather(cloud.features, rows),
        _gather(cloud.labels, rows),
        cloud.target,
        _gather(cloud.index, rows),
    )


def _pad(field: Tensor | None, count: int, value: int) -> Tensor | None:
    return None if field is None else padded(field, count, value)


def extended(cloud: Cloud, points: Tensor, normals: Tensor) -> Cloud:
    """`cloud` followed by new points, [B, K, 3]. Unsigned labels become int64, to hold the -1."""
    count, old_normals = points.shape[1], cloud.normals
    return Cloud(
        joined(cloud.points, points),
        None if old_normals is None else joined(old_normals, normals),
        _pad(cloud.features, count, 0),
        _pad(cloud.labels, count, -1),
        cloud.target,
        _pad(cloud.index, count, -1),
    )


def _select(condition: Tensor, chosen: Tensor | None, other: Tensor | None) -> Tensor | None:
    if chosen is None or other is None:
        return None
    return chosen if chosen is other else either(condition, chosen, other)


def _as_soft_as(target: Tensor | None, other: Tensor | None) -> Tensor | None:
    """`target` as rows of class shares, if it holds class numbers where a mixer has made such rows of `other`."""
    if target is None or other is None or target.ndim >= other.ndim:
        return target
    return soft_targets(target, other.shape[1], other)


def selected(condition: Tensor, chosen: Cloud, other: Cloud) -> Cloud:
    """Each cloud from `chosen` where `condition`, bool [B], holds, and from `other` elsewhere."""
    if chosen.points.shape[1] != other.points.shape[1]:
        raise ValueError("`p` and OneOf choose between clouds of one size, but an operator changed the count")
    return Cloud(
        either(condition, chosen.points, other.points),
        _select(condition, chosen.normals, other.normals),
        _select(condition, chosen.features, other.features),
        _select(condition, chosen.labels, other.labels),
        _select(condition, _as_soft_as(chosen.target, other.target), _as_soft_as(other.target, chosen.target)),
        _select(condition, chosen.index, other.index),
    )
