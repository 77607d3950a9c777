"""Batches of small regressions, each on its own few columns, that share their passes over the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdscale.graph.kernels import newton, regression
from hdscale.graph.kernels.losses import SQUARES
from hdscale.graph.sample import Sample
from hdscale.jit.vectors import aligned_zeros
from hdscale.linalg.kernels.gram import RUN, WORK_ROWS
from hdscale.linalg.runs import offsets, ranges

INTERCEPT = -1


class Solved(NamedTuple):
    """`points[k]` holds every problem's coefficients at its k-th penalty; the others are problem by penalty."""

    points: np.ndarray
    loss: np.ndarray
    kkt: np.ndarray


@dataclass(frozen=True)
class Problems:
    """Problem b regresses `node[b]` on `column[start[b]:start[b + 1]]`, whose first entry is the intercept.

    Coefficients belong to centred predictors. `factor` scales each one's penalty.
    """

    node: np.ndarray
    start: np.ndarray
    column: np.ndarray
    coef: np.ndarray
    factor: np.ndarray

    def __len__(self) -> int:
        return len(self.node)

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.start[1:] - self.start[:-1]

    @cached_property
    def square(self) -> np.ndarray:
        return offsets(self.sizes**2)

    @cached_property
    def owner(self) -> np.ndarray:
        """The problem of each slot."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def active(self) -> np.ndarray:
        """The slots that hold a neighbour."""
        return (self.coef != 0) & (self.column != INTERCEPT)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum a value of each slot over each problem."""
        return np.bincount(self.owner, values, len(self))

    def slots(self, chosen: np.ndarray) -> np.ndarray:
        return ranges(self.start[chosen], self.sizes[chosen])

    def take(self, chosen: np.ndarray) -> "Problems":
        slots, sizes = self.slots(chosen), self.sizes[chosen]
        return Problems(self.node[chosen], offsets(sizes), self.column[slots], self.coef[slots], self.factor[slots])

    def compact(self) -> "Problems":
        """Without the columns whose coefficient is zero."""
        kept = (self.coef != 0) | (self.column == INTERCEPT)
        return Problems(self.node, offsets(self.total(kept)), self.column[kept], self.coef[kept], self.factor[kept])

    @staticmethod
    def join(parts: Sequence["Problems"]) -> "Problems":
        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts])

        return Problems(joined("node"), offsets(joined("sizes")), joined("column"), joined("coef"), joined("factor"))

    def buffers(self) -> tuple[np.ndarray, np.ndarray]:
        """Scratch space for the regression kernels, which use up to five rows past a problem's last."""
        rows = int(self.sizes.max(initial=1)) + 5
        space = aligned_zeros((rows + WORK_ROWS, RUN), np.float32)
        return space[:rows], space[rows:]

    def solve(
        self,
        sample: Sample,
        penalties: np.ndarray,
        length: np.ndarray,
        tol: float,
        max_iter: int,
        ridge: np.ndarray | None = None,
    ) -> Solved:
        """Minimise problem b at each of `penalties[b, :length[b]]` in turn, starting from `coef`."""
        ridge = np.zeros(len(self)) if ridge is None else ridge
        if 8 * self.square[-1] > sample.allowance // 4 and len(self) > 1:
            halves = [
                self.take(half).solve(sample, penalties[half], length[half], tol, max_iter, ridge[half])
                for half in np.array_split(np.arange(len(self)), 2)
            ]
            points, loss, kkt = zip(*halves, strict=True)
            return Solved(np.hstack(points), np.vstack(loss), np.vstack(kkt))
        count, slots = len(self), len(self.coef)
        solved = Solved(np.zeros((penalties.shape[1], slots)), np.zeros(penalties.shape), np.zeros(penalties.shape))
        sums = np.zeros(count), np.zeros(slots), np.zeros(self.square[-1])
        coef, track = self.coef.copy(), np.zeros((count, newton.TRACK_SIZE))
        track[:, [newton.OBJECTIVE, newton.LAST_KKT]] = np.inf
        wanted = np.full(count, regression.HESSIAN, np.int8)
        state = (coef, coef.copy(), np.zeros(slots), track, wanted, np.zeros(count, np.int64))
        shift = np.append(sample.center * sample.binary, 0.0)[self.column]
        shape = (self.start, self.square, self.factor, shift, sample.mass[self.node], sample.loss[self.node] == SQUARES)
        goal = (np.ascontiguousarray(penalties), length, ridge, float(tol), max_iter)
        buffers, unfinished = self.buffers(), count
        while unfinished:
            self._evaluate(sample, coef, wanted, buffers, sums)
            unfinished = newton.advance(*shape, *goal, *sums, *state, *solved)
        return solved

    def loss(self, sample: Sample) -> np.ndarray:
        """Each problem's weighted loss, summed over the rows."""
        sums = np.zeros(len(self)), np.zeros(len(self.coef)), np.zeros(0)
        wanted = np.full(len(self), regression.GRADIENT, np.int8)
        self._evaluate(sample, self.coef, wanted, self.buffers(), sums)
        return sums[0]

    def _evaluate(
        self,
        sample: Sample,
        coef: np.ndarray,
        wanted: np.ndarray,
        buffers: tuple[np.ndarray, ...],
        sums: tuple[np.ndarray, ...],
    ) -> None:
        for tile, weights in sample.tiles():
            regression.evaluate(
                tile,
                weights,
                sample.columns,
                self.node,
                self.start,
                self.square,
                self.column,
                coef,
                wanted,
                *buffers,
                *sums,
            )

    def refit(self, sample: Sample, ridge: np.ndarray, tol: float, max_iter: int) -> tuple["Problems", Solved]:
        """Fit each problem's neighbours again with no l1 penalty, only `ridge / 2` times their squared norm."""
        chosen = self.compact()
        solved = chosen.solve(sample, np.zeros((len(self), 1)), np.ones(len(self), np.int64), tol, max_iter, ridge)
        return replace(chosen, coef=solved.points[0]), solved
