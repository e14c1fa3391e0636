"""Scalar maths that LLVM can vectorise, in float32 or float64 as the argument is.

A call into libm, or a Python float beside a float32, would make a loop scalar or twice as wide.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

from .runtime import kernel

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic
SCRATCH = 96
_MANTISSA = {32: 23, 64: 52}
_BIAS = {32: 127, 64: 1023}


@intrinsic
def like(_: Any, model: Any, value: Any) -> Any:
    """`value` in the type of `model`, a number or an array of numbers."""
    kind = model.dtype if isinstance(model, types.Array) else model

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return context.cast(builder, args[1], value, kind)

    return kind(model, value), emit


@intrinsic
def square_length(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x*x + y*y + z*z in int32. Numba's own arithmetic would be 64-bit."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        xx, yy, zz = (builder.mul(word, word) for word in args)
        return builder.add(builder.add(xx, yy), zz)

    return types.int32(types.int32, types.int32, types.int32), emit


@intrinsic
def integer_dot(_: Any, a: Any, b: Any) -> Any:
    """The dot product of two triples of int32, in int32."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        xx, yy, zz = map(builder.mul, *(cgutils.unpack_tuple(builder, triple) for triple in args))
        return builder.add(builder.add(xx, yy), zz)

    return types.int32(a, b), emit


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """How many zero bits lie below the lowest one of an integer other than 0."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return word(word), emit


@intrinsic
def copy_run(_: Any, source: Any, start: Any, count: Any, target: Any, place: Any) -> Any:
    """Copies `count` items between contiguous arrays. LLVM would make a loop of them gathers, which are slower."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        origin = builder.gep(context.make_array(source)(context, builder, args[0]).data, [args[1]])
        goal = builder.gep(context.make_array(target)(context, builder, args[3]).data, [args[4]])
        cgutils.raw_memcpy(builder, goal, origin, args[2], source.dtype.bitwidth // 8)

    fits = source.layout == target.layout == "C" and source.dtype == target.dtype
    return (types.void(source, types.intp, types.intp, target, types.intp), emit) if fits else None


@intrinsic
def _stack_space(_: Any, model: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(model), SCRATCH)

    return types.CPointer(model)(model), emit


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def scratch(model: Any) -> Any:
    """SCRATCH numbers of the type of `model` on the caller's stack, which cost no allocation and alias nothing."""
    return numba.carray(_stack_space(model), SCRATCH)


def emit_extreme(predicate: str, builder: Any, a: Any, b: Any) -> Any:
    """A minimum or maximum that ignores NaN's rules, without which a running one does not vectorise."""
    flags = ("nnan", "nsz")
    return builder.select(builder.fcmp_ordered(predicate, a, b, flags=flags), a, b, flags=flags)


def _extreme(predicate: str) -> Callable[..., Any]:
    def typed(_: Any, a: Any, b: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return emit_extreme(predicate, builder, *args)

        return a(a, a), emit

    return intrinsic(typed)


larger = _extreme(">")
smaller = _extreme("<")


def _horner(builder: Any, terms: list[Any], x: Any) -> Any:
    total = terms[-1]
    for term in reversed(terms[:-1]):
        total = builder.fadd(builder.fmul(total, x, flags=("contract",)), term, flags=("contract",))
    return total


def _series(term: Callable[[int], float], single: int, double: int, span: list[float] | None = None) -> Any:
    """The sum of `term(k) * x**k`, over `single` terms in float32 and `double` terms in float64.

    With the `span` of x, a longer series is economised to so many terms, and fewer give the same precision.
    """

    def coefficients(count: int) -> Any:
        if span is None:
            return [term(k) for k in range(count)]
        long = np.polynomial.Polynomial([term(k) for k in range(2 * count)])
        return long.convert(span, np.polynomial.Chebyshev).truncate(count).convert(kind=type(long)).coef.tolist()

    def typed(_: Any, x: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            terms = [args[0].type(value) for value in coefficients(single if x.bitwidth == 32 else double)]
            if span is None:
                return _horner(builder, terms, args[0])
            # The even and the odd terms apart: two short chains finish sooner than one long one.
            square = builder.fmul(args[0], args[0])
            return _horner(builder, [_horner(builder, terms[start::2], square) for start in (0, 1)], args[0])

        return x(x), emit

    return intrinsic(typed)


def _sin_term(k: int) -> float:
    return (-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1)


_exp2_series = _series(lambda k: math.log(2) ** k / math.factorial(k), 6, 11, [-0.5, 0.5])
_sin_series, _short_sin_series = _series(_sin_term, 6, 11), _series(_sin_term, 5, 8, [0, 0.25])
_cos_series = _series(lambda k: (-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k), 7, 11)
_log_series = _series(lambda k: 2 / (2 * k + 1), 5, 11)


@intrinsic
def _power_of_two(_: Any, whole: Any) -> Any:
    """2**whole for a float that holds a whole number within the exponent's range."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        width, real = whole.bitwidth, args[0].type
        integer = ir.IntType(width)
        # Adding 2**mantissa leaves the biased exponent in the lowest bits.
        bits = builder.bitcast(builder.fadd(args[0], real(2.0 ** _MANTISSA[width] + _BIAS[width])), integer)
        return builder.bitcast(builder.shl(bits, integer(_MANTISSA[width])), real)

    return whole(whole), emit


@kernel("contract", inline=True)
def exp2(x: Any) -> Any:
    """2**x for x up to 127. Results stop falling at 2**-100, clear of the slow subnormal numbers."""
    x = larger(x, like(x, -100))
    whole = np.rint(x)
    return _exp2_series(x - whole) * _power_of_two(whole)


@kernel("contract", inline=True)
def log(x: Any) -> Any:
    """The natural logarithm of a positive number within float32's range."""
    # The exponent that brings x into [sqrt(1/2), sqrt(2)), read from its bits as a float32.
    exponent = like(x, np.int32(np.int32(np.float32(x).view(np.int32) - 0x3F3504F3) >> 23))
    mantissa = x * _power_of_two(-exponent)
    ratio = (mantissa - like(x, 1)) / (mantissa + like(x, 1))
    return ratio * _log_series(ratio * ratio) + exponent * like(x, math.log(2))


@kernel("contract", inline=True)
def sincos(half_turns: Any) -> tuple[Any, Any]:
    """The sine and cosine of pi * half_turns."""
    whole = np.rint(half_turns)
    rest = half_turns - whole
    half = whole * like(whole, 0.5)
    sign = like(whole, 1) if np.rint(half) == half else like(whole, -1)
    return sign * rest * _sin_series(rest * rest), sign * _cos_series(rest * rest)


@kernel("contract", inline=True)
def sin_turns(turns: Any) -> Any:
    """The sine of 2 * pi * turns, for turns within a half of 0."""
    half_turns = turns + turns
    rest = larger(smaller(half_turns, like(turns, 1) - half_turns), like(turns, -1) - half_turns)
    return rest * _short_sin_series(rest * rest)
