"""The solver's outer loops, which set the penalties of each step and decide when to stop.

They use continuation: the penalties start high and fall to their targets, which keeps the rank low all the way. Each
step estimates the duality gap at no cost. Proving the gap takes several passes, so it is tried only when the estimate
is small enough. `max_passes` counts every step that the solver has made, including those before the call.
"""

from typing import NamedTuple

import numpy as np

from hdscale.decomposition.duality_gap import Bounds, Gaps
from hdscale.decomposition.problem import Penalties, Problem
from hdscale.decomposition.proximal_gradient import ProximalGradient

# The factor by which the penalties fall in one pass.
DECAY = 0.5
_MAX_REFIT_PASSES = 80


class Outcome(NamedTuple):
    """How a convex fit ended.

    The `bounds` are proved for L times `feasible_factor`, which is below 1 only if L exceeds a spikiness bound. A fit
    has also converged if it is stationary at the rank cap, though its gap is then above the tolerance.
    """

    bounds: Bounds
    feasible_factor: float
    has_converged: bool


def solve_noisy(solver: ProximalGradient, penalties: Penalties, tol: float, max_passes: int) -> Outcome:
    """Solve the noisy problem at these penalties, to a relative duality gap of `tol`."""
    if solver.is_at_start:
        _lower_penalties_to(solver, penalties, max_passes - 1)
    solver.restart_momentum()
    estimate_to_prove_at = tol
    estimate = 1.0
    while True:
        estimate = solver.step(penalties, accuracy=max(estimate, tol)).noisy.gap
        is_out_of_passes = solver.step_count >= max_passes
        is_capped = _is_stationary_at_rank_cap(solver, tol)
        looks_optimal = estimate <= estimate_to_prove_at and not solver.is_basis_full and solver.last_change < 1
        if is_out_of_passes or is_capped or looks_optimal:
            proved, feasible_factor = solver.prove_gaps(penalties, tol)
            has_converged = proved.noisy.gap <= tol or is_capped
            if has_converged or is_out_of_passes:
                return Outcome(proved.noisy, feasible_factor, has_converged)
            _step_after_failed_proof(solver, penalties, tol, max_passes)
            estimate_to_prove_at = _correct_for_optimism(estimate, proved.noisy.gap, tol, least=tol / 10)


def solve_exact(solver: ProximalGradient, ratio: float, tol: float, max_passes: int) -> tuple[Outcome, Penalties]:
    """Lower the penalties until the solution of the noisy problem solves the exact one to a relative gap of `tol`.

    The sparse penalty stays `ratio` times the nuclear one. The last penalties are returned too.
    """
    schedule = _ExactSchedule(solver, tol)
    estimate_to_prove_at = tol
    estimate = 1.0
    while True:
        penalties = Penalties(schedule.penalty, ratio * schedule.penalty)
        gaps = solver.step(penalties, accuracy=max(estimate, tol), early_momentum=schedule.momentum)
        estimate = gaps.exact.gap
        is_out_of_passes = solver.step_count >= max_passes
        is_capped = _is_stationary_at_rank_cap(solver, tol) and gaps.smoothing <= tol / 2
        looks_optimal = estimate <= estimate_to_prove_at and not solver.is_basis_full
        if is_out_of_passes or is_capped or looks_optimal:
            proved, feasible_factor = solver.prove_gaps(penalties, tol)
            has_converged = proved.exact.gap <= tol or is_capped
            if has_converged or is_out_of_passes:
                return Outcome(proved.exact, feasible_factor, has_converged), penalties
            _step_after_failed_proof(solver, penalties, tol, max_passes)
            estimate_to_prove_at = _correct_for_optimism(estimate, proved.exact.gap, tol, least=0.7 * tol)
        schedule.update(gaps)


def refit_without_shrinkage(solver: ProximalGradient, penalties: Penalties, extra_passes: int) -> None:
    """Fit L again at its present rank, to remove the bias of both penalties.

    The singular values are not shrunk, and the loss is redescending, so that large outliers hardly pull on the fit.
    """
    solver.max_rank = solver.rank
    solver.restart_momentum()
    if not solver.rank:
        return
    for _ in range(min(_MAX_REFIT_PASSES, extra_passes)):
        solver.step(penalties, accuracy=0.01, shrink=False, is_redescending=True)
        if solver.last_change < 0.005 * np.sqrt(solver.rank):
            break


def _starting_penalty(problem: Problem) -> float:
    """A nuclear penalty that is high enough to admit only the strongest components."""
    return float(min(np.sqrt(problem.observed) / 2, 4 * np.sqrt(max(problem.shape))))


def _lower_penalties_to(solver: ProximalGradient, target: Penalties, max_passes: int) -> None:
    """Step at falling multiples of the target. The fall pauses while the basis is too narrow for the rank."""
    multiple = _starting_penalty(solver.problem) / target.nuclear
    consecutive_falls = 0
    while multiple > 1 and solver.step_count < max_passes:
        solver.restart_momentum()
        solver.step(target.times(multiple), accuracy=0.1, early_momentum=DECAY if consecutive_falls > 1 else 0.0)
        if solver.is_basis_full:
            consecutive_falls = 0
        else:
            consecutive_falls += 1
            multiple *= DECAY


