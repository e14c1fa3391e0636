"""Other libraries' transforms, and plain NumPy, behind one interface. Each takes one cloud a call.

They are given normals and labels too, and carry what they can: none turns normals under a scaling or a shear.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import fpsample
import numpy as np
import torch
import torch_pointcloud.transforms
from torch_geometric.data import Data

from .plain import Sample
from .timing import Job


class Peer(NamedTuple):
    """`job(clouds)` converts its input beforehand, and gives a job that returns each cloud's new points."""

    name: str
    job: Callable[[list[Sample]], Job | None]
    differentiable: bool = False
    most_clouds: int | None = None  # a slow peer is timed on so many, and its time multiplied up


def _fields(cloud: Sample, convert: Callable[[Any], Any], *names: str) -> dict[str, Any]:
    return {name: convert(field) for name, field in zip(names, cloud, strict=True) if field is not None}


def geometric(transform: Any) -> Peer:
    def job(clouds: list[Sample]) -> Job:
        graphs = [Data(**_fields(cloud, torch.as_tensor, "pos", "normal", "y")) for cloud in clouds]
        return lambda: [transform(graph).pos for graph in graphs]

    return Peer("PyG", job, differentiable=True)


def pointcloud(name: str, carries: int = 1, **options: Any) -> Peer:
    """torch-pointcloud's transform `name`, on the first `carries` of points, normals and labels."""

    def job(clouds: list[Sample]) -> Job:
        items = [_fields(cloud, torch.as_tensor, "pos", "normal", "y") for cloud in clouds]
        transform = getattr(torch_pointcloud.transforms, name)(list(items[0])[:carries], **options)
        return lambda: [transform(item)["pos"] for item in items]

    return Peer("torch-pointcloud", job, differentiable=True)


def volumentations(transform: Any) -> Peer:
    """It works in place, so it is given copies."""

    def job(clouds: list[Sample]) -> Job:
        return lambda: [transform(**_fields(cloud, np.copy, *Sample._fields))["points"] for cloud in clouds]

    return Peer("volumentations", job)


def fpsample_methods(count: int) -> list[Peer]:
    def job(method: Callable[..., Any], clouds: list[Sample]) -> Job:
        return lambda: [cloud.at(method(cloud.points, count).astype(np.int64)).points for cloud in clouds]

    methods = [fpsample.fps_sampling, *(partial(fpsample.bucket_fps_kdline_sampling, h=h) for h in (3, 5, 7))]
    return [Peer("fpsample", partial(job, method), most_clouds=4) for method in methods]


def numpy(step: Callable[..., Sample]) -> Peer:
    rng = np.random.default_rng(0)
    return Peer("NumPy", lambda clouds: lambda: [step(cloud, rng).points for cloud in clouds])


def numpy_mixer(step: Callable[..., Sample]) -> Peer:
    rng = np.random.default_rng(0)
    return Peer(
        "NumPy", lambda clouds: lambda: [step(cloud, clouds[row - 1], rng).points for row, cloud in enumerate(clouds)]
    )


def scipy_mixer(step: Callable[..., Sample]) -> Peer:
    """A mixer on the exact assignment, which takes seconds for one pair of 2,048 points."""
    job = numpy_mixer(step).job
    return Peer("SciPy", lambda clouds: job(clouds) if len(clouds[0].points) <= 1024 else None)
