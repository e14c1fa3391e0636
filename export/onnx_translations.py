"""ONNX forms of torch's operations, where the exporter's own is missing, inexact, slow, or off onnxruntime's GPU."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18 as op

_BLOCK = 128


def _scalar_tensor(
    value: Any, dtype: int = ir.DataType.FLOAT, layout: str = "", device: str = "", pin_memory: bool = False
) -> Any:
    """The exporter takes every Python number through float32, even into a float64 graph."""
    if isinstance(value, ir.Value):  # a size, known only at run time
        return op.Cast(value, to=dtype)
    return op.Constant(value=ir.tensor(value, dtype=ir.DataType(dtype)))


def _full_like(model: Any, value: Any, dtype: int = -1, pin_memory: bool = False, memory_format: str = "") -> Any:
    return op.Expand(_scalar_tensor(value, model.dtype if dtype == -1 else dtype), op.Shape(model))


def _argmax(values: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    """CUDA has no ArgMax of integers, and a double holds any int32."""
    rank = len(values.shape)
    if values.dtype == ir.DataType.INT32:
        values = op.Cast(values, to=ir.DataType.DOUBLE)
    if dim is None:
        index = op.ArgMax(op.Reshape(values, [-1]), keepdims=False)
        return op.Reshape(index, [1] * rank) if keepdim else index
    return op.ArgMax(values, axis=dim, keepdims=keepdim)


def _mean(values: Any, dim: list[int] | None, keepdim: bool = False, dtype: int = -1) -> Any:
    """onnxruntime adds floats one after another, which drifts. Along the last axis, it adds blocks here."""
    values = values if dtype == -1 else op.Cast(values, to=dtype)
    rank = len(values.shape or ())
    if values.dtype != ir.DataType.FLOAT or not rank or dim not in ([-1], [rank - 1]):
        return op.ReduceMean(values, dim or None, keepdims=keepdim)
    rows, count = op.Shape(values, end=-1), op.Shape(values, start=-1)
    block = op.Constant(value_ints=[_BLOCK])
    spare = op.Mod(op.Neg(count), block)
    padded = op.Concat(values, op.ConstantOfShape(op.Concat(rows, spare, axis=0)), axis=-1)
    blocks = op.Reshape(padded, op.Concat(rows, op.Div(op.Add(count, spare), block), block, axis=0))
    sums = op.Cast(op.ReduceSum(blocks, [-1], keepdims=False), to=ir.DataType.DOUBLE)
    mean = op.Div(op.ReduceSum(sums, [-1], keepdims=keepdim), op.Cast(count, to=ir.DataType.DOUBLE))
    return op.Cast(mean, to=ir.DataType.FLOAT)


def _stride(values: Any, dim: int) -> Any:
    """In a loop's body, torch 2.16 may take a size from the stride of a contiguous tensor."""
    rank = len(values.shape)
    sizes = [op.Shape(values, start=axis, end=axis + 1) for axis in range(dim % rank + 1, rank)]
    return op.Squeeze(reduce(op.Mul, sizes or [op.Constant(value_ints=[1])]))


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.aten.argmax.default: _argmax,
    torch.ops.aten.full_like.default: _full_like,
    torch.ops.aten.mean.dim: _mean,
    torch.ops.aten.scalar_tensor.default: _scalar_tensor,
    torch.ops.aten.sym_stride.int: _stride,
}
