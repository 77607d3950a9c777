"""The extended BIC, which picks each node's penalty and says when its path has gone far enough."""

import numpy as np

from hdscale.graph.path import STEPS, Points
from hdscale.graph.sample import Sample

# The refit's prior standard deviation for a binary node's coefficients, which keeps separable fits finite.
_PRIOR = 2.0
MOST_NEIGHBOURS = 500
# The lasso's own share in the deviance, by rule. The rest is that of the same neighbours refitted without the penalty.
LASSO_SHARE = {"auto": 0.5, "ebic": 1.0, "cv": 1.0}


class Criterion:
    """`deviance + neighbours * (log n + 2 gamma log(p - 1))` for each node of a block at each step of its path.

    The lasso's deviance keeps falling as true neighbours lose their shrinkage, which lets false ones in behind them
    when samples are many and hides a hub's neighbours when they are few. The refit's credits every newcomer in full,
    and among correlated columns keeps too few. The mean of the two recovers graphs better than either.
    """

    def __init__(self, sample: Sample, nodes: np.ndarray, gamma: float, share: float, max_iter: int) -> None:
        self._sample, self._share, self._max_iter = sample, share, max_iter
        self._size = sample.size[nodes]
        self._binary = sample.binary[nodes]
        self._cost = np.log(np.maximum(self._size, 2)) + 2 * gamma * np.log(sample.predictors)
        self._limit = np.clip(self._size // 4, 1, MOST_NEIGHBOURS)
        self._keys = np.random.default_rng(0).integers(1, 2**40, len(sample.source)).astype(float)
        self._score, self._refit_score = np.full((2, len(nodes), STEPS), np.inf)
        self._neighbours = np.full((len(nodes), STEPS), -1.0)

    def record(self, points: Points) -> np.ndarray:
        """Score new solutions, and mark the nodes whose paths can end."""
        problems, row = points.problems, points.row
        if len(row):
            neighbours, size, binary = (
                problems.total(problems.active & (problems.factor > 0)),
                self._size[row],
                self._binary[row],
            )
            cost = np.where(neighbours <= self._limit[row], neighbours * self._cost[row], np.inf)

            def deviance(loss: np.ndarray, free: np.ndarray) -> np.ndarray:
                return np.where(binary, 2 * size * loss, free * np.log(np.maximum(2 * loss, 1e-5)))

            # A refitted variance runs low by the degrees of freedom it used, which matters when samples are few.
            refitted = deviance(self._refitted_loss(points), np.maximum(size - 2 - neighbours, 1))
            self._score[row, points.step] = (
                self._share * deviance(points.loss, size) + (1 - self._share) * refitted + cost
            )
            self._refit_score[row, points.step], self._neighbours[row, points.step] = refitted + cost, neighbours
        return np.asarray(self._turned().any(axis=1))

    def last(self) -> np.ndarray:
        """The step at which each path has clearly turned or passed its limit; else the last step scored."""
        turned = self._turned()
        return np.where(turned.any(axis=1), turned.argmax(axis=1), (self._neighbours >= 0).sum(axis=1) - 1)

    def best(self) -> np.ndarray:
        return np.where(np.arange(STEPS) <= self.last()[:, None], self._score, np.inf).argmin(axis=1)

    def limited(self) -> np.ndarray:
        """The nodes whose criterion was still falling when they passed the limit on neighbours."""
        rows, last = np.arange(len(self._score)), self.last()
        return (self._neighbours[rows, last] > self._limit) & (self.best() >= last - 1)

    def _refitted_loss(self, points: Points) -> np.ndarray:
        """Steps with the same neighbours share one refit."""
        problems, size = points.problems, self._size[points.row]
        support = problems.total(problems.active * self._keys[problems.column])
        new = np.append(True, (np.diff(support) != 0) | (np.diff(points.row) != 0))
        ridge = np.where(self._binary[points.row], 1 / (_PRIOR**2 * size), 1e-8)[new]
        tol = max(0.01 / np.sqrt(self._size.max()), 1e-5)
        fitted, solved = problems.take(np.flatnonzero(new)).refit(self._sample, ridge, tol, self._max_iter)
        return (solved.loss[:, 0] + ridge / 2 * fitted.total(fitted.active * fitted.coef**2))[np.cumsum(new) - 1]

    def _turned(self) -> np.ndarray:
        """The refit's score shows first whether the neighbours now entering could ever pay for themselves."""
        past = self._past(self._refit_score, 0.5, 2) & self._past(
            self._score, 2 * self._share, round(1 + 3 * self._share)
        )
        past[:, 1:] &= self._score[:, 1:] > self._score[:, :-1]
        return past | (self._neighbours > self._limit[:, None])

    def _past(self, score: np.ndarray, patience: float, more: int) -> np.ndarray:
        """Where a score is `patience` neighbours' cost above its least so far, with `more` neighbours than there."""
        lowest = np.minimum.accumulate(score, axis=1)
        best = np.maximum.accumulate(np.where(score == lowest, np.arange(STEPS), 0), axis=1)
        grown = self._neighbours - np.take_along_axis(self._neighbours, best, axis=1)
        return (score > lowest + patience * self._cost[:, None]) & (grown >= more)
