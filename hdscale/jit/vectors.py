"""A SIMD vector of 16 numbers as one Numba value, with its arithmetic and the arrays that it is loaded from.

A *lane* is one element of a vector. The solvers' inner loops are 16 to 64 elements long, which is too short for LLVM's
loop vectoriser, so they use vectors explicitly. Message passing puts one case in each lane. LLVM turns the operations
into AVX-512, AVX2 or NEON instructions, whichever the machine has.

In a kernel, `+ - * /` and `< <= > ==` work lane by lane, and a plain number stands for itself in every lane. A
comparison gives a *mask*, a vector of booleans, and `&` combines masks. The arithmetic sets no fast-math flags of its
own, so Numba gives it those of the kernel. `intrinsics` explains how to read the definitions below.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.datamodel import DataModelManager
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from hdscale.jit.intrinsics import Builder, Context, Definition, Signature, Values

LANES = 16
# The size in bytes of a float64 vector. Reading a vector through a pointer requires it to be aligned to its size, and
# `load` runs at half speed on one that straddles two cache lines.
ALIGNMENT = 8 * LANES


def round_up_to_lanes(size: int) -> int:
    """Round `size` up to a multiple of the number of lanes."""
    return -(-size // LANES) * LANES


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an array of zeros whose address is a multiple of `ALIGNMENT`."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def copy_padded(matrix: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return an aligned copy of `matrix` whose rows are padded with zeros to a whole number of vectors."""
    copy = aligned_zeros((matrix.shape[0], round_up_to_lanes(matrix.shape[1])), dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


class Vector(types.Type):
    """The Numba type of `LANES` values of `dtype`."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def _common_type(operands: Sequence[types.Type]) -> types.Type:
    """Return the type of the first vector among the operands, or float64 if they are all plain numbers."""
    return next((operand for operand in operands if isinstance(operand, Vector)), types.float64)


def _shuffle(builder: Builder, first: ir.Value, second: ir.Value, lanes: Sequence[int]) -> ir.Value:
    """Emit a vector of the given lanes, where those of `second` are numbered after those of `first`."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def _convert(context: Context, builder: Builder, value: ir.Value, source: types.Type, target: types.Type) -> ir.Value:
    """Emit a cast, which copies a plain number to every lane if the target is a vector."""
    if source == target or not isinstance(target, Vector):
        return context.cast(builder, value, source, target)
    empty = ir.Constant(context.get_value_type(target), ir.Undefined)
    first_lane = builder.insert_element(empty, context.cast(builder, value, source, target.dtype), ir.IntType(32)(0))
    return _shuffle(builder, first_lane, empty, [0] * LANES)


def _convert_operands(context: Context, builder: Builder, sources: Sequence[types.Type], values: Values) -> Values:
    target = _common_type(sources)
    return [_convert(context, builder, value, source, target) for value, source in zip(values, sources, strict=True)]


def _define_operator(operation: Callable[..., object], instruction: Callable[..., ir.Value], gives_mask: bool) -> None:
    """Make a Python operator work on two vectors of one type, or on a vector and a plain number."""

    def result_type(left: types.Type, right: types.Type) -> Vector | None:
        vectors = {operand for operand in (left, right) if isinstance(operand, Vector)}
        if len(vectors) != 1:
            return None
        return Vector(types.boolean) if gives_mask else vectors.pop()

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        return instruction(builder, *_convert_operands(context, builder, signature.args, args))

    type_callable(operation)(lambda _: result_type)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *operands)(emit)


def _compare(symbol: str, builder: Builder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.fcmp_ordered(symbol, left, right)


def _define_operators() -> None:
    for plain, in_place, instruction in (
        (operator.add, operator.iadd, ir.IRBuilder.fadd),
        (operator.sub, operator.isub, ir.IRBuilder.fsub),
        (operator.mul, operator.imul, ir.IRBuilder.fmul),
        (operator.truediv, operator.itruediv, ir.IRBuilder.fdiv),
        (operator.and_, operator.iand, ir.IRBuilder.and_),
    ):
        _define_operator(plain, instruction, gives_mask=False)
        _define_operator(in_place, instruction, gives_mask=False)
    for comparison, symbol in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.eq, "==")):
        _define_operator(comparison, partial(_compare, symbol), gives_mask=True)


