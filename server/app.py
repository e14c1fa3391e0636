"""The routes about the server, its models and its repository. Those for inference are in `gateway`."""

from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from .. import __version__
from . import descriptions
from .descriptions import ControlRequest, IndexEntry, IndexRequest, ModelMetadata, ModelStatistics, ServerMetadata
from .metrics import Metrics
from .models import Model
from .openapi import INDEX, LOAD, MODEL, UNLOAD, VERSIONED_MODEL, specification
from .protocol import split_body
from .replies import Refusal
from .service import Service

_Message = TypeVar("_Message", bound=BaseModel)
_EXTENSIONS = ["binary_tensor_data", "model_configuration", "model_repository", "statistics"]

LONGEST_BODY = 2**16


def create_app(service: Service, *, keyed: bool) -> FastAPI:
    """The application of one worker. `keyed` tells its specification that requests need the API key."""
    app = FastAPI(title="pointmorph", version=__version__, redoc_url=None, redirect_slashes=False)
    app.openapi = lambda: specification(app, service.repository, keyed)  # type: ignore[method-assign]

    @app.exception_handler(Refusal)
    async def refuse(_: Request, refusal: Refusal) -> Response:
        headers, (body,), status = refusal.reply()
        return Response(bytes(body), status, {name.decode(): value.decode() for name, value in headers})

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        message = f"{error.detail}: {request.method} {request.scope['path'][:256]}. The routes are listed at /docs"
        return JSONResponse({"error": message}, error.status_code, error.headers)

    _add_server_routes(app, service)
    _add_model_routes(app, service)
    _add_repository_routes(app, service)
    return app


def _add_server_routes(app: FastAPI, service: Service) -> None:
    repository = service.repository

    @app.get("/v2", tags=["server"])
    async def server_metadata() -> ServerMetadata:
        return ServerMetadata(name=app.title, version=app.version, extensions=_EXTENSIONS)

    @app.get("/v2/health/live", tags=["server"])
    async def server_live() -> dict[str, bool]:
        return {"live": True}

    @app.get("/v2/health/ready", tags=["server"])
    async def server_ready() -> dict[str, bool]:
        """Succeeds once all models have been loaded and warmed, for as long as any is served."""
        if not repository.started:
            raise Refusal(503, "the server is still loading its models")
        if not any(version.model for versions in repository.models.values() for version in versions.values()):
            raise Refusal(503, "the server has no model to serve")
        return {"ready": True}

    @app.get("/metrics", tags=["server"], response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        """For Prometheus, and for all workers."""
        versions = [
            (name, number, version.model is not None)
            for name, versions in repository.models.items()
            for number, version in versions.items()
        ]
        text = generate_latest(Metrics(await service.all_statistics(), versions))
        return Response(text, media_type=CONTENT_TYPE_LATEST)


def _add_model_routes(app: FastAPI, service: Service) -> None:
    repository = service.repository

    def find(request: Request) -> Model:
        return repository.find(request.path_params["name"], request.path_params.get("version"))

    def ready_versions(name: str, wanted: str | None = None) -> list[int]:
        return [number for number, version in repository.versions(name, wanted).items() if version.model]

    @app.get("/v2/models/stats", tags=["models"])
    @app.get(f"{MODEL}/stats", tags=["models"])
    @app.get(f"{VERSIONED_MODEL}/stats", tags=["models"])
    async def model_statistics(request: Request) -> ModelStatistics:
        names = [find(request).name] if request.path_params else list(repository.models)
        keys = [(name, number) for name in names for number in ready_versions(name, request.path_params.get("version"))]
        tallies = (await service.all_statistics()).tallies
        stats = [{"name": key[0], "version": str(key[1]), **tallies[key].as_triton()} for key in sorted(keys)]
        return ModelStatistics(model_stats=stats)

    @app.get(MODEL, tags=["models"])
    @app.get(VERSIONED_MODEL, tags=["models"])
    async def model_metadata(request: Request) -> ModelMetadata:
        model = find(request)
        return descriptions.model_metadata(model, ready_versions(model.name))

    @app.get(f"{MODEL}/ready", tags=["models"])
    @app.get(f"{VERSIONED_MODEL}/ready", tags=["models"])
    async def model_ready(request: Request) -> dict[str, str | bool]:
        return {"name": find(request).name, "ready": True}

    @app.get(f"{MODEL}/config", tags=["models"])
    @app.get(f"{VERSIONED_MODEL}/config", tags=["models"])
    async def model_config(request: Request) -> dict[str, Any]:
        """In the schema of Triton's model configuration."""
        return descriptions.model_config(find(request), service.settings)


def _add_repository_routes(app: FastAPI, service: Service) -> None:
    async def read(request: Request, kind: type[_Message]) -> _Message:
        try:
            return split_body(kind, await request.body() or b"{}", None, LONGEST_BODY)[0]
        except ValueError as error:
            raise Refusal(400, str(error)) from None

    @app.post(INDEX, tags=["repository"])
    async def repository_index(request: Request) -> list[IndexEntry]:
        only_ready = (await read(request, IndexRequest)).ready
        return [
            IndexEntry(name=name, version=str(number), state=version.state, reason=version.reason)
            for name, versions in sorted(service.repository.models.items())
            for number, version in reversed(versions.items())
            if version.model or not only_ready
        ]

    @app.post(LOAD, tags=["repository"])
    async def load_model(request: Request) -> dict[str, str]:
        """Loads whatever has changed in the model's files, in every worker, and returns once that is warm."""
        if (await read(request, ControlRequest)).parameters:
            raise Refusal(400, "load takes no parameters: the server accepts no uploaded files or configurations")
        await service.peers.everywhere("load", request.path_params["name"])
        return {"name": request.path_params["name"]}

    @app.post(UNLOAD, tags=["repository"])
    async def unload_model(request: Request) -> dict[str, str]:
        """Stops serving the model, in every worker, until it is loaded again."""
        await read(request, ControlRequest)
        await service.peers.everywhere("unload", request.path_params["name"])
        return {"name": request.path_params["name"]}
