"""Telling normals from one-hot classes, in columns that have no names."""

import numpy as np
import pytest

import pointmorph as pm
from pointmorph.engine.files.augment import augment_file
from pointmorph.transforms import as_transform

TURN = pm.Rotate((90, 90), axis="x")


def corner(count=300):
    """A floor and two walls, with their normals."""
    normals = np.eye(3)[np.arange(count) % 3]
    return np.hstack([np.random.default_rng(0).random((count, 3)) * (1 - normals), normals])


@pytest.mark.parametrize("suffix", [".npy", ".xyz"])
@pytest.mark.parametrize("table", [corner(), corner()[2::3]], ids=["corner", "floor"])
def test_zeros_and_ones_at_right_angles_to_the_surface_are_normals(table, suffix, tmp_path):
    source, target = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    (np.save if suffix == ".npy" else np.savetxt)(source, table)
    assert pm.read(source).parts() == ["normals"]
    augment_file(as_transform(TURN), source, target, seed=7)
    want = TURN(table[:, 3:], seed=7)
    np.testing.assert_allclose(pm.read(target, columns="x,y,z,nx,ny,nz").normals, want, atol=1e-6)
    np.testing.assert_allclose(pm.Augment(TURN)(table)[:, 3:], want, atol=1e-6)


LATTICE = np.indices((6, 6, 6)).reshape(3, -1).T.astype(float)


@pytest.mark.parametrize(
    "table",
    [
        corner()[:, [0, 1, 2, 4, 5, 3]],
        corner(6),
        np.hstack([LATTICE, np.tile([0, 0, 1], (len(LATTICE), 1))]),
        np.hstack([np.zeros((300, 3)), corner()[:, 3:]]),
    ],
    ids=["along the surface", "too few to tell", "in a solid", "at one point"],
)
def test_other_zeros_and_ones_are_fields(table, tmp_path):
    np.save(tmp_path / "in.npy", table)
    assert pm.read(tmp_path / "in.npy").parts() == ["column4", "column5", "column6"]
