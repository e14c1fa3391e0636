"""PyTorch Geometric's `Data` and `Batch`. That library is never imported here: whoever has one has imported it."""

import copy
import sys
from typing import Any

import torch
from torch import Tensor

from ..engine.files.layout import NORMAL_NAMES
from ..engine.files.meshes import mirrors, normal_matrices
from ..engine.files.operator_transform import OperatorTransform
from ..engine.files.scan import Array
from ..engine.files.writing import as_numpy
from ..engine.operator import Operator
from .fields import Fields
from .samples import ARRAYS


def is_graph(sample: Any) -> bool:
    library = sys.modules.get("torch_geometric.data")
    return library is not None and isinstance(sample, library.Data)


def is_graph_batch(sample: Any) -> bool:
    return is_graph(sample) and "batch" in sample


def split_graphs(batch: Any) -> list[Any]:
    if not hasattr(batch, "to_data_list"):
        raise TypeError("a Data with a `batch` vector cannot be split; make it with Batch.from_data_list")
    return list(batch.to_data_list())


def join_graphs(batch: Any, graphs: list[Any], pipeline: Operator) -> Any:
    """A batch of the augmented graphs. What was set on `batch` after collation is in none of them, so is copied."""
    followed = [key for key in graphs[0].keys() if f"{key}_batch" in batch]  # noqa: SIM118 (it iterates over pairs)
    result = sys.modules["torch_geometric.data"].Batch.from_data_list(graphs, follow_batch=followed)
    if late := {key: value for key, value in batch.items() if key not in result}:
        transform = OperatorTransform(pipeline)
        turned = (*NORMAL_NAMES, *(["face"] if transform.may_mirror else []))
        if stale := [key for key in late if key in turned or not transform.keeps_rows]:
            raise ValueError(
                f"{', '.join(stale)} cannot follow the points, being set on the batch after collation; "
                "set them on each graph, or after augmenting"
            )
        for key, value in late.items():
            result[key] = value
    return result


def node_fields(graph: Any) -> Fields:
    if graph.pos is None:
        raise ValueError(f"a graph needs `pos` to be augmented, and this one has {', '.join(graph.keys())}")
    nodes = {key: value for key, value in graph if isinstance(value, ARRAYS) and key != "face"}
    return {"pos": graph.pos} | {
        key: value for key, value in nodes.items() if graph.is_node_attr(key) and len(value) == len(graph.pos)
    }


def has_links(graph: Any) -> bool:
    return "edge_index" in graph or "face" in graph


def with_node_fields(graph: Any, fields: Fields, index: Tensor | None, pipeline: Operator, seeds: Array) -> Any:
    """A new graph. Edges and faces follow their points, and go with one that the pipeline removed."""
    result = copy.copy(graph)
    for key, values in fields.items():
        result[key] = values
    if "num_nodes" in graph:
        result.num_nodes = len(result.pos)
    if index is None or not has_links(graph):
        return result
    rows = torch.full((len(graph.pos) + 1,), -1, device=index.device)  # the spare entry takes the new points
    places = torch.arange(len(index), device=index.device)
    rows.scatter_reduce_(0, index % len(rows), places, "amin", include_self=False)
    if "edge_index" in graph:
        edges = rows[graph.edge_index]
        kept = (edges >= 0).all(0)
        for key in set(graph.edge_attrs()) - {"edge_index", *fields}:
            if isinstance(graph[key], Tensor):
                result[key] = graph[key].movedim(axis := graph.__cat_dim__(key, graph[key]), 0)[kept].movedim(0, axis)
        result.edge_index = edges[:, kept]
    if "face" in graph:
        faces = rows[graph.face]
        faces = faces[:, (faces >= 0).all(0)]
        transform = OperatorTransform(pipeline, str(graph.pos.device))
        inside_out = transform.may_mirror and mirrors(normal_matrices(as_numpy(graph.pos), transform, seeds))
        result.face = faces.flip(0) if inside_out else faces
    return result
