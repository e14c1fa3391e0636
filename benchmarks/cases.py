"""Every operator, augmentor and preset, with the peers that do its job. Plain NumPy stands in where none does."""

from typing import NamedTuple

import torch_geometric.transforms as pyg
import volumentations as vol

import pointmorph as pm

from . import plain
from .peers import Peer, fpsample_methods, geometric, numpy, numpy_mixer, pointcloud, scipy_mixer, volumentations


class Case(NamedTuple):
    operator: pm.Operator
    peers: list[Peer]


def _case(operator: pm.Operator, *peers: Peer) -> Case:
    return Case(operator, list(peers))


_CORRUPTIONS = {
    "scale": numpy(plain.in_sphere(plain.stretch)),
    "jitter": numpy(plain.in_sphere(plain.jitter)),
    "rotate": numpy(plain.in_sphere(plain.tilt)),
    "drop_global": pointcloud("RandomDropout", 3, drop_ratio_range=(0.5, 0.5)),
    "drop_local": numpy(plain.holes),
    "add_global": numpy(plain.strays),
    "add_local": numpy(plain.in_sphere(plain.blobs)),
}
_OPERATORS = [
    _case(pm.PointWOLF(), numpy(plain.pointwolf)),
    _case(
        pm.Scale(isotropic=True),
        geometric(pyg.RandomScale((2 / 3, 1.5))),
        pointcloud("RandomScale"),
        volumentations(vol.Scale3d(p=1)),
    ),
    _case(pm.Translate(), pointcloud("RandomTranslate"), volumentations(vol.RandomMove3d(p=1))),
    _case(
        pm.Rotate(),
        geometric(pyg.RandomRotate(180, axis=1)),
        pointcloud("RandomRotate", 2, axis=1),
        volumentations(vol.RotateAroundAxis3d(axis=(0, 1, 0), center_point=(0, 0, 0), p=1)),
    ),
    _case(pm.Shear(), geometric(pyg.RandomShear(0.2))),
    _case(
        pm.Flip("x"), geometric(pyg.RandomFlip(0)), pointcloud("RandomFlip", 2, axes=[0]), volumentations(vol.Flip3d())
    ),
    _case(pm.Jitter(), geometric(pyg.RandomJitter(0.01)), pointcloud("RandomJitter", clip=None)),
    _case(pm.Elastic(), pointcloud("RandomElasticDistortion", granularity=0.5), numpy(plain.elastic)),
    _case(pm.Normalize(), geometric(pyg.NormalizeScale()), pointcloud("Rescale")),
    _case(pm.Shuffle(), pointcloud("ShufflePoint", 3)),
    _case(
        pm.RandomSample(512),
        geometric(pyg.FixedPoints(512, replace=False)),
        pointcloud("RandomSample", 3, num_samples=512),
    ),
    _case(pm.FarthestPointSample(512), *fpsample_methods(512)),
    _case(
        pm.Dropout(0.4),
        pointcloud("RandomDropout", 3, drop_ratio_range=(0.4, 0.4)),
        volumentations(vol.RandomDropout3d(0.4, p=1))._replace(most_clouds=1),
    ),
    _case(pm.LocalDropout(), numpy(plain.local_dropout)),
    _case(pm.Crop(), numpy(plain.crop)),
    _case(pm.Outliers(), numpy(plain.outliers)),
    _case(pm.RSMix(), numpy_mixer(plain.rsmix)),
    _case(pm.PointCutMix(), scipy_mixer(plain.cut_mix)),
    _case(pm.PointMixup(), scipy_mixer(plain.mixup)),
    _case(pm.GaussianAugmentor(), numpy(plain.augmentor)),
    _case(pm.UniformAugmentor(), numpy(plain.augmentor)),
    _case(pm.NeuralAugmentor(), numpy(plain.augmentor)),
]
_PRESETS = {
    "conventional": numpy(plain.conventional),
    "pointwolf-modelnet40": numpy(plain.pointwolf),
    "pointwolf-scanobjectnn": numpy(plain.pointwolf),
    "pointwolf-shapenetpart": numpy(plain.pointwolf),
    "robust": scipy_mixer(plain.cut_mix),
    "wolfmix": numpy_mixer(plain.wolfmix),
}

CASES = {
    **{type(case.operator).__name__: case for case in _OPERATORS},
    **{f"Corruption-{kind}": _case(pm.Corruption(kind, 3), peer) for kind, peer in _CORRUPTIONS.items()},
    **{name: _case(pm.load(name), peer) for name, peer in _PRESETS.items()},
}
