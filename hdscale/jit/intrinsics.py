"""What the Numba intrinsics in `vectors`, `pointers` and `exp_log` share, which is mostly names for their types.

An intrinsic is a function that kernels call and for which we emit the LLVM instructions ourselves. It runs at compile
time, and its parameters are the Numba *types* of the arguments, after a typing context that we do not use. It returns
a signature and a function `emit`, which gets the LLVM *values* of the arguments. Returning None rejects the types.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.typing import Signature as NumbaSignature

type Context = BaseContext
type Builder = ir.IRBuilder
type Signature = NumbaSignature
type Values = Sequence[ir.Value]
type Definition = tuple[Signature, Callable[[Context, Builder, Signature, Values], ir.Value | None]] | None


def with_element_type(value: ir.Value, element: ir.Type) -> ir.Type:
    """Return `element` if `value` is a plain number, or else a vector of `element` with as many lanes as `value`."""
    return ir.VectorType(element, value.type.count) if isinstance(value.type, ir.VectorType) else element
