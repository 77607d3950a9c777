"""What one block of rows does in each of the factor solver's passes.

Each function takes the block, its state and the pass's arguments. Only arrays with a row for each column of the matrix
come in and go out, so U never travels. A residual is the target minus the prediction.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdscale.jit.vectors import aligned_zeros, copy_padded
from hdscale.linalg.factorization.ratings import RatingBlock, Scaling
from hdscale.linalg.kernels import sweeps
from hdscale.linalg.operators import SparseTile
from hdscale.store.matrix import Csr

_ROWS_PER_PRODUCT = 2048


class RowState(NamedTuple):
    """A block's row factors and offsets, their last changes, and after `keep_residuals` its residuals."""

    u: np.ndarray
    offset: np.ndarray
    velocity: np.ndarray
    offset_velocity: np.ndarray
    residual: np.ndarray = np.empty(0)


class PassInputs(NamedTuple):
    """The column side of the iterate, the penalties, and the change of basis that is not yet applied to U.

    By that change, the row factors become `[u, 1] @ rotation`, and the row offsets grow by `[u, 1] @ offset_shift`.
    """

    v: np.ndarray
    column_offset: np.ndarray
    rotation: np.ndarray
    offset_shift: np.ndarray
    scaling: Scaling
    penalty: float
    offset_penalty: float
    sparse_penalty: float
    is_sparse_by_rows: bool

    @property
    def rank(self) -> int:
        """`v` is wider than this, being padded to whole vectors."""
        return self.rotation.shape[1]


class RowMoments(NamedTuple):
    """The Gram matrix of `[u, 1, offset]` under the norm's weights and under none.

    `squares_by_count` is the sum of `u ** 2` over the observed entries, for each component.
    """

    weighted: np.ndarray
    plain: np.ndarray
    squares_by_count: np.ndarray

    @property
    def factor_gram(self) -> np.ndarray:
        return self.weighted[:-2, :-2]

    @property
    def offset_squares(self) -> float:
        return self.plain[-1, -1]


class SweepSums(NamedTuple):
    """The loss after the rows' steps, and the decrease that exact steps would bring.

    The two descents are minus the loss's gradient, in V and in the column offsets.
    """

    loss: float
    decrease: float
    column_descent: np.ndarray
    offset_descent: np.ndarray
    moments: RowMoments


class ResidualSums(NamedTuple):
    """The sums over the residuals that the objective and its dual need. `sparse_cost` is the sparse part's penalty."""

    sparse_cost: float
    squares: float
    times_targets: float
    squared_row_sums: float
    by_column: np.ndarray
    moments: RowMoments


def apply_pending_rotation(block: RatingBlock, state: RowState | None, inputs: PassInputs) -> RowState:
    """A new copy of the block's state, in the basis of `inputs.v`. A block with no state begins at zero."""
    count = len(block.train.indptr) - 1
    dtype = inputs.v.dtype
    if state is None:
        no_factors, no_offsets = np.zeros((count, 0), dtype), np.zeros(count)
        state = RowState(no_factors, no_offsets, no_factors, no_offsets)
    old_rank = len(inputs.rotation) - 1
    old_u = state.u[:, :old_rank]
    rotation = copy_padded(inputs.rotation, dtype)
    u = np.matmul(old_u, rotation[:-1], out=aligned_zeros((count, inputs.v.shape[1]), dtype))
    u += rotation[-1]
    offset = state.offset + old_u @ inputs.offset_shift[:-1].astype(dtype) + inputs.offset_shift[-1]
    return RowState(u, offset, state.velocity[:, :old_rank] @ rotation[:-1], state.offset_velocity)


