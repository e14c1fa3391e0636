"""Conversions between what an eager caller holds and the batches that `forward` works on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .checks import check_field_shapes, check_points_shape, check_values
from .cloud import Cloud, gathered
from .kernels.bounds import checking, surely_in_range
from .primitives.dispatch import can_fuse, is_recording
from .primitives.draws import row_seeds
from .primitives.placement import is_capturing, refuse_capture, uploaded
from .repeats import first_copies
from .seeding import check_seeds, resolve_seeds, seeds

SEED_LIMIT = 2**62
"""Seeds that are drawn for a call without one lie below this."""

_ARRAY_TYPES, _TENSOR_TYPES = {np.dtype(np.float32), np.dtype(np.float64)}, {torch.float32, torch.float64}
_CPU = torch.device("cpu")
_Forward = Callable[[Cloud, Tensor], Cloud]


def call(
    forward: _Forward, data: Any, seed: Any, compact: bool, takes_arrays: bool = False, checks_points: bool = False
) -> Any:
    """Runs `forward` on points or a Cloud, batched or not, and gives back the same kind.

    If `forward` takes arrays and kernels can do the work, it gets arrays; otherwise tensors. `Operator`
    explains both flags.
    """
    bare = not isinstance(data, Cloud)
    given: Any = (data,) if bare else data
    _check_shapes(given)
    lone = given[0].ndim == 2
    if compact and not lone:
        raise ValueError("compact=True needs a lone cloud, [N, 3]: the clouds of a batch would differ in size")

    on_arrays = takes_arrays and can_fuse(given)
    batch_of, checks_points = (_array_batch, checks_points) if on_arrays else (_tensor_batch, False)
    points = _vectors("points", batch_of(given[0], lone))
    cloud_seeds = seeds_for(seed, points)
    if bare and not compact:
        return _like(data, _checked(forward, Cloud(points), cloud_seeds, lone, checks_points).points, lone)

    given = Cloud(data) if bare else data
    own_index = given.index
    fields = [None if field is None else batch_of(field, lone) for field in given[1:]]
    if own_index is None or compact:
        fields[-1] = _row_numbers(points)
    if fields[0] is not None:
        fields[0] = _vectors("normals", fields[0])
    if isinstance(points, Tensor):
        fields = [None if field is None else uploaded(field, points.device, "a field") for field in fields]
        if compact and is_capturing(points.device):
            raise RuntimeError("compact=True cannot be captured in a CUDA graph: the result's size depends on the seed")
    cloud = _checked(forward, Cloud(points, *fields), cloud_seeds, lone, checks_points)
    if compact:
        kept = first_copies(as_array(cloud.index)[0], as_array(cloud.points)[0])
        cloud = gathered(cloud, _same_kind(points, kept[None]))
        if own_index is not None:
            cloud = cloud._replace(index=_same_kind(points, np.append(as_array(own_index), -1)[as_array(cloud.index)]))
    if bare:
        return _like(data, cloud.points, lone)
    # Lists, as torch 2.11's compiler fails on a generator that feeds a named tuple.
    models = [data.points if field is None else field for field in data]
    outs: Any = [None if out is None else _like(model, out, lone) for model, out in zip(models, cloud, strict=True)]
    return Cloud(*outs)


def _checked(forward: _Forward, cloud: Cloud, seeds: Any, lone: bool, checks_points: bool) -> Cloud:
    """`forward(cloud, seeds)`, or an error that names the first bad value."""
    if cloud.normals is not None:
        _check_vectors("normals", cloud.normals, lone)
    if checks_points:
        token = checking.set(True)
        try:
            return forward(cloud, seeds)
        except OverflowError:
            pass  # the exact check decides
        finally:
            checking.reset(token)
    _check_vectors("points", cloud.points, lone)
    return forward(cloud, seeds)


def _check_vectors(name: str, vectors: Any, lone: bool) -> None:
    if type(vectors) is not np.ndarray:
        if is_recording() or not vectors.is_cpu:
            return
        vectors = np.ascontiguousarray(as_array(vectors))
    if not surely_in_range(vectors):
        check_values(name, vectors[0] if lone else vectors)


def _check_shapes(fields: tuple[Any, ...]) -> None:
    check_points_shape(points := _shape_of("points", fields[0]))
    if len(fields) > 1:
        named = zip(Cloud._fields[1:], fields[1:], strict=True)
        check_field_shapes(points, {name: _shape_of(name, field) for name, field in named if field is not None})


def _shape_of(name: str, field: Any) -> tuple[int, ...]:
    if isinstance(field, np.ndarray):
        if field.dtype.kind not in "fiub":
            raise TypeError(f"{name} must hold real numbers, got {field.dtype}; gather other things by `index`")
    elif not isinstance(field, Tensor):
        if name == "target" and np.isscalar(field):
            return ()
        raise TypeError(f"{name} must be a tensor or a NumPy array, got {type(field).__name__}")
    return field.shape


def as_array(field: Any) -> Any:
    """A field as a NumPy array, in its own memory if that can be."""
    if type(field) is np.ndarray or not isinstance(field, Tensor):
        return np.asarray(field)
    return field.numpy(force=True)


def _array_batch(field: Any, lone: bool) -> Any:
    array = as_array(field)
    if not (array.flags.carray and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return array[None] if lone else array


def _tensor_batch(field: Any, lone: bool) -> Any:
    if isinstance(field, Tensor):
        return field.unsqueeze(0) if lone else field
    return torch.from_numpy(_array_batch(field, lone))


def _same_kind(points: Any, array: Any) -> Any:
    return array if type(points) is np.ndarray else torch.from_numpy(array).to(points.device)


def _vectors(name: str, vectors: Any) -> Any:
    """Points or normals in float32 or float64."""
    is_array = type(vectors) is np.ndarray
    if vectors.dtype not in (_ARRAY_TYPES if is_array else _TENSOR_TYPES):
        if not (vectors.dtype == np.float16 if is_array else vectors.is_floating_point()):
            raise TypeError(f"{name} must be float16, float32 or float64, got {vectors.dtype}")
        vectors = vectors.astype(np.float32) if is_array else vectors.float()
    return vectors


def seeds_for(seed: Any, points: Any) -> Any:
    """One seed for each cloud of a batch, of the same kind as `points` and on its device."""
    count = points.shape[0]
    if type(points) is not np.ndarray and isinstance(points, Tensor):
        return _tensor_seeds(seed, count, points.device)
    if type(seed) is int:
        return seeds(seed, count)
    if seed is None:
        return torch.randint(SEED_LIMIT, (count,), device=_CPU).numpy()
    return resolve_seeds(seed.numpy(force=True) if isinstance(seed, Tensor) else seed, count)


def _tensor_seeds(seed: Any, count: int, device: torch.device) -> Tensor:
    """Nothing here reads a value back from a GPU, or waits for it."""
    if seed is None:
        return torch.randint(SEED_LIMIT, (count,), device=device)
    if not isinstance(seed, Tensor) or seed.is_cpu:
        refuse_capture(device, "the seed", f"pass an int64 tensor on {device} and refill it between replays, or None")
    if torch.compiler.is_dynamo_compiling() and not isinstance(seed, Tensor):
        seed = torch.full((), seed, dtype=torch.int64, device=device) if type(seed) is int else torch.as_tensor(seed)
    if type(seed) is int and device == _CPU and not is_recording():
        return torch.from_numpy(seeds(seed, count))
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
        if model.dtype.kind == "f" and result.itemsize > model.itemsize and as_array(result).dtype.kind == "f":
            result = _narrowed(torch.as_tensor(result), getattr(torch, model.dtype.name))
        return np.asarray(as_array(result), order="C")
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
