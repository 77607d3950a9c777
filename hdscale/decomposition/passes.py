"""The work that a pass of `ProximalGradient` does on one block of rows.

The low-rank part L is formed one tile at a time, where a tile is a few rows that stay in the processor's cache. The
sparse part is never formed. As in `proximal_gradient`, Z is the result of a gradient step and Q is the basis.

A spikiness bound is enforced by the method of multipliers. Its Lagrange multiplier is zero wherever the bound is slack,
so it is stored as a sparse matrix.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from hdscale.decomposition.kernels import huber
from hdscale.jit.vectors import aligned_zeros, copy_padded
from hdscale.linalg.operators import DenseTile, choose_tile_height
from hdscale.store.blocks import Block

# The number of random combinations of L's rows by which the solver measures its steps.
SKETCH_ROWS = 8


class RowState(NamedTuple):
    """What a block keeps between passes. Each array has one row for each of the block's rows."""

    # `Z Q` from the last pass, from which `Factors.transform` makes the left factors.
    image: np.ndarray
    # The left factors at the start of the last pass, for the momentum.
    previous_left: np.ndarray
    sketch_weights: np.ndarray
    multiplier: scipy.sparse.csr_array | None


class Factors(NamedTuple):
    """The driver's part of `L = (image @ transform) @ v.T`, where the `image` is in the blocks' `RowState`.

    With `momentum`, a pass begins at the extrapolated point `L + momentum * (L - the previous L)`.
    """

    transform: np.ndarray
    v: np.ndarray
    previous_v: np.ndarray
    momentum: float = 0.0

    def times(self, factor: float) -> Factors:
        return self._replace(transform=self.transform * factor)


class Loss(NamedTuple):
    """The Huber loss of `gain * data - L`, which is computed in `dtype`.

    Its gradient clips each residual at `threshold`, or if it `is_grouped`, the norm of each row's residuals. For
    `noise_cutoff` and `is_redescending`, see `kernels.huber`.
    """

    gain: float
    threshold: float
    is_grouped: bool
    dtype: DTypeLike
    spikiness_bound: float | None = None
    noise_cutoff: float = 0.0
    is_redescending: bool = False

    @property
    def step_length(self) -> float:
        """The inverse of the curvature of the smooth terms. The term for a spikiness bound doubles the curvature."""
        return 1.0 if self.spikiness_bound is None else 0.5


class StepProducts(NamedTuple):
    """A block's share of the products that finish a step. A stands for `Z Q`, and R for the clipped residuals."""

    # A'A
    gram: np.ndarray
    # Z'A
    transposed_product: np.ndarray
    # (R Q)'(R Q)
    residual_gram: np.ndarray
    # Random combinations of A's rows.
    sketch: np.ndarray
    # The sums of `kernels.huber`.
    sums: np.ndarray
    multiplier_norm: float


def take_gradient_step(
    block: Block, state: RowState | None, factors: Factors, loss: Loss, basis: np.ndarray
) -> tuple[RowState, StepProducts]:
    """Make both products of a subspace iteration on `Z = L + step_length * clipped residuals`, in one read.

    Only the residuals' products are made in the loss's precision. Those of L are made from its factors in float64.
    """
    current_left = left_factors(block, state, factors)
    left, right = _extrapolate(current_left, state, factors)
    padded_basis = copy_padded(basis, loss.dtype)
    image = left @ (right.T @ copy_padded(basis, float))
    residual_image = np.empty(image.shape, loss.dtype)
    residual_product = aligned_zeros(padded_basis.shape, loss.dtype)
    sums = np.zeros(huber.SUM_COUNT)
    multiplier_tiles = []
    multiplier_norm = 0.0
    for rows, tile in make_fitted_tiles(block, left, right, loss.dtype):
        if loss.spikiness_bound is not None:
            multiplier = _update_multiplier(tile, state, rows, loss.spikiness_bound, loss.is_grouped)
            multiplier_tiles.append(scipy.sparse.csr_array(multiplier))
            multiplier_norm += measure_magnitudes(multiplier, loss.is_grouped).sum(dtype=float)
        _clip_residuals(block.values[rows], tile, loss, sums)
        if loss.spikiness_bound is not None:
            tile -= multiplier
        residuals = DenseTile(tile)
        residual_image[rows] = residuals.dot(padded_basis)
        image[rows] += loss.step_length * residual_image[rows]
        residuals.add_transposed(image[rows].astype(loss.dtype), residual_product)

    width = basis.shape[1]
    image, residual_image, residual_product = (array[:, :width] for array in (image, residual_image, residual_product))
    sketch_weights = state.sketch_weights if state else _draw_sketch_weights(block)
    products = StepProducts(
        gram=image.T @ image,
        transposed_product=right @ (left.T @ image) + loss.step_length * residual_product,
        residual_gram=(residual_image.T @ residual_image).astype(float),
        sketch=sketch_weights.T @ image,
        sums=sums,
        multiplier_norm=multiplier_norm,
    )
    multipliers = scipy.sparse.vstack(multiplier_tiles, format="csr") if multiplier_tiles else None
    return RowState(image, current_left, sketch_weights, multipliers), products


