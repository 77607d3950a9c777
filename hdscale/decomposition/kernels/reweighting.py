"""Robust regression of each row on a few fixed components, by reweighted least squares."""

import numpy as np

from hdscale.jit.compiling import helper, kernel
from hdscale.jit.vectors import aligned_zeros
from hdscale.linalg.kernels.cholesky import factorise, substitute
from hdscale.linalg.kernels.gram import CURVATURE, RESIDUAL, RUN, WORK_ROWS, add_products

u8 = np.uint64
_MOST_STEPS = 500


def in_runs(components: np.ndarray) -> np.ndarray:
    """Columns by components, as run by component by column, with the spare rows that `add_products` reads."""
    (width, rank), runs = components.shape, -(-len(components) // RUN)
    out = aligned_zeros((runs * (rank + 5), RUN), float).reshape(runs, rank + 5, RUN)
    out[:, :rank] = np.pad(components, ((0, runs * RUN - width), (0, 0))).reshape(runs, RUN, rank).swapaxes(1, 2)
    return out


@helper
def _weigh(values: np.ndarray, gain: float, basis: np.ndarray, coef: np.ndarray, power: int, work: np.ndarray) -> None:
    """The weights `max(|residual|, 1)^-power` of one run, and the weighted residuals; both are 0 where missing."""
    for i in range(u8(RUN)):
        work[RESIDUAL, i] = np.nan
    for i in range(u8(len(values))):
        work[RESIDUAL, i] = values[i] * gain
    for k in range(len(coef)):
        for i in range(u8(RUN)):
            work[RESIDUAL, i] -= coef[k] * basis[k, i]
    for i in range(u8(RUN)):
        residual = work[RESIDUAL, i]
        inverse = 1 / abs(residual) if abs(residual) > 1 and power else 1.0
        weight = inverse * inverse if power == 2 else inverse
        work[CURVATURE, i] = weight if residual == residual else 0.0
        work[RESIDUAL, i] = weight * residual if residual == residual else 0.0


@kernel
def fit_rows(data: np.ndarray, gain: float, runs: np.ndarray, power: int, tol: float, out: np.ndarray) -> float:
    """Move each row's coefficients in `out` until no gradient passes `tol`, and return the largest that is left.

    Power 0 is least squares, 1 is Huber's loss, and under 2 an outlier's pull fades with its size.
    """
    rank, worst = out.shape[1], 0.0
    work, system, step = np.empty((WORK_ROWS, RUN)), np.empty((rank, rank)), np.empty(rank)
    flat = system.reshape(rank * rank)
    for row in range(len(data)):
        size = np.inf
        for _ in range(_MOST_STEPS):
            for at in range(rank * rank):
                flat[at], step[at % rank] = 0, 0
            for run in range(len(runs)):
                basis = runs[run]
                _weigh(data[row, run * RUN : (run + 1) * RUN], gain, basis, out[row], power, work)
                add_products(basis, rank, work, RUN, flat)
                for k in range(rank):
                    slope = 0.0
                    for i in range(u8(RUN)):
                        slope += work[RESIDUAL, i] * basis[k, i]
                    step[k] += slope
            before, size = size, 0.0
            for k in range(rank):
                size = max(size, abs(step[k]))
                system[k, k] += 1e-9 * system[k, k] + 1e-300
            if size <= tol or not factorise(system, rank):
                break
            substitute(system, step, rank)
            # The weights bound the loss from above, so any length under 2 descends.
            for k in range(rank):
                out[row, k] += step[k] * (1.9 if before > size > 0.4 * before else 1.0)
        worst = max(worst, size)
    return worst
