"""What each block does in the factor solver's passes. Only column-sized arrays come in and go out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hdscale.jit.vectors import aligned_zeros, in_lanes
from hdscale.linalg.factorization.ratings import RatingBlock, Scaling
from hdscale.linalg.kernels import sweeps
from hdscale.linalg.operators import SparsePiece


class RowState(NamedTuple):
    """A block's row factors and offsets, their last moves, and after `measure` its residuals."""

    u: np.ndarray
    offset: np.ndarray
    motion: np.ndarray
    offset_motion: np.ndarray
    residual: np.ndarray = np.empty(0)


class Model(NamedTuple):
    """The column side, and the change of basis that the row side still owes.

    Row factors become `[u, 1] @ rotation`, and row offsets grow by `[u, 1] @ transfer`.
    """

    v: np.ndarray
    offset: np.ndarray
    rotation: np.ndarray
    transfer: np.ndarray
    scaling: Scaling
    penalty: float
    offset_penalty: float
    sparse_penalty: float
    grouped: bool


class RowMoments(NamedTuple):
    """Gram matrices of `[u, 1, offset]` under the norm's weights and under none, and column energies by count."""

    weighted: np.ndarray
    plain: np.ndarray
    energy: np.ndarray


def current(block: RatingBlock, state: RowState | None, model: Model) -> RowState:
    """A new copy of the block's state, in the model's basis."""
    count, dtype = len(block.train.indptr) - 1, model.v.dtype
    state = state or RowState(*(np.zeros((count, 0), dtype), np.zeros(count)) * 2)
    rank, rotation = len(model.rotation) - 1, in_lanes(model.rotation, dtype)
    u = np.matmul(state.u[:, :rank], rotation[:-1], out=aligned_zeros((count, model.v.shape[1]), dtype))
    u += rotation[-1]
    offset = state.offset + state.u[:, :rank] @ model.transfer[:-1].astype(dtype) + model.transfer[-1]
    return RowState(u, offset, state.motion[:, :rank] @ rotation[:-1], state.offset_motion)


def without_residuals(state: RowState) -> RowState:
    return RowState(*state[:4])


def moments(block: RatingBlock, state: RowState, rank: int, scaling: Scaling) -> RowMoments:
    weights, counts = scaling.row_weights(block.train), np.diff(block.train.indptr)
    weighted, plain = np.zeros((2, rank + 2, rank + 2))
    energy = np.zeros(rank)
    for at in range(0, len(weights), 2048):
        part = slice(at, at + 2048)
        rows = np.ones((len(weights[part]), rank + 2), state.u.dtype)
        rows[:, :rank], rows[:, -1] = state.u[part, :rank], state.offset[part]
        plain += rows.T @ rows
        energy += counts[part].astype(rows.dtype) @ np.square(rows[:, :rank])
        rows *= np.sqrt(weights[part, None]).astype(rows.dtype)
        weighted += rows.T @ rows
    return RowMoments(weighted, plain, energy)


def step_rows(
    block: RatingBlock, state: RowState | None, model: Model, relax: float, momentum: float
) -> tuple[RowState, tuple[Any, ...]]:
    state, train, dtype = current(block, state, model), block.train, model.v.dtype
    u, offset, motion, offset_motion, _ = state
    motion *= momentum
    u += motion
    state = state._replace(offset_motion=momentum * offset_motion)
    offset += state.offset_motion
    pull, offset_pull = aligned_zeros(model.v.shape, dtype), np.zeros(len(model.v), dtype)
    residual, change = np.empty(len(train.data), dtype), np.empty(np.diff(train.indptr).max(), dtype)
    loss, decrease = sweeps.sweep_rows(
        *train,
        model.scaling.mean,
        model.scaling.gain,
        model.sparse_penalty,
        model.grouped,
        model.penalty * model.scaling.row_weights(train),
        model.offset_penalty,
        relax,
        *state[:4],
        model.v,
        model.offset,
        change,
        aligned_zeros((1, model.v.shape[1]), dtype),
        residual,
        offset_pull,
    )
    SparsePiece(train._replace(data=residual)).add_transposed(state.u, pull)
    return state, (loss, decrease, pull, offset_pull, moments(block, state, model.rotation.shape[1], model.scaling))


