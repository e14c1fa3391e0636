"""`pointmorph demo`: one pipeline and one seed through Python, three exported formats and HTTP; then AdaPC."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .engine.files.scan import Scan
from .engine.pipeline_file import load
from .engine.shapes import make_shapes
from .export.runners import load_graph
from .export.signature import SUFFIXES
from .export.writing import check_format, export_graph
from .preview import save_preview
from .server.client import Client
from .server.serving import serving
from .training.folder import SEARCH, read_history
from .training.loop import train
from .transforms import as_transform

_HIDDEN_DEGREES = 50
_PRESET, _SEED, _TOLERANCE = "pointwolf-modelnet40", 7, 1e-5


def _compare(label: str, result: NDArray[Any], expected: NDArray[Any]) -> None:
    difference = np.abs(result - expected).max()
    print(f"  {label:<28}differs from Python by at most {difference:.1e}", flush=True)
    if not difference <= _TOLERANCE:
        raise SystemExit(f"error: {label} should agree with Python to {_TOLERANCE}")


def _learn_a_pose(run: Path) -> None:
    print(f"Training with AdaPC. The validation and test shapes are turned by {_HIDDEN_DEGREES}°, and it is not told")
    settings: dict[str, Any] = {"data": "shapes", "model": "pointnet-small", "points": 128, "epochs": 20}
    settings |= {"mismatch": {"degrees": _HIDDEN_DEGREES}, "device": "cpu", "quiet": True, "overwrite": True}
    plain = train(run.with_name("plain"), method="none", **settings)
    learned = train(run, method="adapc", adapc={"search": 0.7}, **settings)
    for record in read_history(run / SEARCH)[::2]:
        mean, std = (np.degrees(record["learned"]["angle"][key]) for key in ("mean", "std"))
        print(f"  epoch {record['epoch']:>2}: it turns shapes by {mean:5.1f}° ± {std:4.1f}°")
    print(f"Test accuracy: {plain['accuracy']:.0%} plain, {learned['accuracy']:.0%} with it. See {run / 'learned.png'}")


def run_demo(folder: Path) -> None:
    """Writes the graphs and a picture to `folder`."""
    suffixes = list(SUFFIXES)
    for suffix in SUFFIXES:
        try:
            check_format(suffix)
        except ModuleNotFoundError as error:
            print(f"Skipping {suffix}. {error}")
            suffixes.remove(suffix)

    pipeline, points = load(_PRESET), make_shapes(12).points
    print(f"Augmenting {len(points)} shapes with {_PRESET}, seed {_SEED} (a first run compiles kernels)", flush=True)
    expected = pipeline(points, _SEED)

    print("Exporting", flush=True)
    graphs = [folder / f"pointwolf{suffix}" for suffix in suffixes]
    for graph in graphs:
        _compare(graph.name, load_graph(export_graph(pipeline, graph, overwrite=True))(points, _SEED), expected)

    with serving(_PRESET, graphs[0]) as url:
        print(f"Serving at {url}")
        for label, model in (("the preset", _PRESET), (graphs[0].name, graphs[0].stem)):
            with Client(url, model) as client:
                _compare(f"{label} over HTTP", client(points, _SEED), expected)

    picture = folder / "pointwolf.png"
    shown = [Scan(points) for points in make_shapes(3, 4096).points]
    save_preview(as_transform(pipeline), shown, picture, seed=_SEED, draws=5, overwrite=True)
    print(f"All agree. See {picture}")
    _learn_a_pose(folder / "adapc")
