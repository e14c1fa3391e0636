"""What the routes about the server and its models take and give."""

from typing import Any, Literal

from pydantic import BaseModel, Field, StrictBool

from ..export.signature import TensorSpec
from ..export.triton import describe, tensor_config
from .calls import SEED_OUT
from .models import Model
from .settings import Settings


class Error(BaseModel):
    error: str


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int] = Field(description="With -1 for a dynamic axis.")


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata] = Field(description="The model's configuration says which are optional.")
    outputs: list[TensorMetadata]


class ModelStatistics(BaseModel):
    model_stats: list[dict[str, Any]] = Field(description="As in Triton's statistics extension, for all workers.")


class IndexRequest(BaseModel):
    ready: StrictBool = Field(False, description="Whether to list only the versions that are ready.")


class IndexEntry(BaseModel):
    name: str
    version: str
    state: Literal["READY", "LOADING", "UNAVAILABLE"]
    reason: str = Field(description="Why the latest attempt to load it failed, if it did.")


class ControlRequest(BaseModel):
    parameters: dict[str, Any] = Field({}, description="Files and configurations cannot be uploaded.")


def _outputs(model: Model) -> dict[str, TensorSpec]:
    return model.most.outputs | {SEED_OUT: model.most.inputs["seed"]}


def model_metadata(model: Model, versions: list[int]) -> ModelMetadata:
    return ModelMetadata(
        name=model.name,
        versions=[str(version) for version in sorted(versions)],
        platform=model.platform,
        inputs=[TensorMetadata(**describe(*tensor)) for tensor in model.most.inputs.items()],
        outputs=[TensorMetadata(**describe(*tensor)) for tensor in _outputs(model).items()],
    )


def model_config(model: Model, settings: Settings) -> dict[str, Any]:
    """In Triton's schema. Its `max_batch_size` of 0 says that shapes include the batch axis."""
    required = model.least.inputs.keys() - {"seed"}
    numbers = [int(device.removeprefix("cuda:")) for device in model.instances if device != "cpu"]
    group = {"kind": "KIND_GPU", "gpus": numbers} if numbers else {"kind": "KIND_CPU"}
    facts = {
        "merges_requests": str(model.mergeable).lower(),
        "memory_bytes_per_cloud": "{:.0f} + {:.0f} N + {:g} N^2".format(*model.least.footprint.memory),
    }
    return {
        "name": model.name,
        "platform": model.platform,
        "version_policy": {"all": {}},
        "max_batch_size": 0,
        "input": [
            tensor_config(name, spec, batched=False) | {"optional": name not in required}
            for name, spec in model.most.inputs.items()
        ],
        "output": [tensor_config(*tensor, batched=False) for tensor in _outputs(model).items()],
        "instance_group": [group | {"count": settings.workers}],
        "parameters": {key: {"string_value": value} for key, value in facts.items()},
    }
