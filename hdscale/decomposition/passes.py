"""What each block does in a pass. The low-rank part is formed a tile at a time, and the sparse part never."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from hdscale.decomposition.kernels import huber
from hdscale.jit.vectors import aligned_zeros, in_lanes
from hdscale.linalg.operators import DensePiece, tile_rows
from hdscale.store.blocks import Block

SKETCH = 8


class RowState(NamedTuple):
    """The last pass's `Z Q`, the left factors it started from, the sketch's random weights, and the spikiness bound's
    multiplier.
    """

    image: np.ndarray
    left: np.ndarray
    probes: np.ndarray
    multiplier: Any


class Point(NamedTuple):
    """The iterate `L = (image @ transform) @ v.T`, and with `momentum` a step beyond it away from the one before."""

    transform: np.ndarray
    v: np.ndarray
    previous_v: np.ndarray
    momentum: float = 0.0


class Loss(NamedTuple):
    """The data are multiplied by `gain`; residuals are clipped at `level`, by entry or, if `grouped`, by row."""

    gain: float
    level: float
    inner: float
    fade: bool
    grouped: bool
    bound: float | None
    dtype: Any


class Step(NamedTuple):
    """With Z the gradient step and A = Z Q: `A'A`, `Z'A`, the Gram matrix of the residuals times Q, and a sketch of
    A.
    """

    gram: np.ndarray
    product: np.ndarray
    residual_gram: np.ndarray
    sketch: np.ndarray
    sums: np.ndarray
    multiplier_norm: float


def factors(block: Block, state: RowState | None, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The block's left factors at the iterate, then the left and right factors of the point beyond it."""
    left = state.image @ point.transform if state else np.zeros((len(block.values), 0))
    if not (state and point.momentum):
        return left, left, point.v
    beyond = np.hstack([(1 + point.momentum) * left, -point.momentum * state.left])
    return left, beyond, np.hstack([point.v, point.previous_v])


def fitted_tiles(block: Block, left: np.ndarray, right: np.ndarray, dtype: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Tiles of `left @ right.T`, each written over the one before."""
    count, width = block.values.shape
    step = min(count, tile_rows(width))
    left, right, space = left.astype(dtype), np.ascontiguousarray(right.T, dtype), np.empty((step, width), dtype)
    for at in range(0, count, step):
        rows = slice(at, min(at + step, count))
        yield rows, np.dot(left[rows], right, out=space[: rows.stop - at])


def clip(data: np.ndarray, tile: np.ndarray, loss: Loss, sums: np.ndarray) -> None:
    scalars = np.array(loss[:4], tile.dtype)
    if loss.grouped:
        huber.clip_rows(data, tile, scalars, sums)
    else:
        huber.clip_entries(data.reshape(-1), tile.reshape(-1), scalars, sums)


def sizes(tile: np.ndarray, grouped: bool) -> np.ndarray:
    """What the spikiness bound limits, and the sparse norm sums: entries' magnitudes or rows' norms."""
    return np.sqrt(np.einsum("ij,ij->i", tile, tile))[:, None] if grouped else np.abs(tile)


def _excess(tile: np.ndarray, multiplier: Any, loss: Loss) -> np.ndarray:
    """The multiplier's next value: how far the fit, pushed by the present one, lies outside the bound."""
    assert loss.bound is not None
    pushed = tile if multiplier is None else tile + multiplier.toarray().astype(tile.dtype)
    return pushed * (1 - loss.bound / np.maximum(sizes(pushed, loss.grouped), loss.bound))


def step(block: Block, state: RowState | None, point: Point, loss: Loss, basis: np.ndarray) -> tuple[RowState, Step]:
    """One read of the block gives both products of a subspace iteration on `Z = L + length * residuals`.

    Only the residuals' products are made in the tile's precision. L's are made from its factors in float64.
    """
    left, beyond, right = factors(block, state, point)
    length = step_length(loss)
    thin = in_lanes(basis, loss.dtype)
    image = beyond @ (right.T @ in_lanes(basis, float))
    response, product = np.empty(image.shape, loss.dtype), aligned_zeros(thin.shape, loss.dtype)
    sums, multiplier_norm, multipliers = np.zeros(huber.SUMS), 0.0, []
    for rows, tile in fitted_tiles(block, beyond, right, loss.dtype):
        if loss.bound is not None:
            excess = _excess(tile, state.multiplier[rows] if state else None, loss)
            multipliers.append(scipy.sparse.csr_array(excess))
            multiplier_norm += sizes(excess, loss.grouped).sum(dtype=float)
        clip(block.values[rows], tile, loss, sums)
        if loss.bound is not None:
            tile -= excess
        piece = DensePiece(tile)
        response[rows] = piece.dot(thin)
        image[rows] += length * response[rows]
        piece.add_transposed(image[rows].astype(loss.dtype), product)
    image, product, response = (part[:, : basis.shape[1]] for part in (image, product, response))
    probes = state.probes if state else np.random.default_rng(block.rows.start).standard_normal((SKETCH, len(image))).T
    moments = image.T @ image, right @ (beyond.T @ image) + length * product, (response.T @ response).astype(float)
    multiplier = scipy.sparse.vstack(multipliers, format="csr") if multipliers else None
    return RowState(image, left, probes, multiplier), Step(*moments, probes.T @ image, sums, multiplier_norm)


def step_length(loss: Loss) -> float:
    """The inverse of the smooth terms' curvature, which the bound's term doubles."""
    return 1.0 if loss.bound is None else 0.5


def fourth_powers(block: Block, state: RowState, point: Point) -> np.ndarray:
    return np.square(np.square(factors(block, state, point)[0])).sum(axis=0)


def measure(block: Block, state: RowState, point: Point, loss: Loss) -> tuple[np.ndarray, float, list[float]]:
    """The sums of `huber` at the iterate, the multiplier's norm, and the iterate's largest size."""
    sums, largest, multiplier_norm = np.zeros(huber.SUMS), 0.0, 0.0
    for rows, tile in fitted_tiles(block, *factors(block, state, point)[1:], loss.dtype):
        if loss.bound is not None:
            largest = max(largest, float(sizes(tile, loss.grouped).max()))
            multiplier_norm += sizes(state.multiplier[rows].toarray(), loss.grouped).sum(dtype=float)
        clip(block.values[rows], tile, loss, sums)
    return sums, multiplier_norm, [largest]


def dual_pieces(block: Block, state: RowState, dtype: Any, point: Point, loss: Loss) -> Iterator[DensePiece]:
    """The clipped residuals less the multiplier, whose spectral norm is at most the penalty at the optimum."""
    for rows, tile in fitted_tiles(block, *factors(block, state, point)[1:], dtype):
        clip(block.values[rows], tile, loss, np.zeros(huber.SUMS))
        if loss.bound is not None:
            tile -= state.multiplier[rows].toarray()
        yield DensePiece(tile)
