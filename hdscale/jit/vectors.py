"""Sixteen floats as one Numba value.

The inner loops of the solvers are 16 to 64 elements long, too short for LLVM's loop vectoriser. These
portable vector operations become AVX-512, AVX2 or NEON instructions, whichever the machine has.
Positions are flat offsets into C-contiguous arrays and are not checked.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_FLAGS = ("contract", "reassoc", "nsz")


def padded(size: int) -> int:
    """The least whole number of vectors that holds `size` elements, in elements."""
    return -(-size // LANES) * LANES


def aligned_zeros(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line; a vector that straddles two lines loads at half speed."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def in_lanes(matrix: np.ndarray, dtype: Any) -> np.ndarray:
    """An aligned copy of `matrix` whose rows are padded with zeros to whole vectors."""
    out = aligned_zeros((matrix.shape[0], padded(matrix.shape[1])), dtype)
    out[:, : matrix.shape[1]] = matrix
    return out


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, position: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(_Vector(kind.dtype))
    return builder.bitcast(builder.gep(data, [position]), vector.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The 16 elements of `array` from `position` on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *args), align=1)

    return (_Vector(array.dtype)(array, types.intp), build) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write `vector` into `array` from `position` on."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, array, *args[:2]), align=1)

    return (types.void(array, types.intp, _Vector(array.dtype)), build) if array.layout == "C" else None


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, with the dtype of the array `like`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        return _shuffle(builder, builder.insert_element(empty, args[1], ir.IntType(32)(0)), [0] * LANES)

    return _Vector(like.dtype)(like, like.dtype), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        value, half = args[0], LANES // 2
        while half:
            low, high = (_shuffle(builder, value, list(range(at, at + half))) for at in (0, half))
            value, half = builder.fadd(low, high, flags=_FLAGS), half // 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), build


@intrinsic
def transpose_square(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copy the 16 x 16 square at `source[row, column]`, of any dtype, to `target[column, row]`, transposed."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def pointers(kind: Any, array: Any, first: Any, offset: Any) -> list[Any]:
            width = builder.extract_value(context.make_array(kind)(context, builder, array).shape, 1)
            rows = (builder.add(first, first.type(i)) for i in range(LANES))
            return [_pointer(context, builder, kind, array, builder.add(builder.mul(i, width), offset)) for i in rows]

        half = LANES // 2
        weaves = [[start + i // 2 + LANES * (i % 2) for i in range(LANES)] for start in (0, half)]
        masks = [ir.Constant(ir.VectorType(ir.IntType(32), LANES), weave) for weave in weaves]
        rows = [builder.load(pointer, align=1) for pointer in pointers(source, args[0], args[1], args[2])]
        for _round in range(4):
            rows = [builder.shuffle_vector(rows[i], rows[i + half], mask) for i in range(half) for mask in masks]
        for vector, pointer in zip(rows, pointers(target, args[3], args[2], args[1]), strict=True):
            builder.store(vector, pointer, align=1)

    return (types.void(source, types.intp, types.intp, target), build) if source.layout == "C" else None


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda _, builder, __, args: getattr(builder, instruction)(*args, flags=_FLAGS)

    @overload(operation)
    def resolve(left, right):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda's signature
        return (lambda left, right: apply(left, right)) if isinstance(left, _Vector) and left == right else None


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
