"""What augmentation does to a mesh beyond moving its vertices. Needs no torch."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from .columns import NORMALS
from .errors import loss
from .scan import Array, Faces, Scan, unit
from .transform import Beside, Moved, Transform


def welded(mesh: Scan) -> Scan:
    """Loose triangles joined at their equal corners, so that noise on each point does not tear them apart."""
    assert mesh.faces is not None
    points = np.ascontiguousarray(mesh.points + 0)  # -0 becomes 0
    _, firsts, rows = np.unique(points.view(f"V{points[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    faces = replace(mesh.faces, corners=np.argsort(order)[rows][mesh.faces.corners])
    return replace(mesh.at(firsts[order]), faces=faces)


def check_links(links: Collection[str], moved: Moved) -> None:
    """Refuses to keep data that refers to points by row, once the rows have changed."""
    if links and moved.index is not None:
        raise loss("the pipeline reorders or removes points, which would lose", list(links), "Use another one")


def carried_faces(mesh: Scan, transform: Transform, seeds: Array, moved: Moved, beside: Beside) -> Faces | None:
    """The faces of `mesh` on the `moved` points, with their normals turned, and still facing outwards.

    Raises:
        ValueError: if the pipeline left out a point that they, or the mesh's links, need.
    """
    check_links(mesh.links, moved)
    if (faces := mesh.faces) is None:
        return None
    has_face_normals = set(NORMALS) <= set(faces.fields)
    corners, matrices = faces.corners, None
    if moved.index is not None:
        rows = np.full(len(mesh.points) + 1, -1)  # the spare entry takes the new points
        rows[moved.index[0, ::-1]] = np.arange(moved.index.shape[1])[::-1]
        corners = rows[corners]
        if (corners < 0).any():
            raise loss(
                "the pipeline removes points, which would lose the mesh's", ["faces"], "Use another one", is_mesh=True
            )
    if transform.may_mirror or has_face_normals or "normals" in faces.corner_fields:
        matrices = normal_matrices(mesh.points, transform, seeds, beside)

    fields, corner_fields = dict(faces.fields), dict(faces.corner_fields)
    if matrices is not None and "normals" in corner_fields:
        corner_fields["normals"] = _turned(corner_fields["normals"], matrices[corners])
    if matrices is not None and has_face_normals:
        first_corners = corners[np.minimum(faces.starts, len(corners) - 1)]
        normals = _turned(np.stack([fields[name] for name in NORMALS], 1), matrices[first_corners])
        fields |= zip(NORMALS, normals.T, strict=True)
    faces = Faces(faces.sizes, corners, fields, corner_fields)
    return faces.turned_over() if matrices is not None and mirrors(matrices) else faces


def mirrors(matrices: Array) -> bool:
    """Whether a draw with these `normal_matrices` turns most of a mesh inside out."""
    return bool(np.sign(np.einsum("nd,nd->n", matrices[:, 0], np.cross(matrices[:, 1], matrices[:, 2]))).sum() < 0)


def normal_matrices(points: Array, transform: Transform, seeds: Array, beside: Beside = None) -> Array:
    """[K, 3, 3]: at each output point, what becomes of the three axes as normals, in their true proportions.

    A pipeline gives normals at length one. The image of a fourth, their sum, restores the proportions.
    """
    images = []
    for probe in np.append(np.eye(3), np.ones((1, 3)), 0).astype(points.dtype):
        probes = np.tile(probe, (1, len(points), 1))
        normals = transform.move(points[None], probes, seeds, indexed=False, beside=beside).normals
        assert normals is not None
        images.append(normals[0])
    axes = np.stack(images[:3], 1)
    # Cramer's rule, less the division.
    lengths = np.einsum("nkd,nd->nk", np.cross(np.roll(axes, -1, 1), np.roll(axes, -2, 1)), images[3])
    return axes * np.abs(lengths)[..., None]


def _turned(normals: Array, matrices: Array) -> Array:
    return unit(np.einsum("nk,nkd->nd", normals, matrices)).astype(np.result_type(normals, np.float32))
