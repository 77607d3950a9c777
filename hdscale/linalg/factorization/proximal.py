"""The textbook iteration: a gradient step, an SVD, and soft-thresholding of the singular values.

It runs on `N = Dr M Dc`, whose penalty is a plain nuclear norm. The loss's curvature in N is at most
`max(count_ij / (Dr_i Dc_j)^2)` over the observed pairs, which gives the safe step. Offsets take exact steps in between.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from hdscale.execution import progress
from hdscale.execution.journal import move
from hdscale.jit.vectors import in_lanes, padded
from hdscale.linalg.factorization import passes
from hdscale.linalg.factorization.factors import Factors, Measurement
from hdscale.linalg.factorization.passes import Model, RowState
from hdscale.linalg.factorization.ratings import RatingBlock
from hdscale.linalg.factorization.solver import Outcome, Solver
from hdscale.linalg.krylov import refine
from hdscale.linalg.operators import PlusLowRank, SparsePiece

_SVD_PASSES = 8


class ProximalSolver(Solver):
    """Its stationarity residual is the root of the last iteration's decrease over the step, as a share of the
    objective.
    """

    def solve(self, penalty: float, tol: float, max_iter: int) -> Outcome:
        factors = self.factors
        factors.penalty = penalty
        weights = factors.ratings.column_weights
        step = min(factors.ratings.blocks.sum(_least_weight, None, factors.model(), weights))
        measured, due = self.make(Factors.measure), 1
        for iteration in range(1, max_iter + 1):
            before, measured = measured, self._iterate(step, weights, tol)
            decrease = max(before.objective - measured.objective, 0)
            stationarity = float(np.sqrt(decrease / (min(step, 1) * measured.objective))) if decrease else 0.0
            self.history.append((measured.objective, stationarity, self.rank))
            progress.report("proximal steps", iteration, detail=f"rank {self.rank}, residual {stationarity:.1e}")
            if (stationarity <= tol and iteration >= due) or iteration == max_iter:
                outcome = self.judge(measured, stationarity, tol)
                if outcome.converged:
                    break
                due = iteration + 1 + iteration // 10
        return outcome

    @move
    def _iterate(self, step: float, weights: np.ndarray, tol: float) -> Measurement:
        factors = self.factors
        self._directions = self._threshold(step, self._directions, weights, tol)
        if factors.offset_penalty < np.inf:
            pull = factors.update(_step_offsets, factors.model()) - factors.offset_penalty * factors.offset
            factors.offset = factors.offset + pull / (factors.ratings.column_counts + factors.offset_penalty)
        factors.refine_precision(tol)
        return factors.measure()

    def _threshold(self, step: float, vectors: np.ndarray, weights: np.ndarray, tol: float) -> np.ndarray:
        """Replace the iterate by the thresholded SVD of its gradient step; returns a start for the next SVD."""
        factors = self.factors
        right = (factors.v * weights[:, None]).astype(factors.dtype)
        operator = replace(factors.residual_operator(), view=_stepped, arguments=(factors.model(), right, step))
        width = min(padded(factors.rank + 8), padded(self.max_rank + 1))
        level = step * factors.penalty
        for ritz in islice(refine(operator, self.random.fill(vectors, width)[:, :width]), _SVD_PASSES):
            kept = np.flatnonzero(ritz.singular_values > level)[: self.max_rank]
            if (ritz.errors[kept] <= tol * level * ritz.singular_values[kept]).all():
                break
        values = ritz.singular_values[kept]
        v = ritz.vectors[:, kept] / np.sqrt(weights[:, None])
        model, through = factors.model(), in_lanes(v * (np.sqrt(values - level) / values), factors.dtype)
        factors.replace_columns(v * np.sqrt(values - level))
        factors.update(_project, model, right, step, through)
        return ritz.vectors


def _least_weight(block: RatingBlock, _: None, model: Model, column_weights: np.ndarray) -> list[float]:
    train = block.train
    pairs, counts = np.unique(train.rows * np.int64(len(column_weights)) + train.indices, return_counts=True)
    rows, columns = np.divmod(pairs, len(column_weights))
    products = model.scaling.row_weights(train)[rows] * column_weights[columns] / counts
    return [float(products.min(initial=np.inf))]


def _stepped(
    block: RatingBlock, state: RowState, dtype: Any, model: Model, right: np.ndarray, step: float
) -> Iterator[PlusLowRank]:
    root = np.sqrt(model.scaling.row_weights(block.train)).astype(dtype)
    gradient = SparsePiece(block.train._replace(data=state.residual), dtype.type(step) / root)
    yield PlusLowRank(gradient, state.u[:, : right.shape[1]] * root[:, None], right)


def _project(
    block: RatingBlock, state: RowState, model: Model, right: np.ndarray, step: float, through: np.ndarray
) -> tuple[RowState, None]:
    root = np.sqrt(model.scaling.row_weights(block.train)).astype(through.dtype)
    u = next(_stepped(block, state, through.dtype, model, right, step)).dot(through) / root[:, None]
    return RowState(u, state.offset, np.zeros_like(u), state.offset_motion), None


def _step_offsets(block: RatingBlock, state: RowState, model: Model) -> tuple[RowState, np.ndarray]:
    """Solve for the row offsets, and return the column sums of the residuals that are left."""
    state, train, rows = passes.current(block, state, model), block.train, block.train.rows
    residual = passes.residuals(train, state, model)
    pull = np.bincount(rows, residual, len(state.u)) - model.offset_penalty * state.offset
    change = pull / (np.diff(train.indptr) + model.offset_penalty)
    return state._replace(offset=state.offset + change), np.bincount(
        train.indices, residual - change[rows], len(model.v)
    )
