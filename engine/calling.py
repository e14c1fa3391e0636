"""Conversions between what an eager caller holds and the batches that `forward` works on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .checks import check_field_shapes, check_points_shape, check_values
from .cloud import Cloud, gathered
from .kernels.bounds import in_range
from .primitives.dispatch import can_fuse, is_recording
from .primitives.draws import row_seeds
from .primitives.placement import is_capturing, refuse_capture, uploaded
from .repeats import first_copies
from .seeding import check_seeds, resolve_seeds, seeds

_ARRAY_TYPES, _TENSOR_TYPES = {np.dtype(np.float32), np.dtype(np.float64)}, {torch.float32, torch.float64}
_CPU = torch.device("cpu")
_FIELD_TYPES = (np.ndarray, Tensor)


def call(forward: Callable[[Cloud, Tensor], Cloud], takes_arrays: bool, data: Any, seed: Any, compact: bool) -> Any:
    """Runs `forward` on points or a Cloud, batched or not, and gives back the same kind.

    If `forward` takes arrays and kernels can do the work, it gets arrays; otherwise tensors.
    """
    bare = not isinstance(data, Cloud)
    if takes_arrays and bare and not compact and (result := _unconverted(forward, data, seed)) is not None:
        return result
    given = Cloud(data) if bare else data
    _check_shapes(given, bare)
    lone = given.points.ndim == 2
    if compact and not lone:
        raise ValueError("compact=True needs a lone cloud, [N, 3]: the clouds of a batch would differ in size")

    batch_of = _array_batch if takes_arrays and can_fuse((data,) if bare else given) else _tensor_batch
    points = _vectors("points", batch_of(given.points, lone), lone)
    cloud_seeds = seeds_for(seed, points)
    if bare and not compact:
        return _like(data, forward(Cloud(points), cloud_seeds).points, lone)

    own_index = given.index
    fields = [None if field is None else batch_of(field, lone) for field in given[1:]]
    if own_index is None or compact:
        fields[-1] = _row_numbers(points)
    if fields[0] is not None:
        fields[0] = _vectors("normals", fields[0], lone)
    if isinstance(points, Tensor):
        fields = [None if field is None else uploaded(field, points.device, "a field") for field in fields]
        if compact and is_capturing(points.device):
            raise RuntimeError("compact=True cannot be captured in a CUDA graph: the result's size depends on the seed")
    cloud = forward(Cloud(points, *fields), cloud_seeds)
    if compact:
        kept = first_copies(_array(cloud.index)[0], _array(cloud.points)[0])
        cloud = gathered(cloud, _same_kind(points, kept[None]))
        if own_index is not None:
            cloud = cloud._replace(index=_same_kind(points, np.append(_array(own_index), -1)[_array(cloud.index)]))
    if bare:
        return _like(data, cloud.points, lone)
    # Lists, as torch 2.11's compiler fails on a generator that feeds a named tuple.
    models = [data.points if field is None else field for field in data]
    outs: Any = [None if out is None else _like(model, out, lone) for model, out in zip(models, cloud, strict=True)]
    return Cloud(*outs)


def _unconverted(forward: Callable[[Cloud, Tensor], Cloud], data: Any, seed: Any) -> Any:
    """The commonest call, on valid points that kernels take as they are. None for any other.

    The general way would take longer than most operators do on a small cloud.
    """
    is_array = type(data) is np.ndarray
    if not ((is_array or type(data) is Tensor) and can_fuse(() if is_array else (data,))):
        return None
    points = data if is_array else _array(data)
    lone = points.ndim == 2
    if not (points.dtype in _ARRAY_TYPES and points.flags.carray):
        return None
    check_points_shape(points.shape)
    if not in_range(points := points[None] if lone else points):
        return None
    result: Any = forward(Cloud(points), seeds_for(seed, points)).points
    result = np.ascontiguousarray(result[0] if lone else result, points.dtype)
    return result if is_array else torch.from_numpy(result)


def _check_shapes(cloud: Cloud, bare: bool) -> None:
    shapes: dict[str, tuple[int, ...]] = {}
    for name, field in zip(Cloud._fields, cloud[:1] if bare else cloud, strict=False):
        if field is None and shapes:
            continue
        if isinstance(field, _FIELD_TYPES):
            if isinstance(field, np.ndarray) and field.dtype.kind not in "fiub":
                raise TypeError(f"{name} must hold real numbers, got {field.dtype}; gather other things by `index`")
            shapes[name] = field.shape
        elif name == "target" and np.isscalar(field):
            shapes[name] = ()
        else:
            raise TypeError(f"{name} must be a tensor or a NumPy array, got {type(field).__name__}")
    points = shapes.pop("points")
    check_points_shape(points)
    if shapes:
        check_field_shapes(points, shapes)


def _array(field: Any) -> Any:
    if type(field) is np.ndarray or not isinstance(field, Tensor):
        return np.asarray(field)
    return field.numpy(force=field.requires_grad or not field.is_cpu or field.is_neg() or field.is_conj())


def _array_batch(field: Any, lone: bool) -> Any:
    array = _array(field)
    if not (array.flags.carray and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return array[None] if lone else array


def _tensor_batch(field: Any, lone: bool) -> Any:
    if isinstance(field, Tensor):
        return field.unsqueeze(0) if lone else field
    return torch.from_numpy(_array_batch(field, lone))


def _same_kind(points: Any, array: Any) -> Any:
    return array if type(points) is np.ndarray else torch.from_numpy(array).to(points.device)


def _vectors(name: str, vectors: Any, lone: bool) -> Any:
    """Points or normals in float32 or float64. Their values are checked if they are on the CPU."""
    is_array = type(vectors) is np.ndarray
    if vectors.dtype not in (_ARRAY_TYPES if is_array else _TENSOR_TYPES):
        if not (vectors.dtype == np.float16 if is_array else vectors.is_floating_point()):
            raise TypeError(f"{name} must be float16, float32 or float64, got {vectors.dtype}")
        vectors = vectors.astype(np.float32) if is_array else vectors.float()
    if is_array or (not is_recording() and vectors.is_cpu):
        array = np.ascontiguousarray(_array(vectors))
        if not in_range(array):
            check_values(name, array[0] if lone else array)
    return vectors


def seeds_for(seed: Any, points: Any) -> Any:
    """One seed for each cloud of a batch, of the same kind as `points` and on its device."""
    count = points.shape[0]
    if type(points) is not np.ndarray and isinstance(points, Tensor):
        return _tensor_seeds(seed, count, points.device)
    if type(seed) is int:
        return seeds(seed, count)
    if seed is None:
        return torch.randint(2**62, (count,), device=_CPU).numpy()
    return resolve_seeds(seed.numpy(force=True) if isinstance(seed, Tensor) else seed, count)


def _tensor_seeds(seed: Any, count: int, device: torch.device) -> Tensor:
    """Nothing here reads a value back from a GPU, or waits for it."""
    if seed is None:
        return torch.randint(2**62, (count,), device=device)
    if not isinstance(seed, Tensor) or seed.is_cpu:
        refuse_capture(device, "the seed", f"pass an int64 tensor on {device} and refill it between replays, or None")
    if torch.compiler.is_dynamo_compiling() and not isinstance(seed, Tensor):
        seed = torch.full((), seed, dtype=torch.int64, device=device) if type(seed) is int else torch.as_tensor(seed)
    if type(seed) is int:
        return torch.arange(count, device=device) + int(seeds(seed, 1)[0])
    if not isinstance(seed, Tensor) or (seed.dtype == torch.uint64 and seed.is_cpu):  # whose range needs checking
        seed = torch.from_numpy(resolve_seeds(seed, count))
    integral = not (seed.is_floating_point() or seed.is_complex() or seed.dtype == torch.bool)
    check_seeds(seed, integral, count)
    seed = uploaded(seed.long(), device, "the seed")
    return seed if seed.ndim else row_seeds(seed, count)


def _row_numbers(points: Any) -> Any:
    rows, count = points.shape[:2]
    if type(points) is np.ndarray:
        return np.arange(count)[None] if rows == 1 else np.arange(count)[None].repeat(rows, 0)
    return torch.arange(count, device=points.device).repeat(rows, 1)


def _like(model: Any, result: Any, lone: bool) -> Any:
    """`result` as the kind of thing that `model` is, in the same precision."""
    if lone:
        result = result[0, ...]
    if type(model) is type(result) is np.ndarray and result.dtype is model.dtype:
        return np.asarray(result, order="C")
    if isinstance(model, np.ndarray):
        if model.dtype.kind == "f" and result.itemsize > model.itemsize and _array(result).dtype.kind == "f":
            result = _narrowed(torch.as_tensor(result), getattr(torch, model.dtype.name))
        return np.asarray(_array(result), order="C")
    if not isinstance(model, Tensor):  # a lone cloud's target, given as a number
        return result.item()
    result = torch.from_numpy(result) if type(result) is np.ndarray else result
    if result.dtype != model.dtype and result.is_floating_point() and model.is_floating_point():
        result = _narrowed(result, model.dtype)
    return result.contiguous()


def _narrowed(values: Tensor, dtype: torch.dtype) -> Tensor:
    narrow = values.to(dtype)
    if not is_recording() and values.is_cpu and bool(narrow.isinf().any()):
        raise OverflowError(f"the result is too large for the input's {dtype}; pass float32 or float64")
    return narrow
