"""Points drawn evenly over a mesh's surface."""

import numpy as np

from ..checks import MAX_POINTS
from .columns import NORMALS
from .scan import Array, Scan, area_vectors, unit


def working_bytes(mesh: Scan, count: int) -> int:
    """About the most memory that `sample_surface` takes."""
    assert mesh.faces is not None
    fields = mesh.fields | mesh.faces.fields | mesh.faces.corner_fields
    return count * (400 + 5 * sum(values[:1].nbytes for values in fields.values())) + 300 * len(mesh.faces.corners)


def sample_surface(mesh: Scan, count: int, seed: int) -> Scan:
    """`count` points, each triangle getting its share by area, with normals and the mesh's fields.

    Normals and float fields are blended from the corners, other fields come from the nearest corner, and a
    mesh with no normals gives those of its faces.
    """
    if not 1 <= count <= MAX_POINTS:
        raise ValueError(f"sample must be between 1 and {MAX_POINTS:,}, got {count}")
    faces = mesh.faces
    assert faces is not None
    places, owners = faces.fans()
    with np.errstate(all="ignore"):
        vectors = area_vectors(mesh.points[faces.corners[places]])
        areas = np.cumsum(np.linalg.norm(vectors, axis=1))
    if not len(areas) or not 0 < areas[-1] < np.inf:
        raise ValueError("the mesh has no surface to sample: its faces have no area")
    draws = np.random.default_rng(seed % 2**64).random((count, 3))
    chosen = np.searchsorted(areas[:-1], draws[:, 0] * areas[-1], "right")
    weights = np.diff(np.sort(draws[:, 1:]), prepend=0, append=1)  # two cuts of [0, 1] are even over a triangle
    places = places[chosen]
    rows = faces.corners[places]

    def blended(values: Array, corners: Array) -> Array:
        if values.dtype.kind != "f":
            return values[corners[np.arange(count), weights.argmax(1)]]
        return np.einsum("nk,nk...->n...", weights, values[corners]).astype(values.dtype)

    fields = {name: values[owners[chosen]] for name, values in faces.fields.items() if name not in NORMALS}
    fields |= {name: blended(values, places) for name, values in faces.corner_fields.items()}
    fields |= {name: blended(values, rows) for name, values in mesh.fields.items()}
    normals = fields.pop("normals", None if mesh.normals is None else blended(mesh.normals, rows))
    flat = vectors[chosen]
    normals = flat if normals is None else np.where(np.abs(normals).sum(1, keepdims=True) > 0, normals, flat)
    points = blended(mesh.points, rows)
    return Scan(points, unit(normals).astype(points.dtype), fields, up=mesh.up, extras=mesh.extras)
