"""Pictures of a run's history."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..engine.files.atomic import atomic_write
from .config import Mismatch
from .folder import PLOTS

History = list[dict[str, Any]]


def _panels(count: int) -> tuple[Figure, list[Any]]:
    columns = min(count, 4)
    rows = -(-count // columns)
    figure = Figure(figsize=(4 * columns, 3.2 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1, xlabel="epoch") for number in range(count)]
    for panel in panels:
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure, panels


def _curves(history: History) -> Figure:
    epochs, held = [record["epoch"] for record in history], history[0].get("holdout", {})
    figure, panels = _panels(2 if held else 1)
    panels[0].plot(epochs, [record["loss"] for record in history], label="training")
    for name in held:
        values = [record["holdout"][name] for record in history]
        panels[name != "loss"].plot(epochs, values, label="held out" if name == "loss" else name.replace("_", " "))
    for panel, title in zip(panels, ("loss", "held-out scores"), strict=False):
        panel.set_title(title)
        panel.legend()
    return figure


def _alpha(history: History) -> Figure:
    figure, (panel,) = _panels(1)
    shares = np.array([record["alpha_histogram"] for record in history]).T
    mesh = panel.pcolormesh(np.arange(len(history) + 1) + 0.5, np.linspace(0, 1, 11), shares, cmap="Blues", vmin=0)
    panel.plot(np.arange(len(history)) + 1, [record["alpha"] for record in history], color="crimson", label="mean")
    panel.set_title("alpha, the weight of the original")
    panel.legend()
    figure.colorbar(mesh, label="share of clouds")
    return figure


def _learned(history: History, mismatch: Mismatch) -> Figure:
    """Each learned distribution over the epochs, as in AdaPC's Figure 3. Bands are quantiles."""
    names, epochs = list(history[0]["learned"]), [record["epoch"] for record in history]
    truths = {"angle": np.radians(mismatch.degrees)} | dict(
        zip(("scale x", "scale y", "scale z"), np.full(3, mismatch.scale), strict=True)
    )
    figure, panels = _panels(len(names))
    for name, panel in zip(names, panels, strict=True):
        quantiles = np.array([record["learned"][name]["quantiles"] for record in history]).T
        for low, high in zip(quantiles[:10], quantiles[::-1], strict=False):
            panel.fill_between(epochs, low, high, color="tab:blue", alpha=0.1, linewidth=0)
        panel.plot(epochs, [record["learned"][name]["mean"] for record in history], "k--", label="mean")
        if name in truths and mismatch != Mismatch():
            panel.axhline(truths[name], color="crimson", label="truth")
        panel.set_title(f"{name} (radians)" if name == "angle" else name)
    panels[0].legend()
    return figure


def _ranges(history: History) -> Figure:
    names = list(history[0]["ranges"])
    figure, panels = _panels(len(names))
    for name, panel in zip(names, panels, strict=True):
        panel.plot([record["epoch"] for record in history], [record["ranges"][name] for record in history])
        panel.set_title(name)
    return figure


def save_plots(folder: Path, history: History, search: History, mismatch: Mismatch) -> None:
    """`search` is the history in which an augmentor was learned, which may be `history` itself."""
    figures = (
        _curves(history),
        "alpha" in history[-1] and _alpha(history),
        _ranges(search) if "ranges" in search[-1] else "learned" in search[-1] and _learned(search, mismatch),
    )
    for name, figure in zip(PLOTS, figures, strict=True):
        if figure:
            with atomic_write(folder / name, overwrite=True) as scratch:
                figure.savefig(scratch, dpi=100)