_define_operators()


@intrinsic
def splat(_: object, like: types.Type, value: types.Type) -> Definition:
    """Return `value` in every lane, as the type that is read from `like`.

    For an array that is a vector of its dtype. For a pointer it is what the pointer points to, vector or plain number.
    """
    result = like.dtype if isinstance(like, types.CPointer) else Vector(like.dtype)

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        return _convert(context, builder, args[1], value, result)

    return result(like, value), emit


@intrinsic
def sum_lanes(_: object, vector: Vector) -> Definition:
    """Return the sum of the lanes."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        (sums,) = args
        half = LANES // 2
        while half:
            low = _shuffle(builder, sums, sums, range(half))
            high = _shuffle(builder, sums, sums, range(half, 2 * half))
            sums = builder.fadd(low, high)
            half //= 2
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@intrinsic
def get_lane(_: object, vector: Vector, lane: types.Integer) -> Definition:
    """Return the number in one lane."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        return builder.extract_element(*args)

    return vector.dtype(vector, types.intp), emit


@intrinsic
def where(_: object, mask: types.Type, if_true: types.Type, if_false: types.Type) -> Definition:
    """Choose lane by lane, as `numpy.where` does. It also takes a plain boolean and plain numbers."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        return builder.select(args[0], *_convert_operands(context, builder, (if_true, if_false), args[1:]))

    return _common_type((if_true, if_false))(mask, if_true, if_false), emit


@intrinsic
def maximum(_: object, left: types.Type, right: types.Type) -> Definition:
    """Return the larger value in each lane, or `right` where either is NaN. It also takes plain numbers."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        a, b = _convert_operands(context, builder, (left, right), args)
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return _common_type((left, right))(left, right), emit


@intrinsic
def any_lane(_: object, mask: types.Type) -> Definition:
    """Return whether a mask is true in any lane. It also takes a plain boolean."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        bits = builder.bitcast(args[0], ir.IntType(LANES if isinstance(mask, Vector) else 1))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), emit


def _address(context: Context, builder: Builder, array_type: types.Array, array: ir.Value, index: ir.Value) -> ir.Value:
    """Emit a pointer to the vector that starts at a flat index of an array."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic
def load(_: object, array: types.Array, index: types.Integer) -> Definition:
    """Return the 16 elements of a C-contiguous array that start at a flat index, which is not checked."""
    if array.layout != "C":
        return None

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        return builder.load(_address(context, builder, array, args[0], args[1]), align=1)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: object, array: types.Array, index: types.Integer, vector: Vector) -> Definition:
    """Write a vector to the 16 elements of a C-contiguous array that start at a flat index, which is not checked."""
    if array.layout != "C":
        return None

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1]), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), emit


def _square_addresses(
    context: Context, builder: Builder, array_type: types.Array, array: ir.Value, row: ir.Value, column: ir.Value
) -> Values:
    """Emit a pointer to each row of the 16 x 16 square whose corner is `array[row, column]`."""
    width = builder.extract_value(context.make_array(array_type)(context, builder, array).shape, 1)
    rows = (builder.add(row, row.type(i)) for i in range(LANES))
    return [_address(context, builder, array_type, array, builder.add(builder.mul(i, width), column)) for i in rows]


@intrinsic
def transpose_square(
    _: object, source: types.Array, row: types.Integer, column: types.Integer, target: types.Array
) -> Definition:
    """Copy the 16 x 16 square at `source[row, column]`, of any dtype, to `target[column, row]`, transposed."""
    if source.layout != "C":
        return None

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> None:
        half = LANES // 2
        # Interleaving row i with row i + 8, for every i, transposes the square when it is done log2(16) times.
        interleavings = [[start + i // 2 + LANES * (i % 2) for i in range(LANES)] for start in (0, half)]
        sources = _square_addresses(context, builder, source, args[0], args[1], args[2])
        rows = [builder.load(address, align=1) for address in sources]
        for _round in range(4):
            rows = [_shuffle(builder, rows[i], rows[i + half], lanes) for i in range(half) for lanes in interleavings]
        targets = _square_addresses(context, builder, target, args[3], args[2], args[1])
        for vector, address in zip(rows, targets, strict=True):
            builder.store(vector, address, align=1)

    return types.void(source, types.intp, types.intp, target), emit
