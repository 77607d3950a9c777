"""The textbook proximal gradient method: a gradient step, an SVD, and soft-thresholding of the singular values.

It runs on `N = Dr M Dc`, whose penalty is a plain nuclear norm. The loss's curvature in N is at most
`max(count_ij / (Dr_i Dc_j)^2)` over the observed pairs, which gives the safe step. Offsets take exact steps in between.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from hdscale.execution import progress
from hdscale.execution.journal import journaled
from hdscale.jit.vectors import copy_padded, round_up_to_lanes
from hdscale.linalg.factorization import passes
from hdscale.linalg.factorization.iterate import Iterate, PrimalAndDual
from hdscale.linalg.factorization.passes import PassInputs, RowState
from hdscale.linalg.factorization.ratings import RatingBlock, Scaling
from hdscale.linalg.factorization.solver import FactorSolver, Outcome
from hdscale.linalg.krylov import search_eigenpairs
from hdscale.linalg.operators import SparseTile, TilePlusLowRank

_MOST_SVD_PASSES = 8


class ProximalSolver(FactorSolver):
    """Its stationarity residual is the square root of the last relative decrease of the objective, over the step."""

    def solve(self, penalty: float, tol: float, max_iter: int) -> Outcome:
        ratings = self.iterate.ratings
        self.iterate.penalty = penalty
        weights = ratings.column_weights
        step = min(ratings.blocks.sum(_find_safe_step, None, ratings.scaling, weights))
        objectives = self.apply(Iterate.evaluate)
        next_check = 1
        for iteration in range(1, max_iter + 1):
            previous = objectives
            objectives = self._take_step(step, weights, tol)
            decrease = max(previous.objective - objectives.objective, 0)
            stationarity = float(np.sqrt(decrease / (min(step, 1) * objectives.objective))) if decrease else 0.0
            self.history.append((objectives.objective, stationarity, self.rank))
            progress.report_progress(
                "proximal steps", iteration, detail=f"rank {self.rank}, residual {stationarity:.1e}"
            )
            if (stationarity <= tol and iteration >= next_check) or iteration == max_iter:
                outcome = self.check_optimality(objectives, stationarity, tol)
                if outcome.converged:
                    break
                next_check = iteration + 1 + iteration // 10
        return outcome

    @journaled
    def _take_step(self, step: float, weights: np.ndarray, tol: float) -> PrimalAndDual:
        iterate = self.iterate
        self._new_directions = self._threshold_svd(step, self._new_directions, weights, tol)
        if iterate.has_offsets:
            residual_sums = iterate.update_rows(_solve_row_offsets, iterate.pass_inputs())
            gradient = residual_sums - iterate.offset_penalty * iterate.column_offset
            curvature = iterate.ratings.column_counts + iterate.offset_penalty
            iterate.column_offset = iterate.column_offset + gradient / curvature
        iterate.raise_precision_if_needed(tol)
        return iterate.evaluate()

    def _threshold_svd(self, step: float, start: np.ndarray, weights: np.ndarray, tol: float) -> np.ndarray:
        """Replace the iterate by the thresholded SVD of its gradient step, and return a start for the next SVD."""
        iterate = self.iterate
        scaling = iterate.ratings.scaling
        weighted_v = (iterate.v * weights[:, None]).astype(iterate.dtype)
        operator = replace(
            iterate.residual_operator(), make_tiles=_after_gradient_step, arguments=(scaling, weighted_v, step)
        )
        width = min(round_up_to_lanes(iterate.rank + 8), round_up_to_lanes(self.max_rank + 1))
        threshold = step * iterate.penalty
        for ritz in islice(
            search_eigenpairs(operator, self.random.extend_to_width(start, width)[:, :width]), _MOST_SVD_PASSES
        ):
            kept = np.flatnonzero(ritz.singular_values > threshold)[: self.max_rank]
            if (ritz.errors[kept] <= tol * threshold * ritz.singular_values[kept]).all():
                break
        values = ritz.singular_values[kept]
        v = ritz.vectors[:, kept] / np.sqrt(weights[:, None])
        # Each factor gets the square root of the thresholded singular value.
        projection = copy_padded(v * (np.sqrt(values - threshold) / values), iterate.dtype)
        iterate.replace_columns(v * np.sqrt(values - threshold))
        iterate.update_rows(_project_rows, scaling, weighted_v, step, projection)
        return ritz.vectors


def _find_safe_step(block: RatingBlock, _: None, scaling: Scaling, column_weights: np.ndarray) -> list[float]:
    """The block's own safe step, in a list, since lists are joined when the blocks' results are added."""
    train = block.train
    pairs, counts = np.unique(train.rows * np.int64(len(column_weights)) + train.indices, return_counts=True)
    rows, columns = np.divmod(pairs, len(column_weights))
    steps = scaling.row_weights(train)[rows] * column_weights[columns] / counts
    return [float(steps.min(initial=np.inf))]


def _after_gradient_step(
    block: RatingBlock, state: RowState, dtype: np.dtype, scaling: Scaling, weighted_v: np.ndarray, step: float
) -> Iterator[TilePlusLowRank]:
    """The block's rows of N after a gradient step: the sparse residuals, plus the low-rank iterate."""
    row_scale = np.sqrt(scaling.row_weights(block.train)).astype(dtype)
    gradient = SparseTile(block.train._replace(data=state.residual), dtype.type(step) / row_scale)
    yield TilePlusLowRank(gradient, state.u[:, : weighted_v.shape[1]] * row_scale[:, None], weighted_v)


def _project_rows(
    block: RatingBlock, state: RowState, scaling: Scaling, weighted_v: np.ndarray, step: float, projection: np.ndarray
) -> tuple[RowState, None]:
    row_scale = np.sqrt(scaling.row_weights(block.train)).astype(projection.dtype)
    stepped = next(_after_gradient_step(block, state, projection.dtype, scaling, weighted_v, step))
    u = stepped.dot(projection) / row_scale[:, None]
    return RowState(u, state.offset, np.zeros_like(u), state.offset_velocity), None


def _solve_row_offsets(block: RatingBlock, state: RowState, inputs: PassInputs) -> tuple[RowState, np.ndarray]:
    """Solve for the row offsets, and return the column sums of the residuals that are left."""
    state = passes.apply_pending_rotation(block, state, inputs)
    train = block.train
    rows = train.rows
    residual = passes.compute_residuals(train, state, inputs)
    gradient = np.bincount(rows, residual, len(state.u)) - inputs.offset_penalty * state.offset
    change = gradient / (np.diff(train.indptr) + inputs.offset_penalty)
    column_sums = np.bincount(train.indices, residual - change[rows], len(inputs.v))
    return state._replace(offset=state.offset + change), column_sums
