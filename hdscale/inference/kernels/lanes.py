"""Kernels that are written once, and run on one case or on 16 at a time.

`lanes(array)` points into a work array: at plain floats if it has one dimension, and at packs of 16 floats, one for
each case, if it has two. Arithmetic, comparisons and the functions here take either, and a plain number stands for
itself in every lane. Pointers are not checked and keep nothing alive, which makes calls between helpers cheap.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hdscale.jit.vectors import LANES

# `exp` is zero below these, so that no product of two of its values is subnormal, which would be slow.
FLOOR = {64: -340.0, 32: -43.0}
_FRACTION_BITS, _EXP_TERMS, _LOG_TERMS = {64: 52, 32: 23}, {64: 12, 32: 7}, {64: 8, 32: 4}


def work_array(size: int, width: int, dtype: Any) -> np.ndarray:
    """Room for `size` values of each of `width` cases, 1 or 16, aligned as packs must be."""
    pack = LANES * np.dtype(dtype).itemsize
    raw = np.empty(size * width * np.dtype(dtype).itemsize + pack, np.uint8)
    start = -raw.ctypes.data % pack
    return raw[start : start + len(raw) - pack].view(dtype).reshape((size, width) if width > 1 else size)


class _Pack(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pack({dtype})")


@register_model(_Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Pack) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _common(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Pack)), types.float64)


def _widened(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    if kind == target or not isinstance(target, _Pack):
        return context.cast(builder, value, kind, target)
    empty = ir.Constant(context.get_value_type(target), ir.Undefined)
    single = builder.insert_element(empty, context.cast(builder, value, kind, target.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(single, empty, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _operands(context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    return [_widened(context, builder, *pair, _common(*kinds)) for pair in zip(values, kinds, strict=True)]


def _define(operation: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        kind = _common(left, right)
        return (_Pack(types.boolean) if compares else kind) if isinstance(kind, _Pack) else None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, args))

    type_callable(operation)(lambda _: typer)
    for pair in ((_Pack, _Pack), (_Pack, types.Number), (types.Number, _Pack)):
        lower_builtin(operation, *pair)(build)


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"), ("and", "and_")):
    _define(getattr(operator, f"__{_name}__"), getattr(ir.IRBuilder, _emit))
    _define(getattr(operator, f"__i{_name}__"), getattr(ir.IRBuilder, _emit))
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("eq", "==")):
    _define(getattr(operator, _name), lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b), True)


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """A pointer to the start of a `work_array`."""
    result = types.CPointer(_Pack(array.dtype) if array.ndim == 2 else array.dtype)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(_data(context, builder, array, args[0]), context.get_value_type(result))

    return result(array), build


@intrinsic
def pointers(_: Any, fields: Any) -> Any:
    """A named tuple with a flat pointer in place of each C-contiguous array."""
    arrays = [isinstance(kind, types.Array) for kind in fields]
    kinds = [types.CPointer(kind.dtype) if array else kind for kind, array in zip(fields, arrays, strict=True)]
    result = types.BaseTuple.from_types(kinds, fields.instance_class)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        parts = zip(fields, cgutils.unpack_tuple(builder, args[0]), arrays, strict=True)
        values = [_data(context, builder, kind, value) if array else value for kind, value, array in parts]
        return context.make_tuple(builder, result, values)

    contiguous = all(kind.layout == "C" for kind in fields if isinstance(kind, types.Array))
    return (result(fields), build) if contiguous else None


@intrinsic
def fill(_: Any, work: Any, value: Any) -> Any:
    """`value` as what `work` points at."""
    return work.dtype(work, value), lambda context, builder, _, args: _widened(
        context, builder, args[1], value, work.dtype
    )


@intrinsic
def lane_numbers(_: Any, work: Any) -> Any:
    """0, 1, 2, ..., as what `work` points at."""
    numbers = list(map(float, range(LANES))) if isinstance(work.dtype, _Pack) else 0.0
    return work.dtype(work), lambda context, *_: ir.Constant(context.get_value_type(work.dtype), numbers)


@intrinsic
def lane(_: Any, pack: Any, number: Any) -> Any:
    """One lane of a pack."""
    return pack.dtype(pack, types.intp), lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, (chosen, other), args[1:]))

    return _common(chosen, other)(mask, chosen, other), build


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        a, b = _operands(context, builder, (left, right), args)
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return _common(left, right)(left, right), build


@intrinsic
def some(_: Any, mask: Any) -> Any:
    """Whether a comparison holds in any lane."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(LANES if isinstance(mask, _Pack) else 1))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), build


def _addresses(builder: Any, pointer: Any, places: Any, offset: Any) -> list[Any]:
    base, whole = builder.gep(pointer, [offset]), builder.fptosi(places, _like(places, ir.IntType(64)))
    return [builder.gep(base, [place]) for place in _unpacked(builder, whole)]


