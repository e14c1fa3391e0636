"""The command that serves."""

from typing import Annotated

import typer
from typer import Argument, Option

from ..server.settings import API_KEY_VARIABLE, DEFAULTS
from .options import Imports, import_all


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
    from ..hosting import serve

    options = {name: value for name, value in context.params.items() if name not in ("models", "imports")}
    serve(*models or (), **options, imports=import_all(imports))
