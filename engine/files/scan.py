"""Everything that one file holds, whatever its format. Needs no torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_Value = TypeVar("_Value")


@dataclass(frozen=True, eq=False)
class Faces:
    """A mesh's polygons, which may differ in size.

    Attributes:
        sizes: integer [F], how many corners each face has.
        corners: integer [sum of sizes], the corners' rows in `points`, one face after another.
        fields: a value or row for each face, such as its colour.
        corner_fields: a row for each corner: `texcoord`, and `normals` where a point has more than one.
    """

    sizes: Array
    corners: Array
    fields: dict[str, Array] = field(default_factory=dict)
    corner_fields: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def starts(self) -> Array:
        """Each face's first place in `corners`."""
        return starts_of(self.sizes)

    def check_corners(self, count: int) -> None:
        """Raises ValueError unless every corner is one of `count` vertices."""
        for corner in (self.corners.min(initial=0), self.corners.max(initial=0)):
            if not 0 <= corner < count:
                raise ValueError(f"a face refers to vertex {corner}, but the vertices are 0 to {count - 1}")

    def fans(self) -> tuple[Array, Array]:
        """The faces as fans of triangles: their places in `corners`, [T, 3], and each triangle's face, [T]."""
        counts = np.maximum(self.sizes.astype(np.int64) - 2, 0)
        first, step = np.repeat(self.starts, counts), ranks_in(counts)
        return np.stack([first, first + step + 1, first + step + 2], 1), np.repeat(np.arange(len(self)), counts)

    def turned_over(self) -> "Faces":
        """The same faces, wound the other way."""
        order = np.repeat(self.starts + self.sizes - 1, self.sizes) - ranks_in(self.sizes)
        turned = {name: values[order] for name, values in self.corner_fields.items()}
        return replace(self, corners=self.corners[order], corner_fields=turned)


@dataclass(frozen=True, eq=False)
class Header:
    """How a file was laid out, so that a file of the same format can be written likewise.

    Attributes:
        format: the name of the format.
        names: for each column, in the file's order, how the file spells its name.
        native: whatever else that format's reader leaves for its writer.
    """

    format: str = ""
    names: dict[str, str] = field(default_factory=dict)
    native: Any = None


@dataclass(frozen=True, eq=False)
class Scan:
    """A file's cloud or mesh, as NumPy arrays in the file's own types. A pipeline takes one and gives one back.

    Attributes:
        points: float [N, 3]; or [B, N, 3] from a file that holds a batch.
        normals: float, shaped like the points.
        fields: all other values of each point, by name: [N] or [N, C].
        faces: the polygons of a mesh.
        up: "z" where the format fixes the vertical axis.
        grid: the height and width of an organised cloud, whose invalid returns are NaN points.
        dropped: how many invalid points were left out.
        extras: data that is not per point: a batch's labels, or `crs`, a coordinate system.
        links: data other than faces that refers to points by row, such as edges.
    """

    points: Array
    normals: Array | None = None
    fields: dict[str, Array] = field(default_factory=dict)
    faces: Faces | None = None
    up: str | None = None
    grid: tuple[int, int] | None = None
    dropped: int = 0
    extras: dict[str, Any] = field(default_factory=dict)
    links: dict[str, Any] = field(default_factory=dict)
    header: Header = field(default_factory=Header)

    def __repr__(self) -> str:
        return f"Scan({', '.join([f'points {self.points.dtype} {list(self.points.shape)}', *self.parts()])})"

    def parts(self) -> list[str]:
        """The names of all that there is besides the points."""
        names = ([] if self.normals is None else ["normals"]) + [*self.fields, *self.extras, *self.links]
        if self.faces is not None:
            names += ["faces", *(f"faces.{name}" for name in (*self.faces.fields, *self.faces.corner_fields))]
        return names

    def without(self, parts: str | Iterable[str]) -> "Scan":
        """This scan less the named `parts`, given as a list or joined by commas. Names that it lacks are ignored."""
        parts = split_names(parts)

        def kept(values: Mapping[str, _Value], prefix: str = "") -> dict[str, _Value]:
            return {name: value for name, value in values.items() if prefix + name not in parts}

        faces = None if "faces" in parts else self.faces
        if faces is not None:
            faces = replace(
                faces, fields=kept(faces.fields, "faces."), corner_fields=kept(faces.corner_fields, "faces.")
            )
        normals = None if "normals" in parts else self.normals
        others = {name: kept(getattr(self, name)) for name in ("fields", "extras", "links")}
        return replace(self, normals=normals, faces=faces, **others)  # type: ignore[arg-type]

    def at(self, rows: Array) -> "Scan":
        """The points `rows` of a lone cloud with their fields, and no longer on a grid."""
        normals = None if self.normals is None else self.normals[rows]
        fields = {name: values[rows] for name, values in self.fields.items()}
        return replace(self, points=self.points[rows], normals=normals, fields=fields, grid=None)

    def valid(self) -> "Scan":
        """This lone cloud less its invalid (NaN or infinite) points, which `dropped` counts."""
        if self.points.ndim == 3 or (rows := valid_rows(self.points)) is None:
            return self
        if self.faces is not None or self.links:
            raise ValueError(f"vertex {np.flatnonzero(~rows)[0]} of the mesh is not finite")
        return replace(self.at(rows), dropped=self.dropped + len(rows) - int(rows.sum()))

    def native(self, format: str) -> Any:
        """What the reader of `format` left for its writer, or None if this scan is from elsewhere."""
        return self.header.native if self.header.format == format else None


def split_names(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Names that are given as a list, or joined by commas."""
    return tuple(name.strip() for name in (names.split(",") if isinstance(names, str) else names or ()) if name.strip())


def valid_rows(points: Array) -> Array | None:
    """Which of the points, [N, 3], are finite; or None if all are."""
    with np.errstate(all="ignore"):
        if np.isfinite(np.vdot(points, points)):  # the fastest single pass
            return None
    finite = np.isfinite(points)
    return None if finite.all() else finite[:, 0] & finite[:, 1] & finite[:, 2]


def starts_of(sizes: Array) -> Array:
    """Where each of several runs begins, when they lie end to end."""
    return np.cumsum(sizes, dtype=np.int64) - sizes.astype(np.int64)


def ranks_in(sizes: Array) -> Array:
    """For runs that lie end to end, each item's place in its own run."""
    return np.arange(sizes.sum(dtype=np.int64)) - np.repeat(starts_of(sizes), sizes)


def unit(vectors: Array) -> Array:
    """`vectors` at length one. Those of length zero stay so."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths == 0, 1, lengths)


def area_vectors(triangles: Array) -> Array:
    """For triangles [T, 3, 3], their normals at the length of twice their areas."""
    triangles = triangles.astype(np.float64)
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
