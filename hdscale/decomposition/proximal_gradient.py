"""Accelerated proximal gradient descent on the low-rank part L, with one pass over the data for each step.

For a given L, the best sparse part S is the soft-thresholded residual. Putting that in leaves a Huber loss of `Y - L`
plus the nuclear norm of L, so S is never stored, and the state is only L's factors.

A step forms `Z = L + clipped residuals`, which is a gradient step, and soft-thresholds Z's singular values. In place of
a full SVD it makes one step of subspace iteration on Z, from the orthonormal basis Q that the step before left. Q has a
few more columns than L has components, so that the rank can grow. Nesterov's momentum speeds the steps up.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hdscale.decomposition import passes
from hdscale.decomposition.duality_gap import Gaps, compute_gaps
from hdscale.decomposition.kernels import huber
from hdscale.decomposition.passes import Factors, Loss, StepProducts
from hdscale.decomposition.problem import Penalties, Problem
from hdscale.execution import progress
from hdscale.execution.blocks import BlockStates
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.journal import Resumable, RowStates, journaled
from hdscale.jit.vectors import round_up_to_lanes
from hdscale.linalg.krylov import bound_spectral_norm
from hdscale.linalg.operators import Operator
from hdscale.linalg.thin_matrices import RandomVectors, find_whitening_transform, orthonormalise, thin_svd

# The basis has at least this many columns more than the rank, and at the start it is sized for this rank.
_SPARE_COLUMNS = 6
_STARTING_RANK = 10
# Momentum would slow a run that is converging fast, so it begins only after this many steps without a restart.
_STEPS_BEFORE_MOMENTUM = 5
# A checkpoint records the small attributes after every pass, since the outer loops steer by them, and the large ones
# after the last pass only.
_SMALL_ATTRIBUTES = ("is_at_start", "singular_values", "step_singular_values", "sums", "is_basis_full", "last_change")
_LARGE_ATTRIBUTES = ("factors", "basis", "_steps_since_restart", "_previous_nuclear_norm", "_sketches")


class StepRecord(NamedTuple):
    """The rank after a step, and optimistic estimates of the gaps at the point where the step began."""

    rank: int
    gaps: Gaps


class ProximalGradient(Resumable):
    """The solver's state and its steps. The loops that call them are in `continuation` and `automatic_penalties`.

    Attributes
    ----------
    factors, state
        L's factors: the driver's part, and the part that stays with the blocks.
    singular_values, step_singular_values
        Those of L, and those of Z before they were thresholded.
    sums
        The sums of `kernels.huber` at the point where the last step began.
    max_rank
        The present cap on the rank, which the outer loops may set below the problem's.
    is_at_start
        Whether no step has been made from L = 0.
    is_basis_full
        Whether the last step kept every direction in the basis, so that the true rank may be higher.
    last_change
        How far the last step moved L, in the Frobenius norm, divided by the nuclear penalty.
    """

    def __init__(self, problem: Problem, random: RandomVectors, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint, problem.blocks.runtime)
        self.problem = problem
        self.max_rank = problem.max_rank
        self.history: list[StepRecord] = []
        self._random = random
        self.reset()

    @property
    def rank(self) -> int:
        return len(self.singular_values)

    @property
    def step_count(self) -> int:
        """The number of steps so far, each of which was one pass over the data."""
        return len(self.history)

    def reset(self) -> None:
        """Go back to L = 0."""
        columns = self.problem.shape[1]
        no_vectors = np.zeros((columns, 0))
        self.state: BlockStates | None = None
        self.factors = Factors(transform=np.zeros((0, 0)), v=no_vectors, previous_v=no_vectors)
        self.basis = self._make_basis(no_vectors, _STARTING_RANK)
        self.singular_values = np.zeros(0)
        self.step_singular_values = np.zeros(0)
        self.sums = np.zeros(huber.SUM_COUNT)
        self.is_at_start = True
        self.is_basis_full = False
        self.last_change = np.inf
        self._steps_since_restart = 0
        self._previous_nuclear_norm = 0.0
        self._sketches = [np.zeros((passes.SKETCH_ROWS, columns))] * 2

    def restart_momentum(self) -> None:
        self._steps_since_restart = 0

    def make_loss(
        self, penalties: Penalties, *, accuracy: float, noise_cutoff: float = 0.0, is_redescending: bool = False
    ) -> Loss:
        """The loss is computed in float32, unless rounding L would put a relative error over `accuracy` in the gap."""
        float32_error = 3e-7 * self.singular_values.max(initial=0) / penalties.nuclear
        return Loss(
            gain=self.problem.gain,
            threshold=penalties.sparse,
            is_grouped=self.problem.is_grouped,
            dtype=np.float64 if float32_error > accuracy else np.float32,
            spikiness_bound=self.problem.spikiness_bound,
            noise_cutoff=noise_cutoff,
            is_redescending=is_redescending,
        )

    def step(
        self,
        penalties: Penalties,
        *,
        accuracy: float,
        shrink: bool = True,
        early_momentum: float = 0.0,
        noise_cutoff: float = 0.0,
        is_redescending: bool = False,
    ) -> Gaps:
        """Make one step, and return optimistic estimates of the gaps at the point where it began.

        Without `shrink`, the singular values are hard-thresholded. `early_momentum` is used while Nesterov's is not, to
        keep up with an optimum that moves as the penalties fall. The other arguments go to `make_loss`.
        """
        loss = self.make_loss(penalties, accuracy=accuracy, noise_cutoff=noise_cutoff, is_redescending=is_redescending)
        gaps = self._make_step(loss, penalties, shrink, early_momentum)
        self.history.append(StepRecord(self.rank, gaps))
        progress.report_progress("passes", self.step_count, detail=f"rank {self.rank}")
        return gaps

    @journaled
    def _make_step(self, loss: Loss, penalties: Penalties, shrink: bool, early_momentum: float) -> Gaps:
        problem = self.problem
        momentum = early_momentum
        # Nesterov's momentum would make the multiplier of a spikiness bound oscillate.
        if self._steps_since_restart > _STEPS_BEFORE_MOMENTUM and problem.spikiness_bound is None:
            momentum = (self._steps_since_restart - 1) / (self._steps_since_restart + 2)
        start = self.factors._replace(momentum=momentum)
        self.state, products = problem.blocks.update(
            passes.take_gradient_step, self.state, start, loss, self.basis, spill=problem.must_spill
        )
        self.is_at_start = False
        self.sums = products.sums
        gaps = self._estimate_gaps(products, penalties, momentum)
        self._threshold_singular_values(products, penalties.nuclear * loss.step_length, shrink)
        self._measure_change(products, penalties, momentum)
        return gaps

    def _estimate_gaps(self, products: StepProducts, penalties: Penalties, momentum: float) -> Gaps:
        """The gaps are optimistic because the residuals' spectral norm is measured only within the basis."""
        nuclear_norm = float(self.singular_values.sum())
        return compute_gaps(
            penalties,
            primal_sums=products.sums,
            nuclear_norm=nuclear_norm + momentum * (nuclear_norm - self._previous_nuclear_norm),
            dual_sums=products.sums,
            spectral_norm=np.sqrt(max(np.linalg.eigvalsh(products.residual_gram)[-1], 0)),
            spikiness_cost=(self.problem.spikiness_bound or 0) * products.multiplier_norm,
        )

    def _threshold_singular_values(self, products: StepProducts, threshold: float, shrink: bool) -> None:
        """Take the SVD of Z within the range of `Z Q`, keep the components above the threshold, and renew Q."""
        to_orthonormal = find_whitening_transform(products.gram, 1e-15)
        v, self.step_singular_values, rotation = thin_svd(products.transposed_product @ to_orthonormal)
        above = int((self.step_singular_values > threshold).sum())
        rank = min(above, self.max_rank)
        self.is_basis_full = above == self.basis.shape[1] < min(self.max_rank + 1, *self.problem.shape)
        self._previous_nuclear_norm = float(self.singular_values.sum())
        self.singular_values = self.step_singular_values[:rank] - (threshold if shrink else 0.0)
        self.factors = Factors(
            transform=to_orthonormal @ rotation[:, :rank] * self.singular_values,
            v=v[:, :rank],
            previous_v=self.factors.v,
        )
        # A full basis doubles its width.
        self.basis = self._make_basis(v, 2 * rank - _SPARE_COLUMNS if self.is_basis_full else rank)

    def _measure_change(self, products: StepProducts, penalties: Penalties, momentum: float) -> None:
        """Set `last_change`, and restart the momentum if the step went against it.

        Both use sketches, which are a few random combinations of L's rows. The difference of two iterates would be lost
        to cancellation if it were computed from the Gram matrices of their factors.
        """
        older, previous = self._sketches
        current = products.sketch @ self.factors.transform @ self.factors.v.T
        change = current - previous - momentum * (previous - older)
        has_overshot = np.vdot(change, current - previous) < 0
        self._steps_since_restart = 1 if has_overshot else self._steps_since_restart + 1
        self._sketches = [previous, current]
        self.last_change = float(np.linalg.norm(change) / np.sqrt(passes.SKETCH_ROWS) / penalties.nuclear)

    def _make_basis(self, vectors: np.ndarray, rank: int) -> np.ndarray:
        """An orthonormal basis that begins with `vectors`, and has some columns to spare beyond `rank`."""
        width = min(round_up_to_lanes(min(rank, self.max_rank) + _SPARE_COLUMNS + rank // 16), self.problem.shape[1])
        if width <= vectors.shape[1]:
            return np.ascontiguousarray(vectors[:, :width])
        return np.hstack(
            [vectors, orthonormalise(self._random.extend_to_width(None, width - vectors.shape[1]), vectors)]
        )

    @journaled
    def prove_gaps(self, penalties: Penalties, tol: float) -> tuple[Gaps, float]:
        """Compute the true gaps, with a Krylov search for the residuals' spectral norm that takes several passes.

        The gaps are those of L times a factor that brings it within any spikiness bound. That is returned too.
        """
        blocks = self.problem.blocks
        bound = self.problem.spikiness_bound
        loss = self.make_loss(penalties, accuracy=tol / 2)
        sums, multiplier_norm, block_maxima = blocks.sum(passes.evaluate_loss, self.state, self.factors, loss)
        feasible_factor = 1.0
        feasible_sums = sums
        if bound is not None and max(block_maxima) > bound:
            feasible_factor = bound / max(block_maxima)
            feasible_sums = blocks.sum(passes.evaluate_loss, self.state, self.factors.times(feasible_factor), loss)[0]
        dual_point = Operator(blocks, passes.make_dual_tiles, loss.dtype, self.state, (self.factors, loss))
        gaps = compute_gaps(
            penalties,
            primal_sums=feasible_sums,
            nuclear_norm=feasible_factor * float(self.singular_values.sum()),
            dual_sums=sums,
            spectral_norm=bound_spectral_norm(dual_point, self.basis, penalties.nuclear, tol / 4)[0],
            spikiness_cost=(bound or 0) * multiplier_norm,
        )
        return gaps, feasible_factor

    @journaled
    def measure_coverage(self) -> tuple[np.ndarray, np.ndarray]:
        """The share of the rows, and of the columns, over which each component is spread.

        This is the participation ratio `1 / (n sum(x^4))` of a unit vector x. It is 1 if all the entries are of one
        size, and a third if they are Gaussian.
        """
        rows, columns = self.problem.shape
        fourth_powers = self.problem.blocks.sum(passes.sum_fourth_powers, self.state, self.factors)
        return self.singular_values**4 / fourth_powers / rows, 1 / (self.factors.v**4).sum(axis=0) / columns

    def journaled_attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SMALL_ATTRIBUTES}

    def snapshot(self) -> tuple[Any, Callable[[], RowStates]]:
        attributes = {name: getattr(self, name) for name in _LARGE_ATTRIBUTES}
        return (attributes, self._random.state), partial(self.problem.blocks.fetch_states, self.state)

    def restore(self, saved: Any, rows: Callable[[slice], Any] | None) -> None:
        attributes, self._random.state = saved
        vars(self).update(attributes)
        self.state = self.problem.blocks.restore_states(rows, self.problem.must_spill) if rows else None
