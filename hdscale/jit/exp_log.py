"""The exponential and the logarithm of a float or a vector, without the C library, which takes one number at a time.

Both split off a power of two, which they handle in the float's exponent bits, and sum a short series for the rest.
"""

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hdscale.jit.intrinsics import Builder, Context, Definition, Signature, Values, with_element_type
from hdscale.jit.vectors import LANES, Vector

# Each of these is keyed by the bits in a float. `exp` gives zero from the cutoff down, so that no product of two of its
# results is subnormal, which would be slow.
EXP_CUTOFF = {64: -340.0, 32: -43.0}
_FRACTION_BITS = {64: 52, 32: 23}
_EXP_TERMS = {64: 12, 32: 7}
_LOG_TERMS = {64: 8, 32: 4}


def _constant(like: ir.Value, number: float) -> ir.Constant:
    return ir.Constant(like.type, [number] * LANES if isinstance(like.type, ir.VectorType) else number)


def _float_bits(value: types.Type) -> int:
    return value.dtype.bitwidth if isinstance(value, Vector) else value.bitwidth


def _polynomial(builder: Builder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    """Emit Horner's rule for the even and the odd powers apart, which halves the chain of dependent instructions."""
    square = builder.fmul(x, x)
    sums = []
    for half in (coefficients[0::2], coefficients[1::2]):
        value = _constant(x, half[-1])
        for coefficient in reversed(half[:-1]):
            value = builder.fadd(builder.fmul(value, square), _constant(x, coefficient))
        sums.append(value)
    even, odd = sums
    return builder.fadd(even, builder.fmul(x, odd))


@intrinsic
def exp(_: object, value: types.Type) -> Definition:
    """Return the exponential, or 0 from `EXP_CUTOFF` down. The result must not overflow."""
    bits = _float_bits(value)
    rint_name = f"llvm.rint.v{LANES}f{bits}" if isinstance(value, Vector) else f"llvm.rint.f{bits}"

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        # exp(x) = 2**power * exp(remainder), where power is the integer nearest to x / log(2).
        (x,) = args
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), rint_name)
        power = builder.call(rint, [builder.fmul(x, _constant(x, 1 / math.log(2)))])
        remainder = builder.fsub(x, builder.fmul(power, _constant(x, math.log(2))))
        series = _polynomial(builder, remainder, [1 / math.factorial(n) for n in range(_EXP_TERMS[bits])])
        integer = builder.fptosi(power, with_element_type(x, ir.IntType(bits)))
        exponent = builder.shl(integer, _constant(integer, _FRACTION_BITS[bits]))
        result = builder.bitcast(builder.add(builder.bitcast(series, integer.type), exponent), x.type)
        return builder.select(builder.fcmp_ordered(">", x, _constant(x, EXP_CUTOFF[bits])), result, _constant(x, 0.0))

    return value(value), emit


@intrinsic
def log(_: object, value: types.Type) -> Definition:
    """Return the logarithm, or minus infinity for 0. The argument must be finite and not subnormal."""
    bits = _float_bits(value)
    sqrt_half_as_integer = int(np.array(math.sqrt(0.5), f"f{bits // 8}").view(f"i{bits // 8}"))

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        # x = 2**power * m, with m between sqrt(1/2) and sqrt(2), and log(m) = 2 artanh(s) for s = (m - 1) / (m + 1).
        (x,) = args
        integer = builder.bitcast(x, with_element_type(x, ir.IntType(bits)))
        shift = _constant(integer, _FRACTION_BITS[bits])
        power = builder.ashr(builder.sub(integer, _constant(integer, sqrt_half_as_integer)), shift)
        m = builder.bitcast(builder.sub(integer, builder.shl(power, shift)), x.type)
        s = builder.fdiv(builder.fsub(m, _constant(x, 1.0)), builder.fadd(m, _constant(x, 1.0)))
        series = _polynomial(builder, builder.fmul(s, s), [2 / (2 * n + 1) for n in range(_LOG_TERMS[bits])])
        log_of_power = builder.fmul(builder.sitofp(power, x.type), _constant(x, math.log(2)))
        result = builder.fadd(log_of_power, builder.fmul(s, series))
        return builder.select(builder.fcmp_ordered(">", x, _constant(x, 0.0)), result, _constant(x, -math.inf))

    return value(value), emit
