"""The sparse minus low-rank precision matrix.

`-logdet(S - L) + tr(C (S - L)) + penalty * |S off its diagonal|_1 + latent_penalty * tr(L)`, over L positive
semidefinite.

For a given `S = R R'`, the best L is known from the eigenvalues d > 1 of `R' (C - latent_penalty) R`. What is left
is smooth in S, and proximal gradient steps on it cost one Cholesky factor and its inverse, not two eigendecompositions.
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
from hdscale.execution.executor import Runtime
from hdscale.execution.journal import Resumable, RowStates, move
from hdscale.graph.kernels.precision import proximal_step, secant
from hdscale.linalg.bases import RandomVectors
from hdscale.linalg.krylov import refine

_SPARE, _EIGEN_PASSES, _MEMORY = 6, 30, 10


class Point(NamedTuple):
    """`L = loadings @ loadings.T`. `covariance` is the inverse of `S - L`, and `variance` the diagonal of S's."""

    sparse: np.ndarray
    loadings: np.ndarray
    covariance: np.ndarray
    variance: np.ndarray
    objective: float


@dataclass
class _Whitened:
    """`R' (C - shift) R` as `refine` wants it."""

    correlations: np.ndarray
    root: np.ndarray
    shift: float
    dtype: Any = np.float64

    def gram(self, right: np.ndarray) -> np.ndarray:
        inner = blas.dtrmm(1.0, self.root, right, lower=True)
        outer = blas.dsymm(1.0, self.correlations.T, inner, -self.shift, inner)
        return blas.dtrmm(1.0, self.root, outer, lower=True, trans_a=True)