def step_rows(
    block: RatingBlock, state: RowState | None, inputs: PassInputs, relaxation: float, momentum: float
) -> tuple[RowState, SweepSums]:
    """Extrapolate each row by its momentum, and then take a gradient step for it."""
    train = block.train
    dtype = inputs.v.dtype
    u, offset, velocity, offset_velocity, _ = apply_pending_rotation(block, state, inputs)
    velocity *= momentum
    u += velocity
    # This one array is still the old state's, which must not be changed.
    offset_velocity = momentum * offset_velocity
    offset += offset_velocity

    residual = np.empty(len(train.data), dtype)
    offset_descent = np.zeros(len(inputs.v), dtype)
    loss, decrease = sweeps.step_rows(
        train.indptr,
        train.indices,
        train.data,
        mean=inputs.scaling.mean,
        gain=inputs.scaling.gain,
        sparse_penalty=inputs.sparse_penalty,
        is_sparse_by_rows=inputs.is_sparse_by_rows,
        ridge=inputs.penalty * inputs.scaling.row_weights(train),
        offset_ridge=inputs.offset_penalty,
        relaxation=relaxation,
        u=u,
        row_offset=offset,
        velocity=velocity,
        offset_velocity=offset_velocity,
        v=inputs.v,
        column_offset=inputs.column_offset,
        change=np.empty(np.diff(train.indptr).max(), dtype),
        direction=aligned_zeros((1, inputs.v.shape[1]), dtype),
        residuals=residual,
        column_sums=offset_descent,
    )
    column_descent = aligned_zeros(inputs.v.shape, dtype)
    SparseTile(train._replace(data=residual)).add_transposed(u, column_descent)
    state = RowState(u, offset, velocity, offset_velocity)
    return state, SweepSums(loss, decrease, column_descent, offset_descent, _sum_moments(block, state, inputs))


def sum_column_curvature(
    block: RatingBlock, state: RowState, direction: np.ndarray, offset_direction: np.ndarray
) -> np.ndarray:
    """The second derivative of the loss along each column's direction."""
    curvature = np.zeros(len(direction), direction.dtype)
    sweeps.add_column_curvature(
        block.train.indptr, block.train.indices, state.u, direction, offset_direction, curvature
    )
    return curvature


def compute_residuals(entries: Csr, state: RowState, inputs: PassInputs) -> np.ndarray:
    """The residuals of some entries of the block. `state` must be in the basis of `inputs.v`."""
    residual = np.empty(len(entries.data), inputs.v.dtype)
    mean, gain = inputs.scaling.mean, inputs.scaling.gain
    sweeps.compute_residuals(*entries, mean, gain, state.u, state.offset, inputs.v, inputs.column_offset, residual)
    return residual


def keep_residuals(block: RatingBlock, state: RowState | None, inputs: PassInputs) -> tuple[RowState, ResidualSums]:
    """Put the residuals, less any sparse part, into the block's state."""
    train = block.train
    state = apply_pending_rotation(block, state, inputs)
    residual = compute_residuals(train, state, inputs)
    sparse_cost = sweeps.remove_sparse_part(train.indptr, residual, inputs.sparse_penalty, inputs.is_sparse_by_rows)
    by_row = np.empty(len(state.u))
    by_column = np.zeros(len(inputs.v))
    mean, gain = inputs.scaling.mean, inputs.scaling.gain
    squares, times_targets = sweeps.sum_residuals(*train, mean, gain, residual, by_row, by_column)
    moments = _sum_moments(block, state, inputs)
    sums = ResidualSums(sparse_cost, squares, times_targets, float(by_row @ by_row), by_column, moments)
    return state._replace(residual=residual), sums


def drop_residuals(state: RowState) -> RowState:
    return RowState(state.u, state.offset, state.velocity, state.offset_velocity)


def scaled_residuals(block: RatingBlock, state: RowState, dtype: np.dtype, scaling: Scaling) -> Iterator[SparseTile]:
    """The residuals that were kept, with each row divided by the square root of its weight in the norm."""
    row_scale = (scaling.row_weights(block.train) ** -0.5).astype(dtype)
    yield SparseTile(block.train._replace(data=state.residual), row_scale)


