"""NPY, NPZ and HDF5, read whole: a lone cloud or a batch, with the arrays beside it."""

import math
from dataclasses import replace
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np

from ..columns import AXES, NORMALS, exactly, from_columns, in_native_order, to_columns
from ..layout import find_layout
from ..numpy_files import read_npy, read_npz, write_npz
from ..request import Request
from ..scan import Array, Header, Scan
from ..stacks import NOTE, NPY_NAME, Source, compression_of, datasets_in, members, storage_options


class _Native(NamedTuple):
    points: str = NPY_NAME
    normals: str = "normals"
    columns: tuple[str, ...] = AXES  # of the array of points
    attributes: tuple[tuple[str, dict[str, Any]], ...] = ()
    split_normals: tuple[str, ...] = ()  # the arrays of their components, if they lay apart
    structure: tuple[tuple[str, Any], ...] = ()  # what HDF5 has besides arrays: links, types, and None for a group
    compression: tuple[tuple[str, dict[str, Any]], ...] = ()


def read(file: BinaryIO, request: Request) -> Scan:
    native = _Native()
    if request.suffix == ".npy":
        arrays = {NPY_NAME: read_npy(file)}
        if arrays[NPY_NAME].dtype.names:
            records = arrays[NPY_NAME].ravel()
            return from_columns("records", [(name, records[name]) for name in records.dtype.names or ()])
    elif request.suffix == ".npz":
        arrays = read_npz(file, request.check_size)
    else:
        arrays, native = _read_hdf5(file, request)

    layout = find_layout(Source(arrays), request.dataset)
    names = list(request.columns or layout.column_names())
    table = in_native_order(arrays.pop(layout.points))
    if len(names) != table.shape[-1]:
        raise ValueError(f"there are {table.shape[-1]} columns, but {len(names)} names")
    scan = Scan(np.ascontiguousarray(table))
    if names != list(AXES):
        flat = from_columns("", zip(names, table.reshape(-1, len(names)).T, strict=True))
        names, shape = list(flat.header.names), table.shape[:-1]
        normals = None if flat.normals is None else flat.normals.reshape(*shape, 3)
        scan = Scan(
            flat.points.reshape(*shape, 3),
            normals,
            {name: values.reshape(shape) for name, values in flat.fields.items()},
        )
    native = native._replace(points=layout.points, columns=tuple(names))
    if scan.normals is None and (name := layout.named_normals()):
        scan, native = replace(scan, normals=arrays.pop(name)), native._replace(normals=name)
    if scan.normals is None and (split := layout.split_normals()):
        normals = np.stack([arrays.pop(name) for name in split], -1)
        normals = normals.astype(np.result_type(np.float32, normals), copy=False)
        scan, native = replace(scan, normals=normals), native._replace(split_normals=tuple(split))
    links = {name: arrays.pop(name) for name in layout.links}
    fields = scan.fields | {name: arrays.pop(name) for name in layout.per_point}
    return replace(scan, fields=fields, extras=arrays, links=links, header=Header("arrays", native=native))


def _read_hdf5(file: BinaryIO, request: Request) -> tuple[dict[str, Array], _Native]:
    try:
        with h5py.File(file) as root:
            datasets = datasets_in(root)
            if outside := [name for name, dataset in datasets.items() if dataset.external or dataset.is_virtual]:
                raise ValueError(f"the data set {outside[0]!r} is stored in another file")
            datasets = {name: dataset for name, dataset in datasets.items() if dataset.shape is not None}
            sizes = (math.prod(d.shape) * d.dtype.itemsize + math.prod(d.chunks or (0,)) for d in datasets.values())
            request.check_size(sum(sizes))
            items = [("/", root), *members(root)]
            native = _Native(
                attributes=tuple((name, dict(item.attrs)) for name, item in items if isinstance(item, h5py.HLObject)),
                structure=tuple((name, _detached(item)) for name, item in items if name not in datasets),
                compression=tuple((name, compression_of(dataset)) for name, dataset in datasets.items()),
            )
            return {name: dataset[...] for name, dataset in datasets.items()}, native
    except (OSError, KeyError, RuntimeError, TypeError, OverflowError) as error:
        raise ValueError(f"this is not a readable HDF5 file: {error}") from None


