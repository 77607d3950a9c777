"""Missing predictors, imputed so that they create no edges.

If a neighbour's gaps are filled with its mean, that neighbour's own neighbours stand in for it and enter the
regression. So the fit with means only nominates candidates. The node is then fitted again on those, with each gap
predicted from the other candidates in its row, which is regression calibration. The imputed column then holds what the
stand-ins knew, and they drop out.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hdscale.graph.kernels.imputation import impute
from hdscale.graph.path import PathSolutions, collect_solutions
from hdscale.graph.regression_batch import INTERCEPT, RegressionBatch
from hdscale.graph.weighted_data import WeightedData
from hdscale.jit.vectors import aligned_zeros, round_up_to_lanes
from hdscale.linalg.segments import concatenate_ranges, segment_offsets

_MOST_EM_STEPS = 12
_EM_TOLERANCE = 2e-3
# It keeps collinear candidates from giving wild predictions.
_COVARIANCE_RIDGE = 1e-3


class ImputedData(WeightedData):
    """A view with a column for each term of `candidates`: a node's response, and then its own imputed predictors.

    Its columns keep the statistics that they have in `data`. It has only those that `RegressionBatch` and `ExtendedBic`
    need, since no working sets are chosen on it.
    """

    def __init__(self, data: WeightedData, candidates: RegressionBatch) -> None:
        self._with_gaps = data
        self._candidates = candidates
        self.max_bytes = data.max_bytes // 2
        self.n_predictors = data.n_predictors
        columns = np.where(candidates.column == INTERCEPT, candidates.node[candidates.regression], candidates.column)
        self.table_column = columns
        self.center = data.center[columns]
        self.inverse_scale = data.inverse_scale[columns]
        self.is_binary = data.is_binary[columns]
        self.loss = data.loss[columns]
        self.total_weight = data.total_weight[columns]
        self.effective_n = data.effective_n[columns]

        self._precision_start = segment_offsets((candidates.sizes + 1) ** 2)
        self._precisions = np.zeros(self._precision_start[-1])
        self._fit_precisions()
        has_room = 4 * len(columns) * data.standardised.shape[0] < self.max_bytes
        self._held_tiles = list(self._impute_tiles()) if has_room else []

    def with_rows_of(self, other: WeightedData) -> WeightedData:
        view = copy.copy(self)
        view._with_gaps = self._with_gaps.with_rows_of(other)
        view._held_tiles = []
        return view

    def tiles(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return iter(self._held_tiles) if self._held_tiles else self._impute_tiles()

    def _impute_tiles(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        width = len(self.table_column)
        step = round_up_to_lanes(max(1, self.max_bytes // (16 * width)))
        for tile, weights in self._with_gaps.tiles():
            for first in range(0, tile.shape[1], step):
                out = aligned_zeros((width, min(step, tile.shape[1] - first)), np.float32)
                self._impute(tile, weights, first, out.shape[1], moments=np.zeros(0), out=out)
                yield out, weights[first:]

    def _fit_precisions(self) -> None:
        """Fit each node's precision matrix by EM, over the rows in which the node is observed."""
        widths = self._candidates.sizes + 1
        total_weight = self._with_gaps.total_weight[self._candidates.node]
        # The matrices of one width are inverted together. `cells` holds their positions in the flat array.
        stacks = []
        for width in np.unique(widths):
            members = np.flatnonzero(widths == width)
            cells = concatenate_ranges(self._precision_start[members], np.full(len(members), width**2)).reshape(
                -1, width, width
            )
            stacks.append((cells, np.eye(width)))
            self._precisions[cells] = np.eye(width)
        covariances = np.zeros_like(self._precisions)
        for _ in range(_MOST_EM_STEPS):
            moments = np.zeros_like(covariances)
            for tile, weights in self._with_gaps.tiles():
                self._impute(tile, weights, 0, tile.shape[1], moments=moments, out=np.zeros((0, 0), np.float32))
            moments /= np.repeat(total_weight, widths**2)
            # Each node stops by itself, so that its answer does not depend on which others share its block.
            is_moving = np.maximum.reduceat(np.abs(moments - covariances), self._precision_start[:-1]) > _EM_TOLERANCE
            if not is_moving.any():
                break
            covariances = np.where(np.repeat(is_moving, widths**2), moments, covariances)
            for cells, identity in stacks:
                lower = np.tril(covariances[cells])
                symmetric = lower + np.tril(lower, -1).swapaxes(1, 2)
                self._precisions[cells] = np.linalg.inv(symmetric + _COVARIANCE_RIDGE * identity)

    def _impute(
        self, tile: np.ndarray, weights: np.ndarray, first: int, size: int, *, moments: np.ndarray, out: np.ndarray
    ) -> None:
        scratch = self._candidates.allocate_scratch()
        impute(
            tile=tile,
            weights=weights,
            model=self._with_gaps.model,
            node=self._candidates.node,
            start=self._candidates.start,
            precision_start=self._precision_start,
            column=self._candidates.column,
            precisions=self._precisions,
            predictors=scratch.predictors,
            work=scratch.work,
            moments=moments,
            offset=first,
            size=size,
            out=out,
        )


def solve_with_imputation(
    first_fit: PathSolutions, data: WeightedData, grid: np.ndarray, length: np.ndarray, tol: float, max_iter: int
) -> tuple[PathSolutions, WeightedData]:
    """Solve node b of a block again at `grid[b, :length[b]]`, on the neighbours that it has anywhere in `first_fit`.

    It returns the solutions, and the imputed view whose columns they refer to.
    """
    candidates = _merge_neighbors(first_fit.batch, width=len(data.table_column))
    imputed = ImputedData(data, candidates)
    own_column = np.where(candidates.column == INTERCEPT, INTERCEPT, np.arange(len(candidates.column)))
    batch = replace(candidates, node=candidates.start[:-1], column=own_column)
    penalties = grid[:, : length.max()]
    solution = batch.solve(imputed, penalties, length, tol, max_iter)
    solutions = collect_solutions(
        batch, solution, penalties, count=length, position=np.arange(len(grid)), first_step=np.zeros_like(length)
    )
    return solutions, imputed


def _merge_neighbors(batch: RegressionBatch, width: int) -> RegressionBatch:
    """Make one regression for each node, on all the terms of its regressions. Only the intercept keeps its value."""
    # A number for each pair of a node and a column, which sorts by node and puts the intercept first.
    pairs = batch.node[batch.regression] * (width + 1) + batch.column + 1
    pairs, terms = np.unique(pairs, return_index=True)
    node, sizes = np.unique(pairs // (width + 1), return_counts=True)
    column = batch.column[terms]
    coef = np.where(column == INTERCEPT, batch.coef[terms], 0.0)
    return RegressionBatch(node, segment_offsets(sizes), column, coef, batch.penalty_factor[terms])
