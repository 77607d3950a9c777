"""The residuals of a low-rank fit, clipped: the gradient of the loss that is left once the sparse part is minimised
out.
"""

import numpy as np

from hdscale.jit.compiling import kernel

# Sums over observed entries, with r the residual, c its clipped value and y the data. The first is the norm of r
# that the sparse part is penalised by. The last counts r^2 only up to `inner`, for a robust estimate of the noise.
NORM, CLIPPED_SQUARES, CLIPPED_BY_RESIDUAL, CLIPPED_BY_DATA, INNER_SQUARES, SUMS = range(6)
# Terms added in the tile's own precision before the total goes to float64.
_RUN = np.uint64(4096)


@kernel
def clip_entries(data: np.ndarray, tile: np.ndarray, scalars: np.ndarray, sums: np.ndarray) -> None:
    """Replace the fitted values in `tile` by `clip(data * gain - tile, level)`, or by 0 where data is NaN.

    `scalars` holds gain, level, inner and fade, in the tile's dtype. With fade, a residual r beyond the level
    becomes `level**2 / r`, so that the further out it lies the less it pulls. Both arrays are flat.
    """
    gain, level, inner, fade, zero = scalars[0], scalars[1], scalars[2], scalars[3] > 0, scalars[0] - scalars[0]
    for first in range(np.uint64(0), np.uint64(len(tile)), _RUN):
        norm = squares = by_residual = by_data = inner_squares = zero
        for i in range(first, min(first + _RUN, np.uint64(len(tile)))):
            seen = data[i] == data[i]
            value = tile.dtype.type(data[i] * gain) if seen else zero
            residual = value - tile[i] if seen else zero
            clipped = level if residual > level else residual
            clipped = -level if clipped < -level else clipped
            size = abs(residual)
            small = inner if size > inner else size
            tile[i] = level * level / residual if fade and size > level else clipped
            norm += size
            squares += clipped * clipped
            by_residual += clipped * residual
            by_data += clipped * value
            inner_squares += small * small
        for at, total in enumerate((norm, squares, by_residual, by_data, inner_squares)):
            sums[at] += total


@kernel
def clip_rows(data: np.ndarray, tile: np.ndarray, scalars: np.ndarray, sums: np.ndarray) -> None:
    """As `clip_entries`, but it is each row's Euclidean norm that is clipped. Both arrays are 2-D."""
    gain, level, inner, fade, zero = scalars[0], scalars[1], scalars[2], scalars[3] > 0, scalars[0] - scalars[0]
    for i in range(tile.shape[0]):
        squares = by_data = 0.0
        for j in range(tile.shape[1]):
            seen = data[i, j] == data[i, j]
            value = tile.dtype.type(data[i, j] * gain) if seen else zero
            residual = value - tile[i, j] if seen else zero
            tile[i, j] = residual
            squares += residual * residual
            by_data += residual * value
        norm = np.sqrt(squares)
        shrink = level / norm if norm > level else 1.0
        for j in range(tile.shape[1] if norm > level else 0):
            tile[i, j] *= shrink * shrink if fade else shrink
        inner_squares = min(squares, np.float64(inner) ** 2)
        for at, total in enumerate((norm, shrink**2 * squares, shrink * squares, shrink * by_data, inner_squares)):
            sums[at] += total


@kernel
def describe(data: np.ndarray) -> tuple[int, int, float]:
    """How many values of a flat array are not NaN, how many are zero, and the sum of their squares."""
    count, zeros, squares = 0, 0, 0.0
    for i in range(len(data)):
        value = np.float64(data[i])
        count += value == value
        zeros += value == 0
        squares += value * value if value == value else 0.0
    return count, zeros, squares


@kernel
def outliers(
    data: np.ndarray,
    tile: np.ndarray,
    gain: float,
    level: np.ndarray,
    grouped: bool,
    restore: float,
    by_row: np.ndarray,
    by_column: np.ndarray,
    sizes: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> int:
    """List the sparse part of `data * gain - tile`, and add up its squares by row and column; returns its size.

    An entry is what passes `level[i]`, with `restore` added back, or if `grouped` the residual times `level[i]`.
    """
    used = 0
    for i in range(tile.shape[0]):
        first = used
        for j in range(tile.shape[1]):
            residual = data[i, j] * gain - tile[i, j]
            size = abs(residual) * level[i] if grouped else abs(residual) - level[i]
            columns[used], values[used] = j, size + restore if residual > 0 else -size - restore
            used += size > 0
        for at in range(first, used):
            by_row[i] += values[at] ** 2
            by_column[columns[at]] += values[at] ** 2
        sizes[i] = used - first
    return used
