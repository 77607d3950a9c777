"""How the penalties fall towards their targets, and when to stop."""

from typing import NamedTuple

import numpy as np

from hdscale.decomposition.iterate import Bounds, Gaps, Iterate

# Starting high and falling by this much a pass keeps the rank low all the way.
SHRINK = 0.5


class Outcome(NamedTuple):
    """The iterate times `factor` has these bounds. It is `converged` without being certified only at the rank cap."""

    bounds: Bounds
    factor: float
    converged: bool


def opening_penalty(iterate: Iterate) -> float:
    rows, columns = iterate.problem.shape
    return float(min(np.sqrt(iterate.problem.observed) / 2, 4 * np.sqrt(max(rows, columns))))


def _at_cap(iterate: Iterate, tol: float) -> bool:
    """Stationary, with the rank cap in the way."""
    problem = iterate.problem
    return iterate.rank == iterate.max_rank < min(problem.shape) and iterate.stride <= tol * np.sqrt(iterate.rank)


def solve_noisy(iterate: Iterate, penalty: float, level: float, tol: float, stop: int) -> Outcome:
    """Run until the gap is under `tol`, or until `stop` steps have been made in all."""
    scale = opening_penalty(iterate) / penalty if iterate.fresh else 1.0
    falls = 0
    while scale > 1 and len(iterate.history) < stop - 1:
        iterate.restart()
        iterate.step(scale * penalty, scale * level, 0.1, lead=SHRINK * (falls > 1))
        falls = 0 if iterate.saturated else falls + 1
        scale *= SHRINK if falls else 1
    iterate.restart()
    trigger, estimate = tol, 1.0
    while True:
        estimate = iterate.step(penalty, level, max(estimate, tol)).noisy.gap
        out_of_time, capped = len(iterate.history) >= stop, _at_cap(iterate, tol)
        if out_of_time or capped or (estimate <= trigger and not iterate.saturated and iterate.stride < 1):
            gaps, factor = iterate.certify(penalty, level, tol)
            if gaps.noisy.gap <= tol or capped or out_of_time:
                return Outcome(gaps.noisy, factor, gaps.noisy.gap <= tol or capped)
            trigger = _wait(iterate, penalty, level, tol, stop, estimate, gaps.noisy.gap)


def _wait(iterate: Iterate, penalty: float, level: float, tol: float, stop: int, estimate: float, gap: float) -> float:
    """After a failed proof, step a while regardless, and return the estimate that should prompt the next."""
    for _ in range(min(len(iterate.history) // 10, stop - len(iterate.history) - 1)):
        iterate.step(penalty, level, tol)
    return min(tol, max(estimate * tol / gap, tol / 10))


def solve_exact(iterate: Iterate, weight: float, tol: float, stop: int) -> tuple[Outcome, float]:
    """Lower the penalties, in the ratio `weight`, until the noisy program's solution solves the exact one to `tol`.

    Returns the last penalty too.
    """
    descent, trigger, estimate = _Descent(iterate, tol), tol, 1.0
    while True:
        penalty = descent.penalty
        gaps = iterate.step(penalty, weight * penalty, max(estimate, tol), lead=descent.lead)
        estimate, out_of_time = gaps.exact.gap, len(iterate.history) >= stop
        capped = _at_cap(iterate, tol) and gaps.smoothing <= tol / 2
        if out_of_time or capped or (estimate <= trigger and not iterate.saturated):
            proved, factor = iterate.certify(penalty, weight * penalty, tol)
            if proved.exact.gap <= tol or out_of_time or capped:
                return Outcome(proved.exact, factor, proved.exact.gap <= tol or capped), penalty
            trigger = max(_wait(iterate, penalty, weight * penalty, tol, stop, estimate, proved.exact.gap), 0.7 * tol)
        descent.advance(gaps)


class _Descent:
    """The exact program's penalty, pass by pass.

    Where the data are plainly low rank plus sparse, each pass keeps up with a fall by half or more, so that is tried
    first.
    But a step moves L by about the penalty at most, and a fixed schedule can freeze above the optimum. At the first
    sign of lagging the penalty goes back up, and then falls only when the gap it causes is a large part of the whole.
    """

    def __init__(self, iterate: Iterate, tol: float) -> None:
        self._iterate, self._tol = iterate, tol
        self.penalty = self._safe = opening_penalty(iterate)
        self._hasty, self._strides = True, [np.inf] * 4
        # Passes left in which to finish a stage after a short retreat, before a retreat all the way.
        self._grace = np.inf
        # Near exact recovery the optimum moves in proportion to the penalty, so its next move can be foreseen.
        self.lead, self._fall = 0.0, 0.0

    def advance(self, gaps: Gaps) -> None:
        iterate, low_enough = self._iterate, gaps.smoothing <= self._tol / (4 if self._hasty else 2)
        self._grace -= 1
        self.lead = 0.0
        if iterate.saturated:
            self._fall = 0.0
        elif self._hasty:
            before = self.penalty
            self._hurry(gaps, low_enough)
            fall = max(before - self.penalty, 0)
            self.lead, self._fall = fall / self._fall if self._fall else 0.0, fall
        elif gaps.exact.gap <= 3 * gaps.smoothing or _at_cap(iterate, self._tol):
            self.penalty *= 1 if low_enough else SHRINK
            self._grace = np.inf
        elif self._grace < 0:
            self._retreat(self._safe, np.inf)

    def _hurry(self, gaps: Gaps, low_enough: bool) -> None:
        iterate, ranks = self._iterate, [rank for rank, _ in self._iterate.history[-4:]]
        self._safe = self.penalty if gaps.smoothing > 0.03 else self._safe
        self._strides = [*self._strides[1:], iterate.stride] if low_enough else self._strides
        if self._strides[-1] > 0.6 * self._strides[0] or iterate.rank > max(min(iterate.problem.shape) / 4, 8):
            self._retreat(self._safe, np.inf)
        elif len(ranks) == 4 and 0 < ranks[0] == ranks[1] == ranks[2] < ranks[3]:
            self._retreat(min(self._safe, 2 * self.penalty), 20)
        elif not low_enough:
            foreseen = 0 < iterate.stride < 0.1 * np.sqrt(iterate.rank)
            self.penalty *= max(SHRINK ** (1 + foreseen), min(0.9, 0.15 * self._tol / gaps.smoothing))
            iterate.restart()

    def _retreat(self, penalty: float, grace: float) -> None:
        self._hasty, self.penalty, self._grace = False, penalty, grace
        self._iterate.restart()
