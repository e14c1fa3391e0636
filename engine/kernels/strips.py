"""Sixteen points of a flat cloud as one value, which stays in vector registers.

Work that treats each coordinate alone runs on strips, beside one that repeats a vector. That saves separating x, y
and z, and does not leave it to LLVM to prove that a loop's arrays do not overlap.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .lanes import emit_extreme, intrinsic

_LANES = 16  # a strip is three vectors, as LLVM takes one apart if its length is no power of two
STRIP = 3 * _LANES


class _Strip(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Strip({dtype})")


def _vector_type(dtype: Any) -> Any:
    return ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), _LANES)


register_model(_Strip)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.ArrayType(_vector_type(kind.dtype), 3))
)


def _define(operation: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Gives `operation` a meaning for two strips: `emit(builder, a, b)` on each pair of their vectors."""

    def lower(_: Any, builder: Any, __: Any, args: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, strip) for strip in args), strict=True)
        return cgutils.pack_array(builder, [emit(builder, *pair) for pair in pairs])

    type_callable(operation)(lambda _: lambda a, b: a if isinstance(a, _Strip) and a == b else None)
    lower_builtin(operation, _Strip, _Strip)(lower)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(min, partial(emit_extreme, "<"))
_define(max, partial(emit_extreme, ">"))


def _converted(builder: Any, vector: Any, source: Any, target: Any) -> Any:
    return (builder.fpext if source.bitwidth < target.bitwidth else builder.fptrunc)(vector, _vector_type(target))


def _addresses(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> list[Any]:
    data = context.make_array(kind)(context, builder, array).data
    first = builder.bitcast(builder.gep(data, [start]), _vector_type(kind.dtype).as_pointer())
    return [builder.gep(first, [start.type(part)]) for part in range(3)]


@intrinsic
def repeated(_: Any, vector: Any) -> Any:
    """The strip in which every point is `vector`."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        point, word = _vector_type(vector.dtype)(None), ir.IntType(32)
        for axis, value in enumerate(cgutils.unpack_tuple(builder, args[0])):
            point = builder.insert_element(point, value, word(axis))
        orders = [[(start + lane) % 3 for lane in range(_LANES)] for start in range(0, STRIP, _LANES)]
        parts = [builder.shuffle_vector(point, point, ir.VectorType(word, _LANES)(order)) for order in orders]
        return cgutils.pack_array(builder, parts)

    return _Strip(vector.dtype)(vector), emit


@intrinsic
def strip_at(_: Any, cloud: Any, start: Any, model: Any) -> Any:
    """The strip that begins at `cloud[start]`, in the type of the number `model`. `cloud` must be contiguous."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        parts = [builder.load(address, align=1) for address in _addresses(context, builder, cloud, *args[:2])]
        return cgutils.pack_array(builder, [_converted(builder, part, cloud.dtype, model) for part in parts])

    return (_Strip(model)(cloud, types.intp, model), emit) if cloud.layout == "C" else None


@intrinsic
def store_strip(_: Any, cloud: Any, start: Any, strip: Any) -> Any:
    """Writes `strip` from `cloud[start]` on. `cloud` must be contiguous."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        for part, address in enumerate(_addresses(context, builder, cloud, *args[:2])):
            vector = _converted(builder, builder.extract_value(args[2], part), strip.dtype, cloud.dtype)
            builder.store(vector, address, align=1)

    return (types.void(cloud, types.intp, strip), emit) if cloud.layout == "C" else None


@intrinsic
def strip_sum(_: Any, strip: Any) -> Any:
    """The sum of all numbers in a strip."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = reduce(builder.fadd, cgutils.unpack_tuple(builder, args[0]))
        return reduce(builder.fadd, [builder.extract_element(vector, ir.IntType(32)(lane)) for lane in range(_LANES)])

    return strip.dtype(strip), emit
