"""Model repositories for NVIDIA Triton, and the model configuration that goes in them. Needs no torch to import."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.files.atomic import atomic_write
from .datatypes import DATATYPE_OF
from .runners import load_graph
from .signature import Signature, TensorSpec

VERSION_NAME = re.compile(r"[1-9][0-9]{0,17}")
"""The name of a version's folder."""

# Triton cannot limit N, so its largest batch is what fits for clouds of a usual size.
_USUAL_COUNT, _BATCH_BYTES, _LARGEST_BATCH = 2048, 2**32, 1024
_NO_TF32 = {"name": "cuda", "parameters": {"key": "use_tf32", "value": "0"}}


def describe(name: str, spec: TensorSpec) -> dict[str, Any]:
    """A tensor as the protocol's metadata has it, with -1 for a dynamic axis."""
    shape = [size if isinstance(size, int) else -1 for size in spec.shape]
    return {"name": name, "datatype": DATATYPE_OF[np.dtype(spec.dtype)], "shape": shape}


def tensor_config(name: str, spec: TensorSpec, *, batched: bool) -> dict[str, Any]:
    """A tensor as a model configuration has it. If `batched`, the first axis is implied, and another must remain."""
    tensor = describe(name, spec)
    dims = tensor["shape"][batched:]
    config = {"name": name, "data_type": f"TYPE_{tensor['datatype']}", "dims": dims or [1]}
    return config if dims else config | {"reshape": {"shape": []}}


def _config(name: str, signature: Signature) -> dict[str, Any]:
    fitting = _BATCH_BYTES // max(signature.footprint.bytes_for(_USUAL_COUNT), 1)
    return {
        "name": name,
        "backend": "onnxruntime",
        "max_batch_size": min(max(fitting, 1), _LARGEST_BATCH),
        "input": [tensor_config(*tensor, batched=True) for tensor in signature.inputs.items()],
        "output": [tensor_config(*tensor, batched=True) for tensor in signature.outputs.items()],
        **({} if signature.mixes else {"dynamic_batching": {}}),
        "optimization": {"execution_accelerators": {"gpu_execution_accelerator": [_NO_TF32]}},
    }


def _text_format(message: dict[str, Any]) -> Iterator[str]:
    """The lines of a protobuf message in its text format."""
    for key, value in message.items():
        items = value if isinstance(value, list) else [value]
        if items and isinstance(items[0], dict):
            for item in items:
                yield from (f"{key} {{", *(f"  {line}" for line in _text_format(item)), "}")
        else:
            yield f"{key}: {value if key == 'data_type' else json.dumps(value)}"


def export_triton(pipeline: Any, repository: Path, name: str, *, overwrite: bool = False, **options: Any) -> Path:
    """Adds `pipeline` to a repository as the next version of the model `name`, and gives the ONNX file's path.

    Args:
        overwrite: whether a `config.pbtxt` that differs from the new version's may be replaced.
        options: those of `export_graph`.
    """
    from .writing import export_graph

    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", name):
        raise ValueError(f"a model's name may hold only letters, digits, '_', '.' and '-', got {name!r}")
    repository.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pointmorph-", dir=repository) as scratch:
        graph = export_graph(pipeline, Path(scratch, "version", "model.onnx"), **options)
        text = "".join(f"{line}\n" for line in _text_format(_config(name, load_graph(graph, threads=1).signature)))
        config = repository / name / "config.pbtxt"
        if not config.is_file() or config.read_text(encoding="utf-8") != text:
            with atomic_write(config, overwrite=overwrite) as written:
                written.write_text(text, encoding="utf-8")
        versions = [int(path.name) for path in config.parent.iterdir() if VERSION_NAME.fullmatch(path.name)]
        return graph.parent.rename(config.with_name(str(max(versions, default=0) + 1))) / graph.name
