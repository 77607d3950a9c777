"""Pointers for kernels that are written once, and run either on one case or on 16 cases at a time.

Such a kernel keeps its numbers in a `work_array` and reads them through `as_pointer`. What it reads are plain floats if
the array was made for one case, and vectors with one case in each lane if it was made for 16. The operators, `where`,
`maximum`, `any_lane` and `splat` of `vectors`, the functions here, and `exp` and `log` all take either.

A pointer is cheaper to pass to a helper than an array, since it has no reference count. It checks no index and does not
keep its array alive.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from hdscale.jit.intrinsics import Builder, Context, Definition, Signature, Values, with_element_type
from hdscale.jit.vectors import LANES, Vector, aligned_zeros

# These exist only in compiled code, so Python has no types for them. `PerCase` is one number or boolean for each case
# that is being worked on: a plain value or a vector.
type Pointer = Any
type PerCase = Any


def work_array(size: int, cases: int, dtype: DTypeLike) -> np.ndarray:
    """Allocate `size` numbers for each of `cases` cases, which must be 1 or `LANES`."""
    return aligned_zeros((size, cases) if cases > 1 else (size,), dtype)


def _data_pointer(context: Context, builder: Builder, array_type: types.Array, array: ir.Value) -> ir.Value:
    return context.make_array(array_type)(context, builder, array).data


@intrinsic
def as_pointer(_: object, array: types.Array) -> Definition:
    """Return a pointer to the start of a `work_array`: to vectors if it has two dimensions, or else to floats."""
    result = types.CPointer(Vector(array.dtype) if array.ndim == 2 else array.dtype)

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        return builder.bitcast(_data_pointer(context, builder, array, args[0]), context.get_value_type(result))

    return result(array), emit


@intrinsic
def with_pointers(_: object, fields: types.BaseNamedTuple) -> Definition:
    """Return a named tuple with each of its arrays, which must be C-contiguous, replaced by a pointer to its data."""
    if any(isinstance(field, types.Array) and field.layout != "C" for field in fields):
        return None
    new_types = [types.CPointer(field.dtype) if isinstance(field, types.Array) else field for field in fields]
    result = types.BaseTuple.from_types(new_types, fields.instance_class)

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        values = [
            _data_pointer(context, builder, field, value) if isinstance(field, types.Array) else value
            for field, value in zip(fields, cgutils.unpack_tuple(builder, args[0]), strict=True)
        ]
        return context.make_tuple(builder, result, values)

    return result(fields), emit


@intrinsic
def lane_numbers(_: object, work: types.CPointer) -> Definition:
    """Return the vector 0, 1, ..., 15 if `work` points to vectors, or else 0."""
    numbers = [float(lane) for lane in range(LANES)] if isinstance(work.dtype, Vector) else 0.0

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        return ir.Constant(context.get_value_type(work.dtype), numbers)

    return work.dtype(work), emit


def _split_lanes(builder: Builder, value: ir.Value) -> Values:
    if not isinstance(value.type, ir.VectorType):
        return [value]
    return [builder.extract_element(value, ir.IntType(32)(lane)) for lane in range(LANES)]


def _join_lanes(builder: Builder, values: Values) -> ir.Value:
    if len(values) == 1:
        return values[0]
    vector = ir.Constant(ir.VectorType(values[0].type, LANES), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _lane_addresses(builder: Builder, pointer: ir.Value, indices: ir.Value, offset: ir.Value) -> Values:
    base = builder.gep(pointer, [offset])
    integers = builder.fptosi(indices, with_element_type(indices, ir.IntType(64)))
    return [builder.gep(base, [index]) for index in _split_lanes(builder, integers)]


@intrinsic
def gather(_: object, pointer: types.CPointer, indices: types.Type, offset: types.Integer) -> Definition:
    """Return `pointer[indices + offset]` for each case. The indices and the results are float64, even if whole."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> ir.Value:
        loaded = (builder.load(address) for address in _lane_addresses(builder, *args))
        return _join_lanes(builder, [context.cast(builder, value, pointer.dtype, types.float64) for value in loaded])

    return indices(pointer, indices, types.intp), emit


@intrinsic
def scatter(
    _: object, pointer: types.CPointer, indices: types.Type, offset: types.Integer, values: types.Type
) -> Definition:
    """Set `pointer[indices + offset]` to `values` for each case. The indices and the values are float64."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> None:
        stored = args[3]
        stored_type = with_element_type(stored, context.get_value_type(pointer.dtype))
        if isinstance(pointer.dtype, types.Integer):
            stored = builder.fptosi(stored, stored_type)
        elif pointer.dtype != types.float64:
            stored = builder.fptrunc(stored, stored_type)
        for address, value in zip(_lane_addresses(builder, *args[:3]), _split_lanes(builder, stored), strict=True):
            builder.store(value, address)

    return types.void(pointer, indices, types.intp, values), emit
