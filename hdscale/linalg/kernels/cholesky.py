"""Small positive definite systems, solved inside other kernels."""

import numpy as np

from hdscale.jit.compiling import helper


@helper
def factorise(matrix: np.ndarray, size: int) -> bool:
    """Replace the leading lower triangle by its Cholesky factor, with the diagonal inverted; False if singular."""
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
def substitute(factor: np.ndarray, right: np.ndarray, size: int) -> None:
    """Solve in place, with a matrix that has been through `factorise`."""
    for i in range(size):
        for k in range(i):
            right[i] -= factor[i, k] * right[k]
        right[i] *= factor[i, i]
    for i in range(size - 1, -1, -1):
        right[i] *= factor[i, i]
        for k in range(i):
            right[k] -= factor[i, k] * right[i]
