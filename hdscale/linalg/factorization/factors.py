"""The iterate `offsets + U V'`, and the moves that improve it.

With the ridge `penalty / 2 * (|Dr U|^2 + |Dc V|^2)` in place of the nuclear norm, the optimum is the same
once the rank is enough. Everything here is in the solver's units (see `Scaling`).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hdscale.execution.blocks import State
from hdscale.execution.journal import RowStates
from hdscale.jit.vectors import in_lanes
from hdscale.linalg.bases import balance, orthonormal
from hdscale.linalg.factorization import passes
from hdscale.linalg.factorization.passes import Model, RowMoments
from hdscale.linalg.factorization.ratings import Ratings
from hdscale.linalg.operators import Operator

# Steps a little longer than the exact line search's converge sooner.
RELAX = 1.2
_UNSAVED = ("ratings", "state", "spill", "_weights")


class Measurement(NamedTuple):
    """The objective, and the dual objective `scale * linear - scale**2 * quadratic` at the scaled residuals."""

    objective: float
    linear: float
    quadratic: float

    def gap(self, scale: float) -> float:
        dual = scale * self.linear - scale**2 * self.quadratic
        return max(self.objective - dual, 0) / self.objective if self.objective > 0 else 0.0


class Factors:
    """V and the column offsets live here; U and the row offsets stay with their blocks, in `state`."""

    def __init__(self, ratings: Ratings, offset_penalty: float, dtype: Any, spill: bool) -> None:
        self.ratings, self.offset_penalty, self.dtype, self.spill = ratings, offset_penalty, dtype, spill
        self.penalty, self.sparse_penalty, self.grouped = 1.0, np.inf, False
        self.state: State | None = None
        self.v, self.offset = np.zeros((ratings.shape[1], 0), dtype), np.zeros(ratings.shape[1])
        self.rotation, self.transfer = np.zeros((1, 0)), np.zeros(1)
        self._weights = ratings.column_weights
        self._motion, self._offset_motion = self.v, self.offset
        self._run, self._objective, self._measured = 0, np.inf, False

    @property
    def rank(self) -> int:
        return self.v.shape[1]

    def model(self) -> Model:
        v, offset = in_lanes(self.v, self.dtype), self.offset.astype(self.dtype)
        return Model(
            v,
            offset,
            self.rotation,
            self.transfer,
            self.ratings.scaling,
            self.penalty,
            self.offset_penalty,
            self.sparse_penalty,
            self.grouped,
        )

    def snapshot(self) -> tuple[dict[str, Any], Callable[[], RowStates]]:
        """The residuals are left out, being larger than all the rest and one pass away."""
        saved = {name: value for name, value in vars(self).items() if name not in _UNSAVED}
        return saved, partial(self.ratings.blocks.states, self.state, passes.without_residuals)

    def restore(self, saved: dict[str, Any], rows: Callable[[slice], Any] | None) -> None:
        vars(self).update(saved)
        self.state = self.ratings.blocks.restored(rows, self.spill) if rows else None
        if self._measured:
            self.measure()

    def move_to(self, ratings: Ratings) -> None:
        """Carry on with other entries in the same blocks."""
        self.ratings, self._weights = ratings, ratings.column_weights

    def replace_columns(self, v: np.ndarray) -> None:
        """Take these column factors, to go with row factors that a pass is about to set."""
        self.v = v.astype(self.dtype)
        self._motion = np.zeros_like(self.v)
        self.restart()

    def start_from(self, u: np.ndarray, row_offset: np.ndarray, v: np.ndarray, column_offset: np.ndarray) -> None:
        """Begin at `u @ v.T`, in any basis."""
        self.replace_columns(v)
        self.offset = column_offset
        self.update(passes.seed_rows, u.astype(self.dtype, copy=False), row_offset)
        self._rebalance(self.update(passes.measure, self.model())[-1])
        self._measured = False

    def singular_form(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """`(u, s, v, row offsets)`, where `(u * s) @ v.T` is the plain, unweighted SVD of `U V'`."""
        count, gram = self.ratings.shape[0], np.zeros((self.rank, self.rank))
        u, offset = np.empty((count, self.rank), self.dtype), np.empty(count)
        for rows, own_u, own_offset in self.ratings.blocks.stream(passes.row_side, self.state, self.model()):
            u[rows], offset[rows] = own_u, own_offset
        parts = [u[at : at + 4096] for at in range(0, count, 4096)]
        for part in parts:
            gram += part.T.astype(float) @ part
        to_left, s, to_right = balance(gram, self.v.T.astype(float) @ self.v, 1e-12)
        for part in parts:
            part[:, : len(s)] = part @ (to_left / np.sqrt(s))
        return u[:, : len(s)], s, (self.v @ (to_right / np.sqrt(s))).astype(self.dtype), offset

    def refine_precision(self, tol: float) -> None:
        """Go over to float64 if the penalty is so small that float32's rounding of the fit would show in the gap."""
        if self.dtype == np.float32 and self.rank:
            largest = (self._weights @ np.square(self.v)).max()
            if 3e-8 * largest > tol * self.penalty:
                self.dtype = np.float64
                self.v, self._motion = self.v.astype(float), self._motion.astype(float)

    def restart(self) -> None:
        """Drop the momentum."""
        self._run, self._objective = 0, np.inf

    def sweep(self) -> tuple[float, float]:
        """Step every row, then every column, with Nesterov's momentum. Returns the objective and the stationarity
        residual.

        The residual is the gradient's norm in the metric of the steps, as the root of a share of the objective.
        """
        blocks, dtype = self.ratings.blocks, self.dtype
        momentum, relax = max(self._run - 1, 0) / (self._run + 2), RELAX if self._run else 1.0
        motion, offset_motion = momentum * self._motion, momentum * self._offset_motion
        self.v, self.offset = self.v + motion, self.offset + offset_motion
        loss, decrease, pull, offset_pull, rows = self.update(passes.step_rows, self.model(), relax, momentum)
        objective = loss + self._ridges(rows)
        ridge, counts = (self.penalty * self._weights).astype(dtype), self.ratings.column_counts
        gradient = pull[:, : self.rank] - ridge[:, None] * self.v
        diagonal = np.outer(counts.astype(dtype), (rows.energy / max(self.ratings.entries, 1)).astype(dtype))
        direction = gradient / (diagonal + ridge[:, None])
        slope = np.einsum("ij,ij->i", gradient, direction).astype(float)
        curvature = ridge * np.einsum("ij,ij->i", direction, direction).astype(float)
        offset_direction = offset_gradient = np.zeros(len(counts))
        if self.offset_penalty < np.inf:
            offset_gradient = offset_pull - self.offset_penalty * self.offset
            offset_direction = offset_gradient / (counts + self.offset_penalty)
            slope += offset_gradient * offset_direction
            curvature += self.offset_penalty * offset_direction**2
        curvature += blocks.sum(
            passes.column_curvature, self.state, in_lanes(direction, dtype), offset_direction.astype(dtype)
        )
        length = np.divide(slope, curvature, out=np.zeros_like(slope), where=curvature > 0)
        gained = slope @ length / 2
        step, offset_step = (relax * length).astype(dtype)[:, None] * direction, relax * length * offset_direction
        self.v, self.offset = self.v + step, self.offset + offset_step
        self._motion, self._offset_motion = motion + step, offset_motion + offset_step
        objective -= gained * relax * (2 - relax)
        uphill = np.vdot(gradient, self._motion) + offset_gradient @ self._offset_motion < 0
        self._run = 1 if uphill or objective > self._objective * (1 + 1e-6) else self._run + 1
        self._objective = objective
        self._rebalance(rows)
        return objective, float(np.sqrt((decrease + gained) / objective)) if objective > 0 else 0.0

    def measure(self) -> Measurement:
        """Evaluate the iterate, leaving its residuals with the blocks for `residual_operator` and `rescale`."""
        outlier_cost, squares, against, row_sums, by_column, rows = self.update(passes.measure, self.model())
        norm = balance(rows.weighted[:-2, :-2], self._gram(self.v, self._weights), 0)[1].sum()
        objective, quadratic = squares / 2 + outlier_cost + self.penalty * norm, squares / 2
        if self.offset_penalty < np.inf:
            objective += self.offset_penalty / 2 * (rows.plain[-1, -1] + self.offset @ self.offset)
            quadratic += (row_sums + by_column @ by_column) / (2 * self.offset_penalty)
        return Measurement(float(objective), against, quadratic)

    def residual_operator(self) -> Operator:
        """`Dr^-1 (residuals) Dc^-1`, whose largest singular value is at most the penalty at the optimum."""
        ratings = self.ratings
        return Operator(
            ratings.blocks, passes.residual_pieces, self.dtype, self.state, (ratings.scaling,), self._weights**-0.5
        )

    def right_basis(self) -> np.ndarray:
        """The right singular vectors of `Dr M Dc`."""
        return orthonormal(self.v * np.sqrt(self._weights[:, None]))

    def rescale(self, directions: np.ndarray) -> None:
        """The proximal step: add right singular `directions` of the residuals, and soft-threshold every component.

        Each component's scale moves to its own minimum, so one that the penalty outweighs leaves at once.
        """
        old = self.rank
        self.v = np.hstack([self.v, (directions / np.sqrt(self._weights[:, None])).astype(self.dtype)])
        slope, curvature, energy = (part[: self.rank] for part in self.update(passes.extend, self.model(), old))
        lengths = np.sqrt(energy), np.sqrt(self._weights @ np.square(self.v))
        step = (slope - self.penalty * lengths[0] * lengths[1]) / np.maximum(curvature, 1e-300)
        scale = (np.arange(self.rank) < old) + step
        kept = np.flatnonzero(scale > 0)
        size = np.sqrt(scale[kept] * lengths[0][kept] * lengths[1][kept])
        self.rotation = self.rotation[:, kept] * (size / lengths[0][kept])
        motion = np.pad(self._motion, ((0, 0), (0, self.rank - old)))
        self.v, self._motion = (
            part[:, kept] * (size / lengths[1][kept]).astype(self.dtype) for part in (self.v, motion)
        )
        self._objective = np.inf

    def row_errors(self) -> np.ndarray:
        """Each row's squared errors: as fitted, and as they would be had each entry not pulled its own offsets."""
        leverage = 1 / (self.ratings.column_counts + self.offset_penalty)
        return np.hstack(list(self.ratings.blocks.stream(passes.row_errors, self.state, self.model(), leverage)))

    def held_out_rmse(self) -> float:
        ratings = self.ratings
        squares = ratings.blocks.sum(passes.held_out_error, self.state, self.model(), ratings.low, ratings.high)
        return float(np.sqrt(squares / ratings.held_out))

    def update(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """A pass that leaves the row side up to date."""
        self.state, result = self.ratings.blocks.update(step, self.state, *arguments, spill=self.spill)
        self.rotation, self.transfer = np.eye(self.rank + 1, self.rank), np.zeros(self.rank + 1)
        self._measured = step is passes.measure
        return result

    def _ridges(self, rows: RowMoments) -> float:
        value = (
            self.penalty
            / 2
            * (np.trace(rows.weighted[:-2, :-2]) + self._weights @ np.einsum("ij,ij->i", self.v, self.v))
        )
        if self.offset_penalty < np.inf:
            value += self.offset_penalty / 2 * (rows.plain[-1, -1] + self.offset @ self.offset)
        return float(value)

    @staticmethod
    def _gram(block: np.ndarray, weights: np.ndarray) -> np.ndarray:
        scaled = block * np.sqrt(weights[:, None]).astype(block.dtype)
        return (scaled.T @ scaled).astype(float)

    def _rebalance(self, rows: RowMoments) -> None:
        """Among all factors and offsets that give the same entries, move towards those with the least penalty.

        Sweeps alone crawl along these directions. The balanced SVD form also makes the diagonal a good preconditioner.
        """
        rank, ones = self.rank, np.ones((len(self.v), 1), self.dtype)
        # Each side is written as its factors and a column of ones, times a small matrix.
        extended = np.hstack([self.v, ones])
        left, right = np.eye(rank + 1, rank), np.eye(rank + 1, rank)
        left_gram, right_gram = rows.weighted[:-1, :-1], self._gram(extended, self._weights)
        if self.offset_penalty < np.inf:
            ratio = self.penalty / self.offset_penalty
            # V gains 1 t' while the row offsets lose U t; and the row offsets pass a constant to the columns.
            system, target = rows.plain[:-1, :-1].copy(), rows.plain[:-1, -1].copy()
            system[np.diag_indices(rank + 1)] += np.append(np.full(rank, ratio * right_gram[-1, -1]), len(self.v))
            target -= np.append(ratio * right_gram[:-1, -1], self.offset.sum())
            move = np.linalg.solve(system, target)
            right[-1], self.transfer = move[:-1], -move
            self.offset = self.offset + move[-1]
            # Likewise U gains 1 t' while the column offsets lose V t.
            v = self.v + move[:-1].astype(self.dtype)
            system = (v.T @ v).astype(float) + ratio * left_gram[-1, -1] * np.eye(rank)
            left[-1] = np.linalg.solve(system, self.offset.astype(self.dtype) @ v - ratio * left_gram[:-1, -1])
            self.offset = self.offset - v @ left[-1].astype(self.dtype)
        cutoff = 10 * float(np.finfo(self.dtype).eps)
        to_left, _, to_right = balance(left.T @ left_gram @ left, right.T @ right_gram @ right, cutoff)
        self.rotation, self.v = left @ to_left, extended @ (right @ to_right).astype(self.dtype)
        self._motion = self._motion @ to_right.astype(self.dtype)
