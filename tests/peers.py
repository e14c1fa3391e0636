"""Reads a file's points with code from other projects."""

import h5py
import laszip
import meshio
import numpy as np
import pypcd4
import trimesh


def read_elsewhere(path):
    suffix = path.suffix.lower()
    if suffix == ".pcd":
        return pypcd4.PointCloud.from_path(path).numpy(("x", "y", "z"))
    if suffix in (".las", ".laz"):
        return _through_laszip(path)
    if suffix == ".bin":
        return np.fromfile(path, "<f4").reshape(-1, 5 if path.name.endswith(".pcd.bin") else 4)[:, :3]
    if suffix == ".npy":
        return np.load(path)[..., :3]
    if suffix == ".npz":
        with np.load(path) as arrays:
            return arrays["points"]
    if suffix == ".h5":
        with h5py.File(path) as file:
            return file["data" if "data" in file else "points"][:]
    if suffix == ".obj":  # trimesh splits and reorders vertices by their texture coordinates
        return np.unique(trimesh.load(path, process=False, skip_materials=True).vertices, axis=0)
    if suffix == ".ply" and b"object_id" in path.read_bytes()[:500]:  # trimesh needs binary faces of one size
        return meshio.read(path).points
    if suffix in (".ply", ".off", ".stl"):
        return np.asarray(trimesh.load(path, process=False, fix_texture=False).vertices)
    lines = path.read_text().replace(",", " ").splitlines()
    return np.loadtxt([line for line in lines if len(line.split()) > 1 and not line[0].isalpha()], usecols=range(3))


def _through_laszip(path):
    """LASzip, the format's own library, shares no code with laspy's reader."""
    with path.open("rb") as file:
        reader = laszip.LasUnZipper(file)
        header = reader.header
        count = header.number_of_point_records or header.extended_number_of_point_records
        data = bytearray(count * header.point_data_record_length)
        reader.decompress_into(data)
    stored = np.ndarray((count, 3), "<i4", data, strides=(header.point_data_record_length, 4))
    scales, offsets = ([getattr(header, f"{axis}_{name}") for axis in "xyz"] for name in ("scale_factor", "offset"))
    return stored * scales + offsets
