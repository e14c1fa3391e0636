"""Every operator, with options that reach each of its branches."""

import torch

import pointmorph as pm
from examples.custom_operator import Twist

_CLASSES = 1080  # each cloud of the largest batch is a class of its own


def _seeded(kind, *args, **options):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return kind(*args, **options)


CASES = {
    "pointwolf": pm.PointWOLF(),
    "pointwolf-algorithm-1": pm.PointWOLF(
        projection="per_anchor", transform_p=1, mask_axes=False, normalize=False, bandwidth=0.3, degrees=30, shift=1
    ),
    "pointwolf-narrow": pm.PointWOLF(bandwidth=0.01, anchors=9, anchor_sampling="random", projection="none", p=0.7),
    "scale": pm.Scale((0.5, 1, 1), 2, p=0.5),
    "rotate-up": pm.Rotate((-20, 90), std_degrees=30).with_up("z"),
    "rotate-euler": pm.Rotate((10, 20, 30), axis="euler"),
    "rotate-uniform": pm.Rotate(axis="uniform"),
    "translate": pm.Translate(),
    "shear": pm.Shear(),
    "flip": pm.Flip(),
    "jitter": pm.Jitter(0.02, clip=0.03),
    "elastic": pm.Elastic(),
    "normalize": pm.Normalize(),
    "random-sample": pm.RandomSample(100),
    "farthest-point-sample": pm.FarthestPointSample(512),
    "shuffle": pm.Shuffle(p=0.9),
    "dropout": pm.Dropout(),
    "local-dropout": pm.LocalDropout(),
    "crop-plane": pm.Crop(),
    "crop-ball": pm.Crop(0.5, shape="ball"),
    "crop-box": pm.Crop(shape="box"),
    "outliers": pm.Outliers(5),
    "rsmix-ball": pm.RSMix(shape="ball", max_share=0.3, classes=_CLASSES, p=0.9),
    "point-cut-mix": pm.PointCutMix(shape="nearest", sweeps=1, classes=_CLASSES),
    "point-mixup": pm.PointMixup(sweeps=2, classes=_CLASSES),
    "corruption-add-local": pm.Corruption("add_local", 2),
    "corruption-drop-local": pm.Corruption("drop_local", 5),
    "neural-augmentor": _seeded(pm.NeuralAugmentor, "STRJ", drop=0.5, spread=1),
    "gaussian-augmentor": pm.GaussianAugmentor("SR", spread=1).with_up("z"),
    "uniform-augmentor": pm.UniformAugmentor("TJ", drop=0.2),
    "one-of": pm.OneOf(pm.Scale(isotropic=True), pm.Shuffle(), pm.Translate(), weights=(1, 2, 3), p=0.8),
    "nested": pm.Compose(
        pm.FarthestPointSample(7), pm.Compose(pm.Outliers(2), pm.Flip("xyz")), pm.Shuffle(), frame="object"
    ),
    "pointwolf-modelnet40": pm.load("pointwolf-modelnet40"),
    "conventional": pm.load("conventional"),
    "users-own": pm.Compose(Twist(p=0.8), pm.Translate(), frame="object"),
}