def evaluate_loss(block: Block, state: RowState, factors: Factors, loss: Loss) -> tuple[np.ndarray, float, list[float]]:
    """The sums of `kernels.huber` at L, the multiplier's norm, and the largest magnitude that a spikiness bound limits.

    The last is in a list, so that those of different blocks are joined and not added.
    """
    sums = np.zeros(huber.SUM_COUNT)
    largest = multiplier_norm = 0.0
    for rows, tile in make_fitted_tiles(block, left_factors(block, state, factors), factors.v, loss.dtype):
        if state.multiplier is not None:
            largest = max(largest, float(measure_magnitudes(tile, loss.is_grouped).max()))
            multiplier_norm += measure_magnitudes(state.multiplier[rows].toarray(), loss.is_grouped).sum(dtype=float)
        _clip_residuals(block.values[rows], tile, loss, sums)
    return sums, multiplier_norm, [largest]


def make_dual_tiles(
    block: Block, state: RowState, dtype: DTypeLike, factors: Factors, loss: Loss
) -> Iterator[DenseTile]:
    """The clipped residuals less the multiplier. At the optimum, their spectral norm is at most the nuclear penalty."""
    for rows, tile in make_fitted_tiles(block, left_factors(block, state, factors), factors.v, dtype):
        _clip_residuals(block.values[rows], tile, loss, np.zeros(huber.SUM_COUNT))
        if state.multiplier is not None:
            tile -= state.multiplier[rows].toarray()
        yield DenseTile(tile)


def sum_fourth_powers(block: Block, state: RowState, factors: Factors) -> np.ndarray:
    """For each component, the sum of the fourth powers of the block's left factors."""
    return np.square(np.square(left_factors(block, state, factors))).sum(axis=0)


def left_factors(block: Block, state: RowState | None, factors: Factors) -> np.ndarray:
    """The block's rows of `U diag(s)`."""
    return state.image @ factors.transform if state else np.zeros((len(block.values), 0))


def make_fitted_tiles(
    block: Block, left: np.ndarray, right: np.ndarray, dtype: DTypeLike
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the rows and the values of each tile of `left @ right.T`. Each tile is written over the one before."""
    row_count, width = block.values.shape
    height = min(row_count, choose_tile_height(width))
    left = left.astype(dtype)
    right_transposed = np.ascontiguousarray(right.T, dtype)
    buffer = np.empty((height, width), dtype)
    for first in range(0, row_count, height):
        rows = slice(first, min(first + height, row_count))
        yield rows, np.dot(left[rows], right_transposed, out=buffer[: rows.stop - first])


def measure_magnitudes(tile: np.ndarray, is_grouped: bool) -> np.ndarray:
    """The rows' norms or the entries' absolute values: what the sparse norm adds up, and a spikiness bound limits."""
    return np.sqrt(np.einsum("ij,ij->i", tile, tile))[:, None] if is_grouped else np.abs(tile)


def _extrapolate(left: np.ndarray, state: RowState | None, factors: Factors) -> tuple[np.ndarray, np.ndarray]:
    """The left and right factors of `L + momentum * (L - the previous L)`."""
    if not (state and factors.momentum):
        return left, factors.v
    both_lefts = np.hstack([(1 + factors.momentum) * left, -factors.momentum * state.previous_left])
    return both_lefts, np.hstack([factors.v, factors.previous_v])


def _clip_residuals(data: np.ndarray, tile: np.ndarray, loss: Loss, sums: np.ndarray) -> None:
    """Replace the fitted values in `tile` by their clipped residuals, and add to `sums`."""
    settings = np.empty(huber.SETTING_COUNT, tile.dtype)
    settings[huber.GAIN] = loss.gain
    settings[huber.THRESHOLD] = loss.threshold
    settings[huber.NOISE_CUTOFF] = loss.noise_cutoff
    settings[huber.IS_REDESCENDING] = loss.is_redescending
    if loss.is_grouped:
        huber.clip_rows(data, tile, settings, sums)
    else:
        huber.clip_entries(data.reshape(-1), tile.reshape(-1), settings, sums)


def _update_multiplier(
    fitted: np.ndarray, state: RowState | None, rows: slice, bound: float, is_grouped: bool
) -> np.ndarray:
    """The new multiplier is the part of the fitted values plus the old multiplier that lies beyond the bound."""
    shifted = fitted
    if state and state.multiplier is not None:
        shifted = fitted + state.multiplier[rows].toarray().astype(fitted.dtype)
    return shifted * (1 - bound / np.maximum(measure_magnitudes(shifted, is_grouped), bound))


def _draw_sketch_weights(block: Block) -> np.ndarray:
    return np.random.default_rng(block.rows.start).standard_normal((SKETCH_ROWS, len(block.values))).T
