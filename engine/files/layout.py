"""Works out what each array in a file is: points, normals, a field of each point, or one of each cloud."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..checks import check_points_shape
from .columns import AXES, NORMALS, numbered_columns, unnamed, usual_names
from .stacks import Source

POINT_NAMES = ("points", "point", "xyz", "pos", "coord", "coords", "data")
NORMAL_NAMES = ("normal", "normals", "norm")
_LINK_NAMES = ("faces", "triangles", "edges")


@dataclass(frozen=True)
class Layout:
    """Reads a file's arrays as batches, even if it holds a lone cloud."""

    source: Source
    points: str
    lone: bool
    clouds: int
    count: int

    def read(self, name: str, first: int, last: int) -> NDArray[Any]:
        """Clouds `first` to `last - 1` of an array."""
        array = self.source.arrays[name]
        try:
            return np.asarray(array[...][None] if self.lone else array[first:last])
        except OSError as error:
            raise ValueError(f"cannot read {name!r}: {error}") from None

    def row_shape(self, name: str) -> tuple[int, ...]:
        """The shape of one cloud's part of an array."""
        return tuple(self.source.arrays[name].shape[0 if self.lone else 1 :])

    def _starting_with(self, sizes: tuple[int, ...]) -> list[str]:
        """Arrays of such a shape, but not those in a group with points of its own, like `test/` beside `train/`."""
        arrays = self.source.arrays
        groups = [name.rpartition("/")[0] + "/" for name in arrays if _base_name(name) == _base_name(self.points)]
        foreign = tuple(group for group in groups if not self.points.startswith(group))
        fitting = [name for name, array in arrays.items() if (array.shape or ())[: len(sizes)] == sizes]
        return [name for name in fitting if not name.startswith(foreign)]

    @property
    def per_point(self) -> list[str]:
        """The arrays with a value for each point, the points themselves included."""
        links = self.links
        return [name for name in self._starting_with(self._leading) if name not in links]

    @property
    def _leading(self) -> tuple[int, ...]:
        return (self.count,) if self.lone else (self.clouds, self.count)

    @property
    def links(self) -> list[str]:
        """The arrays that refer to points by row."""
        arrays = self.source.arrays
        named = [name for name in arrays if _base_name(name) in _LINK_NAMES and arrays[name].dtype.kind in "iu"]
        own = self._starting_with(()) if named else []
        return [name for name in named if name in own and arrays[name].shape not in (self._leading, (), None)]

    @property
    def per_cloud(self) -> list[str]:
        return [] if self.lone else [name for name in self._starting_with((self.clouds,)) if name not in self.per_point]

    def named_normals(self) -> str | None:
        fitting = [name for name in self.per_point if self.row_shape(name) == (self.count, 3)]
        return next((name for name in fitting if _base_name(name) in NORMAL_NAMES), None)

    def split_normals(self) -> list[str]:
        """The arrays nx, ny and nz, if there are all three."""
        single = [name for name in self.per_point if self.row_shape(name) == (self.count,)]
        names = {usual_names([_base_name(name)])[0]: name for name in single}
        return [names[name] for name in NORMALS] if set(NORMALS) <= set(names) else []

    def find_normals(self) -> tuple[str, int] | None:
        """The array and first column of the normals: one named so, or else three unit columns after x, y and z."""
        if name := self.named_normals():
            return name, 0
        names = self.column_names()
        return (self.points, names.index(NORMALS[0])) if NORMALS[0] in names else None

    def column_names(self) -> list[str]:
        """What the first clouds suggest that the columns of the points' array are. Named normals come first."""
        width = self.row_shape(self.points)[-1]
        if width == len(AXES) or self.named_normals() or self.split_normals():
            return numbered_columns(width)
        return unnamed(self.read(self.points, 0, 16)[:, :4096])


def _base_name(name: str) -> str:
    return name.rpartition("/")[2].lower()


def find_layout(source: Source, points: str | None = None) -> Layout:
    """The layout round the array `points`. By default that is the one with a usual name, or the only one that fits."""
    arrays = source.arrays
    if points is None:
        fitting = [name for name, array in arrays.items() if array.ndim in (2, 3) and array.dtype.kind == "f"]
        fitting = [name for name in fitting if arrays[name].shape[-1] >= 3 and _base_name(name) not in NORMAL_NAMES]
        named = [name for name in arrays if _base_name(name) in POINT_NAMES and arrays[name].ndim >= 2]
        candidates = list(arrays) if len(arrays) == 1 else named or fitting
        points = candidates[0] if len(candidates) == 1 else None
    if points is None or points not in arrays:
        listing = ", ".join(f"{name} {list(array.shape or ())}" for name, array in arrays.items()) or "no data sets"
        raise ValueError(f"name the data set of points with --dataset. The file has: {listing}")

    shape, dtype = tuple(arrays[points].shape or ()), arrays[points].dtype
    # Further columns are fields, unless the cloud lies on its side.
    wide = len(shape) >= 2 and shape[-1] > 3 and not (shape[-2] <= 9 < shape[-1] or shape[-2] == 3)
    check_points_shape((*shape[:-1], 3) if wide else shape)
    if dtype.kind != "f":
        raise ValueError(f"points must be floating-point, got {dtype}")
    if shape[0] == 0:
        raise ValueError("there are no clouds")
    return Layout(source, points, len(shape) == 2, shape[0] if len(shape) == 3 else 1, shape[-2])
