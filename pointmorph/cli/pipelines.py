"""The commands that run or export a pipeline."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .options import PIPELINE_HELP, Imports, Overwrite, import_all

Pipeline = Annotated[str, Option(help=f"{PIPELINE_HELP} Or an exported graph.")]
Sample = Annotated[int | None, Option(min=1, metavar="N", help="Draw N points from the surface of a mesh.")]
Columns = Annotated[str | None, Option(help="Names for a .bin, text or NumPy file's columns: x,y,z,intensity.")]
Up = Annotated[str | None, Option(help="The data's vertical axis, x, y or z, if not the pipeline's.")]
Dataset = Annotated[str | None, Option(help="The HDF5 or NPZ array of points, if its name is unusual.")]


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
    from ..bulk.plan import is_many
    from ..engine.files.augment import Options
    from ..engine.files.scan import split_names
    from .augmenting import augment_many, augment_one

    import_all(imports)
    options = Options(up and up.lower(), sample, split_names(columns), dataset, split_names(drop), compact)
    shared: dict[str, Any] = {"seed": seed, "copies": copies, "options": options, "overwrite": overwrite}
    if is_many(sources, output):
        augment_many(pipeline, sources, output, format=format, workers=workers, ray=ray, **shared)
    elif format or ray:
        raise ValueError("--format and --ray are for a run into a folder, and not from one file to another")
    else:
        augment_one(pipeline, sources[0], output, threads=workers, **shared)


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
    from ..engine.files.augment import Options
    from ..engine.files.scan import split_names
    from ..preview import read_shown, save_preview
    from ..transforms import as_transform

    import_all(imports)
    options = Options(up and up.lower(), sample, split_names(columns), dataset)
    shown, axis = read_shown(source, options, first, clouds, seed)
    transform = as_transform(pipeline)
    save_preview(transform.with_up(axis or transform.up), shown, output, seed=seed, draws=draws, overwrite=overwrite)
    print(f"Wrote {output}")


def export(
    pipeline: Annotated[str, Argument(help=PIPELINE_HELP)],
    output: Annotated[Path | None, Argument(help="The graph to write: .onnx, .pt (TorchScript) or .pt2.")] = None,
    triton: Annotated[Path | None, Option(metavar="DIR", help="Instead, add a version to a Triton repository.")] = None,
    fields: Annotated[str, Option(help="Any of normals,features,labels,target,index.")] = "",
    dtype: Annotated[str, Option(help="float32 or float64.")] = "float32",
    up: Up = None,
    overwrite: Overwrite = False,
    imports: Imports = None,
) -> None:
    """Write a pipeline as a self-contained graph, checked against Python."""
    from ..export.triton import export_triton
    from ..export.writing import export_graph
    from ..loading import load
    from ..server.sources import model_name

    if (output is None) == (triton is None):
        raise ValueError("give either the graph to write, or --triton DIR")
    import_all(imports)
    operator = load(pipeline, up=up and up.lower())
    if triton is not None:
        name = model_name(Path(pipeline).resolve())
        output = export_triton(operator, triton, name, fields=fields, dtype=dtype, overwrite=overwrite)
    elif output is not None:
        export_graph(operator, output, fields=fields, dtype=dtype, overwrite=overwrite)
    print(f"Wrote {output}")