class LatentSolver(Resumable):
    """Keeps its `point` between calls, so that other penalties start warm. `history` holds each step's objective."""

    def __init__(
        self, correlations: np.ndarray, random: RandomVectors, runtime: Runtime, checkpoint: Checkpoint
    ) -> None:
        super().__init__(checkpoint, runtime)
        size = len(correlations)
        self._c, self._random, self._vectors = correlations, random, random.fill(None, min(1 + _SPARE, size))
        self.point = Point(np.eye(size), np.zeros((size, 0)), np.zeros((0, 0)), np.ones(size), np.inf)
        self._step, self._accuracy, self.factors = 0.0, 0.0, 0
        self.history: list[float] = []

    def glance(self) -> dict[str, Any]:
        return {"factors": self.point.loadings.shape[1]}

    def snapshot(self) -> tuple[Any, Callable[[], RowStates]]:
        return (self.point, self._vectors, self._step, self._accuracy, self._random.state), tuple

    def restore(self, saved: Any, rows: Callable[[slice], Any] | None) -> None:
        self.point, self._vectors, self._step, self._accuracy, self._random.state = saved

    def solve(self, penalty: float, latent_penalty: float, tol: float, max_iter: int) -> tuple[float, np.ndarray]:
        """The duality gap for each node at the point reached, and that point's `variance`."""
        recent, due = [self._begin(penalty, latent_penalty)], 10 * tol
        for done in range(1, max_iter + 1):
            objective, violation = self._advance(penalty, latent_penalty, max(recent), bool(done % 2))
            recent = [*recent[1 - _MEMORY :], objective]
            self.history.append(objective)
            progress.report("steps", len(self.history), detail=f"{self.factors} factors, violation {violation:.1e}")
            if violation <= due or done == max_iter:
                gap, variance = self._judge(penalty, latent_penalty)
                if gap <= tol:
                    break
                due = violation * max(0.1, 0.5 * tol / gap)
        return gap, variance

    @move
    def _begin(self, penalty: float, latent_penalty: float) -> float:
        self._step, self._accuracy = 0.5, 1e-3
        point = self._evaluate(self.point.sparse, penalty, latent_penalty, self._accuracy)
        assert point is not None
        self.point = point
        return point.objective

    @move
    def _advance(self, penalty: float, latent_penalty: float, worst: float, long: bool) -> tuple[float, float]:
        """One step of Barzilai and Borwein's length, which need only beat the `worst` of the last few objectives."""
        point, step = self.point, self._step
        for _ in range(40):
            trial = np.empty_like(self._c)
            stride, violation = proximal_step(
                point.sparse, self._c, point.covariance, point.variance, step, penalty, trial
            )
            self._accuracy = float(np.clip(0.1 * violation, 1e-10, self._accuracy))
            moved = self._evaluate(trial, penalty, latent_penalty, self._accuracy)
            if moved and moved.objective <= worst - 1e-4 * stride / step + 1e-13 * len(trial):
                break
            step /= 3
        self.point = moved = moved or point
        curvature, change = secant(point.sparse, moved.sparse, point.covariance, moved.covariance, moved.variance)
        self._step = 1.0
        if curvature > 0:
            self._step = float(np.clip(stride / curvature if long else curvature / change, 1e-8, 1e4))
        return moved.objective, violation

    @move
    def _judge(self, penalty: float, latent_penalty: float) -> tuple[float, np.ndarray]:
        gap = max(self.point.objective - self._dual(self.point, penalty, latent_penalty), 0) / len(self._c)
        return gap, self.point.variance

    def _evaluate(self, sparse: np.ndarray, penalty: float, latent_penalty: float, accuracy: float) -> Point | None:
        """None if `sparse` is not positive definite."""
        root, failed = lapack.dpotrf(sparse.T, lower=True)
        if failed:
            return None
        values, vectors = self._eigenpairs(_Whitened(self._c, root, latent_penalty), accuracy)
        objective = np.vdot(self._c, sparse) - 2 * np.log(np.diag(root)).sum() + (np.log(values) - values + 1).sum()
        objective += penalty * (blas.dasum(sparse.ravel()) - np.trace(sparse))
        loadings = root @ vectors * np.sqrt(1 - 1 / values)
        effects = scipy.linalg.solve_triangular(root, vectors, trans="T", lower=True, check_finite=False) * np.sqrt(
            values - 1
        )
        inverse = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        variance = np.diag(inverse).copy()
        if len(values):
            inverse = blas.dsyrk(1.0, effects, beta=1.0, c=inverse, lower=True, overwrite_c=True)
        # Fortran's lower triangle is the upper one in C order, which is all that the kernels read.
        return Point(sparse, loadings, inverse.T, variance, float(objective))

    def _eigenpairs(self, operator: Any, accuracy: float) -> tuple[np.ndarray, np.ndarray]:
        """Those above 1, from a start that is the last call's answer with a few to spare."""
        while True:
            for ritz in islice(refine(operator, self._vectors, goal=accuracy), _EIGEN_PASSES):
                wanted = ritz.values + ritz.errors > 1
                # A poor estimate of the next one would hide an eigenvalue above 1.
                clear = (ritz.errors[~wanted] <= 0.1 * (1 - ritz.values[~wanted]) + accuracy)[:1].all()
                if clear and (ritz.errors[wanted] <= accuracy * np.maximum(ritz.values[wanted], 1)).all():
                    break
            count, size = int((ritz.values > 1).sum()), len(self._c)
            full = count == len(ritz.values) < size
            width = min(2 * count if full else count + _SPARE, size)
            self._vectors = self._random.fill(ritz.vectors[:, :width], width)
            if not full:
                return ritz.values[:count], ritz.vectors[:, :count]

    def _dual(self, point: Point, penalty: float, latent_penalty: float) -> float:
        """`logdet(C + D) + p`, at the misfit D clipped to the penalty and scaled until `D + latent_penalty` is
        semidefinite.
        """
        misfit = np.triu(np.clip(point.covariance - self._c, -penalty, penalty), 1)
        (least,), direction = scipy.linalg.eigh(misfit, lower=False, subset_by_index=(0, 0), check_finite=False)
        if -least > 1.001 * latent_penalty:
            # L should grow this way, which the search for eigenvalues may have missed.
            whitened = scipy.linalg.solve_triangular(np.linalg.cholesky(point.sparse), direction, lower=True)
            self._vectors = np.hstack([self._vectors[:, : len(misfit) - 1], whitened])
        root, failed = lapack.dpotrf((self._c + misfit * (latent_penalty / max(-least, latent_penalty))).T, lower=True)
        return -np.inf if failed else 2 * float(np.log(np.diag(root)).sum()) + len(root)
