"""The command line. Each command imports what it needs when it runs, so `--help` answers at once."""

import functools
import importlib
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from .server.settings import API_KEY_VARIABLE, DEFAULTS

if TYPE_CHECKING:
    from .engine.operator import Operator

app = typer.Typer(
    help="Augment 3D point clouds: one pipeline, one seed, the same result everywhere.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_PIPELINE_HELP = "A preset's name, a pipeline file or a run's folder."
Pipeline = Annotated[str, Option(help=f"{_PIPELINE_HELP} Or an exported graph.")]
Sample = Annotated[int | None, Option(min=1, metavar="N", help="Draw N points from the surface of a mesh.")]
Columns = Annotated[str | None, Option(help="Names for a .bin, text or NumPy file's columns: x,y,z,intensity.")]
Up = Annotated[str | None, Option(help="The data's vertical axis, x, y or z, if not the pipeline's.")]
Dataset = Annotated[str | None, Option(help="The HDF5 or NPZ array of points, if its name is unusual.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Imports = Annotated[
    list[str] | None, Option("--import", metavar="MODULE", help="A module with operators of your own. Repeatable.")
]


def _import_all(modules: list[str] | None) -> None:
    if modules:
        sys.path.append(str(Path.cwd()))
    for module in modules or ():
        importlib.import_module(module.removesuffix(".py"))


def _load(pipeline: str, up: str | None, imports: list[str] | None) -> "Operator":
    from .loading import load

    _import_all(imports)
    return load(pipeline, up=up and up.lower())


@app.command()
def demo(out: Annotated[Path, Option(help="The folder for its files.")] = Path("pointmorph-demo")) -> None:
    """Augment, export and serve built-in shapes, compare the results, and draw them."""
    from .demo import run_demo

    run_demo(out)


@app.command()
def augment(
    sources: Annotated[list[Path], Argument(metavar="INPUT...", help="Cloud or mesh files, folders or patterns.")],
    output: Annotated[Path, Argument(help="The file to write, in the format of its suffix; or a folder.")],
    pipeline: Pipeline,
    seed: Annotated[int | None, Option(help="By default a random one, which is printed.")] = None,
    copies: Annotated[int, Option(min=1, help="How many augmented versions of each cloud to write.")] = 1,
    up: Up = None,
    sample: Sample = None,
    columns: Columns = None,
    dataset: Dataset = None,
    drop: Annotated[str | None, Option(help="Fields or other parts to leave out, such as faces,intensity.")] = None,
    compact: Annotated[bool, Option("--compact", help="Remove the repeats that dropout and crop fill in.")] = False,
    format: Annotated[str | None, Option(help="For many files: the outputs' suffix, if not each input's.")] = None,
    workers: Annotated[int | None, Option(min=1, help="For many files: by default one for each core.")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="For many files: a Ray cluster to run on.")] = None,
    overwrite: Overwrite = False,
    imports: Imports = None,
) -> None:
    """Augment a file, or a tree of files, keeping all that they hold. Run it again to resume."""
    from .augment_command import augment_many, augment_one
    from .bulk.plan import is_many
    from .engine.files.augment import Options
    from .engine.files.scan import split_names

    _import_all(imports)
    options = Options(up and up.lower(), sample, split_names(columns), dataset, split_names(drop), compact)
    shared: dict[str, Any] = {"seed": seed, "copies": copies, "options": options, "overwrite": overwrite}
    if is_many(sources, output):
        augment_many(pipeline, sources, output, format=format, workers=workers, ray=ray, **shared)
    elif format or ray:
        raise ValueError("--format and --ray are for a run into a folder, and not from one file to another")
    else:
        augment_one(pipeline, sources[0], output, threads=workers, **shared)


@app.command()
def preview(
    source: Annotated[Path, Argument(metavar="INPUT", help="A cloud or mesh file.")],
    output: Annotated[Path, Argument(help="The picture to write: .png, .svg or .pdf.")],
    pipeline: Pipeline,
    seed: Annotated[int, Option(help="Chooses the draws.")] = 0,
    draws: Annotated[int, Option(min=1, max=16, help="How many draws to show beside each original.")] = 4,
    clouds: Annotated[int, Option(min=1, max=16, help="How many of the file's clouds to show.")] = 3,
    first: Annotated[int, Option(min=0, help="The first cloud to show.")] = 0,
    up: Up = None,
    sample: Sample = 8192,
    columns: Columns = None,
    dataset: Dataset = None,
    overwrite: Overwrite = False,
    imports: Imports = None,
) -> None:
    """Draw clouds beside several augmented versions of each."""
    from .engine.files.augment import Options
    from .engine.files.scan import split_names
    from .preview import read_shown, save_preview
    from .transforms import as_transform

    _import_all(imports)
    options = Options(up and up.lower(), sample, split_names(columns), dataset)
    shown, axis = read_shown(source, options, first, clouds, seed)
    transform = as_transform(pipeline)
    save_preview(transform.with_up(axis or transform.up), shown, output, seed=seed, draws=draws, overwrite=overwrite)
    print(f"Wrote {output}")


@app.command()
def export(
    pipeline: Annotated[str, Argument(help=_PIPELINE_HELP)],
    output: Annotated[Path | None, Argument(help="The graph to write: .onnx, .pt (TorchScript) or .pt2.")] = None,
    triton: Annotated[Path | None, Option(metavar="DIR", help="Instead, add a version to a Triton repository.")] = None,
    fields: Annotated[str, Option(help="Any of normals,features,labels,target,index.")] = "",
    dtype: Annotated[str, Option(help="float32 or float64.")] = "float32",
    up: Up = None,
    overwrite: Overwrite = False,
    imports: Imports = None,
) -> None:
    """Write a pipeline as a self-contained graph, checked against Python."""
    from .export.triton import export_triton
    from .export.writing import export_graph
    from .server.sources import model_name

    if (output is None) == (triton is None):
        raise ValueError("give either the graph to write, or --triton DIR")
    operator = _load(pipeline, up, imports)
    if triton is not None:
        name = model_name(Path(pipeline).resolve())
        output = export_triton(operator, triton, name, fields=fields, dtype=dtype, overwrite=overwrite)
    elif output is not None:
        export_graph(operator, output, fields=fields, dtype=dtype, overwrite=overwrite)
    print(f"Wrote {output}")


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


def _settings(assignments: list[str] | None, **flags: object) -> dict[str, Any]:
    from .training.config import merged, parse_assignment

    settings = {key: value for key, value in flags.items() if value is not None}
    return functools.reduce(merged, map(parse_assignment, assignments or ()), settings)


@app.command()
def train(
    out: Annotated[Path, Option(help="The run's folder.")],
    data: Data = None,
    model: Model = None,
    method: Annotated[
        str | None, Option(help="none, fixed (default), augtune, adapc, learned or pointaugment.")
    ] = None,
    pipeline: Annotated[str | None, Option(help=f"For fixed, augtune and learned. {_PIPELINE_HELP}")] = None,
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
    from .training.loop import train

    _import_all(imports)
    flags = {
        "data": data,
        "model": model,
        "method": method,
        "pipeline": pipeline,
        "task": task,
        "validation": validation,
    }
    settings = _settings(
        assignments,
        epochs=epochs,
        batch_size=batch_size,
        points=points,
        fraction=fraction,
        per_class=per_class,
        up=up and up.lower(),
        seed=seed,
        device=device,
        amp=amp,
        **flags,
    )
    results = train(out, config, resume=resume, overwrite=overwrite, **settings)
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(results))


@app.command()
def evaluate(
    run: Annotated[Path, Argument(help="A run's folder.")],
    data: Annotated[str | None, Option(help="The data set's folder, if not the run's own.")] = None,
    device: Device = None,
    robustness: Robustness = None,
    baseline: Annotated[Path | None, Option(help="The run that mCE is relative to, else the published DGCNN.")] = None,
    assignments: Settings = None,
) -> None:
    """Score a run's chosen epoch on the test set, and print the result as JSON."""
    from .training.evaluation import evaluate

    settings = _settings(assignments, data=data, device=device)
    print(json.dumps(evaluate(run, robustness=bool(robustness), baseline=baseline, **settings)))


@app.command()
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
    from .training.comparison.running import TABLE, compare

    _import_all(imports)
    flags = {"data": data, "model": model, "task": task, "epochs": epochs, "points": points, "per_class": per_class}
    settings = _settings(assignments, up=up and up.lower(), device=device, **flags)
    compare(
        out, entries or (), plan=plan, config=config, seeds=seeds, robustness=robustness, baseline=baseline, **settings
    )
    print((out / TABLE).read_text(encoding="utf-8"), end="")


@app.command()
def serve(
    context: typer.Context,
    models: Annotated[
        list[str] | None,
        Argument(metavar="[MODEL]...", help="Presets, pipeline files, runs, graphs or repositories. Else all presets."),
    ] = None,
    host: Annotated[str, Option(help=f"Any but loopback needs {API_KEY_VARIABLE}, or --no-auth.")] = DEFAULTS.host,
    port: Annotated[int, Option(help="0 picks a free one.")] = DEFAULTS.port,
    device: Annotated[str, Option(help="auto, cpu, cuda (every GPU), or some: cuda:0,cuda:2.")] = DEFAULTS.device,
    workers: Annotated[int, Option(help="Processes that serve. Limits hold for each.")] = DEFAULTS.workers,
    threads: Annotated[int, Option(help="A worker's compute threads; 0 shares out the cores.")] = DEFAULTS.threads,
    no_auth: Annotated[bool, Option("--no-auth", help="Serve any address without a key.")] = False,
    access_log: Annotated[bool, Option("--access-log", help="Log every inference request.")] = False,
    poll_seconds: Annotated[float, Option(help="Between looks at the files; 0 for never.")] = DEFAULTS.poll_seconds,
    max_body_mib: Annotated[int, Option(help="Of a request, also once decompressed.")] = DEFAULTS.max_body_mib,
    max_json_mib: Annotated[int, Option(help="Of the JSON in a request or a reply.")] = DEFAULTS.max_json_mib,
    max_points: Annotated[int, Option(help="In all clouds of a request.")] = DEFAULTS.max_points,
    max_output_mib: Annotated[int, Option(help="Of a reply.")] = DEFAULTS.max_output_mib,
    max_memory_mib: Annotated[int, Option(help="Of working memory on each device.")] = DEFAULTS.max_memory_mib,
    max_queued_mib: Annotated[int, Option(help="Of all requests and replies in hand.")] = DEFAULTS.max_queued_mib,
    max_connections: Annotated[int, Option(help="That are open at once.")] = DEFAULTS.max_connections,
    timeout_seconds: Annotated[float, Option(help="That a client may stall for.")] = DEFAULTS.timeout_seconds,
    drain_seconds: Annotated[float, Option(help="To finish requests after SIGTERM.")] = DEFAULTS.drain_seconds,
    imports: Imports = None,
) -> None:
    """Serve pipelines over HTTP with the Open Inference Protocol."""
    from .hosting import serve

    _import_all(imports)
    options = {name: value for name, value in context.params.items() if name not in ("models", "imports")}
    serve(*models or (), **options, imports=tuple(module.removesuffix(".py") for module in imports or ()))


def main() -> None:
    """Runs a command, and reports a mistake in its input in one line."""
    from .export.errors import ExportError

    try:
        app(prog_name="pointmorph")
    except (ValueError, OSError, ArithmeticError, ModuleNotFoundError, ExportError) as error:
        sys.exit(f"error: {error}")
