"""Fast 3D point cloud augmentation: one pipeline, one seed, the same result everywhere.

Names load on first use, so that importing the package does not import torch.
"""

from typing import TYPE_CHECKING, Any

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
    "exporting": ["export_graph"],
    "hosting": ["serve"],
    "loading": ["load"],
    "server.client": ["Client", "ServerError"],
    "training.comparison.running": ["compare"],
    "training.evaluation": ["evaluate", "load_model"],
    "training.loop": ["train"],
    "training.outer.bilevel": ["Bilevel"],
    "training.outer.matching": ["GradientMatching"],
    "training.outer.ranges": ["RangeSearch"],
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:  # the same names, for editors and type checkers
    from .adapters.augment import Augment as Augment
    from .adapters.datasets import AugmentedDataset as AugmentedDataset
    from .adapters.datasets import WithIds as WithIds
    from .adapters.lightning import AugmentOnDevice as AugmentOnDevice
    from .adapters.ray_data import RayAugment as RayAugment
    from .adapters.ray_data import augment_dataset as augment_dataset
    from .bulk.running import augment_files as augment_files
    from .engine import primitives as primitives
    from .engine.augtune import AugTune as AugTune
    from .engine.cloud import Cloud as Cloud
    from .engine.cloud import extended as extended
    from .engine.cloud import gathered as gathered
    from .engine.cloud import moved as moved
    from .engine.compose import Compose as Compose
    from .engine.compose import OneOf as OneOf
    from .engine.files.augment import Options as Options
    from .engine.files.reading import read as read
    from .engine.files.scan import Faces as Faces
    from .engine.files.scan import Scan as Scan
    from .engine.files.writing import write as write
    from .engine.operator import Operator as Operator
    from .engine.operators import Corruption as Corruption
    from .engine.operators import Crop as Crop
    from .engine.operators import Dropout as Dropout
    from .engine.operators import Elastic as Elastic
    from .engine.operators import FarthestPointSample as FarthestPointSample
    from .engine.operators import Flip as Flip
    from .engine.operators import GaussianAugmentor as GaussianAugmentor
    from .engine.operators import Jitter as Jitter
    from .engine.operators import LocalDropout as LocalDropout
    from .engine.operators import NeuralAugmentor as NeuralAugmentor
    from .engine.operators import Normalize as Normalize
    from .engine.operators import Outliers as Outliers
    from .engine.operators import PointCutMix as PointCutMix
    from .engine.operators import PointMixup as PointMixup
    from .engine.operators import PointWOLF as PointWOLF
    from .engine.operators import RandomSample as RandomSample
    from .engine.operators import Rotate as Rotate
    from .engine.operators import RSMix as RSMix
    from .engine.operators import Scale as Scale
    from .engine.operators import Shear as Shear
    from .engine.operators import Shuffle as Shuffle
    from .engine.operators import Translate as Translate
    from .engine.operators import UniformAugmentor as UniformAugmentor
    from .engine.operators.corruption import CORRUPTIONS as CORRUPTIONS
    from .engine.options import Learnable as Learnable
    from .engine.pipeline_file import save as save
    from .engine.presets import preset_names as preset_names
    from .engine.primitives.dispatch import unfused as unfused
    from .engine.seeding import file_seed as file_seed
    from .engine.seeding import sample_seeds as sample_seeds
    from .engine.seeding import seeds as seeds
    from .export.errors import ExportError as ExportError
    from .export.runners import load_graph as load_graph
    from .exporting import export_graph as export_graph
    from .hosting import serve as serve
    from .loading import load as load
    from .server.client import Client as Client
    from .server.client import ServerError as ServerError
    from .training.comparison.running import compare as compare
    from .training.evaluation import evaluate as evaluate
    from .training.evaluation import load_model as load_model
    from .training.loop import train as train
    from .training.outer.bilevel import Bilevel as Bilevel
    from .training.outer.matching import GradientMatching as GradientMatching
    from .training.outer.ranges import RangeSearch as RangeSearch
else:  # a type checker that saw `__getattr__` would accept any misspelled name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = __import__(f"{__name__}.{_HOMES[name]}", fromlist=[name])
        globals()[name] = getattr(home, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__all__)