def _is_stationary_at_rank_cap(solver: ProximalGradient, tol: float) -> bool:
    is_at_cap = solver.rank == solver.max_rank < min(solver.problem.shape)
    return is_at_cap and solver.last_change <= tol * np.sqrt(solver.rank)


def _step_after_failed_proof(solver: ProximalGradient, penalties: Penalties, tol: float, max_passes: int) -> None:
    """Make a tenth as many steps again, whatever their estimates, so that proofs stay a small share of the work."""
    for _ in range(min(solver.step_count // 10, max_passes - solver.step_count - 1)):
        solver.step(penalties, accuracy=tol)


def _correct_for_optimism(estimate: float, true_gap: float, tol: float, *, least: float) -> float:
    """The estimate at which the true gap will be `tol`, if the two keep their ratio."""
    return min(tol, max(estimate * tol / true_gap, least))


class _ExactSchedule:
    """The nuclear `penalty` and the `momentum` for each step towards the solution of the exact problem.

    The schedule begins in a fast phase, in which the penalty falls by half or more at every pass. The iterate keeps up
    with that if the data are plainly low rank plus sparse. But a step moves L by about the penalty at most, so a
    penalty that falls too fast can leave L stuck short of the optimum. At the first sign of that, the penalty goes back
    up and a slow phase begins, in which it falls only when it causes a large part of the gap.
    """

    def __init__(self, solver: ProximalGradient, tol: float) -> None:
        self.penalty = _starting_penalty(solver.problem)
        self.momentum = 0.0
        self._solver = solver
        self._tol = tol
        self._is_fast = True
        # The last penalty that was high enough for L to move freely.
        self._safe_penalty = self.penalty
        # The solver's last four changes since the penalty became low enough.
        self._recent_changes = [np.inf] * 4
        self._last_fall = 0.0
        # After a small rise in the penalty, the passes that L has to catch up before the safe penalty is restored.
        self._passes_to_catch_up = np.inf

    def update(self, gaps: Gaps) -> None:
        """Set the penalty and the momentum from the gaps of the step that was just made."""
        is_low_enough = gaps.smoothing <= self._tol / (4 if self._is_fast else 2)
        self._passes_to_catch_up -= 1
        self.momentum = 0.0
        if self._solver.is_basis_full:
            self._last_fall = 0.0
        elif self._is_fast:
            previous_penalty = self.penalty
            self._update_in_fast_phase(gaps, is_low_enough)
            # Near exact recovery the optimum moves in proportion to the penalty, so its next move can be predicted.
            fall = max(previous_penalty - self.penalty, 0)
            self.momentum = fall / self._last_fall if self._last_fall else 0.0
            self._last_fall = fall
        elif gaps.exact.gap <= 3 * gaps.smoothing or _is_stationary_at_rank_cap(self._solver, self._tol):
            if not is_low_enough:
                self.penalty *= DECAY
            self._passes_to_catch_up = np.inf
        elif self._passes_to_catch_up < 0:
            self._begin_slow_phase(self._safe_penalty)

    def _update_in_fast_phase(self, gaps: Gaps, is_low_enough: bool) -> None:
        solver = self._solver
        if gaps.smoothing > 0.03:
            self._safe_penalty = self.penalty
        if is_low_enough:
            self._recent_changes = [*self._recent_changes[1:], solver.last_change]
        has_stalled = self._recent_changes[-1] > 0.6 * self._recent_changes[0]
        is_rank_high = solver.rank > max(min(solver.problem.shape) / 4, 8)
        ranks = [record.rank for record in solver.history[-4:]]
        has_steady_rank_risen = len(ranks) == 4 and 0 < ranks[0] == ranks[1] == ranks[2] < ranks[3]

        if has_stalled or is_rank_high:
            self._begin_slow_phase(self._safe_penalty)
        elif has_steady_rank_risen:
            self._begin_slow_phase(min(self._safe_penalty, 2 * self.penalty), passes_to_catch_up=20)
        elif not is_low_enough:
            was_move_predicted = 0 < solver.last_change < 0.1 * np.sqrt(solver.rank)
            fastest_decay = DECAY**2 if was_move_predicted else DECAY
            # The smoothing is about proportional to the penalty, which need not fall further than the tolerance asks.
            self.penalty *= max(fastest_decay, min(0.9, 0.15 * self._tol / gaps.smoothing))
            solver.restart_momentum()

    def _begin_slow_phase(self, penalty: float, passes_to_catch_up: float = np.inf) -> None:
        self.penalty = penalty
        self._is_fast = False
        self._passes_to_catch_up = passes_to_catch_up
        self._solver.restart_momentum()