def _detached(item: Any) -> Any:
    """A member that holds no values, in a form that outlives its file."""
    if isinstance(item, h5py.Dataset):
        return h5py.Empty(item.dtype)
    return item.dtype if isinstance(item, h5py.Datatype) else None if isinstance(item, h5py.Group) else item


def _is_records(scan: Scan, suffix: str) -> bool:
    """Whether to write an NPY file of records, like the one that was read. A batch of copies is a plain table."""
    return suffix == ".npy" and scan.header.format == "records" and scan.points.ndim == 2


def held(scan: Scan, suffix: str) -> set[str]:
    if suffix == ".npy" and not _is_records(scan, suffix):
        # One table of one type: fields become columns, if that type holds them.
        single = {name: values for name, values in scan.fields.items() if values.ndim <= scan.points.ndim}
        return {"batch", "normals", *(name for name, values in single.items() if exactly(values, "f8") is not None)}
    arrays = scan.fields if suffix == ".npy" else scan.fields | scan.extras | scan.links
    return {"batch", "normals", *(name for name, values in arrays.items() if _is_storable(values))}


def _is_storable(values: Any) -> bool:
    """Objects other than text would need pickle."""
    if not isinstance(values, np.ndarray):
        return False
    return values.dtype != object or all(isinstance(value, str | bytes) for value in values.flat)


def _stored(values: Array, suffix: str) -> Array:
    """Text gets a fixed width. HDF5 cannot hold NumPy's Unicode, and takes it as UTF-8."""
    if values.dtype.kind not in "OU":
        return values
    if suffix in (".npy", ".npz") and all(isinstance(value, str) for value in values.flat):
        return values.astype(str, copy=False)
    encoded = [value.encode() if isinstance(value, str) else value for value in values.flat]
    return np.array(encoded, "S").reshape(values.shape)


def _table(scan: Scan, names: list[str]) -> Array:
    """The named columns side by side, in the points' type unless a field needs float64."""
    if names == list(AXES):
        return scan.points
    columns = dict(zip(AXES, np.moveaxis(scan.points, -1, 0), strict=True)) | scan.fields
    if scan.normals is not None:
        columns |= zip(NORMALS, np.moveaxis(scan.normals, -1, 0), strict=True)
    chosen = [columns[name].reshape(*scan.points.shape[:-1], -1) for name in names]
    exact = all(exactly(columns[name], scan.points.dtype) is not None for name in names if name in scan.fields)
    return np.concatenate(chosen, -1, dtype=scan.points.dtype if exact else np.float64)


def write(file: BinaryIO, scan: Scan, suffix: str) -> None:
    if _is_records(scan, suffix):
        columns = {name: _stored(values, suffix) for name, values in to_columns(scan, "records").items()}
        dtype = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
        np.save(file, np.rec.fromarrays(list(columns.values()), dtype=dtype), allow_pickle=False)
        return
    native = scan.native("arrays") or _Native("points")
    present = [*AXES, *(() if scan.normals is None else NORMALS), *scan.fields]
    names = [name for name in native.columns if name in present]
    if suffix == ".npy":
        np.save(file, _table(scan, list(dict.fromkeys(names + present))), allow_pickle=False)
        return
    arrays = {native.points: _table(scan, names)}
    if scan.normals is not None and NORMALS[0] not in names:
        components = zip(native.split_normals, np.moveaxis(scan.normals, -1, 0), strict=False)
        arrays |= dict(components) or {native.normals: scan.normals}
    for name, values in (scan.fields | scan.extras | scan.links).items():
        if name in arrays:
            raise ValueError(f"a field may not be named {name!r}")
        if name not in names:
            arrays[name] = _stored(values, suffix)
    if suffix == ".npz":
        write_npz(file, arrays)
    else:
        _write_hdf5(file, arrays, native)


def _write_hdf5(file: BinaryIO, arrays: dict[str, Array], native: _Native) -> None:
    with h5py.File(file, "w") as root:
        compression = dict(native.compression)
        for name, array in arrays.items():
            root.create_dataset(name, data=array, **storage_options(compression.get(name, {}), array.shape))
        for name, item in native.structure:
            if item is None:
                root.require_group(name)
            elif name not in arrays:
                root[name] = item
        for name, attributes in native.attributes:
            if name in root:
                root[name].attrs.update(attributes)
        root.attrs.pop(NOTE, None)  # it told how the source was made
