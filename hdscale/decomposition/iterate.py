"""The low-rank iterate: one proximal gradient step for each read of the data, and its duality gaps.

Minimising over the sparse part leaves a Huber loss of `Y - L`, so the state is just L's factors. The exact
program is the limit of the noisy one as both penalties go to zero in a fixed ratio, and shares its dual points.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hdscale.decomposition import passes
from hdscale.decomposition.kernels import huber
from hdscale.decomposition.passes import Loss, Point
from hdscale.execution import progress
from hdscale.execution.blocks import Blocks, State
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.journal import Resumable, RowStates, move
from hdscale.jit.vectors import padded
from hdscale.linalg.bases import RandomVectors, orthonormal, thin_svd, whitener
from hdscale.linalg.krylov import spectral_norm
from hdscale.linalg.operators import Operator

_SPARE = 6
_GLANCE = ("fresh", "values", "spectrum", "sums", "saturated", "stride")
_SAVED = ("point", "basis", "_run", "_previous_norm", "_sketches")


class Problem(NamedTuple):
    """Blocks of rows whose values, times `gain`, have a root mean square near 1. Groups, if any, are the rows."""

    blocks: Blocks
    shape: tuple[int, int]
    observed: int
    zeros: int
    gain: float
    grouped: bool
    bound: float | None
    max_rank: int
    spill: bool


class Bounds(NamedTuple):
    """Upper and lower bounds on the optimum."""

    primal: float
    dual: float

    @property
    def gap(self) -> float:
        return max(self.primal - self.dual, 0) / self.primal if self.primal > 0 else 0.0


class Gaps(NamedTuple):
    """Bounds for the noisy and the exact program; `smoothing` is the share of the exact gap that only lower
    penalties close.
    """

    noisy: Bounds
    exact: Bounds
    smoothing: float


def _gaps(
    primal_sums: np.ndarray,
    sums: np.ndarray,
    nuclear: float,
    spectral: float,
    bound_cost: float,
    penalty: float,
    level: float,
) -> Gaps:
    scale, linear = penalty / max(spectral, penalty), sums[huber.CLIPPED_BY_DATA] - bound_cost
    loss = primal_sums[huber.CLIPPED_BY_RESIDUAL] - primal_sums[huber.CLIPPED_SQUARES] / 2
    noisy = Bounds(loss + penalty * nuclear, scale * linear - scale**2 * sums[huber.CLIPPED_SQUARES] / 2)
    exact = Bounds(nuclear + level / penalty * primal_sums[huber.NORM], scale * linear / penalty)
    smoothing = (level * sums[huber.NORM] - sums[huber.CLIPPED_BY_RESIDUAL]) / penalty / max(exact.primal, 1e-300)
    return Gaps(noisy, exact, float(smoothing))


class Iterate(Resumable):
    """`history` holds the rank and the estimated `Gaps` of each step."""

    def __init__(self, problem: Problem, random: RandomVectors, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint, problem.blocks.runtime)
        self.problem, self._random, self.max_rank = problem, random, problem.max_rank
        self.history: list[tuple[int, Gaps]] = []
        self.state: State | None
        self.clear()

    def glance(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _GLANCE}

    def snapshot(self) -> tuple[Any, Callable[[], RowStates]]:
        saved = {name: getattr(self, name) for name in _SAVED}
        return (saved, self._random.state), partial(self.problem.blocks.states, self.state)

    def restore(self, saved: Any, rows: Callable[[slice], Any] | None) -> None:
        attributes, self._random.state = saved
        vars(self).update(attributes)
        self.state = self.problem.blocks.restored(rows, self.problem.spill) if rows else None

    def clear(self) -> None:
        """Go back to L = 0."""
        self.fresh = True
        self.state = None
        empty = np.zeros((self.problem.shape[1], 0))
        self.point, self.values, self.spectrum = Point(np.zeros((0, 0)), empty, empty), np.zeros(0), np.zeros(0)
        self.basis = self._widened(empty, 10)
        self.sums = np.zeros(huber.SUMS)
        # Whether the last step kept every direction it had, so that the true rank may be higher.
        self.saturated = False
        # How far the last step moved, in units of the penalty.
        self.stride = np.inf
        self._run, self._previous_norm = 0, 0.0
        self._sketches = [np.zeros((passes.SKETCH, len(empty)))] * 2

    @property
    def rank(self) -> int:
        return len(self.values)

    def restart(self) -> None:
        """Drop the momentum."""
        self._run = 0

    @move
    def spreads(self) -> tuple[np.ndarray, np.ndarray]:
        """For each component, the share of the rows and of the columns that it really covers; a third if Gaussian."""
        rows, columns = self.problem.shape
        fourth = self.problem.blocks.sum(passes.fourth_powers, self.state, self.point)
        return self.values**4 / fourth / rows, 1 / (self.point.v**4).sum(axis=0) / columns

    def loss(self, penalty: float, level: float, accuracy: float, inner: float = 0.0, fade: bool = False) -> Loss:
        """float32 unless its rounding of L would disturb the residuals' norm by more than `accuracy`."""
        problem, rounding = self.problem, 3e-7 * self.values.max(initial=0) / penalty
        return Loss(
            problem.gain,
            level,
            inner,
            fade,
            problem.grouped,
            problem.bound,
            np.float64 if rounding > accuracy else np.float32,
        )

    def step(
        self,
        penalty: float,
        level: float,
        accuracy: float,
        *,
        inner: float = 0.0,
        shrink: bool = True,
        fade: bool = False,
        lead: float = 0.0,
    ) -> Gaps:
        """Returns optimistic estimates of the gaps where the step began. Without `shrink`, kept values stay whole.

        `lead` is a momentum that anticipates a moving optimum. For `inner` and `fade` see `kernels.huber`.
        """
        gaps = self._advance(self.loss(penalty, level, accuracy, inner, fade), penalty, shrink, lead)
        self.history.append((self.rank, gaps))
        progress.report("passes", len(self.history), detail=f"rank {self.rank}")
        return gaps

    @move
    def _advance(self, loss: Loss, penalty: float, shrink: bool, lead: float) -> Gaps:
        problem, level, self.fresh = self.problem, loss.level, False
        # Momentum starts late, as it slows a run that is converging fast. It makes the bound's multiplier ring.
        momentum = (self._run - 1) / (self._run + 2) if self._run > 5 and problem.bound is None else lead
        point = self.point._replace(momentum=momentum)
        self.state, found = problem.blocks.update(passes.step, self.state, point, loss, self.basis, spill=problem.spill)
        self.sums, norm = found.sums, float(self.values.sum())
        nuclear = norm + momentum * (norm - self._previous_norm)
        spectral = np.sqrt(max(np.linalg.eigvalsh(found.residual_gram)[-1], 0))
        gaps = _gaps(
            found.sums, found.sums, nuclear, spectral, (problem.bound or 0) * found.multiplier_norm, penalty, level
        )

        to_basis = whitener(found.gram, 1e-15)
        v, self.spectrum, rotation = thin_svd(found.product @ to_basis)
        threshold = penalty * passes.step_length(loss)
        above = int((self.spectrum > threshold).sum())
        rank = min(above, self.max_rank)
        self.saturated = above == self.basis.shape[1] < min(self.max_rank + 1, *problem.shape)
        self.values, self._previous_norm = self.spectrum[:rank] - threshold * shrink, norm
        self.point = Point(to_basis @ rotation[:, :rank] * self.values, v[:, :rank], self.point.v)
        self.basis = self._widened(v, 2 * rank - _SPARE if self.saturated else rank)

        # Inner products of sketched differences stand in for the true ones, which would cancel in Gram matrices.
        before, last = self._sketches
        new = found.sketch @ self.point.transform @ self.point.v.T
        change = new - last - momentum * (last - before)
        self._run = 1 if np.vdot(change, new - last) < 0 else self._run + 1
        self._sketches, self.stride = [last, new], float(np.linalg.norm(change) / np.sqrt(passes.SKETCH) / penalty)
        return gaps

    @move
    def certify(self, penalty: float, level: float, tol: float) -> tuple[Gaps, float]:
        """The true gaps of the iterate times a factor, also returned, that brings it within the spikiness bound."""
        problem, loss = self.problem, self.loss(penalty, level, tol / 2)
        sums, multiplier_norm, largest = problem.blocks.sum(passes.measure, self.state, self.point, loss)
        factor, primal_sums = 1.0, sums
        if problem.bound is not None and max(largest) > problem.bound:
            factor = problem.bound / max(largest)
            inside = self.point._replace(transform=self.point.transform * factor)
            primal_sums = problem.blocks.sum(passes.measure, self.state, inside, loss)[0]
        operator = Operator(problem.blocks, passes.dual_pieces, loss.dtype, self.state, (self.point, loss))
        spectral, _ = spectral_norm(operator, self.basis, penalty, tol / 4)
        nuclear, bound_cost = factor * float(self.values.sum()), (problem.bound or 0) * multiplier_norm
        return _gaps(primal_sums, sums, nuclear, spectral, bound_cost, penalty, level), factor

    def _widened(self, vectors: np.ndarray, rank: int) -> np.ndarray:
        """An orthonormal basis with room to spare beyond `rank`, beginning with `vectors`."""
        width = min(padded(min(rank, self.max_rank) + _SPARE + rank // 16), self.problem.shape[1])
        if width <= vectors.shape[1]:
            return np.ascontiguousarray(vectors[:, :width])
        return np.hstack([vectors, orthonormal(self._random.fill(None, width - vectors.shape[1]), vectors)])