def _unpacked(builder: Any, value: Any) -> list[Any]:
    if not isinstance(value.type, ir.VectorType):
        return [value]
    return [builder.extract_element(value, ir.IntType(32)(at)) for at in range(LANES)]


@intrinsic
def gather(_: Any, pointer: Any, places: Any, offset: Any) -> Any:
    """`pointer[places + offset]` in each lane. Places and results are float64, whole numbers included."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        loaded = (builder.load(address) for address in _addresses(builder, *args))
        values = [context.cast(builder, value, pointer.dtype, types.float64) for value in loaded]
        return _packed(builder, values, args[1].type)

    return places(pointer, places, types.intp), build


def _packed(builder: Any, values: list[Any], kind: Any) -> Any:
    if len(values) == 1:
        return values[0]
    pack = ir.Constant(kind, ir.Undefined)
    for at, value in enumerate(values):
        pack = builder.insert_element(pack, value, ir.IntType(32)(at))
    return pack


@intrinsic
def scatter(_: Any, pointer: Any, places: Any, offset: Any, values: Any) -> Any:
    """Set `pointer[places + offset]` in each lane."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        element = context.get_value_type(pointer.dtype)
        convert = builder.fptosi if isinstance(pointer.dtype, types.Integer) else builder.fptrunc
        converted = args[3] if pointer.dtype == types.float64 else convert(args[3], _like(args[3], element))
        for address, value in zip(_addresses(builder, *args[:3]), _unpacked(builder, converted), strict=True):
            builder.store(value, address)

    return types.void(pointer, places, types.intp, values), build


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, LANES) if isinstance(value.type, ir.VectorType) else element


def _constant(like: Any, number: float) -> Any:
    return ir.Constant(like.type, [number] * LANES if isinstance(like.type, ir.VectorType) else number)


def _bits(kind: Any) -> int:
    return getattr(kind, "dtype", kind).bitwidth


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """Even and odd terms apart, which halves the chain of dependent instructions."""
    square, halves = builder.fmul(x, x), []
    for part in (coefficients[0::2], coefficients[1::2]):
        value = _constant(x, part[-1])
        for coefficient in part[-2::-1]:
            value = builder.fadd(builder.fmul(value, square), _constant(x, coefficient))
        halves.append(value)
    return builder.fadd(halves[0], builder.fmul(x, halves[1]))


@intrinsic
def exp(_: Any, value: Any) -> Any:
    """The exponential to rounding error, for values that do not overflow; 0 below `FLOOR`."""
    bits = _bits(value)

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        (x,), name = args, f"llvm.rint.{f'v{LANES}' * isinstance(value, _Pack)}f{bits}"
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), name)
        power = builder.call(rint, [builder.fmul(x, _constant(x, 1 / math.log(2)))])
        rest = builder.fsub(x, builder.fmul(power, _constant(x, math.log(2))))
        series = _polynomial(builder, rest, [1 / math.factorial(n) for n in range(_EXP_TERMS[bits])])
        whole = builder.fptosi(power, _like(x, ir.IntType(bits)))
        shifted = builder.shl(whole, _constant(whole, _FRACTION_BITS[bits]))
        result = builder.bitcast(builder.add(builder.bitcast(series, whole.type), shifted), x.type)
        return builder.select(builder.fcmp_ordered(">", x, _constant(x, FLOOR[bits])), result, _constant(x, 0.0))

    return value(value), build


@intrinsic
def log(_: Any, value: Any) -> Any:
    """The logarithm to rounding error, for finite values; minus infinity at 0."""
    bits = _bits(value)
    root_half = int(np.array(math.sqrt(0.5), f"f{bits // 8}").view(f"i{bits // 8}"))

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        (x,) = args
        raw = builder.bitcast(x, _like(x, ir.IntType(bits)))
        shift, one = _constant(raw, _FRACTION_BITS[bits]), _constant(x, 1.0)
        power = builder.ashr(builder.sub(raw, _constant(raw, root_half)), shift)
        rest = builder.bitcast(builder.sub(raw, builder.shl(power, shift)), x.type)
        s = builder.fdiv(builder.fsub(rest, one), builder.fadd(rest, one))
        series = _polynomial(builder, builder.fmul(s, s), [2 / (2 * n + 1) for n in range(_LOG_TERMS[bits])])
        whole = builder.fmul(builder.sitofp(power, x.type), _constant(x, math.log(2)))
        result = builder.fadd(whole, builder.fmul(s, series))
        return builder.select(builder.fcmp_ordered(">", x, _constant(x, 0.0)), result, _constant(x, -math.inf))

    return value(value), build
