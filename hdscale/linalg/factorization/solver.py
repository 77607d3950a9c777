"""The solver's outer loop: when to sweep, when to add components, and when to stop.

Sweeps minimise the objective at the current rank. Between them, a randomized SVD of the residuals looks for singular
values above the penalty; each is a component that the optimum has and the iterate lacks. When there is none, and the
sweeps have nearly stopped moving, the duality gap is computed, and proves the iterate optimal or calls for more sweeps.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hdscale.execution import progress
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.journal import Resumable, RowStates, journaled
from hdscale.jit.vectors import LANES, round_up_to_lanes
from hdscale.linalg.factorization.iterate import Iterate, PrimalAndDual
from hdscale.linalg.krylov import bound_spectral_norm, search_eigenpairs
from hdscale.linalg.thin_matrices import RandomVectors


class Outcome(NamedTuple):
    """A fit that has `converged` but is not `certified` is stationary at the rank cap, and would take more rank."""

    objective: float
    gap: float
    stationarity: float
    converged: bool
    certified: bool


class FactorSolver(Resumable):
    """`history` holds the objective, the stationarity residual and the rank after each sweep.

    A `last_sweep` is a limit on the length of that history, and so counts the sweeps of earlier calls too.
    """

    def __init__(self, iterate: Iterate, max_rank: int, seed: int, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint, iterate.ratings.blocks.runtime)
        self.iterate = iterate
        self.max_rank = max_rank
        self.rank = 0
        self.history: list[tuple[float, float, int]] = []
        self.random = RandomVectors(iterate.ratings.column_hashes, seed)
        # The right singular vectors of the residuals that the last search chose to add.
        self._new_directions = np.zeros((len(iterate.v), 0))
        # The next ones after those, from which the next search starts.
        self._search_start: np.ndarray | None = None
        # Whether the last search found so many that there are surely more.
        self._expects_more_rank = False

    def journaled_attributes(self) -> dict[str, Any]:
        return {"rank": self.iterate.rank, "_expects_more_rank": self._expects_more_rank}

    def snapshot(self) -> tuple[Any, Callable[[], RowStates]]:
        iterate, rows = self.iterate.snapshot()
        return (iterate, self._search_start, self._new_directions, self.random.state), rows

    def restore(self, saved: Any, rows: Callable[[slice], Any] | None) -> None:
        iterate, self._search_start, self._new_directions, self.random.state = saved
        self.iterate.restore(iterate, rows)

    @journaled
    def apply(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the iterate that passes over the data, so that a resumed run need not repeat it."""
        return method(self.iterate, *arguments)

    def solve(self, penalty: float, tol: float, max_iter: int) -> Outcome:
        """Minimise the objective at this penalty, from wherever the iterate is."""
        last_sweep = len(self.history) + max_iter
        self.move_to_penalty(penalty, last_sweep)
        sweep_target = max(0.03, tol)
        # The gap costs several passes, so it is computed only when the stationarity residual is below this.
        gap_threshold = tol / 2
        while True:
            # The number of sweeps between searches grows with the number so far.
            sweeps = len(self.history)
            stationarity = self.sweep_until(sweep_target, min(last_sweep, sweeps + 5 + sweeps // 2))
            objectives = self.apply(Iterate.evaluate)
            is_out_of_sweeps = len(self.history) >= last_sweep
            is_at_cap = self.rank >= self.max_rank
            # At the rank cap a stationarity residual of `tol` is itself enough to converge.
            slack = 2 if is_at_cap else 1
            found = 0 if is_at_cap else self._search_residuals(margin=max(tol / 2, stationarity), passes=3)
            if is_out_of_sweeps or (stationarity <= slack * gap_threshold and not found):
                outcome = self.check_optimality(objectives, stationarity, tol)
                if outcome.converged or is_out_of_sweeps:
                    return outcome
                # The gap falls in proportion to the residual, which says how much further that must go.
                gap_threshold = min(gap_threshold, stationarity * max(0.7 * tol / outcome.gap, 0.2))
            sweep_target = max(slack * gap_threshold, stationarity / (2 if found else 5))
            self._add_components(found)
            self.apply(Iterate.raise_precision_if_needed, tol)

    def sweep_until(self, target: float, last_sweep: int) -> float:
        """Sweep until the stationarity residual is at most `target`, and return it."""
        while len(self.history) < last_sweep:
            if self._sweep() <= target:
                break
        return self.history[-1][1]

    def move_to_penalty(self, penalty: float, last_sweep: int) -> None:
        """Change the penalty, and add the components whose singular values are clearly above it."""
        self.iterate.penalty = penalty
        self.iterate.drop_momentum()
        if not self.history and (self.rank or self.iterate.has_offsets):
            self._sweep()
        if not self.rank:
            self._expects_more_rank = True
        while self.rank < self.max_rank and len(self.history) < last_sweep:
            self.apply(Iterate.evaluate)
            self._add_components(self._search_residuals(margin=0.02, passes=2))
            self.iterate.drop_momentum()
            sweeps = 2 if self._expects_more_rank else 1
            self.sweep_until(0, min(last_sweep, len(self.history) + sweeps))
            if not self._expects_more_rank:
                break

    def find_largest_penalty(self) -> float:
        """Fit the offsets alone, and return the least penalty at which that is the optimum."""
        if self.iterate.has_offsets:
            self.sweep_until(2e-3, 20)
        self.apply(Iterate.evaluate)
        return self._estimate_residual_norm()

    @journaled
    def check_optimality(self, objectives: PrimalAndDual, stationarity: float, tol: float) -> Outcome:
        """Find the duality gap of the iterate that was just evaluated.

        The dual point is the residuals, scaled down until their spectral norm is at most the penalty.
        """
        iterate = self.iterate
        basis = iterate.right_basis()
        start = np.hstack([basis, self.random.extend_to_width(self._search_start, LANES)[:, :LANES]])
        norm, ritz = bound_spectral_norm(iterate.residual_operator(), start, iterate.penalty, tol / 4)
        is_outside_factors = np.square(basis.T @ ritz.vectors).sum(axis=0) < 0.5
        self._search_start = ritz.vectors[:, is_outside_factors]
        gap = float(objectives.relative_gap(iterate.penalty / max(norm, iterate.penalty)))
        is_certified = gap <= tol
        is_held_by_cap = iterate.rank >= self.max_rank and bool(is_outside_factors[0]) and stationarity <= tol
        return Outcome(objectives.objective, gap, stationarity, is_certified or is_held_by_cap, is_certified)

    def _sweep(self) -> float:
        objective, stationarity = self.apply(Iterate.sweep)
        self.history.append((objective, stationarity, self.rank))
        progress.report_progress("sweeps", len(self.history), detail=f"rank {self.rank}, residual {stationarity:.1e}")
        return stationarity

    @journaled
    def _estimate_residual_norm(self) -> float:
        for ritz in islice(
            search_eigenpairs(self.iterate.residual_operator(), self.random.extend_to_width(None, LANES)), 20
        ):
            if ritz.errors[0] <= 0.01 * ritz.values[0]:
                break
        self._search_start = ritz.vectors
        return float(ritz.singular_values[0])

    @journaled
    def _search_residuals(self, *, margin: float, passes: int) -> int:
        """Find and count the residuals' singular values outside the factors that pass the penalty by `margin`."""
        iterate = self.iterate
        room = self.max_rank - iterate.rank
        width = round_up_to_lanes(min(max(2 * LANES, iterate.rank), room)) if self._expects_more_rank else LANES
        start = self.random.extend_to_width(self._search_start, width)[:, :width]
        *_, ritz = islice(search_eigenpairs(iterate.residual_operator(), start, outside=iterate.right_basis()), passes)
        count = min(room, int((ritz.singular_values > iterate.penalty * (1 + margin)).sum()))
        self._new_directions = ritz.vectors[:, :count]
        self._search_start = ritz.vectors[:, count:]
        self._expects_more_rank = count > width // 2
        return count

    @journaled
    def _add_components(self, count: int) -> None:
        """Add the first directions that the last search found. With none, this still drops useless components."""
        self.iterate.add_and_threshold_components(self._new_directions[:, :count])
        self._new_directions = np.zeros((len(self._new_directions), 0))
