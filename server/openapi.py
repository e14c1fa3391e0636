"""The OpenAPI specification. FastAPI cannot see the bodies that the server parses itself, so they are added here."""

import re
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ..export.examples import example_inputs
from ..export.inputs import Arrays
from .descriptions import ControlRequest, Error, IndexRequest
from .plain import FILE_PARAMETERS, KEYS
from .protocol import InferReply, InferRequest, write_body
from .repository import Repository
from .tensors import parse_json

MODEL = "/v2/models/{name}"
VERSIONED_MODEL = MODEL + "/versions/{version}"
INFER = (f"{MODEL}/infer", f"{VERSIONED_MODEL}/infer")
PLAIN = ("/augment/{name}", "/augment/{name}/versions/{version}")
INDEX, LOAD, UNLOAD = (f"/v2/repository/{end}" for end in ("index", "models/{name}/load", "models/{name}/unload"))

_Schema = dict[str, Any]
_MESSAGES = (InferRequest, InferReply, IndexRequest, ControlRequest, Error)
_ERRORS = {
    "4XX": "400 if malformed, 401 without the key, 404 for no such model, 408 if too slow, 413 if too large.",
    "503": "The server is busy or still loading. Try again after Retry-After seconds.",
}
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_INTEGER = {"type": "integer", "format": "int64"}
_CLOUD = {"type": "array", "items": {"type": "array", "items": {"type": "number"}, "minItems": 3, "maxItems": 3}}
_POINTS = {"anyOf": [_CLOUD, {"type": "array", "items": _CLOUD}], "description": "[N, 3] or [B, N, 3]"}
_FIELDS = {key: {"description": "One entry for each point."} for key in KEYS} | {
    "points": _POINTS,
    "normals": _POINTS,
    "target": {"description": "One integer for each cloud; or for a mixer without `classes`, a row of shares."},
    "seed": {"anyOf": [_INTEGER, {"type": "array", "items": _INTEGER}], "description": "Or one for each cloud."},
}
_PLAIN_JSON = {"anyOf": [{"type": "object", "properties": _FIELDS, "required": ["points"]}, _POINTS]}
_LENGTH = {"description": "The length of the JSON, in a body with binary tensors.", "schema": {"type": "integer"}}


def _json(schema: _Schema | type[BaseModel], example: Any = None) -> _Schema:
    if isinstance(schema, type):
        schema = {"$ref": f"#/components/schemas/{schema.__name__}"}
    return {"application/json": {"schema": schema} | ({} if example is None else {"example": example})}


def _infer(inputs: Arrays) -> _Schema:
    _, (text,) = write_body({}, "inputs", inputs, lambda _: True)
    return {
        "summary": "Infer",
        "description": "The Open Inference Protocol. `seed` is optional, and `seed_out` always gives the seeds used. "
        "A binary body is the JSON followed by the raw little-endian tensors, in order.",
        "parameters": [{"name": "Inference-Header-Content-Length", "in": "header", **_LENGTH}],
        "requestBody": {"required": True, "content": _json(InferRequest, parse_json(text, len(text))) | _BYTES},
        "responses": {
            "200": {
                "description": "The outputs.",
                "headers": {"Inference-Header-Content-Length": _LENGTH},
                "content": _json(InferReply) | _BYTES,
            }
        },
    }


def _plain(inputs: Arrays) -> _Schema:
    example = {name: (array[0] if len(array) == 1 else array).tolist() for name, array in inputs.items()}
    seed = {"description": "The same as `seed=` in Python.", "schema": _INTEGER}
    of_files = [
        {"name": name, "in": "query", "description": text, "schema": {"type": "string"}}
        for name, text in FILE_PARAMETERS.items()
    ]
    return {
        "summary": "Augment",
        "description": "Takes a cloud or mesh file, a JSON list of points or a JSON object, and gives the same kind.",
        "parameters": [{"name": "seed", "in": "query", **seed}, *of_files],
        "requestBody": {"required": True, "content": _json(_PLAIN_JSON, example) | _BYTES},
        "responses": {
            "200": {
                "description": "The augmented cloud.",
                "headers": {"Pointmorph-Seed": seed, "Pointmorph-Model-Version": {"schema": _INTEGER}},
                "content": _json(_PLAIN_JSON) | _BYTES,
            }
        },
    }


def _examples(repository: Repository) -> tuple[dict[str, str], Arrays]:
    """The path of a model that is being served, and a small request that it accepts."""
    for versions in repository.models.values():
        for model in (version.model for version in versions.values() if version.model):
            inputs = example_inputs(model.least, 2 if model.least.mixes else 1, 4, 1)
            inputs = {
                name: array.astype(float).round(2).astype(array.dtype)
                for name, array in inputs.items()
                if name != "seed"
            }
            return {"name": model.name, "version": str(model.version)}, inputs
    return {}, {}


def specification(app: FastAPI, repository: Repository, keyed: bool) -> _Schema:
    """It is made anew for each request, so that its examples are for a model that is there."""
    about = "Augments 3D point clouds, over the Open Inference Protocol with Triton's extensions."
    spec = get_openapi(title=app.title, version=app.version, description=about, routes=app.routes)
    names, inputs = _examples(repository)
    routes = [(path, _plain(inputs)) for path in PLAIN] + [(path, _infer(inputs)) for path in INFER]
    paths = spec["paths"] = {path: {"post": {"tags": ["inference"], **post}} for path, post in routes} | spec["paths"]
    for path, message in ((INDEX, IndexRequest), (LOAD, ControlRequest), (UNLOAD, ControlRequest)):
        paths[path]["post"]["requestBody"] = {"content": _json(message, {})}
    for path, methods in paths.items():
        parameters = [
            {"name": key, "in": "path", "required": True, "schema": {"type": "string"}, "example": names.get(key, "")}
            for key in re.findall(r"{(\w+)}", path)
        ]
        for operation in methods.values():
            operation["parameters"] = parameters + operation.get("parameters", [])
            operation["responses"] |= {
                code: {"description": why, "content": _json(Error)} for code, why in _ERRORS.items()
            }

    messages = [(message, "validation") for message in _MESSAGES]
    _, schemas = models_json_schema(messages, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    spec["components"]["schemas"] |= schemas["$defs"]
    if keyed:
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"key": []}]
    return spec
