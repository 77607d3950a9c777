"""Conditional means of a Gaussian model, by conjugate gradients on the unobserved nodes of many cases at once.

In units of each node's `spread`, the precision matrix is `I - W`, where W holds the partial correlations. So if z are
the standardised values, the means of the unobserved nodes u given the observed nodes o solve
`(I - W_uu) z_u = W_uo z_o`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.inference.batch import Batch
from hdscale.inference.blockwise import solve_in_blocks
from hdscale.inference.kernels.messages import ERROR, SWEEPS
from hdscale.inference.labelling import label_solution
from hdscale.inference.models import couplings_of
from hdscale.inference.options import InferenceOptions
from hdscale.linalg.segments import cut_range

# `I - W` is positive definite only if W's eigenvalues are under 1, and it is all but singular above this.
MAX_PARTIAL_CORRELATION_EIGENVALUE = 0.99

_DEFAULT_TOL = 1e-10
_DEFAULT_MAX_ITER = 10_000
# Cases are solved in groups of about this many values.
_GROUP_VALUES = 2**16


class GaussianParameters(NamedTuple):
    """A Gaussian model's arrays, in a form that can be sent to workers."""

    partial_correlations: scipy.sparse.csr_array
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def from_model(cls, model: xr.Dataset) -> GaussianParameters:
        return cls(couplings_of(model), model["mean"].values, model["spread"].values)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        if np.isinf(values).any():
            raise InputError("the data hold infinite values; use NaN for missing")
        return (values - self.mean) / self.spread


def infer_gaussian(model: xr.Dataset, batch: Batch, runtime: Runtime, options: InferenceOptions) -> xr.Dataset:
    """Find each case's conditional means. They are also its most probable values, so both tasks have this answer."""
    tol = options.tol or _DEFAULT_TOL
    max_iter = options.max_iter or _DEFAULT_MAX_ITER
    solution = solve_in_blocks(
        batch,
        runtime,
        partial(_solve_cases, GaussianParameters.from_model(model), tol, max_iter),
        answer_shape=batch.shape,
        dtype=float,
        checkpoint_key=(model.attrs["fingerprint"], tol, max_iter),
    )
    residuals = solution.statistics[:, ERROR]
    has_converged = bool(residuals.max() <= tol)
    attributes = {
        "task": options.task,
        "method": "conjugate gradients",
        "exact": has_converged,
        "converged": has_converged,
        "certified": has_converged,
        "residual": residuals.max(),
        "iterations": int(solution.statistics[:, SWEEPS].max()),
        "tol": tol,
        "unconverged": (residuals > tol).sum(),
        "max_iter": max_iter,
        "seed": options.seed,
    }
    return label_solution(model, batch, solution, answer_name="mean", per_case={}, attributes=attributes)


def _solve_cases(
    gaussian: GaussianParameters,
    tol: float,
    max_iter: int,
    evidence: np.ndarray,
    answers: np.ndarray,
    statistics: np.ndarray,
) -> None:
    for group in cut_range(len(evidence), max(1, _GROUP_VALUES // len(gaussian.mean))):
        z = gaussian.standardise(evidence[group])
        solved, residuals, iterations = _run_conjugate_gradients(gaussian.partial_correlations, z.T, tol, max_iter)
        answers[group] = np.where(np.isnan(z), gaussian.mean + gaussian.spread * solved.T, evidence[group])
        statistics[group, ERROR] = residuals
        statistics[group, SWEEPS] = iterations


def _run_conjugate_gradients(
    W: scipy.sparse.csr_array, z: np.ndarray, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Solve for the NaNs in each column of z, which is a case.

    Returns the solutions, their residuals relative to the right-hand sides, and the number of iterations.
    """
    is_unobserved = np.ascontiguousarray(np.isnan(z))
    residual = is_unobserved * (W @ np.nan_to_num(z))
    direction = residual
    solution = np.zeros_like(residual)
    squared_norm = np.square(residual).sum(axis=0)
    first_squared_norm = np.where(squared_norm > 0, squared_norm, 1)
    iterations = 0
    while iterations < max_iter:
        is_active = squared_norm > tol**2 * first_squared_norm
        if not is_active.any():
            break
        product = direction - is_unobserved * (W @ direction)
        step = is_active * squared_norm / np.where(is_active, (direction * product).sum(axis=0), 1)
        solution = solution + step * direction
        residual = residual - step * product
        previous_squared_norm = squared_norm
        squared_norm = np.square(residual).sum(axis=0)
        direction = residual + is_active * squared_norm / np.where(is_active, previous_squared_norm, 1) * direction
        iterations += 1
    return solution, np.sqrt(squared_norm / first_squared_norm), iterations