def add_components(
    block: RatingBlock, state: RowState, inputs: PassInputs, old_rank: int
) -> tuple[RowState, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Give the columns of `inputs.v` past `old_rank` their row factors, which are the residuals times those columns.

    Returns, for every component, minus the slope and the curvature of the loss along its scale, and the weighted sum of
    the squares of its row factors.
    """
    train = block.train
    weights = inputs.scaling.row_weights(train)
    residuals_times_v = SparseTile(train._replace(data=state.residual)).dot(inputs.v)
    u = residuals_times_v / weights[:, None].astype(residuals_times_v.dtype)
    u[:, :old_rank] = state.u[:, :old_rank]
    pattern = SparseTile(train._replace(data=np.ones(len(train.data), u.dtype)))
    observed_v_squares = pattern.dot(copy_padded(np.square(inputs.v), u.dtype))
    u_squares = np.square(u)
    slope = np.einsum("ij,ij->j", u, residuals_times_v).astype(float)
    curvature = np.einsum("ij,ij->j", u_squares, observed_v_squares).astype(float)
    velocity = np.pad(state.velocity, ((0, 0), (0, u.shape[1] - state.velocity.shape[1])))
    state = RowState(u, state.offset, velocity, state.offset_velocity)
    return state, (slope, curvature, weights.astype(u.dtype) @ u_squares)


def sum_held_out_errors(
    block: RatingBlock, state: RowState | None, inputs: PassInputs, low: float, high: float
) -> float:
    """The squared error of the held-out entries' predictions, clipped to the range of the data, in the data's units."""
    assert block.held_out is not None
    values = block.held_out.data.astype(float)
    residual = compute_residuals(block.held_out, apply_pending_rotation(block, state, inputs), inputs)
    predicted = values - residual / np.float64(inputs.scaling.gain)
    return float(np.square(values - np.clip(predicted, low, high)).sum())


def sum_row_errors(
    block: RatingBlock, state: RowState | None, inputs: PassInputs, column_leverage: np.ndarray
) -> np.ndarray:
    """Each row's sum of squared residuals, with any sparse part left in: as they are, and corrected for leverage."""
    train = block.train
    counts = np.diff(train.indptr)
    residual = compute_residuals(train, apply_pending_rotation(block, state, inputs), inputs)
    row_leverage = 1 / (counts + inputs.offset_penalty)
    left_out = residual / (1 - column_leverage[train.indices]) / (1 - row_leverage)[train.rows]
    return np.array([np.bincount(train.rows, np.square(values), len(counts)) for values in (residual, left_out)])


def set_rows(block: RatingBlock, _: None, u: np.ndarray, offset: np.ndarray) -> tuple[RowState, None]:
    """Take the block's rows of these factors and offsets as its state."""
    u, offset = u[block.rows], offset[block.rows]
    return RowState(u, offset, np.zeros_like(u), np.zeros_like(offset)), None


def fetch_rows(block: RatingBlock, state: RowState | None, inputs: PassInputs) -> tuple[slice, np.ndarray, np.ndarray]:
    """The block's range of rows, their factors and their offsets."""
    state = apply_pending_rotation(block, state, inputs)
    return block.rows, state.u[:, : inputs.rank], state.offset


def _sum_moments(block: RatingBlock, state: RowState, inputs: PassInputs) -> RowMoments:
    rank = inputs.rank
    weights = inputs.scaling.row_weights(block.train)
    counts = np.diff(block.train.indptr)
    weighted, plain = np.zeros((2, rank + 2, rank + 2))
    squares_by_count = np.zeros(rank)
    for start in range(0, len(weights), _ROWS_PER_PRODUCT):
        part = slice(start, start + _ROWS_PER_PRODUCT)
        rows = np.ones((len(weights[part]), rank + 2), state.u.dtype)
        rows[:, :rank] = state.u[part, :rank]
        rows[:, -1] = state.offset[part]
        plain += rows.T @ rows
        squares_by_count += counts[part].astype(rows.dtype) @ np.square(rows[:, :rank])
        rows *= np.sqrt(weights[part, None]).astype(rows.dtype)
        weighted += rows.T @ rows
    return RowMoments(weighted, plain, squares_by_count)
