"""The HTTP routes."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from ..engine.options import nearest
from ..export.signature import TensorSpec
from .models import Model
from .protocol import DATATYPE_OF, HEADER_LENGTH, parse_request, render_reply

MAX_BODY_BYTES = 256 * 2**20
_MODEL_VERSION = "1"


def _describe(specs: dict[str, TensorSpec]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "datatype": DATATYPE_OF[dtype],
            "shape": [size if isinstance(size, int) else -1 for size in shape],
        }
        for name, (dtype, shape) in specs.items()
    ]


async def _read_body(request: Request) -> bytes:
    if (encoding := request.headers.get("content-encoding", "identity")) != "identity":
        raise HTTPException(400, f"the body must not be compressed, but its encoding is {encoding!r}")
    too_large = HTTPException(413, f"the body may have at most {MAX_BODY_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise too_large
    return b"".join(chunks)


def _infer(name: str, model: Model, body: bytes, header_length: str | None) -> Response:
    try:
        request, inputs = parse_request(body, header_length)
        outputs = model.run(inputs)
        wanted = request.wanted(list(outputs))
    except (ValueError, OverflowError) as error:
        raise HTTPException(400, str(error)) from None
    fields = {"model_name": name, "model_version": _MODEL_VERSION} | ({} if request.id is None else {"id": request.id})
    content, headers = render_reply(fields, outputs, wanted)
    return Response(content, headers=headers)


def create_app(models: Mapping[str, Model]) -> FastAPI:
    """An application that serves `models` by name."""
    about = {"name": "pointmorph", "version": version("pointmorph"), "extensions": ["binary_tensor_data"]}
    app = FastAPI(openapi_url=None)

    def find(request: Request) -> tuple[str, Model]:
        name, wanted = request.path_params["name"], request.path_params.get("version", _MODEL_VERSION)
        if name not in models:
            raise HTTPException(404, f"unknown model {name!r}: {nearest(name, models)}")
        if wanted != _MODEL_VERSION:
            raise HTTPException(404, f"{name} has no version {wanted!r}, only {_MODEL_VERSION}")
        return name, models[name]

    @app.exception_handler(HTTPException)
    async def report(_: Request, error: HTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code)

    @app.get("/v2")
    async def server_metadata() -> Response:
        return JSONResponse(about)

    @app.get("/v2/health/live")
    @app.get("/v2/health/ready")
    async def health() -> Response:
        return Response()

    @app.get("/v2/models/{name}/ready")
    @app.get("/v2/models/{name}/versions/{version}/ready")
    async def model_ready(request: Request) -> Response:
        find(request)
        return Response()

    @app.get("/v2/models/{name}")
    @app.get("/v2/models/{name}/versions/{version}")
    async def model_metadata(request: Request) -> Response:
        name, model = find(request)
        tensors = {"inputs": _describe(model.signature.inputs), "outputs": _describe(model.signature.outputs)}
        return JSONResponse({"name": name, "versions": [_MODEL_VERSION], "platform": model.platform} | tensors)

    @app.post("/v2/models/{name}/infer")
    @app.post("/v2/models/{name}/versions/{version}/infer")
    async def infer(request: Request) -> Response:
        name, model = find(request)
        return await run_in_threadpool(
            _infer, name, model, await _read_body(request), request.headers.get(HEADER_LENGTH)
        )

    return app
