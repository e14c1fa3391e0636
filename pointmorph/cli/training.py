"""The commands that train and score models."""

import functools
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .options import PIPELINE_HELP, Imports, import_all

Data = Annotated[str | None, Option(help='A data set\'s folder, or "shapes" for the built-in ones.')]
Model = Annotated[str | None, Option(help="pointnet (default), pointnet-small, pointnet++, dgcnn or dgcnn-small.")]
ConfigFile = Annotated[str | None, Option(help="A YAML file of settings, or a recipe's name. Flags override it.")]
Task = Annotated[str | None, Option(help="classification (default) or segmentation.")]
Points = Annotated[int | None, Option(help="How many points of each shape to use.")]
PerClass = Annotated[int | None, Option(help="Train on at most this many shapes of each class.")]
DataUp = Annotated[str | None, Option(help="The data's vertical axis, if its layout does not tell.")]
Device = Annotated[str | None, Option(help="auto (default), cpu, cuda or cuda:N.")]
Robustness = Annotated[bool | None, Option("--robustness", help="Also score under the ModelNet-C corruptions.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any other setting, such as adapc.drop=0.5. Repeatable."),
]


def _settings(assignments: list[str] | None, names: Collection[str], **flags: object) -> dict[str, Any]:
    """The flags that were given, and then each `--set`, as keywords for the command's Python form."""
    from ..training.config import check_names, merged, parse_assignment

    given = {key: value for key, value in flags.items() if value is not None}
    settings = functools.reduce(merged, map(parse_assignment, assignments or ()), given)
    check_names(settings, names)  # a key such as `out` would otherwise reach the function's own arguments
    return settings


def train(
    out: Annotated[Path, Option(help="The run's folder.")],
    data: Data = None,
    model: Model = None,
    method: Annotated[
        str | None, Option(help="none, fixed (default), augtune, adapc, learned or pointaugment.")
    ] = None,
    pipeline: Annotated[str | None, Option(help=f"Not for none and adapc. {PIPELINE_HELP}")] = None,
    config: ConfigFile = None,
    task: Task = None,
    validation: Annotated[str | None, Option(help="A separate validation set's folder.")] = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    points: Points = None,
    fraction: Annotated[float | None, Option(help="Train on this share of each class.")] = None,
    per_class: PerClass = None,
    up: DataUp = None,
    seed: int | None = None,
    device: Device = None,
    amp: Annotated[bool | None, Option("--amp", help="Mixed precision, in bfloat16.")] = None,
    assignments: Settings = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in the folder.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in the folder.")] = False,
    imports: Imports = None,
) -> None:
    """Train a model with fixed, tuned or learned augmentation."""
    from ..training.config import SETTING_NAMES
    from ..training.loop import train

    import_all(imports)
    flags = {
        "data": data,
        "model": model,
        "method": method,
        "pipeline": pipeline,
        "task": task,
        "up": up and up.lower(),
    }
    sizes = {"epochs": epochs, "batch_size": batch_size, "points": points, "fraction": fraction, "per_class": per_class}
    others = {"validation": validation, "seed": seed, "device": device, "amp": amp}
    settings = _settings(assignments, SETTING_NAMES, **flags, **sizes, **others)
    results = train(out, config, resume=resume, overwrite=overwrite, **settings)
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(results))


def evaluate(
    run: Annotated[Path, Argument(help="A run's folder.")],
    data: Annotated[str | None, Option(help="The data set's folder, if not the run's own.")] = None,
    device: Device = None,
    robustness: Robustness = None,
    baseline: Annotated[Path | None, Option(help="The run that mCE is relative to, else the published DGCNN.")] = None,
    assignments: Settings = None,
) -> None:
    """Score a run's chosen epoch on the test set, and print the result as JSON."""
    from ..training.evaluation import TEST_SETTINGS, evaluate

    settings = _settings(assignments, TEST_SETTINGS, data=data, device=device)
    print(json.dumps(evaluate(run, robustness=bool(robustness), baseline=baseline, **settings)))


def compare(
    out: Annotated[Path, Option(help="The comparison's folder. Run the command again to resume.")],
    entries: Annotated[
        list[str] | None, Argument(metavar="[ENTRY]...", help="Methods, pipelines, or METHOD:PIPELINE.")
    ] = None,
    plan: Annotated[str | None, Option(help="A YAML file of entries and settings, or a shipped plan's name.")] = None,
    data: Data = None,
    model: Model = None,
    config: ConfigFile = None,
    task: Task = None,
    epochs: int | None = None,
    points: Points = None,
    per_class: PerClass = None,
    up: DataUp = None,
    seeds: Annotated[int | None, Option(help="How many runs of each entry; 3 by default.")] = None,
    robustness: Robustness = None,
    baseline: Annotated[str | None, Option(help="The entry that mCE is relative to, else the first.")] = None,
    device: Device = None,
    assignments: Settings = None,
    imports: Imports = None,
) -> None:
    """Train several augmentations alike over several seeds, and write a table and a plot."""
    from ..training.comparison.running import TABLE, compare
    from ..training.config import SETTING_NAMES

    import_all(imports)
    flags = {"data": data, "model": model, "task": task, "epochs": epochs, "points": points, "per_class": per_class}
    settings = _settings(assignments, SETTING_NAMES, up=up and up.lower(), device=device, **flags)
    compare(
        out, entries or (), plan=plan, config=config, seeds=seeds, robustness=robustness, baseline=baseline, **settings
    )
    print((out / TABLE).read_text(encoding="utf-8"), end="")
