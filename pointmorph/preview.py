"""Pictures of clouds beside their augmented versions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .engine.files.atomic import atomic_write
from .engine.files.augment import Options
from .engine.files.errors import naming
from .engine.files.layout import Layout, find_layout
from .engine.files.scan import Scan
from .engine.files.stacks import open_source
from .engine.files.streaming import can_stream
from .engine.files.transform import Transform
from .engine.seeding import seeds

_MOST_DRAWN = 20_000
_AZIMUTH, _ELEVATION = np.radians(-38), np.radians(22)

_Drawn = tuple[NDArray[Any], NDArray[Any]]  # points, and their rows in the original


def read_shown(path: Path, options: Options, first: int, count: int, seed: int) -> tuple[list[Scan], str | None]:
    """Up to `count` of a file's clouds from `first` on, and their vertical axis if it is known.

    Each has the arrays beside it, among which a tuned pipeline finds its labels.
    """
    if can_stream(path, path) and not options.columns:
        with open_source(path) as opened, naming(path):
            layout = find_layout(opened, options.dataset)
            total, up = layout.clouds, options.up
            shown = [_cloud_in_stack(layout, row) for row in range(total)[first : first + count]]
    else:
        scan = options.read(path, seed)
        lone = scan.points.ndim == 2
        total, up = 1 if lone else len(scan.points), scan.up
        shown = [
            scan.without(["faces", *scan.links]) if lone else _cloud_in_batch(scan, row)
            for row in range(total)[first : first + count]
        ]
    if first >= total:
        raise ValueError(f"--first is {first}, but the last cloud in {path} is {total - 1}")
    shown = [cloud.valid() for cloud in shown]
    if not all(len(cloud.points) for cloud in shown):
        raise ValueError(f"{path}: a cloud has only invalid (NaN) points")
    return shown, up


def _cloud_in_stack(layout: Layout, row: int) -> Scan:
    fields, extras = (
        {name: layout.read(name, row, row + 1)[0, ...].copy() for name in names}
        for names in (layout.per_point, layout.per_cloud)
    )
    return Scan(fields.pop(layout.points)[:, :3], fields=fields, extras=extras)


def _cloud_in_batch(scan: Scan, row: int) -> Scan:
    rows = scan.points.shape[:1]
    extras = {name: values[row, ...] for name, values in scan.extras.items() if np.shape(values)[:1] == rows}
    return Scan(scan.points[row], fields={name: values[row] for name, values in scan.fields.items()}, extras=extras)


def _view(points: NDArray[Any], up: str) -> NDArray[Any]:
    """Points as (right, up, towards the viewer), seen from above and to one side."""
    x, y, z = np.roll(points, 1 - "xyz".index(up), axis=1).T
    right, front = x * np.cos(_AZIMUTH) - z * np.sin(_AZIMUTH), x * np.sin(_AZIMUTH) + z * np.cos(_AZIMUTH)
    cos, sin = np.cos(_ELEVATION), np.sin(_ELEVATION)
    return np.stack([right, y * cos - front * sin, y * sin + front * cos], 1)


def _draw(pipeline: Transform, clouds: Sequence[Scan], row_seeds: NDArray[np.int64]) -> list[_Drawn]:
    """One result for each cloud. For a pipeline that mixes they are one batch, and so each other's partners."""
    if pipeline.mixes and (len(clouds) < 2 or len({len(cloud.points) for cloud in clouds}) > 1):
        raise ValueError("this pipeline mixes clouds, so its preview needs two or more of one size, from one file")
    step, drawn = len(clouds) if pipeline.mixes else 1, list[_Drawn]()
    for first in range(0, len(clouds), step):
        batch = np.stack([cloud.points for cloud in clouds[first : first + step]], dtype=np.float64)
        arrays = [cloud.fields | cloud.extras for cloud in clouds[first : first + step]]
        names = [name for name, values in arrays[0].items() if isinstance(values, np.ndarray)]
        beside = {name: np.stack([own[name] for own in arrays]) for name in names}
        moved = pipeline.move(batch, None, row_seeds[first : first + step], indexed=True, beside=beside)
        index = [np.arange(batch.shape[1])] * step if moved.index is None else moved.index
        drawn += zip(moved.points, index, strict=True)
    return drawn


def _panels(points: Any, draws: Sequence[_Drawn], up: str) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """The original and each draw as (view, shade). A point keeps its shade; a new one, or a partner's, has NaN."""
    height = points[:, "xyz".index(up)]
    shades = np.append((height - height.min()) / (np.ptp(height) or 1), np.nan)
    clouds = [(points, np.arange(len(points))), *draws]
    panels = []
    for cloud, index in clouds:
        shown = np.random.default_rng(0).permutation(len(cloud))[:_MOST_DRAWN]
        panels.append((_view(cloud[shown] - points.mean(0), up), shades[index[shown]]))
    return panels


def _windows(panels: list[tuple[NDArray[Any], NDArray[Any]]]) -> list[tuple[NDArray[Any], float]]:
    """Each panel's middle and half-width: one for all, unless that would shrink a cloud to a speck."""

    def window(view: NDArray[Any]) -> tuple[NDArray[Any], float]:
        low, high = view[:, :2].min(0), view[:, :2].max(0)
        return (low + high) / 2, 0.52 * float((high - low).max()) or 1.0

    own = [window(view) for view, _ in panels]
    shared = window(np.concatenate([view for view, _ in panels]))
    return [shared] * len(own) if shared[1] < 8 * min(reach for _, reach in own) else own


def plot_clouds(
    axes: Sequence[Axes], original: NDArray[Any], draws: Sequence[_Drawn], up: str, largest_dot: float = 12
) -> None:
    """Plots the original and then each draw, on one of `axes` each, at one scale and coloured by original height."""
    panels = _panels(original, draws, up)
    for plot, (view, shade), (middle, reach) in zip(axes, panels, _windows(panels), strict=True):
        order = np.argsort(view[:, 2])
        right, height, _ = view[order].T
        size = np.clip(5000 / len(view), 0.3, largest_dot)
        dots = plot.scatter(right, height, c=shade[order], s=size, vmin=0, vmax=1.1, linewidths=0, plotnonfinite=True)
        dots.set_cmap(dots.get_cmap().with_extremes(bad="crimson"))
        plot.set(xlim=middle[0] + (-reach, reach), ylim=middle[1] + (-reach, reach), aspect="equal")
        plot.set_axis_off()


def save_preview(
    pipeline: Transform, clouds: Sequence[Scan], path: Path, *, seed: int, draws: int, overwrite: bool
) -> None:
    """Draws a row for each cloud: the original, then `draws` results."""
    figure = Figure(figsize=(2.2 * (draws + 1), 2.2 * len(clouds) + 0.3), layout="constrained")
    if path.suffix.lower()[1:] not in FigureCanvasAgg(figure).get_supported_filetypes():
        raise ValueError(f"{path}: a picture's name must end in a suffix such as .png, .svg or .pdf")
    with atomic_write(path, overwrite=overwrite) as scratch:
        columns = [_draw(pipeline, clouds, column) for column in seeds(seed, len(clouds) * draws).reshape(-1, draws).T]
        for row, axes in enumerate(figure.subplots(len(clouds), draws + 1, squeeze=False)):
            plot_clouds(axes, clouds[row].points.astype(np.float64), [column[row] for column in columns], pipeline.up)
            for column, plot in enumerate(axes if row == 0 else ()):
                plot.set_title(f"draw {column}" if column else "original", fontsize=11)
        figure.savefig(scratch, dpi=110)
