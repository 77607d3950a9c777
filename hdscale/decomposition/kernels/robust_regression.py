"""Robust regression of each row on a few fixed components, by iteratively reweighted least squares.

Its speed does not depend on how small the threshold is, as that of gradient descent would. A row is handled in runs of
`RUN_LENGTH` columns, which stay in the processor's cache.
"""

import numpy as np

from hdscale.jit.compiling import helper, kernel
from hdscale.jit.vectors import aligned_zeros
from hdscale.linalg.kernels.cholesky import factorise_cholesky, solve_cholesky
from hdscale.linalg.kernels.gram import CURVATURE, RESIDUAL, RUN_LENGTH, WORK_ROWS, add_weighted_gram

# The losses. Each number is the power p in the weight `max(|residual|, 1)^-p`.
LEAST_SQUARES, HUBER, REDESCENDING = range(3)
_MAX_STEPS = 500
# `add_weighted_gram` reads several components at a time, and so may read beyond the last.
_PADDING_COMPONENTS = 5


def pack_components(v: np.ndarray) -> np.ndarray:
    """Rearrange a matrix of columns by components for `fit_rows`, as runs by components by columns of the run."""
    columns, rank = v.shape
    runs = -(-columns // RUN_LENGTH)
    padded_rank = rank + _PADDING_COMPONENTS
    packed = aligned_zeros((runs * padded_rank, RUN_LENGTH), float).reshape(runs, padded_rank, RUN_LENGTH)
    packed[:, :rank] = (
        np.pad(v, ((0, runs * RUN_LENGTH - columns), (0, 0))).reshape(runs, RUN_LENGTH, rank).swapaxes(1, 2)
    )
    return packed


@helper
def _weigh_residuals(
    values: np.ndarray, gain: float, components: np.ndarray, coefficients: np.ndarray, loss: int, work: np.ndarray
) -> None:
    """Write one run's weights to `work[CURVATURE]` and its weighted residuals to `work[RESIDUAL]`, or 0 if missing."""
    for i in range(np.uint64(RUN_LENGTH)):
        work[RESIDUAL, i] = np.nan
    for i in range(np.uint64(len(values))):
        work[RESIDUAL, i] = values[i] * gain
    for k in range(len(coefficients)):
        for i in range(np.uint64(RUN_LENGTH)):
            work[RESIDUAL, i] -= coefficients[k] * components[k, i]
    for i in range(np.uint64(RUN_LENGTH)):
        residual = work[RESIDUAL, i]
        inverse = 1 / abs(residual) if abs(residual) > 1 and loss != LEAST_SQUARES else 1.0
        weight = inverse * inverse if loss == REDESCENDING else inverse
        work[CURVATURE, i] = weight if residual == residual else 0.0
        work[RESIDUAL, i] = weight * residual if residual == residual else 0.0


@kernel
def fit_rows(
    data: np.ndarray, gain: float, packed: np.ndarray, loss: int, tol: float, coefficients: np.ndarray
) -> float:
    """Improve each row's `coefficients` until no element of the gradient exceeds `tol`. Returns the largest one left.

    The rows of `data * gain` are regressed on the `packed` components, with a threshold of 1.
    """
    rank = coefficients.shape[1]
    work = np.empty((WORK_ROWS, RUN_LENGTH))
    hessian = np.empty((rank, rank))
    flat_hessian = hessian.reshape(rank * rank)
    # This holds the negative gradient, until the solve turns it into the step.
    step = np.empty(rank)
    largest_gradient = 0.0
    for row in range(len(data)):
        gradient_size = np.inf
        for _ in range(_MAX_STEPS):
            for position in range(rank * rank):
                flat_hessian[position] = 0
            for k in range(rank):
                step[k] = 0
            for run in range(len(packed)):
                components = packed[run]
                values = data[row, run * RUN_LENGTH : (run + 1) * RUN_LENGTH]
                _weigh_residuals(values, gain, components, coefficients[row], loss, work)
                add_weighted_gram(components, rank, work, RUN_LENGTH, flat_hessian)
                for k in range(rank):
                    slope = 0.0
                    for i in range(np.uint64(RUN_LENGTH)):
                        slope += work[RESIDUAL, i] * components[k, i]
                    step[k] += slope
            previous_size = gradient_size
            gradient_size = 0.0
            for k in range(rank):
                gradient_size = max(gradient_size, abs(step[k]))
                hessian[k, k] += 1e-9 * hessian[k, k] + 1e-300
            if gradient_size <= tol or not factorise_cholesky(hessian, rank):
                break
            solve_cholesky(hessian, step, rank)
            # The weighted squares bound the loss from above, so any length under 2 descends. A long step helps when the
            # gradient is falling slowly.
            length = 1.9 if previous_size > gradient_size > 0.4 * previous_size else 1.0
            for k in range(rank):
                coefficients[row, k] += step[k] * length
        largest_gradient = max(largest_gradient, gradient_size)
    return largest_gradient
