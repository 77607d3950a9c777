"""Checks on the arrays that a model is built from. Each returns floats, or raises an error that names the array."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from hdscale.errors import InputError

# The length of each axis, where None stands for any length but 0.
type ExpectedShape = Sequence[int | None]
type DenseOrSparse = ArrayLike | scipy.sparse.sparray | scipy.sparse.spmatrix


def check_numbers(name: str, values: ArrayLike, shape: ExpectedShape) -> np.ndarray:
    """Require this shape, and no NaN. A matrix of one row or one column passes for a vector."""
    if values is None:
        raise InputError(f"{name} must be an array of numbers, not None")
    try:
        array = np.array(values, float)
    except TypeError, ValueError:
        raise InputError(f"{name} must be an array of numbers") from None
    if len(shape) == 1 and 1 in array.shape:
        array = array.reshape(-1)
    if not array.size or not _has_shape(array, shape):
        raise InputError(f"{name} must {_describe_shape(shape)}, not {array.shape}")
    if np.isnan(array).any():
        raise InputError(f"{name} must not hold NaN")
    return array


def _describe_shape(shape: ExpectedShape) -> str:
    if tuple(shape) == (None, None):
        return "have the shape of a matrix, with at least one row and one column"
    return "have the shape " + " x ".join(str(size or "n") for size in shape)


def _has_shape(array: np.ndarray, shape: ExpectedShape) -> bool:
    if array.ndim != len(shape):
        return False
    return all(expected in (None, size) for expected, size in zip(shape, array.shape, strict=True))


def check_finite(name: str, values: ArrayLike, shape: ExpectedShape) -> np.ndarray:
    """Require this shape, and finite values."""
    array = check_numbers(name, values, shape)
    if np.isinf(array).any():
        raise InputError(f"{name} must not hold an infinite value")
    return array


def check_distributions(name: str, values: ArrayLike, shape: ExpectedShape) -> np.ndarray:
    """Require this shape, and probabilities that add up to 1 along the last axis."""
    array = check_finite(name, values, shape)
    if array.min() < 0:
        raise InputError(f"{name} holds {array.min():g}; give probabilities, not their logarithms")
    sums = np.atleast_1d(array.sum(axis=-1))
    is_unnormalised = abs(sums - 1) > 1e-3
    if not is_unnormalised.any():
        return array
    if array.ndim == 1:
        raise InputError(f"{name} adds up to {sums[0]:g}, not 1")
    row = np.argmax(is_unnormalised)
    raise InputError(f"row {row} of {name} adds up to {sums[row]:g}, not 1; each row is a distribution given one state")


def check_state_by_feature(name: str, values: ArrayLike, states: int) -> np.ndarray:
    """Require a finite row for each state. A vector is one feature."""
    if np.ndim(values) == 1:
        values = np.reshape(values, (-1, 1))
    return check_finite(name, values, (states, None))


def check_sparse(name: str, values: DenseOrSparse) -> scipy.sparse.csr_array:
    """Require a matrix, and return a sparse copy with no repeated entries and no stored zeros."""
    if not scipy.sparse.issparse(values):
        values = check_finite(name, values, (None, None))
    matrix = scipy.sparse.csr_array(values, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def repeat_if_scalar(values: ArrayLike, count: int) -> ArrayLike:
    """Turn a single number into `count` copies of it, and leave an array as it is."""
    return np.full(count, values) if np.ndim(values) == 0 else values
