"""Fast 3D point cloud augmentation: one pipeline, one seed, the same result everywhere.

Names load on first use, so that importing the package does not import torch.
"""

from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "adapters.augment": ["Augment"],
    "adapters.datasets": ["AugmentedDataset", "WithIds"],
    "adapters.lightning": ["AugmentOnDevice"],
    "adapters.ray_data": ["RayAugment", "augment_dataset"],
    "bulk.running": ["augment_files"],
    "engine": ["primitives"],
    "engine.augtune": ["AugTune"],
    "engine.cloud": ["Cloud", "extended", "gathered", "moved"],
    "engine.compose": ["Compose", "OneOf"],
    "engine.files.augment": ["Options"],
    "engine.files.reading": ["read"],
    "engine.files.scan": ["Faces", "Scan"],
    "engine.files.writing": ["write"],
    "engine.operator": ["Operator"],
    "engine.operators": [
        "Corruption",
        "Crop",
        "Dropout",
        "Elastic",
        "FarthestPointSample",
        "Flip",
        "GaussianAugmentor",
        "Jitter",
        "LocalDropout",
        "NeuralAugmentor",
        "Normalize",
        "Outliers",
        "PointCutMix",
        "PointMixup",
        "PointWOLF",
        "RSMix",
        "RandomSample",
        "Rotate",
        "Scale",
        "Shear",
        "Shuffle",
        "Translate",
        "UniformAugmentor",
    ],
    "engine.operators.corruption": ["CORRUPTIONS"],
    "engine.options": ["Learnable"],
    "engine.pipeline_file": ["save"],
    "engine.presets": ["preset_names"],
    "engine.primitives.dispatch": ["unfused"],
    "engine.seeding": ["file_seed", "sample_seeds", "seeds"],
    "export.errors": ["ExportError"],
    "export.runners": ["load_graph"],
    "hosting": ["serve"],
    "loading": ["export_graph", "load"],
    "server.client": ["Client", "ServerError"],
    "training.bilevel": ["Bilevel"],
    "training.comparison.running": ["compare"],
    "training.evaluation": ["evaluate", "load_model"],
    "training.loop": ["train"],
    "training.range_search": ["RangeSearch"],
    "training.search": ["GradientMatching"],
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = __import__(f"{__name__}.{_HOMES[name]}", fromlist=[name])
    globals()[name] = getattr(home, name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
