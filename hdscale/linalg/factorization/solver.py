"""When to sweep, when to look for more rank, and when to stop."""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hdscale.execution import progress
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.journal import Resumable, RowStates, move
from hdscale.jit.vectors import LANES, padded
from hdscale.linalg.bases import RandomVectors
from hdscale.linalg.factorization.factors import Factors, Measurement
from hdscale.linalg.krylov import refine, spectral_norm


class Outcome(NamedTuple):
    """`converged` without `certified` means stationary at the rank cap, with more rank still wanted."""

    objective: float
    gap: float
    stationarity: float
    converged: bool
    certified: bool


class Solver(Resumable):
    """`history` holds the objective, the stationarity residual and the rank after each sweep."""

    def __init__(self, factors: Factors, max_rank: int, seed: int, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint, factors.ratings.blocks.runtime)
        self.factors, self.max_rank, self.rank = factors, max_rank, 0
        self.history: list[tuple[float, float, int]] = []
        self.random = RandomVectors(factors.ratings.column_keys, seed)
        # The residuals' leading directions outside the factors, which warm-start the next search.
        self._spare: np.ndarray | None = None
        # Whether the last search found so many directions that there are surely more.
        self._hungry = False
        # What that search found.
        self._directions = np.zeros((len(factors.v), 0))

    def glance(self) -> dict[str, Any]:
        return {"rank": self.factors.rank, "_hungry": self._hungry}

    def snapshot(self) -> tuple[Any, Callable[[], RowStates]]:
        factors, rows = self.factors.snapshot()
        return (factors, self._spare, self._directions, self.random.state), rows

    def restore(self, saved: Any, rows: Callable[[slice], Any] | None) -> None:
        factors, self._spare, self._directions, self.random.state = saved
        self.factors.restore(factors, rows)

    @move
    def make(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of `Factors` that passes over the data."""
        return method(self.factors, *arguments)

    def sweep(self) -> float:
        objective, stationarity = self.make(Factors.sweep)
        self.history.append((objective, stationarity, self.rank))
        progress.report("sweeps", len(self.history), detail=f"rank {self.rank}, residual {stationarity:.1e}")
        return stationarity

    def settle(self, level: float, stop: int) -> float:
        """Sweep until the stationarity residual is under `level` or `stop` sweeps have been made in all."""
        while len(self.history) < stop and self.sweep() > level:
            pass
        return self.history[-1][1]

    def grow(self, penalty: float, stop: int) -> None:
        """Move to `penalty`, and take on the rank that it plainly calls for."""
        factors = self.factors
        factors.penalty = penalty
        factors.restart()
        if not self.history and (self.rank or factors.offset_penalty < np.inf):
            self.sweep()
        self._hungry |= not self.rank
        while self.rank < self.max_rank and len(self.history) < stop:
            self.make(Factors.measure)
            self._rescale(self._search(0.02, 2))
            factors.restart()
            self.settle(0, min(stop, len(self.history) + 1 + self._hungry))
            if not self._hungry:
                break

    def largest_penalty(self) -> float:
        """Fit the offsets alone, and return the least penalty at which that is the optimum."""
        if self.factors.offset_penalty < np.inf:
            self.settle(2e-3, 20)
        self.make(Factors.measure)
        return self._residual_norm()

    @move
    def _residual_norm(self) -> float:
        start = self.random.fill(None, LANES)
        for ritz in islice(refine(self.factors.residual_operator(), start), 20):
            if ritz.errors[0] <= 0.01 * ritz.values[0]:
                break
        self._spare = ritz.vectors
        return float(ritz.singular_values[0])

    def solve(self, penalty: float, tol: float, max_iter: int) -> Outcome:
        stop = len(self.history) + max_iter
        self.grow(penalty, stop)
        level, ripe = max(0.03, tol), tol / 2
        while True:
            stationarity = self.settle(level, min(stop, len(self.history) + 5 + len(self.history) // 2))
            measured, out_of_time = self.make(Factors.measure), len(self.history) >= stop
            capped = self.rank >= self.max_rank
            found = 0 if capped else self._search(max(tol / 2, stationarity), 3)
            if out_of_time or (stationarity <= (2 * ripe if capped else ripe) and not found):
                outcome = self.judge(measured, stationarity, tol)
                if outcome.converged or out_of_time:
                    return outcome
                ripe = min(ripe, stationarity * max(0.7 * tol / outcome.gap, 0.2))
            level = max(2 * ripe if capped else ripe, stationarity / (2 if found else 5))
            self._rescale(found)
            self.make(Factors.refine_precision, tol)

    @move
    def judge(self, measured: Measurement, stationarity: float, tol: float) -> Outcome:
        """The duality gap of the iterate just measured, at its residuals scaled down until they are dual feasible."""
        factors, basis = self.factors, self.factors.right_basis()
        start = np.hstack([basis, self.random.fill(self._spare, LANES)[:, :LANES]])
        norm, ritz = spectral_norm(factors.residual_operator(), start, factors.penalty, tol / 4)
        outside = np.square(basis.T @ ritz.vectors).sum(axis=0) < 0.5
        self._spare = ritz.vectors[:, outside]
        gap = float(measured.gap(factors.penalty / max(norm, factors.penalty)))
        stuck = factors.rank >= self.max_rank and bool(outside[0]) and stationarity <= tol
        return Outcome(measured.objective, gap, stationarity, gap <= tol or stuck, gap <= tol)

    @move
    def _search(self, margin: float, passes: int) -> int:
        """Find and count directions outside the factors in which the measured residuals pass the penalty."""
        factors = self.factors
        room = self.max_rank - factors.rank
        width = padded(min(max(2 * LANES, factors.rank), room)) if self._hungry else LANES
        start = self.random.fill(self._spare, width)[:, :width]
        *_, ritz = islice(refine(factors.residual_operator(), start, outside=factors.right_basis()), passes)
        count = min(room, int((ritz.singular_values > factors.penalty * (1 + margin)).sum()))
        self._spare, self._hungry = ritz.vectors[:, count:], count > width // 2
        self._directions = ritz.vectors[:, :count]
        return count

    @move
    def _rescale(self, found: int) -> None:
        self.factors.rescale(self._directions[:, :found])
        self._directions = np.zeros((len(self._directions), 0))
