"""Lasso paths for a block of nodes, by working sets.

In each round, every unfinished node is solved at its next few penalties on a small working set of columns. One matrix
product then gives all the nodes' gradients over all the columns. That either proves those solutions optimal, or names
the columns to add to the working sets.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdscale.graph.kernels.losses import null_intercepts
from hdscale.graph.kernels.newton import BatchSolution
from hdscale.graph.kernels.regression import compute_residuals, read_all_predictors
from hdscale.graph.kernels.screening import bound_violations, choose_working_sets
from hdscale.graph.regression_batch import INTERCEPT, RegressionBatch
from hdscale.graph.weighted_data import WeightedData
from hdscale.jit.vectors import aligned_zeros
from hdscale.linalg.kernels.gram import RUN_LENGTH
from hdscale.linalg.segments import concatenate_ranges, cut_range, segment_offsets

# An automatic path starts where the first neighbour enters. It falls by this ratio at each step, to a thousandth.
_STEP_RATIO = 0.9
AUTOMATIC_STEPS = 66
# A column may join the working set when its gradient is above this share of the penalty.
_CANDIDATE_SHARE = 0.75
_SHORT_STRIDE = 3
_COLUMNS_AT_ONCE = 512


@dataclass(frozen=True)
class PathSolutions:
    """Solutions from the paths of a block's nodes. Each is a regression of `batch`, and an entry of the other arrays.

    `position` is the node's position in its block, and `step` is the penalty's position in that node's path.
    """

    batch: RegressionBatch
    position: np.ndarray
    step: np.ndarray
    penalty: np.ndarray
    loss: np.ndarray
    kkt: np.ndarray

    def select(self, is_wanted: np.ndarray) -> PathSolutions:
        """Keep the solutions that a mask marks."""
        wanted = np.flatnonzero(is_wanted)
        return PathSolutions(self.batch.take(wanted), *(values[wanted] for values in self._arrays()))

    @staticmethod
    def concatenate(rounds: Sequence[PathSolutions]) -> PathSolutions:
        batch = RegressionBatch.concatenate([solutions.batch for solutions in rounds])
        arrays = zip(*(solutions._arrays() for solutions in rounds), strict=True)
        return PathSolutions(batch, *map(np.concatenate, arrays))

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.position, self.step, self.penalty, self.loss, self.kkt


def collect_solutions(
    batch: RegressionBatch,
    solution: BatchSolution,
    penalties: np.ndarray,
    *,
    count: np.ndarray,
    position: np.ndarray,
    first_step: np.ndarray,
) -> PathSolutions:
    """Take the first `count[b]` solutions of regression b, whose `penalties` begin at step `first_step[b]`."""
    b = np.repeat(np.arange(len(count)), count)
    k = concatenate_ranges(np.zeros_like(count), count)
    repeated = batch.take(b)
    return PathSolutions(
        batch=replace(repeated, coef=solution.coef[k[repeated.regression], batch.terms_of(b)]).drop_zeros(),
        position=position[b],
        step=first_step[b] + k,
        penalty=penalties[b, k],
        loss=solution.loss[b, k],
        kkt=solution.kkt[b, k],
    )


class _Strides:
    """How many penalties each node tries in a round. A stride grows when it is all proved, and shrinks otherwise.

    `limit` holds along the whole path. Where unrelated columns enter, many do so at once, so the `dense_limit` holds
    there too, which starts short.
    """

    def __init__(self, nodes: int, steps: int) -> None:
        self._steps = steps
        self.limit = np.full(nodes, steps)
        self.dense_limit = np.full(nodes, _SHORT_STRIDE)

    def update(self, position: np.ndarray, tried: np.ndarray, proved: np.ndarray) -> None:
        limit = self.limit[position]
        dense_limit = self.dense_limit[position]
        is_all_proved = proved == tried
        limit = np.where(is_all_proved, np.maximum(limit, 2 * tried), np.maximum(2 * proved, 1))
        dense_limit = np.where(tried == dense_limit, 2 * dense_limit, dense_limit)
        self.limit[position] = np.minimum(limit, self._steps)
        self.dense_limit[position] = np.where(is_all_proved, dense_limit, _SHORT_STRIDE)


class PathSolver:
    """Solves the paths of `nodes`, once.

    `penalty_factor[b, t]` multiplies the penalty on column t for `nodes[b]`: 0 requires the column and infinity forbids
    it. `largest_penalty[b]` is the penalty at which that node's first neighbour enters.
    """

    def __init__(
        self, data: WeightedData, nodes: np.ndarray, penalty_factor: np.ndarray, tol: float, max_iter: int
    ) -> None:
        self._data = data
        self._penalty_factor = penalty_factor
        self._tol = tol
        self._max_iter = max_iter
        # The positions of the unfinished nodes. `batch` holds their working sets, in the same order.
        self._unfinished = np.arange(len(nodes))
        self.batch = self._fit_null_models(nodes)
        # A node's anchor is the last point at which its gradient over all the columns is known.
        self._anchor_coef = self.batch.coef
        self._anchor_negative_gradient, _ = self._compute_negative_gradients(
            self.batch.coef[None], np.zeros(len(nodes), np.int64)
        )
        self._gradient_bounds = np.abs(self._anchor_negative_gradient)
        entering = np.zeros_like(self._gradient_bounds)
        np.divide(self._gradient_bounds, penalty_factor, out=entering, where=penalty_factor > 0)
        self.largest_penalty = np.maximum(entering.max(axis=1), 1e-6).astype(float)

    def automatic_grid(self) -> np.ndarray:
        """The penalties among which a node's own is chosen, as a row for each node."""
        return self.largest_penalty[:, None] * _STEP_RATIO ** np.arange(AUTOMATIC_STEPS)

    def solve(
        self, grid: np.ndarray, path_length: np.ndarray, can_stop: Callable[[PathSolutions], np.ndarray] | None = None
    ) -> PathSolutions:
        """Solve node b at the penalties `grid[b, :path_length[b]]`.

        `can_stop` is given each round's solutions, and says for every node of the block whether its path can end early.
        """
        next_step = np.zeros(len(grid), np.int64)
        failures = np.zeros(len(grid), np.int64)
        strides = _Strides(*grid.shape)
        rounds = []
        while len(self._unfinished):
            position = self._unfinished
            first_step = next_step[position]
            penalties, tried = self._plan_round(grid, first_step, path_length[position], strides)
            self._rebuild_working_sets(penalties[np.arange(len(position)), tried - 1], failures[position])
            solution = self.batch.solve(self._data, penalties, tried, self._tol, self._max_iter)
            violation = self._check_other_columns(solution, penalties, tried)

            # A node's solutions count up to the first that is not proved optimal.
            proved = np.minimum(np.cumprod(violation <= self._tol, axis=1).sum(axis=1), tried)
            failures[position] = np.where(proved > 0, 0, failures[position] + (tried == 1))
            # A node that keeps failing at one penalty moves on, and its KKT residual shows that it did not converge.
            proved[failures[position] >= self._max_iter] = 1
            solution = solution._replace(kkt=np.maximum(solution.kkt, violation))
            rounds.append(
                collect_solutions(
                    self.batch, solution, penalties, count=proved, position=position, first_step=first_step
                )
            )

            next_step[position] += proved
            strides.update(position, tried, proved)
            goes_on = next_step[position] < path_length[position]
            if can_stop is not None:
                goes_on &= ~can_stop(rounds[-1])[position]
            self._start_next_round(solution, np.minimum(proved, tried - 1), np.flatnonzero(goes_on))
        return PathSolutions.concatenate(rounds)

    def _fit_null_models(self, nodes: np.ndarray) -> RegressionBatch:
        """Fit each node on just its intercept and its required neighbours."""
        position, required = np.divmod(np.flatnonzero(self._penalty_factor == 0), self._penalty_factor.shape[1])
        start = segment_offsets(1 + np.bincount(position, minlength=len(nodes)))
        column = np.insert(required, np.searchsorted(position, np.arange(len(nodes))), INTERCEPT)
        coef = np.zeros(len(column))
        coef[start[:-1]] = null_intercepts(self._data.loss[nodes], self._data.center[nodes])
        batch = RegressionBatch(nodes, start, column, coef, penalty_factor=np.zeros(len(column)))
        if not len(required):
            return batch
        any_penalty = np.ones((len(nodes), 1))
        one_step = np.ones(len(nodes), np.int64)
        return replace(batch, coef=batch.solve(self._data, any_penalty, one_step, self._tol, self._max_iter).coef[0])

    def _plan_round(
        self, grid: np.ndarray, first_step: np.ndarray, path_length: np.ndarray, strides: _Strides
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the next penalties of each unfinished node, and how many of them it is to try."""
        position = self._unfinished
        stride = strides.limit[position]
        steps = np.minimum(first_step[:, None] + np.arange(stride.max()), path_length[:, None] - 1)
        penalties = grid[position[:, None], steps]
        n_sparse_steps = (penalties > self._estimate_dense_penalty()[:, None]).sum(axis=1)
        tried = np.minimum(stride, path_length - first_step)
        tried = np.minimum(tried, np.maximum(n_sparse_steps, strides.dense_limit[position]))
        return np.ascontiguousarray(penalties[:, : tried.max()]), tried

    def _estimate_dense_penalty(self) -> np.ndarray:
        """Estimate the penalty at which a handful of unrelated columns have entered, and the path turns dense."""
        width = self._anchor_negative_gradient.shape[1]
        sample = self._anchor_negative_gradient[self._unfinished, :: 1 + width // 256]
        # A Gaussian's standard deviation is 1.25 times its mean absolute value.
        deviation = 1.25 * np.abs(sample).mean(axis=1)
        deviation = np.minimum(deviation, self._data.effective_n[self.batch.node] ** -0.5)
        return deviation * np.sqrt(2 * np.log(max(width / 20, 1.5)))

    def _rebuild_working_sets(self, least_penalty: np.ndarray, failures: np.ndarray) -> None:
        old = self.batch
        is_kept = (old.coef != 0) | (self._anchor_coef != 0) | (old.penalty_factor == 0)
        # After a few failures nothing is dropped, so that the working sets cannot cycle.
        is_kept |= (failures > 3)[old.regression]
        n_kept = old.sum_terms(is_kept).astype(np.int64)
        most_added = np.maximum(15, n_kept)
        column = np.empty((n_kept + most_added).sum(), np.int64)
        old_term = np.empty_like(column)
        sizes = np.empty_like(n_kept)
        terms = choose_working_sets(
            gradient_bounds=self._gradient_bounds,
            penalty_factor=self._penalty_factor,
            position=self._unfinished,
            start=old.start,
            column=old.column,
            is_kept=is_kept,
            least_score=_CANDIDATE_SHARE * least_penalty,
            most_added=most_added,
            new_column=column,
            old_term=old_term,
            new_sizes=sizes,
        )
        column = column[:terms]
        old_term = old_term[:terms]
        penalty_factor = self._penalty_factor[np.repeat(self._unfinished, sizes), column]
        penalty_factor = np.where(column == INTERCEPT, 0.0, penalty_factor).astype(float)
        # A new term has -1 for its `old_term`, which picks the zero at the end.
        self.batch = RegressionBatch(
            old.node, segment_offsets(sizes), column, np.append(old.coef, 0)[old_term], penalty_factor
        )
        self._anchor_coef = np.append(self._anchor_coef, 0)[old_term]

    def _check_other_columns(self, solution: BatchSolution, penalties: np.ndarray, tried: np.ndarray) -> np.ndarray:
        """Bound each solution's KKT violation outside its working set, and make each node's last one its anchor.

        The bound is infinite for the solutions after the first that fails.
        """
        batch = self.batch
        path_coef = np.vstack([self._anchor_coef, solution.coef])
        # The kernel turns these gradients into bounds, in place.
        self._gradient_bounds, inner_products = self._compute_negative_gradients(path_coef, last=tried)
        violation = np.full(penalties.shape, np.inf)
        bound_violations(
            anchor_gradient=self._anchor_negative_gradient,
            last_gradient=self._gradient_bounds,
            penalty_factor=self._penalty_factor,
            column_norm=self._data.norm,
            position=self._unfinished,
            start=batch.start,
            column=batch.column,
            total_weight=self._data.total_weight[batch.node],
            inner_products=inner_products,
            penalties=penalties,
            n_tried=tried,
            tol=self._tol,
            violation=violation,
        )
        self._anchor_coef = path_coef[tried[batch.regression], np.arange(len(batch.coef))]
        return violation

    def _start_next_round(self, solution: BatchSolution, warm_start: np.ndarray, remaining: np.ndarray) -> None:
        """Keep the `remaining` regressions, each at the solution that `warm_start` numbers."""
        batch = self.batch
        coef = solution.coef[warm_start[batch.regression], np.arange(len(batch.coef))]
        self.batch = replace(batch, coef=coef).take(remaining)
        self._anchor_coef = self._anchor_coef[batch.terms_of(remaining)]
        self._gradient_bounds = self._gradient_bounds[remaining]
        self._unfinished = self._unfinished[remaining]

    def _compute_negative_gradients(self, path_coef: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return minus the gradient over all columns at `path_coef[last]`, and `compute_residuals`' inner products."""
        batch = self.batch
        data = self._data
        width = data.standardised.shape[1]
        negative_gradient = np.zeros((len(batch), width), np.float32)
        inner_products = np.zeros((len(batch), len(path_coef), 2))
        scratch = batch.allocate_scratch()
        saved = aligned_zeros((2, RUN_LENGTH), np.float32)
        for tile, weights in data.tiles():
            residuals = np.empty((len(batch), tile.shape[1]), np.float32)
            compute_residuals(
                tile=tile,
                weights=weights,
                model=data.model,
                node=batch.node,
                start=batch.start,
                column=batch.column,
                path_coef=path_coef,
                last=last,
                predictors=scratch.predictors,
                work=scratch.work,
                saved=saved,
                residuals=residuals,
                inner_products=inner_products,
            )
            predictors = np.empty((min(width, _COLUMNS_AT_ONCE), tile.shape[1]), np.float32)
            for columns in cut_range(width, _COLUMNS_AT_ONCE):
                read_all_predictors(tile[columns], data.center[columns], data.inverse_scale[columns], predictors)
                negative_gradient[:, columns] += residuals @ predictors[: columns.stop - columns.start].T
        negative_gradient /= data.total_weight[batch.node, None].astype(np.float32)
        return negative_gradient, inner_products