def column_curvature(
    block: RatingBlock, state: RowState, direction: np.ndarray, offset_direction: np.ndarray
) -> np.ndarray:
    out = np.zeros(len(direction), direction.dtype)
    sweeps.column_curvature(*block.train[:2], state.u, direction, offset_direction, out)
    return out


def residuals(entries: Any, state: RowState, model: Model) -> np.ndarray:
    out = np.empty(len(entries.data), model.v.dtype)
    sweeps.residuals(*entries, *model.scaling[:2], state.u, state.offset, model.v, model.offset, out)
    return out


def measure(block: RatingBlock, state: RowState | None, model: Model) -> tuple[RowState, tuple[Any, ...]]:
    """Keep the residuals, and return the sums that the objective and its dual need."""
    state, train = current(block, state, model), block.train
    residual = residuals(train, state, model)
    cost = sweeps.take_outliers(train.indptr, residual, model.sparse_penalty, model.grouped)
    by_row, by_column = np.empty(len(state.u)), np.zeros(len(model.v))
    squares, against = sweeps.residual_sums(*train, *model.scaling[:2], residual, by_row, by_column)
    sums = (
        cost,
        squares,
        against,
        by_row @ by_row,
        by_column,
        moments(block, state, model.rotation.shape[1], model.scaling),
    )
    return state._replace(residual=residual), sums


def residual_pieces(block: RatingBlock, state: RowState, dtype: Any, scaling: Scaling) -> Iterator[SparsePiece]:
    """The residuals, each row divided by the root of its norm weight."""
    scale = (scaling.row_weights(block.train) ** -0.5).astype(dtype)
    yield SparsePiece(block.train._replace(data=state.residual), scale)


def extend(block: RatingBlock, state: RowState, model: Model, rank: int) -> tuple[RowState, tuple[Any, ...]]:
    """Give the columns of `model.v` past `rank` their row factors, which are the residuals' response to them.

    Returns, for every component, the slope and curvature of the loss along its scale, and its weighted energy.
    """
    train, weights = block.train, model.scaling.row_weights(block.train)
    response = SparsePiece(train._replace(data=state.residual)).dot(model.v)
    u = response / weights[:, None].astype(response.dtype)
    u[:, :rank] = state.u[:, :rank]
    ones = np.ones(len(train.data), u.dtype)
    coverage = SparsePiece(train._replace(data=ones)).dot(in_lanes(np.square(model.v), u.dtype))
    squared = np.square(u)
    slope, curvature = (np.einsum("ij,ij->j", a, b).astype(float) for a, b in ((u, response), (squared, coverage)))
    motion = np.pad(state.motion, ((0, 0), (0, u.shape[1] - state.motion.shape[1])))
    return RowState(u, state.offset, motion, state.offset_motion), (slope, curvature, weights.astype(u.dtype) @ squared)


def held_out_error(block: RatingBlock, state: RowState | None, model: Model, low: float, high: float) -> float:
    """The squared error of the held-out entries' predictions, clipped to the range of the data."""
    assert block.held_out is not None
    values = block.held_out.data.astype(float)
    predicted = values - residuals(block.held_out, current(block, state, model), model) / np.float64(model.scaling.gain)
    return float(np.square(values - np.clip(predicted, low, high)).sum())


def row_errors(block: RatingBlock, state: RowState | None, model: Model, leverage: np.ndarray) -> np.ndarray:
    """Each row's sum of squared residuals, with any sparse part left in, as they are and over one less their
    leverage.
    """
    train = block.train
    residual, counts = residuals(train, current(block, state, model), model), np.diff(train.indptr)
    left_out = residual / (1 - leverage[train.indices]) / (1 - 1 / (counts + model.offset_penalty))[train.rows]
    return np.array([np.bincount(train.rows, np.square(values), len(counts)) for values in (residual, left_out)])


def seed_rows(block: RatingBlock, _: None, u: np.ndarray, offset: np.ndarray) -> tuple[RowState, None]:
    u, offset = u[block.rows], offset[block.rows]
    return RowState(u, offset, np.zeros_like(u), np.zeros_like(offset)), None


def row_side(block: RatingBlock, state: RowState | None, model: Model) -> tuple[slice, np.ndarray, np.ndarray]:
    state = current(block, state, model)
    return block.rows, state.u[:, : model.rotation.shape[1]], state.offset
