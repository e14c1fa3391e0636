"""How often runtimes settle a near-tie differently, with and without an inexact step before the choice."""

import tempfile
from pathlib import Path

import pointmorph as pm

from .timing import clouds, row, table

PIPELINES = {
    "FPS to 512, object frame": pm.Compose(pm.FarthestPointSample(512), frame="object"),
    "Rotate, then FPS to 512": pm.Compose(pm.Rotate(axis="uniform"), pm.FarthestPointSample(512)),
    "PointWOLF, then FPS to 512": pm.Compose(pm.PointWOLF(), pm.FarthestPointSample(512)),
    "Rotate, then Crop": pm.Compose(pm.Rotate(axis="uniform"), pm.Crop()),
    "Rotate, then PointWOLF": pm.Compose(pm.Rotate(axis="uniform"), pm.PointWOLF()),
}


def main() -> None:
    points = clouds(2000, 1024)
    table("Clouds, of 2,000, whose ONNX result differs from Python's", "pipeline", "share")
    with tempfile.TemporaryDirectory() as folder:
        for name, pipeline in PIPELINES.items():
            graph = pm.load_graph(pm.export_graph(pipeline, Path(folder) / "graph.onnx", overwrite=True))
            row(name, f"{(abs(graph(points, 7) - pipeline(points, 7)).max((1, 2)) > 1e-5).mean():.2%}")
