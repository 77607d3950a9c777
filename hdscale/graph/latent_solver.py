"""The solver of the latent graph, whose precision matrix is a sparse matrix S minus a low-rank matrix L.

With C the correlation matrix, it minimises over S and over positive semidefinite L

    -logdet(S - L) + tr(C (S - L)) + penalty * |S off its diagonal|_1 + latent_penalty * tr(L).

For a given `S = R R'`, the best L is known from the eigenvalues above 1 of `R' (C - latent_penalty I) R`. With L
eliminated, the objective is a smooth function of S plus the l1 term. It is minimised by proximal gradient steps with
Barzilai-Borwein step sizes and a non-monotone line search. A step costs one Cholesky factor and its inverse, and no
full eigendecomposition.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from hdscale.execution import progress
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.journal import Resumable, RowStates, journaled
from hdscale.execution.runtime import Runtime
from hdscale.graph.kernels.latent import compute_secant_products, take_proximal_step
from hdscale.linalg.krylov import search_eigenpairs
from hdscale.linalg.thin_matrices import RandomVectors

# How many eigenvectors are tracked beyond those whose eigenvalues are above 1.
_SPARE_VECTORS = 6
_MOST_KRYLOV_PASSES = 30
_MOST_BACKTRACKS = 40
# A step must improve on the worst of this many recent objectives.
_LINE_SEARCH_MEMORY = 10


class Penalties(NamedTuple):
    """The weights of the l1 norm of S off its diagonal, and of the trace of L."""

    edge: float
    latent: float


class Estimate(NamedTuple):
    """S, and the best `L = loadings @ loadings.T` for it.

    The upper triangle of `covariance` is that of the inverse of `S - L`. `variance` is the diagonal of the inverse of
    S, which is each node's variance given the hidden factors.
    """

    sparse: np.ndarray
    loadings: np.ndarray
    covariance: np.ndarray
    variance: np.ndarray
    objective: float


@dataclass
class _WhitenedCorrelations:
    """The matrix `R' (C - shift I) R`, as an operator whose eigenpairs `search_eigenpairs` can find."""

    correlations: np.ndarray
    cholesky: np.ndarray
    shift: float
    dtype: type = np.float64

    def gram(self, vectors: np.ndarray) -> np.ndarray:
        product = blas.dtrmm(1.0, self.cholesky, vectors, lower=True)
        product = blas.dsymm(1.0, self.correlations.T, product, -self.shift, product)
        return blas.dtrmm(1.0, self.cholesky, product, lower=True, trans_a=True)


class LatentSolver(Resumable):
    """It keeps its `estimate` between calls of `solve`, as a warm start for other penalties.

    `n_factors` is the rank of L, and `history` holds the objective after each step.
    """

    def __init__(
        self, correlations: np.ndarray, random: RandomVectors, runtime: Runtime, checkpoint: Checkpoint
    ) -> None:
        super().__init__(checkpoint, runtime)
        size = len(correlations)
        self._correlations = correlations
        self._random = random
        self._eigenvectors = random.extend_to_width(None, min(1 + _SPARE_VECTORS, size))
        self._eigen_tol = 0.0
        self._step_size = 0.0
        self.estimate = Estimate(
            sparse=np.eye(size),
            loadings=np.zeros((size, 0)),
            covariance=np.zeros((0, 0)),
            variance=np.ones(size),
            objective=np.inf,
        )
        self.n_factors = 0
        self.history: list[float] = []

    def journaled_attributes(self) -> dict[str, Any]:
        return {"n_factors": self.estimate.loadings.shape[1]}

    def snapshot(self) -> tuple[Any, Callable[[], RowStates]]:
        return (self.estimate, self._eigenvectors, self._step_size, self._eigen_tol, self._random.state), tuple

    def restore(self, saved: Any, rows: Callable[[slice], Any] | None) -> None:
        self.estimate, self._eigenvectors, self._step_size, self._eigen_tol, self._random.state = saved

    def solve(self, penalties: Penalties, tol: float, max_iter: int) -> tuple[float, np.ndarray]:
        """Step until the duality gap divided by p is within `tol`. Return it, and the estimate's `variance`."""
        recent = [self._start(penalties)]
        # The gap is costly, so it is measured only when the KKT violation is small enough to suggest success.
        violation_to_measure_at = 10 * tol
        for iteration in range(1, max_iter + 1):
            objective, violation = self._take_step(penalties, to_beat=max(recent), next_is_long=iteration % 2 == 1)
            recent = [*recent, objective][-_LINE_SEARCH_MEMORY:]
            self.history.append(objective)
            progress.report_progress(
                "steps", len(self.history), detail=f"{self.n_factors} factors, violation {violation:.1e}"
            )
            if violation <= violation_to_measure_at or iteration == max_iter:
                gap, variance = self._measure_gap(penalties)
                if gap <= tol:
                    break
                violation_to_measure_at = violation * max(0.1, 0.5 * tol / gap)
        return gap, variance

    @journaled
    def _start(self, penalties: Penalties) -> float:
        self._step_size = 0.5
        self._eigen_tol = 1e-3
        estimate = self._evaluate(self.estimate.sparse, penalties)
        assert estimate is not None
        self.estimate = estimate
        return estimate.objective

    @journaled
    def _take_step(self, penalties: Penalties, *, to_beat: float, next_is_long: bool) -> tuple[float, float]:
        """Return the objective after the step, and the KKT violation before it.

        The next step gets the long or the short one of the two Barzilai-Borwein step sizes.
        """
        old = self.estimate
        step_size = self._step_size
        for _ in range(_MOST_BACKTRACKS):
            sparse = np.empty_like(self._correlations)
            squared_length, violation = take_proximal_step(
                old.sparse, self._correlations, old.covariance, old.variance, step_size, penalties.edge, sparse
            )
            self._eigen_tol = float(np.clip(0.1 * violation, 1e-10, self._eigen_tol))
            new = self._evaluate(sparse, penalties)
            if new and new.objective <= to_beat - 1e-4 * squared_length / step_size + 1e-13 * len(sparse):
                break
            step_size /= 3
        self.estimate = new = new or old
        curvature, squared_change = compute_secant_products(
            old.sparse, new.sparse, old.covariance, new.covariance, new.variance
        )
        self._step_size = 1.0
        if curvature > 0:
            step_size = squared_length / curvature if next_is_long else curvature / squared_change
            self._step_size = float(np.clip(step_size, 1e-8, 1e4))
        return new.objective, violation

    @journaled
    def _measure_gap(self, penalties: Penalties) -> tuple[float, np.ndarray]:
        gap = max(self.estimate.objective - self._compute_dual_objective(penalties), 0) / len(self._correlations)
        return gap, self.estimate.variance

    def _evaluate(self, sparse: np.ndarray, penalties: Penalties) -> Estimate | None:
        """Complete the estimate that has this S, or return None if S is not positive definite."""
        cholesky, has_failed = lapack.dpotrf(sparse.T, lower=True)
        if has_failed:
            return None
        values, vectors = self._find_eigenpairs(_WhitenedCorrelations(self._correlations, cholesky, penalties.latent))
        log_determinant = 2 * np.log(np.diag(cholesky)).sum()
        objective = np.vdot(self._correlations, sparse) - log_determinant + (np.log(values) - values + 1).sum()
        objective += penalties.edge * (blas.dasum(sparse.ravel()) - np.trace(sparse))
        loadings = cholesky @ vectors * np.sqrt(1 - 1 / values)

        # The inverse of S - L is that of S plus `effects @ effects.T`.
        effects = scipy.linalg.solve_triangular(cholesky, vectors, trans="T", lower=True, check_finite=False)
        effects = effects * np.sqrt(values - 1)
        inverse = lapack.dpotri(cholesky, lower=True, overwrite_c=True)[0]
        variance = np.diag(inverse).copy()
        if len(values):
            inverse = blas.dsyrk(1.0, effects, beta=1.0, c=inverse, lower=True, overwrite_c=True)
        # Fortran's lower triangle is the upper one in C order.
        return Estimate(sparse, loadings, inverse.T, variance, float(objective))

    def _find_eigenpairs(self, operator: _WhitenedCorrelations) -> tuple[np.ndarray, np.ndarray]:
        """Find the eigenvalues above 1 and their vectors, starting from those of the last call."""
        tol = self._eigen_tol
        size = len(self._correlations)
        while True:
            for ritz in islice(search_eigenpairs(operator, self._eigenvectors, goal=tol), _MOST_KRYLOV_PASSES):
                may_exceed_one = ritz.values + ritz.errors > 1
                is_accurate = (ritz.errors <= tol * np.maximum(ritz.values, 1))[may_exceed_one].all()
                # A poor estimate of the next eigenvalue could hide one that is above 1.
                next_is_below_one = (ritz.errors <= 0.1 * (1 - ritz.values) + tol)[~may_exceed_one][:1].all()
                if is_accurate and next_is_below_one:
                    break
            count = int((ritz.values > 1).sum())
            needs_more_vectors = count == len(ritz.values) < size
            width = min(2 * count if needs_more_vectors else count + _SPARE_VECTORS, size)
            self._eigenvectors = self._random.extend_to_width(ritz.vectors[:, :width], width)
            if not needs_more_vectors:
                return ritz.values[:count], ritz.vectors[:, :count]

    def _compute_dual_objective(self, penalties: Penalties) -> float:
        """Return `logdet(C + D) + p` at a feasible D.

        D is the fitted covariance minus C. It is clipped to the edges' penalty, and then scaled down until
        `D + latent_penalty I` is positive semidefinite.
        """
        size = len(self._correlations)
        misfit = np.triu(np.clip(self.estimate.covariance - self._correlations, -penalties.edge, penalties.edge), 1)
        (least,), direction = scipy.linalg.eigh(misfit, lower=False, subset_by_index=(0, 0), check_finite=False)
        if -least > 1.001 * penalties.latent:
            # L should grow in this direction, which the search for eigenvalues may have missed.
            whitened = scipy.linalg.solve_triangular(np.linalg.cholesky(self.estimate.sparse), direction, lower=True)
            self._eigenvectors = np.hstack([self._eigenvectors[:, : size - 1], whitened])
        scale = penalties.latent / max(-least, penalties.latent)
        cholesky, has_failed = lapack.dpotrf((self._correlations + misfit * scale).T, lower=True)
        return -np.inf if has_failed else 2 * float(np.log(np.diag(cholesky)).sum()) + size
