"""The work of one task: regress each node of a block on the other columns, at given penalties or at a chosen one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hdscale.graph.duplicates import DuplicateColumns
from hdscale.graph.ebic import ExtendedBic
from hdscale.graph.imputation import solve_with_imputation
from hdscale.graph.options import RegressionOptions
from hdscale.graph.path import AUTOMATIC_STEPS, PathSolutions, PathSolver
from hdscale.graph.penalty_factors import PenaltyFactors
from hdscale.graph.weighted_data import WeightedData

STATUS_NAMES = np.array(["ok", "not estimable", "path limit", "not converged"], object)
OK, NOT_ESTIMABLE, PATH_LIMIT, NOT_CONVERGED = range(4)
# It leaves an ordinary refit unchanged to four digits, and holds the coefficients of a separable one near 5.
_REFIT_RIDGE = 1e-5


class NodeFits(NamedTuple):
    """The regressions of some nodes. Each penalty that was given is a *step*; a chosen penalty is the only step."""

    # These have a row for each node and a column for each step. A binary node's residual variance is 1.
    intercept: np.ndarray
    penalty: np.ndarray
    kkt: np.ndarray
    residual_variance: np.ndarray
    # These have an entry for each node. `center` and `scale` are those of the standardised column, under the weights.
    status: np.ndarray
    n_observed: np.ndarray
    effective_n: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    # These have an entry for each coefficient that is not zero.
    step: np.ndarray
    node: np.ndarray
    neighbor: np.ndarray
    coef: np.ndarray

    @property
    def n_steps(self) -> int:
        """The number of penalties that each node was fitted at."""
        return self.penalty.shape[1]

    @property
    def has_converged(self) -> bool:
        """Whether every regression met the tolerance."""
        return not (self.status == NOT_CONVERGED).any()

    @staticmethod
    def concatenate(blocks: Sequence[NodeFits]) -> NodeFits:
        """Join the fits of consecutive blocks of nodes."""
        return NodeFits(*map(np.concatenate, zip(*blocks, strict=True)))


class BlockFitter:
    """Fits blocks of consecutive nodes. The options' penalty is numbers, or a method that chooses for each node."""

    def __init__(self, data: WeightedData, options: RegressionOptions, penalty_factors: PenaltyFactors) -> None:
        self._data = data
        self._options = options
        self._penalty_factors = penalty_factors
        self._duplicates = DuplicateColumns(data.standardised, penalty_factors)
        self._has_gaps = data.standardised.coding.n_missing > 0
        # Paths are solved to half the tolerance, so that a residual that is recomputed with other rounding meets it.
        self._path_tol = options.tol / 2

    def fit(self, block: np.ndarray, folds: np.ndarray | None) -> NodeFits:
        """Fit the nodes of the block. For cross-validation, `folds` gives each row's fold."""
        fits = self._allocate_fits(block)
        nodes = block[self._data.is_estimable[block]]
        if not len(nodes):
            return fits
        if isinstance(self._options.penalty, str):
            solutions, fitted_data, was_cut_short = self._choose_penalties(nodes, folds)
            fits.status[nodes[was_cut_short] - block[0]] = PATH_LIMIT
        else:
            grid = np.tile(self._options.penalty, (len(nodes), 1))
            solutions, fitted_data = self._solve_paths(self._data, nodes, grid, np.full(len(nodes), grid.shape[1]))
        if self._options.refit:
            solutions = self._refit(solutions, fitted_data)
        return self._record(fits, nodes[solutions.position] - block[0], solutions, fitted_data)

    def find_largest_penalty(self, block: np.ndarray) -> float:
        """The least penalty at which no node of the block has a neighbour."""
        nodes = block[self._data.is_estimable[block]]
        return float(self._start_paths(self._data, nodes).largest_penalty.max()) if len(nodes) else 0.0

    def _start_paths(self, data: WeightedData, nodes: np.ndarray) -> PathSolver:
        is_allowed = self._duplicates.choose_representatives(nodes) & data.is_estimable
        penalty_factor = np.where(is_allowed, np.float32(1), np.float32(np.inf))
        del is_allowed
        given = self._penalty_factors
        applies = np.isin(given.node, nodes) & data.is_estimable[given.neighbor]
        penalty_factor[np.searchsorted(nodes, given.node[applies]), given.neighbor[applies]] = given.factor[applies]
        penalty_factor[np.arange(len(nodes)), nodes] = np.inf
        return PathSolver(data, nodes, penalty_factor, self._path_tol, self._options.max_iter)

    def _solve_paths(
        self, data: WeightedData, nodes: np.ndarray, grid: np.ndarray, length: np.ndarray
    ) -> tuple[PathSolutions, WeightedData]:
        """Return the solutions, and the view whose columns they refer to, which is imputed if the data have gaps."""
        solutions = self._start_paths(data, nodes).solve(grid, length)
        if self._has_gaps:
            return solve_with_imputation(solutions, data, grid, length, self._path_tol, self._options.max_iter)
        return solutions, data

    def _choose_penalties(
        self, nodes: np.ndarray, folds: np.ndarray | None
    ) -> tuple[PathSolutions, WeightedData, np.ndarray]:
        """Like `_solve_paths` at each node's best penalty. It also says whose paths hit the limit on neighbours."""
        data = self._data
        solver = self._start_paths(data, nodes)
        grid = solver.automatic_grid()
        criterion = self._make_criterion(data, nodes)
        solutions = solver.solve(grid, np.full(len(nodes), AUTOMATIC_STEPS), can_stop=criterion.add_solutions)
        length = criterion.last_steps() + 1
        if self._has_gaps:
            first_fit = solutions.select(solutions.step < length[solutions.position])
            solutions, data = solve_with_imputation(
                first_fit, data, grid, length, self._path_tol, self._options.max_iter
            )
            criterion = self._make_criterion(data, np.unique(solutions.batch.node))
            criterion.add_solutions(solutions)
        best = criterion.best_steps() if folds is None else self._cross_validate(nodes, grid, length, folds)
        chosen = solutions.select(solutions.step == best[solutions.position])
        return replace(chosen, step=np.zeros_like(chosen.step)), data, criterion.was_cut_short()

    def _make_criterion(self, data: WeightedData, nodes: np.ndarray) -> ExtendedBic:
        options = self._options
        # In cross-validation the criterion only ends the paths, and the plain BIC lets them run further.
        gamma = 0.0 if options.penalty == "cv" else options.gamma
        lasso_share = 0.5 if options.penalty == "auto" else 1.0
        return ExtendedBic(data, nodes, gamma=gamma, lasso_share=lasso_share, max_iter=options.max_iter)

    def _cross_validate(self, nodes: np.ndarray, grid: np.ndarray, length: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Find each node's first step whose held-out loss is within one standard error of the least.

        The standard error is that of the folds' differences from the best step.
        """
        data = self._data
        n_folds = int(folds.max()) + 1
        losses = np.zeros((n_folds, len(nodes), AUTOMATIC_STEPS))

        def keep_rows(is_kept: np.ndarray) -> WeightedData:
            repeats = is_kept if data.repeats is None else data.repeats * is_kept
            return WeightedData(data.standardised, data.max_bytes, data.weights, repeats)

        for fold in range(n_folds):
            training, held_out = keep_rows(folds != fold), keep_rows(folds == fold)
            estimable = np.flatnonzero(training.is_estimable[nodes])
            if len(estimable):
                solutions, fitted_data = self._solve_paths(
                    training, nodes[estimable], grid[estimable], length[estimable]
                )
                held_out_losses = solutions.batch.sum_losses(fitted_data.with_rows_of(held_out))
                losses[fold, estimable[solutions.position], solutions.step] = held_out_losses
        is_on_path = np.arange(AUTOMATIC_STEPS) < length[:, None]
        best = np.where(is_on_path, losses.sum(axis=0), np.inf).argmin(axis=1)
        excess = losses - losses[:, np.arange(len(nodes)), best][..., None]
        standard_error = excess.std(axis=0, ddof=1) / np.sqrt(n_folds)
        return (is_on_path & (excess.mean(axis=0) <= standard_error)).argmax(axis=1)

    def _refit(self, solutions: PathSolutions, data: WeightedData) -> PathSolutions:
        ridge = np.full(len(solutions.batch), _REFIT_RIDGE)
        batch, refit = solutions.batch.refit(data, ridge, self._options.tol / 4, self._options.max_iter)
        return replace(solutions, batch=batch, loss=refit.loss[:, 0], kkt=np.maximum(solutions.kkt, refit.kkt[:, 0]))

    def _allocate_fits(self, block: np.ndarray) -> NodeFits:
        """The fits of a block in which no node has been regressed yet."""
        data, penalty = self._data, self._options.penalty
        shape = (len(block), 1 if isinstance(penalty, str) else len(penalty))
        no_positions = np.zeros(0, np.int64)
        return NodeFits(
            intercept=np.zeros(shape),
            penalty=np.zeros(shape),
            kkt=np.zeros(shape),
            residual_variance=np.ones(shape),
            status=np.where(data.is_estimable[block], OK, NOT_ESTIMABLE),
            n_observed=data.n_observed[block],
            effective_n=data.effective_n[block],
            center=data.center[block],
            scale=1 / np.where(data.is_estimable, data.inverse_scale, 1)[block],
            step=no_positions,
            node=no_positions,
            neighbor=no_positions,
            coef=np.zeros(0),
        )

    def _record(self, fits: NodeFits, rows: np.ndarray, solutions: PathSolutions, data: WeightedData) -> NodeFits:
        """Put each solution in its row of `fits`, in terms of the table's own columns."""
        batch, steps = solutions.batch, solutions.step
        is_neighbor = batch.is_neighbor
        due_to_centring = batch.sum_terms(is_neighbor * batch.coef * data.reported_mean[batch.column])
        fits.intercept[rows, steps] = batch.coef[batch.start[:-1]] - due_to_centring
        fits.penalty[rows, steps] = solutions.penalty
        fits.kkt[rows, steps] = solutions.kkt
        variance = np.maximum(2 * solutions.loss, 1e-12)
        fits.residual_variance[rows, steps] = np.where(data.is_binary[batch.node], 1, variance)
        fits.status[fits.kkt.max(axis=1) > self._options.tol] = NOT_CONVERGED

        regression = batch.regression[is_neighbor]
        node = data.table_column[batch.node[regression]]
        term, neighbor, share = self._duplicates.share_coefficients(node, data.table_column[batch.column[is_neighbor]])
        coef = batch.coef[is_neighbor][term] * share
        return fits._replace(step=steps[regression[term]], node=node[term], neighbor=neighbor, coef=coef)
