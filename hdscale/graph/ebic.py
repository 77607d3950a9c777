"""The extended BIC, which chooses each node's penalty and says when its path has gone far enough."""

import numpy as np

from hdscale.graph.path import AUTOMATIC_STEPS, PathSolutions
from hdscale.graph.weighted_data import WeightedData

_MOST_NEIGHBORS = 500
# The standard deviation of a prior on a binary node's refitted coefficients, which keeps separable fits finite.
_PRIOR_DEVIATION = 2.0


class ExtendedBic:
    """The score `deviance + neighbours * (log n + 2 gamma log(p - 1))` of each node of a block, along its path.

    The deviance is a blend of the lasso's, with the weight `lasso_share`, and that of the same neighbours refitted with
    no penalty. The lasso's keeps falling as true neighbours lose their shrinkage. That admits false neighbours when
    samples are many, and hides a hub's neighbours when they are few. The refit's gives each new neighbour full credit
    at once, and keeps too few of a set of correlated columns. Their mean recovers graphs better than either.
    """

    def __init__(
        self, data: WeightedData, nodes: np.ndarray, *, gamma: float, lasso_share: float, max_iter: int
    ) -> None:
        self._data = data
        self._lasso_share = lasso_share
        self._max_iter = max_iter
        self._n = data.effective_n[nodes]
        self._is_binary = data.is_binary[nodes]
        self._neighbor_cost = np.log(np.maximum(self._n, 2)) + 2 * gamma * np.log(data.n_predictors)
        self._most_neighbors = np.clip(self._n // 4, 1, _MOST_NEIGHBORS)
        # The sum of these over a set of neighbours is a hash of the set.
        self._column_keys = np.random.default_rng(0).integers(1, 2**40, len(data.table_column)).astype(float)
        # These are nodes by steps. A step that has not been scored has -1 neighbours.
        self._score, self._refit_score = np.full((2, len(nodes), AUTOMATIC_STEPS), np.inf)
        self._neighbors = np.full((len(nodes), AUTOMATIC_STEPS), -1.0)

    def add_solutions(self, solutions: PathSolutions) -> np.ndarray:
        """Score new solutions, and say for each node whether its path can end."""
        if len(solutions.position):
            self._score_solutions(solutions)
        return np.asarray(self._can_end().any(axis=1))

    def last_steps(self) -> np.ndarray:
        """The first step at which each path can end, or else the last one that was scored."""
        can_end = self._can_end()
        return np.where(can_end.any(axis=1), can_end.argmax(axis=1), (self._neighbors >= 0).sum(axis=1) - 1)

    def best_steps(self) -> np.ndarray:
        """The step of each path that has the least score."""
        is_on_path = np.arange(AUTOMATIC_STEPS) <= self.last_steps()[:, None]
        return np.where(is_on_path, self._score, np.inf).argmin(axis=1)

    def was_cut_short(self) -> np.ndarray:
        """Whether each node's score was still falling when it passed the limit on neighbours."""
        last = self.last_steps()
        has_passed_limit = self._neighbors[np.arange(len(last)), last] > self._most_neighbors
        return has_passed_limit & (self.best_steps() >= last - 1)

    def _score_solutions(self, solutions: PathSolutions) -> None:
        batch, position = solutions.batch, solutions.position
        n = self._n[position]
        # Required neighbours are free.
        neighbors = batch.sum_terms(batch.is_neighbor & (batch.penalty_factor > 0))
        cost = np.where(neighbors <= self._most_neighbors[position], neighbors * self._neighbor_cost[position], np.inf)

        def deviance(loss: np.ndarray, degrees_of_freedom: np.ndarray) -> np.ndarray:
            variance = np.maximum(2 * loss, 1e-5)
            return np.where(self._is_binary[position], 2 * n * loss, degrees_of_freedom * np.log(variance))

        lasso = deviance(solutions.loss, n)
        # A refitted variance runs low by the degrees of freedom that it used, which matters when samples are few.
        refit = deviance(self._compute_refit_loss(solutions), np.maximum(n - 2 - neighbors, 1))
        self._score[position, solutions.step] = self._lasso_share * lasso + (1 - self._lasso_share) * refit + cost
        self._refit_score[position, solutions.step] = refit + cost
        self._neighbors[position, solutions.step] = neighbors

    def _compute_refit_loss(self, solutions: PathSolutions) -> np.ndarray:
        """Consecutive steps with the same neighbours share one refit."""
        batch, position = solutions.batch, solutions.position
        neighbors_hash = batch.sum_terms(batch.is_neighbor * self._column_keys[batch.column])
        is_new = np.append(True, (np.diff(neighbors_hash) != 0) | (np.diff(position) != 0))
        n = self._n[position]
        ridge = np.where(self._is_binary[position], 1 / (_PRIOR_DEVIATION**2 * n), 1e-8)[is_new]
        tol = max(0.01 / np.sqrt(self._n.max()), 1e-5)
        refitted, solution = batch.take(np.flatnonzero(is_new)).refit(self._data, ridge, tol, self._max_iter)
        loss = solution.loss[:, 0] + ridge / 2 * refitted.sum_terms(refitted.is_neighbor * refitted.coef**2)
        return loss[np.cumsum(is_new) - 1]

    def _can_end(self) -> np.ndarray:
        """For each node and step, whether the score is clearly past its minimum or the neighbours are too many."""
        share = self._lasso_share
        # The refit's score is the first to show whether the neighbours that are entering could ever lower the score.
        is_past = self._is_past_minimum(self._refit_score, margin=0.5, extra_neighbors=2)
        is_past &= self._is_past_minimum(self._score, margin=2 * share, extra_neighbors=round(1 + 3 * share))
        is_past[:, 1:] &= self._score[:, 1:] > self._score[:, :-1]
        return is_past | (self._neighbors > self._most_neighbors[:, None])

    def _is_past_minimum(self, score: np.ndarray, *, margin: float, extra_neighbors: int) -> np.ndarray:
        """Whether a score is `margin` neighbours' cost above its least so far, with `extra_neighbors` more of them."""
        least = np.minimum.accumulate(score, axis=1)
        step_of_least = np.maximum.accumulate(np.where(score == least, np.arange(AUTOMATIC_STEPS), 0), axis=1)
        added = self._neighbors - np.take_along_axis(self._neighbors, step_of_least, axis=1)
        return (score > least + margin * self._neighbor_cost[:, None]) & (added >= extra_neighbors)
