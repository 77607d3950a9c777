"""The current estimate `offsets + U V'`, and the steps that improve it.

The penalty `penalty * nuclear_norm(Dr M Dc)` is replaced by the ridge `penalty / 2 * (|Dr U|^2 + |Dc V|^2)`, which has
the same optimum once the rank is high enough. The squares of the diagonals of Dr and Dc are the norm's *weights*.
Everything here is in the solver's units (see `ratings.Scaling`).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hdscale.execution.blocks import BlockStates
from hdscale.execution.journal import RowStates
from hdscale.jit.vectors import copy_padded
from hdscale.linalg.factorization import passes
from hdscale.linalg.factorization.balancing import find_balancing, weighted_gram
from hdscale.linalg.factorization.passes import PassInputs, ResidualSums, RowMoments, SweepSums
from hdscale.linalg.factorization.ratings import Ratings
from hdscale.linalg.operators import Operator
from hdscale.linalg.thin_matrices import balance_factors, orthonormalise

# Steps a little longer than the exact line search's converge sooner.
_OVER_RELAXATION = 1.2
_FLOAT32_ROUNDING = 3e-8
_ROWS_PER_PRODUCT = 4096
_NOT_IN_SNAPSHOT = ("ratings", "row_state", "must_spill", "_column_weights")


class PrimalAndDual(NamedTuple):
    """The objective, and the dual objective `scale * linear - scale**2 * quadratic` at the residuals times `scale`."""

    objective: float
    linear: float
    quadratic: float

    def relative_gap(self, scale: float) -> float:
        dual = scale * self.linear - scale**2 * self.quadratic
        return max(self.objective - dual, 0) / self.objective if self.objective > 0 else 0.0


class _ColumnStep(NamedTuple):
    """For every column: minus the gradient (`descent`), its preconditioned `direction`, and the exact step along it."""

    descent: np.ndarray
    offset_descent: np.ndarray
    direction: np.ndarray
    offset_direction: np.ndarray
    length: np.ndarray
    decrease: float


class Iterate:
    """V and the column offsets are held here. U and the row offsets stay with their blocks, in `row_state`.

    A change of basis is applied to V at once, and to U only in the next pass. Until then it waits in `rotation` and
    `offset_shift` (see `passes.PassInputs`). With `must_spill`, the rows' state waits on disk between passes.
    """

    def __init__(self, ratings: Ratings, offset_penalty: float, dtype: type[np.floating], must_spill: bool) -> None:
        self.ratings = ratings
        self.dtype = dtype
        self.must_spill = must_spill
        self.penalty = 1.0
        self.offset_penalty = offset_penalty
        self.row_state: BlockStates | None = None
        self.v = np.zeros((ratings.shape[1], 0), dtype)
        self.column_offset = np.zeros(ratings.shape[1])
        self.rotation = np.zeros((1, 0))
        self.offset_shift = np.zeros(1)
        self._column_weights = ratings.column_weights
        self._sparse_penalty = np.inf
        self._is_sparse_by_rows = False
        self._has_residuals = False
        # For the momentum: the last change of V and of the offsets, and how it has gone since it was last dropped.
        self._velocity = self.v
        self._offset_velocity = self.column_offset
        self._sweeps_with_momentum = 0
        self._last_objective = np.inf

    @property
    def rank(self) -> int:
        return self.v.shape[1]

    @property
    def has_offsets(self) -> bool:
        return self.offset_penalty < np.inf

    def pass_inputs(self) -> PassInputs:
        return PassInputs(
            v=copy_padded(self.v, self.dtype),
            column_offset=self.column_offset.astype(self.dtype),
            rotation=self.rotation,
            offset_shift=self.offset_shift,
            scaling=self.ratings.scaling,
            penalty=self.penalty,
            offset_penalty=self.offset_penalty,
            sparse_penalty=self._sparse_penalty,
            is_sparse_by_rows=self._is_sparse_by_rows,
        )

    def update_rows(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Make a pass that gives each block a new state, in the current basis, and return the sum of its results."""
        self.row_state, total = self.ratings.blocks.update(step, self.row_state, *arguments, spill=self.must_spill)
        self.rotation = np.eye(self.rank + 1, self.rank)
        self.offset_shift = np.zeros(self.rank + 1)
        self._has_residuals = False
        return total

    def snapshot(self) -> tuple[dict[str, Any], Callable[[], RowStates]]:
        """What a checkpoint holds. The residuals are left out, being larger than all the rest and one pass away."""
        saved = {name: value for name, value in vars(self).items() if name not in _NOT_IN_SNAPSHOT}
        return saved, partial(self.ratings.blocks.fetch_states, self.row_state, passes.drop_residuals)

    def restore(self, saved: dict[str, Any], rows: Callable[[slice], Any] | None) -> None:
        vars(self).update(saved)
        self.row_state = self.ratings.blocks.restore_states(rows, self.must_spill) if rows else None
        if self._has_residuals:
            self.evaluate()

    def set_sparse_part(self, penalty: float, *, by_rows: bool) -> None:
        """Add a sparse part to the model, penalised entry by entry or row by row. The loss becomes Huber's."""
        self._sparse_penalty = penalty
        self._is_sparse_by_rows = by_rows

    def replace_ratings(self, ratings: Ratings) -> None:
        """Carry on with other entries in the same blocks."""
        self.ratings = ratings
        self._column_weights = ratings.column_weights

    def replace_columns(self, v: np.ndarray) -> None:
        """Take these column factors, to go with row factors that a pass is about to set."""
        self.v = v.astype(self.dtype)
        self._velocity = np.zeros_like(self.v)
        self.drop_momentum()

    def start_from(self, u: np.ndarray, row_offset: np.ndarray, v: np.ndarray, column_offset: np.ndarray) -> None:
        """Begin at `u @ v.T`, in any basis."""
        self.replace_columns(v)
        self.column_offset = column_offset
        self.update_rows(passes.set_rows, u.astype(self.dtype, copy=False), row_offset)
        self._rebalance(self.update_rows(passes.keep_residuals, self.pass_inputs()).moments)

    def drop_momentum(self) -> None:
        self._sweeps_with_momentum = 0
        self._last_objective = np.inf

    def raise_precision_if_needed(self, tol: float) -> None:
        """Go over to float64 if the penalty is so small that float32's rounding of the fit would show in the gap."""
        if self.dtype == np.float32 and self.rank:
            largest_singular_value = (self._column_weights @ np.square(self.v)).max()
            if _FLOAT32_ROUNDING * largest_singular_value > tol * self.penalty:
                self.dtype = np.float64
                self.v = self.v.astype(float)
                self._velocity = self._velocity.astype(float)

    def sweep(self) -> tuple[float, float]:
        """Take one preconditioned gradient step for every row and then for every column, with Nesterov's momentum.

        Returns the objective and the stationarity residual. That is the square root of the decrease that exact line
        searches would have brought, as a share of the objective.
        """
        momentum = max(self._sweeps_with_momentum - 1, 0) / (self._sweeps_with_momentum + 2)
        relaxation = _OVER_RELAXATION if self._sweeps_with_momentum else 1.0
        extrapolation = momentum * self._velocity
        offset_extrapolation = momentum * self._offset_velocity
        self.v = self.v + extrapolation
        self.column_offset = self.column_offset + offset_extrapolation

        sums: SweepSums = self.update_rows(passes.step_rows, self.pass_inputs(), relaxation, momentum)
        objective = sums.loss + self._ridge_penalties(sums.moments)

        columns = self._find_column_step(sums)
        step = (relaxation * columns.length).astype(self.dtype)[:, None] * columns.direction
        offset_step = relaxation * columns.length * columns.offset_direction
        self.v = self.v + step
        self.column_offset = self.column_offset + offset_step
        self._velocity = extrapolation + step
        self._offset_velocity = offset_extrapolation + offset_step
        objective -= columns.decrease * relaxation * (2 - relaxation)

        # The momentum begins again when it has carried the iterate uphill.
        is_uphill = np.vdot(columns.descent, self._velocity) + columns.offset_descent @ self._offset_velocity < 0
        has_risen = objective > self._last_objective * (1 + 1e-6)
        self._sweeps_with_momentum = 1 if is_uphill or has_risen else self._sweeps_with_momentum + 1
        self._last_objective = objective
        self._rebalance(sums.moments)
        return objective, float(np.sqrt((sums.decrease + columns.decrease) / objective)) if objective > 0 else 0.0

    def _find_column_step(self, sums: SweepSums) -> _ColumnStep:
        """The curvature along each direction takes one more pass."""
        dtype, counts = self.dtype, self.ratings.column_counts
        ridge = (self.penalty * self._column_weights).astype(dtype)
        descent = sums.column_descent[:, : self.rank] - ridge[:, None] * self.v
        # The preconditioner is the Hessian's diagonal, as if every column had been observed in typical rows.
        mean_square_of_u = (sums.moments.squares_by_count / max(self.ratings.n_train, 1)).astype(dtype)
        direction = descent / (np.outer(counts.astype(dtype), mean_square_of_u) + ridge[:, None])
        slope = np.einsum("ij,ij->i", descent, direction).astype(float)
        curvature = ridge * np.einsum("ij,ij->i", direction, direction).astype(float)
        offset_direction = offset_descent = np.zeros(len(counts))
        if self.has_offsets:
            offset_descent = sums.offset_descent - self.offset_penalty * self.column_offset
            offset_direction = offset_descent / (counts + self.offset_penalty)
            slope += offset_descent * offset_direction
            curvature += self.offset_penalty * offset_direction**2
        curvature += self.ratings.blocks.sum(
            passes.sum_column_curvature, self.row_state, copy_padded(direction, dtype), offset_direction.astype(dtype)
        )
        length = np.divide(slope, curvature, out=np.zeros_like(slope), where=curvature > 0)
        return _ColumnStep(descent, offset_descent, direction, offset_direction, length, slope @ length / 2)

    def evaluate(self) -> PrimalAndDual:
        """Compute the true objective and its dual. The residuals stay with the blocks, for the next two methods."""
        sums: ResidualSums = self.update_rows(passes.keep_residuals, self.pass_inputs())
        self._has_residuals = True
        _, singular_values, _ = balance_factors(
            sums.moments.factor_gram, weighted_gram(self.v, self._column_weights), 0
        )
        objective = sums.squares / 2 + sums.sparse_cost + self.penalty * singular_values.sum()
        quadratic = sums.squares / 2
        if self.has_offsets:
            objective += self._offset_ridge(sums.moments)
            quadratic += (sums.squared_row_sums + sums.by_column @ sums.by_column) / (2 * self.offset_penalty)
        return PrimalAndDual(float(objective), sums.times_targets, quadratic)

    def residual_operator(self) -> Operator:
        """`Dr^-1 (residuals) Dc^-1`, whose largest singular value is at most the penalty at the optimum."""
        blocks, scaling = self.ratings.blocks, self.ratings.scaling
        column_scale = self._column_weights**-0.5
        return Operator(blocks, passes.scaled_residuals, self.dtype, self.row_state, (scaling,), column_scale)

    def add_and_threshold_components(self, directions: np.ndarray) -> None:
        """A proximal step: add right singular `directions` of the residuals, and soft-threshold every component.

        Each component's scale moves to its own minimum, so one that the penalty outweighs leaves at once.
        """
        old_rank = self.rank
        self.v = np.hstack([self.v, (directions / np.sqrt(self._column_weights[:, None])).astype(self.dtype)])
        sums = self.update_rows(passes.add_components, self.pass_inputs(), old_rank)
        slope, curvature, u_squares = (values[: self.rank] for values in sums)
        u_norm = np.sqrt(u_squares)
        v_norm = np.sqrt(self._column_weights @ np.square(self.v))
        # An old component begins at scale 1, and a new one at 0.
        step = (slope - self.penalty * u_norm * v_norm) / np.maximum(curvature, 1e-300)
        scale = (np.arange(self.rank) < old_rank) + step
        kept = np.flatnonzero(scale > 0)
        # The two factors of a component get the same norm, which makes their ridge the least.
        norm = np.sqrt(scale[kept] * u_norm[kept] * v_norm[kept])
        self.rotation = self.rotation[:, kept] * (norm / u_norm[kept])
        v_scale = (norm / v_norm[kept]).astype(self.dtype)
        self._velocity = np.pad(self._velocity, ((0, 0), (0, self.rank - old_rank)))[:, kept] * v_scale
        self.v = self.v[:, kept] * v_scale
        self._last_objective = np.inf

    def right_basis(self) -> np.ndarray:
        """The right singular vectors of `Dr M Dc`."""
        return orthonormalise(self.v * np.sqrt(self._column_weights[:, None]))

    def sum_row_errors(self) -> np.ndarray:
        """Each row's sum of squared errors: as fitted, and as if no entry had a say in its own offsets."""
        leverage = 1 / (self.ratings.column_counts + self.offset_penalty)
        blocks = self.ratings.blocks.stream(passes.sum_row_errors, self.row_state, self.pass_inputs(), leverage)
        return np.hstack(list(blocks))

    def held_out_rmse(self) -> float:
        """The root mean square error on the held-out entries, in the data's units."""
        ratings = self.ratings
        squares = ratings.blocks.sum(
            passes.sum_held_out_errors, self.row_state, self.pass_inputs(), ratings.low, ratings.high
        )
        return float(np.sqrt(squares / ratings.n_held_out))

    def gather_svd(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Collect `(u, s, v, row offsets)`, where `(u * s) @ v.T` is the unweighted SVD of `U V'`."""
        count = self.ratings.shape[0]
        u = np.empty((count, self.rank), self.dtype)
        row_offset = np.empty(count)
        blocks = self.ratings.blocks.stream(passes.fetch_rows, self.row_state, self.pass_inputs())
        for rows, block_u, block_offset in blocks:
            u[rows] = block_u
            row_offset[rows] = block_offset
        # U may be most of the memory, so it is changed in place, a part at a time.
        parts = [u[start : start + _ROWS_PER_PRODUCT] for start in range(0, count, _ROWS_PER_PRODUCT)]
        gram = np.zeros((self.rank, self.rank))
        for part in parts:
            gram += part.T.astype(float) @ part
        to_left, s, to_right = balance_factors(gram, self.v.T.astype(float) @ self.v, 1e-12)
        for part in parts:
            part[:, : len(s)] = part @ (to_left / np.sqrt(s))
        return u[:, : len(s)], s, (self.v @ (to_right / np.sqrt(s))).astype(self.dtype), row_offset

    def _ridge_penalties(self, moments: RowMoments) -> float:
        v_squares = self._column_weights @ np.einsum("ij,ij->i", self.v, self.v)
        total = self.penalty / 2 * (np.trace(moments.factor_gram) + v_squares)
        return float(total + self._offset_ridge(moments) if self.has_offsets else total)

    def _offset_ridge(self, moments: RowMoments) -> float:
        return self.offset_penalty / 2 * float(moments.offset_squares + self.column_offset @ self.column_offset)

    def _rebalance(self, moments: RowMoments) -> None:
        ratio = self.penalty / self.offset_penalty if self.has_offsets else None
        balanced = find_balancing(moments, self.v, self.column_offset, self._column_weights, ratio)
        self.v = balanced.v
        self.column_offset = balanced.column_offset
        self.rotation = balanced.rotation
        self.offset_shift = balanced.offset_shift
        self._velocity = self._velocity @ balanced.right_rotation
