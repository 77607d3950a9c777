"""The extended BIC, which picks each node's penalty and says when its path has gone far enough."""

import numpy as np

from hdscale.graph.path import STEPS, Points
from hdscale.graph.sample import Sample

# The refit's prior standard deviation for a binary node's coefficients, which keeps separable fits finite.
_PRIOR = 2.0
MOST_NEIGHBOURS = 500


class Criterion:
    """`deviance + neighbours * (log n + 2 gamma log(p - 1))` for each node of a block at each step of its path.

    With `refit`, the deviance is that of the neighbours fitted again without the l1 penalty. The lasso's
    own deviance keeps falling as true neighbours lose their shrinkage, which lets false ones in behind them.
    """

    def __init__(self, sample: Sample, nodes: np.ndarray, gamma: float, *, refit: bool, max_iter: int) -> None:
        self._sample, self._refit, self._max_iter = sample, refit, max_iter
        self._size = sample.size[nodes]
        self._binary = sample.binary[nodes]
        self._cost = np.log(np.maximum(self._size, 2)) + 2 * gamma * np.log(sample.predictors)
        self._limit = np.clip(self._size // 4, 1, MOST_NEIGHBOURS)
        self._keys = np.random.default_rng(0).integers(1, 2**40, len(sample.source)).astype(float)
        self.score = np.full((len(nodes), STEPS), np.inf)
        self._neighbours, self._support = np.full((2, len(nodes), STEPS), -1.0)

    def record(self, points: Points) -> np.ndarray:
        """Score new solutions, and mark the nodes whose paths can end."""
        problems, row = points.problems, points.row
        neighbours = problems.total(problems.active & (problems.factor > 0))
        support = problems.total(problems.active * self._keys[problems.column])
        size, loss = self._size[row], points.loss
        if self._refit and len(row):
            new = np.append(True, (np.diff(support) != 0) | (np.diff(row) != 0))
            ridge = np.where(self._binary[row], 1 / (_PRIOR**2 * size), 1e-8)[new]
            tol = max(0.01 / np.sqrt(size.max()), 1e-5)
            fitted, solved = problems.take(np.flatnonzero(new)).refit(self._sample, ridge, tol, self._max_iter)
            loss = (solved.loss[:, 0] + ridge / 2 * fitted.total(fitted.active * fitted.coef**2))[np.cumsum(new) - 1]
        # A refitted variance runs low by the degrees of freedom it used, which matters when samples are few.
        free = np.maximum(size - 2 - neighbours, 1) if self._refit else size
        deviance = np.where(self._binary[row], 2 * size * loss, free * np.log(np.maximum(2 * loss, 1e-5)))
        allowed = neighbours <= self._limit[row]
        self.score[row, points.step] = np.where(allowed, deviance + neighbours * self._cost[row], np.inf)
        self._neighbours[row, points.step], self._support[row, points.step] = neighbours, support
        return self._turned().any(axis=1)

    def _turned(self) -> np.ndarray:
        patience, more = (0.5, 2) if self._refit else (2.0, 4)
        lowest = np.minimum.accumulate(self.score, axis=1)
        best = np.maximum.accumulate(np.where(self.score == lowest, np.arange(STEPS), 0), axis=1)
        grown = self._neighbours - np.take_along_axis(self._neighbours, best, axis=1)
        turned = (self.score > lowest + patience * self._cost[:, None]) & (grown >= more)
        return turned | (self._neighbours > self._limit[:, None])

    def last(self) -> np.ndarray:
        """The step at which each path has clearly turned or passed its limit; else the last step scored."""
        turned = self._turned()
        return np.where(turned.any(axis=1), turned.argmax(axis=1), (self._neighbours >= 0).sum(axis=1) - 1)

    def best(self) -> np.ndarray:
        """Each node's best step. Under a refit, the least penalty among the steps with the same neighbours."""
        within = np.arange(STEPS) <= self.last()[:, None]
        best = np.where(within, self.score, np.inf).argmin(axis=1)
        if not self._refit:
            return best
        same = within & (self._support == np.take_along_axis(self._support, best[:, None], axis=1))
        return STEPS - 1 - same[:, ::-1].argmax(axis=1)

    def limited(self) -> np.ndarray:
        """The nodes whose criterion was still falling when they passed the limit on neighbours."""
        rows, last = np.arange(len(self.score)), self.last()
        return (self._neighbours[rows, last] > self._limit) & (self.best() >= last - 1)
