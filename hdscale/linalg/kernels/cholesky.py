"""Solving small positive definite systems by the Cholesky decomposition, from inside other kernels."""

import numpy as np

from hdscale.jit.compiling import helper


@helper
def factorise_cholesky(matrix: np.ndarray, size: int) -> bool:
    """Replace the lower triangle of `matrix[:size, :size]` by its Cholesky factor, or return False if it is singular.

    The factor's diagonal is stored as its reciprocal, so that a solve needs no division.
    """
    for i in range(size):
        for j in range(i + 1):
            value = matrix[i, j]
            for k in range(np.uint64(j)):
                value -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = value * matrix[j, j]
            elif value > 1e-10 * matrix[i, i]:
                matrix[i, i] = 1 / np.sqrt(value)
            else:
                return False
    return True


@helper
def solve_cholesky(factor: np.ndarray, right: np.ndarray, size: int) -> None:
    """Replace the right-hand side by the solution, given the `factor` that `factorise_cholesky` left."""
    for i in range(size):
        for k in range(i):
            right[i] -= factor[i, k] * right[k]
        right[i] *= factor[i, i]
    for i in range(size - 1, -1, -1):
        right[i] *= factor[i, i]
        for k in range(i):
            right[k] -= factor[i, k] * right[i]
