"""Small scans and hand-written files that the tests of files share."""

import struct

import numpy as np

import pointmorph as pm
from tests.clouds import blobs, unit_vectors

UTM = np.array([431_000.0, 5_412_000.0, 300.0])
CUBE = np.array([[x, y, z] for x in (-1.0, 1) for y in (-1, 1) for z in (-1, 1)])
QUADS = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]  # facing outwards
MIXED = [[0, 1, 3], [0, 3, 2], *QUADS[1:]]


def cloud(count=50, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    fields = {name: rng.integers(0, 256, count, np.uint8) for name in ("red", "green", "blue")}
    fields |= {"label": np.arange(count, dtype=np.uint16), "curvature": rng.random(count)}
    return pm.Scan(blobs(1, count, seed, dtype)[0], unit_vectors((count, 3), seed).astype(dtype), fields)


def cube(polygons=MIXED):
    return pm.Scan(CUBE, faces=pm.Faces(np.array([len(face) for face in polygons]), np.concatenate(polygons)))


def polygons(scan):
    return [face.tolist() for face in np.split(scan.faces.corners, scan.faces.starts[1:])]


def assert_same_scan(got, want, types=True):
    assert sorted(got.parts()) == sorted(want.parts())
    for name, values in ({"points": want.points, "normals": want.normals} | want.fields).items():
        np.testing.assert_array_equal(got.fields.get(name, getattr(got, name, None)), values, name, strict=types)
    if want.faces is not None:
        assert polygons(got) == polygons(want)
        for name, values in (want.faces.fields | want.faces.corner_fields).items():
            np.testing.assert_array_equal((got.faces.fields | got.faces.corner_fields)[name], values, name)


def ply(encoding, faces=MIXED):
    """The cube, with a field on each vertex and face, an edge and a camera."""
    header = (
        f"ply\nformat {encoding} 1.0\ncomment scanned by Zo\xe9\nelement vertex 8\nproperty double x\n"
        "property double y\nproperty double z\nproperty short Heat\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nproperty ushort part\n"
        "element edge 1\nproperty int vertex1\nproperty int vertex2\n"
        "element camera 1\nproperty float focal\nend_header\n"
    )
    rows = [("dddh", (*point, -row)) for row, point in enumerate(CUBE.tolist())]
    rows += [(f"B{len(face)}iH", (len(face), *face, 300 + row)) for row, face in enumerate(faces)]
    rows += [("ii", (0, 7)), ("f", (2.5,))]
    if encoding == "ascii":
        return (header + "".join(" ".join(map(str, values)) + " \n" for _, values in rows)).encode("latin-1")
    order = "<" if "little" in encoding else ">"
    return header.encode("latin-1") + b"".join(struct.pack(order + kinds, *values) for kinds, values in rows)


def pcd(encoding):
    """An organised cloud of 2 × 2 with one invalid return, a packed colour, padding and a field of two values."""
    import lzf

    header = (
        "# .PCD v.7\nVERSION .7\nFIELDS x y z rgb _ pair\nSIZE 4 4 4 4 1 2\nTYPE F F F F U I\nCOUNT 1 1 1 1 3 2\n"
        f"WIDTH 2\nHEIGHT 2\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 4\nDATA {encoding}\n"
    ).encode()
    points = [(0, 0, 1), (np.nan,) * 3, (1, 0.5, 0), (2, 1, 3)]
    rows = [(*point, 0x102030 + row, (0, 0, 0), (row, -row)) for row, point in enumerate(points)]
    records = np.array(rows, "<f4,<f4,<f4,<u4,3u1,2<i2")
    if encoding == "ascii":
        return header + "".join(f"{x} {y} {z} {rgb} 0 0 0 {a} {b}  \n" for x, y, z, rgb, _, (a, b) in rows).encode()
    if encoding == "binary":
        return header + records.tobytes()
    packed = lzf.compress(b"".join(records[name].tobytes() for name in records.dtype.names), 1000)
    return header + struct.pack("<II", len(packed), records.nbytes) + packed


OBJ = b"""mtllib box.mtl
o box
v 0 0 0
v 1 0 0
v 1 1 0  # a comment
v 0 1 \\
  0
v 0 0 1
vt 0 0
vt 1 0.5
vn 0 0 -1
vn 0 -1 0
usemtl wood
f 1/1/1 4/2/1 3/1/1 2/2/1
usemtl steel
f -5//2 -4//2 -1//2
l 3 5
"""
OFF = b"""# two triangles
COFF
4 2 0
0 0 0 255 0 0
1 0 0 0 255 0
1 1 0 0 0 255
0 1 1 9 9 9
3 0 1 2 1.0 0.0 0.5
3 0 2 3
"""
STL = b"""solid one
 facet normal 0 0 1
  outer loop
   vertex 0 0 0
   vertex 1 0 0
   vertex 0 1e0 0
  endloop
 endfacet
endsolid
"""


def write_las(path, count=40):
    """LAS 1.4 in UTM at a millimetre, with a coordinate system, extra dimensions and an extended record."""
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets, header.system_identifier = [0.001] * 3, UTM, "our scanner"
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 32N"]'))
    echo = laspy.ExtraBytesParams("echo", "i2", scales=np.array([0.1]), offsets=np.array([5.0]))
    header.add_extra_dims([echo, laspy.ExtraBytesParams("triple", "3f4")])
    data, rng = laspy.LasData(header), np.random.default_rng(0)
    data.points = laspy.ScaleAwarePointRecord.zeros(count, header=header)
    data.xyz = UTM + rng.uniform(-50, 50, (count, 3))
    for name, high in {
        "intensity": 60000,
        "red": 60000,
        "classification": 20,
        "return_number": 15,
        "overlap": 2,
    }.items():
        data[name] = rng.integers(0, high, count)
    data.gps_time, data.echo, data.triple = rng.random(count), rng.random(count), rng.random((count, 3))
    data.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("ours", 7, "notes", b"kept")])
    data.write(path)
    return path


def examples(folder):
    """The bytes of a small valid file of every format and encoding, by name."""
    files = {f"{kind}.ply": ply(kind) for kind in ("ascii", "binary_little_endian", "binary_big_endian")}
    files |= {f"{kind}.pcd": pcd(kind) for kind in ("ascii", "binary", "binary_compressed")}
    files |= {"even.ply": ply("binary_little_endian", QUADS), "a.obj": OBJ, "a.off": OFF, "text.stl": STL}
    files["a.csv"] = b'Site 4\n"X";Y;Z;kind\n1,5;2;3;tree\n4;5,25;6;"a;b"\n'
    files["a.xyz"] = b"1.5 2.25 3.0\n4.5 -5.125 6.0625e1\n"
    files["a.pts"] = b"2\n1 2 3 -5 1 2 3\n4 5 6 7 4 5 6\n"
    for name in ("a.las", "a.laz"):
        files[name] = write_las(folder / name, 5).read_bytes()
    sweep = pm.Scan(30 * cloud(7).points, fields={"intensity": np.linspace(0, 1, 7, dtype=np.float32)})
    for name, scan in {"a.stl": cube(), "a.bin": sweep, "a.npy": sweep, "a.npz": sweep, "a.h5": sweep}.items():
        pm.write(folder / name, scan)
        files[name] = (folder / name).read_bytes()
    return files
