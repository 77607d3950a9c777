"""A batch of small regressions, each on a few columns of its own, that share their passes over the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdscale.graph.kernels.losses import SQUARED_ERROR
from hdscale.graph.kernels.newton import BatchSolution, RegressionProblems, initial_state, take_steps
from hdscale.graph.kernels.regression import GRADIENT, Evaluation, add_evaluation
from hdscale.graph.weighted_data import WeightedData
from hdscale.jit.vectors import aligned_zeros
from hdscale.linalg.kernels.gram import RUN_LENGTH, WORK_ROWS
from hdscale.linalg.segments import concatenate_ranges, segment_offsets

# What `column` holds for an intercept.
INTERCEPT = -1


class Scratch(NamedTuple):
    """The two scratch arrays that kernels/regression.py describes."""

    predictors: np.ndarray
    work: np.ndarray


@dataclass(frozen=True)
class RegressionBatch:
    """Regression b has the response `node[b]` and the *terms* `start[b]:start[b + 1]`, the first being its intercept.

    Each term has a `column` of the data, a coefficient, and a factor that multiplies its penalty. The coefficients are
    those of the centred predictors.
    """

    node: np.ndarray
    start: np.ndarray
    column: np.ndarray
    coef: np.ndarray
    penalty_factor: np.ndarray

    def __len__(self) -> int:
        return len(self.node)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of terms of each regression."""
        return self.start[1:] - self.start[:-1]

    @cached_property
    def hessian_start(self) -> np.ndarray:
        """Where each regression's Hessian begins, when they are laid end to end."""
        return segment_offsets(self.sizes**2)

    @cached_property
    def regression(self) -> np.ndarray:
        """The regression that each term belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def is_neighbor(self) -> np.ndarray:
        """Whether each term is a predictor whose coefficient is not zero."""
        return (self.coef != 0) & (self.column != INTERCEPT)

    def sum_terms(self, values: np.ndarray) -> np.ndarray:
        """Sum a value of each term over each regression."""
        return np.bincount(self.regression, values, len(self))

    def terms_of(self, regressions: np.ndarray) -> np.ndarray:
        """The positions of all the terms of these regressions."""
        return concatenate_ranges(self.start[regressions], self.sizes[regressions])

    def take(self, regressions: np.ndarray) -> RegressionBatch:
        """Make a batch of these regressions, which may repeat."""
        return self._with_terms(self.node[regressions], self.sizes[regressions], self.terms_of(regressions))

    def drop_zeros(self) -> RegressionBatch:
        """Leave out the predictors whose coefficient is zero."""
        is_kept = (self.coef != 0) | (self.column == INTERCEPT)
        return self._with_terms(self.node, self.sum_terms(is_kept), is_kept)

    def _with_terms(self, node: np.ndarray, sizes: np.ndarray, terms: np.ndarray) -> RegressionBatch:
        return RegressionBatch(
            node, segment_offsets(sizes), self.column[terms], self.coef[terms], self.penalty_factor[terms]
        )

    @staticmethod
    def concatenate(batches: Sequence[RegressionBatch]) -> RegressionBatch:
        """Make one batch of the regressions of several."""
        return RegressionBatch(
            node=np.concatenate([batch.node for batch in batches]),
            start=segment_offsets(np.concatenate([batch.sizes for batch in batches])),
            column=np.concatenate([batch.column for batch in batches]),
            coef=np.concatenate([batch.coef for batch in batches]),
            penalty_factor=np.concatenate([batch.penalty_factor for batch in batches]),
        )

    def allocate_scratch(self) -> Scratch:
        """Make scratch arrays that are large enough for any of the regressions."""
        # The kernels handle several terms at a time, and so touch up to five rows past a regression's last.
        rows = int(self.sizes.max(initial=1)) + 5
        space = aligned_zeros((rows + WORK_ROWS, RUN_LENGTH), np.float32)
        return Scratch(predictors=space[:rows], work=space[rows:])

    def solve(
        self,
        data: WeightedData,
        penalties: np.ndarray,
        length: np.ndarray,
        tol: float,
        max_iter: int,
        ridge: np.ndarray | None = None,
    ) -> BatchSolution:
        """Minimise regression b at each of `penalties[b, :length[b]]` in turn, by proximal Newton steps from `coef`."""
        ridge = np.zeros(len(self)) if ridge is None else ridge
        hessian_bytes = 8 * self.hessian_start[-1]
        if hessian_bytes > data.max_bytes // 4 and len(self) > 1:
            halves = [
                self.take(half).solve(data, penalties[half], length[half], tol, max_iter, ridge[half])
                for half in np.array_split(np.arange(len(self)), 2)
            ]
            coef, loss, kkt = zip(*halves, strict=True)
            return BatchSolution(np.hstack(coef), np.vstack(loss), np.vstack(kkt))

        problems = RegressionProblems(
            start=self.start,
            hessian_start=self.hessian_start,
            penalty_factor=self.penalty_factor,
            # INTERCEPT, being -1, picks the zero at the end.
            reported_mean=np.append(data.reported_mean, 0.0)[self.column],
            total_weight=data.total_weight[self.node],
            is_quadratic=data.loss[self.node] == SQUARED_ERROR,
            penalties=np.ascontiguousarray(penalties),
            length=length,
            ridge=ridge,
        )
        terms = len(self.coef)
        solution = BatchSolution(np.zeros((penalties.shape[1], terms)), *np.zeros((2, *penalties.shape)))
        sums = Evaluation(np.zeros(len(self)), np.zeros(terms), np.zeros(self.hessian_start[-1]))
        state = initial_state(self.coef, len(self))
        scratch = self.allocate_scratch()
        unfinished = len(self)
        while unfinished:
            self._evaluate(data, state.coef, state.needs, scratch, sums)
            unfinished = take_steps(problems, float(tol), max_iter, sums, state, solution)
        return solution

    def refit(
        self, data: WeightedData, ridge: np.ndarray, tol: float, max_iter: int
    ) -> tuple[RegressionBatch, BatchSolution]:
        """Fit each regression's neighbours again with no l1 penalty, only `ridge / 2` times their squared norm."""
        neighbors = self.drop_zeros()
        solution = neighbors.solve(data, np.zeros((len(self), 1)), np.ones(len(self), np.int64), tol, max_iter, ridge)
        return replace(neighbors, coef=solution.coef[0]), solution

    def sum_losses(self, data: WeightedData) -> np.ndarray:
        """Each regression's weighted loss at `coef`, summed over the rows."""
        sums = Evaluation(np.zeros(len(self)), np.zeros(len(self.coef)), np.zeros(0))
        self._evaluate(data, self.coef, np.full(len(self), GRADIENT, np.int8), self.allocate_scratch(), sums)
        return sums.loss

    def _evaluate(
        self, data: WeightedData, coef: np.ndarray, needs: np.ndarray, scratch: Scratch, sums: Evaluation
    ) -> None:
        for tile, weights in data.tiles():
            add_evaluation(
                tile=tile,
                weights=weights,
                model=data.model,
                node=self.node,
                start=self.start,
                hessian_start=self.hessian_start,
                column=self.column,
                coef=coef,
                needs=needs,
                predictors=scratch.predictors,
                work=scratch.work,
                sums=sums,
            )
