"""A ridge regression for each row of a sparse matrix, solved exactly by its normal equations."""

import numpy as np

from hdscale.jit.compiling import kernel
from hdscale.linalg.kernels.cholesky import factorise_cholesky, solve_cholesky

# An unsigned index cannot count from the end, which lets the compiler vectorise the loop.
uint64 = np.uint64


@kernel
def solve_ridge_by_row(
    indptr: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    features: np.ndarray,
    ridge: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Regress each row's targets on its columns' `features`, with the penalty `ridge[i, k]` on coefficient k."""
    width = features.shape[1]
    system = np.zeros((width, width))
    group = np.empty((4, width))
    for i in range(len(coefficients)):
        for a in range(width):
            coefficients[i, a] = 0
            for b in range(a + 1):
                system[a, b] = ridge[i, a] if a == b else 0.0
        for first in range(indptr[i], indptr[i + 1], 4):
            # Entries are added four at a time, so that the system is read and written a quarter as often.
            for member in range(4):
                entry = min(first + member, indptr[i + 1] - 1)
                is_present = first + member < indptr[i + 1]
                for a in range(uint64(width)):
                    group[member, a] = features[uint64(indices[entry]), a] * is_present
                    coefficients[i, a] += targets[entry] * group[member, a]
            for a in range(uint64(width)):
                p, q, r, s = group[0, a], group[1, a], group[2, a], group[3, a]
                # Only the lower triangle is needed, but running on to a multiple of 16 is faster.
                for b in range(uint64(min(width, (a // uint64(16) + uint64(1)) * uint64(16)))):
                    system[a, b] += p * group[0, b] + q * group[1, b] + r * group[2, b] + s * group[3, b]
        factorise_cholesky(system, width)
        solve_cholesky(system, coefficients[i], width)
