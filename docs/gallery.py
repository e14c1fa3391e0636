"""Draws gallery.png, one result of every operator on a built-in shape. Run it after adding an operator."""

import io
import math
from pathlib import Path

import torch
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin
from torch import Tensor, nn

import pointmorph as pm
from pointmorph.engine.shapes import make_shapes
from pointmorph.preview import plot_clouds

PICTURE = Path(__file__).with_suffix(".png")
COLUMNS, SEED = 7, 7
POINTS = 0.8 * torch.from_numpy(make_shapes(2, 1024).points).flip(0)  # a chair, and an airplane as its partner


class NearestSpread(nn.Module):
    """A classifier for AugTune that needs no training: it compares a cloud's spread with that of each shape."""

    def forward(self, points: Tensor) -> Tensor:
        return -12 * torch.cdist(points.std(1), POINTS.std(1))


def examples() -> dict[str, pm.Operator]:
    """Each panel's operator, by its title. Some are stronger than their defaults, so that they show."""
    warp = pm.PointWOLF(degrees=40, transform_p=1)
    operators = [
        warp,
        pm.AugTune(warp, NearestSpread()),
        pm.Elastic(0.08),
        pm.Scale(0.6, 1.3),
        pm.Rotate((60, 120)),
        pm.Translate(0.25),
        pm.Shear(0.4),
        pm.Flip("z", axis_p=1),
        pm.Jitter(0.03),
        pm.Normalize(),
        pm.RandomSample(200),
        pm.FarthestPointSample(200),
        pm.Shuffle(),
        pm.Dropout(0.7),
        pm.LocalDropout(0.4),
        pm.Crop(0.6),
        pm.Outliers(64),
        pm.RSMix(alpha=8, classes=2),
        pm.PointCutMix(alpha=8, classes=2),
        pm.PointMixup(alpha=8, classes=2),
        pm.GaussianAugmentor(spread=1),
        pm.UniformAugmentor(spread=1),
        pm.NeuralAugmentor(spread=1),
        pm.Compose(pm.Crop(0.7), pm.Rotate(), pm.Jitter(0.02)),
        pm.OneOf(pm.Crop(0.6), pm.Jitter(0.03)),
    ]
    corruptions = {f"Corruption\n{kind}": pm.Corruption(kind, 4) for kind in pm.CORRUPTIONS}
    return {type(operator).__name__: operator for operator in operators} | corruptions


def draw(path: Path) -> None:
    """Writes the picture, which lists its panels' titles under the key `Panels`."""
    with torch.random.fork_rng([]):
        torch.manual_seed(SEED)  # for the weights of the neural augmentor
        operators = examples()
    with torch.no_grad():
        results = [operator(pm.Cloud(POINTS, target=torch.arange(2)), SEED) for operator in operators.values()]
    rows = math.ceil((len(operators) + 1) / COLUMNS)
    figure = Figure(figsize=(1.6 * COLUMNS, 1.75 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, COLUMNS, place + 1) for place in range(len(operators) + 1)]
    drawn = [(result.points[0].numpy(), result.index[0].numpy()) for result in results]
    plot_clouds(axes, POINTS[0].numpy(), drawn, "y", largest_dot=2.5)
    for plot, title in zip(axes, ["original", *operators], strict=True):
        plot.set_title(title, fontsize=10, pad=0)

    figure.savefig(rendered := io.BytesIO(), dpi=90)
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Panels", ",".join(operators))
    palette = Image.open(rendered).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
    palette.save(path, optimize=True, pnginfo=notes)


if __name__ == "__main__":
    draw(PICTURE)
