"""The loops over the residuals of a low-rank fit: clipping them, and listing those that are outliers.

Minimising over the sparse part leaves a Huber loss, whose negative gradient is the residuals clipped at a threshold.
Missing values are NaN, for which `x == x` is false. The loops choose between values where they might have branched, so
that the compiler can vectorise them.
"""

import numpy as np

from hdscale.jit.compiling import kernel

# The positions of five sums over the observed entries, where r is a residual, c its clipped value and y the data:
#   NORM                     |r|, or each row's Euclidean norm, as in the sparse penalty
#   CLIPPED_SQUARES          c^2
#   CLIPPED_TIMES_RESIDUAL   c r
#   CLIPPED_TIMES_DATA       c y
#   NOISE_SQUARES            min(r^2, noise_cutoff^2), for a robust estimate of the noise
NORM, CLIPPED_SQUARES, CLIPPED_TIMES_RESIDUAL, CLIPPED_TIMES_DATA, NOISE_SQUARES, SUM_COUNT = range(6)
# The positions of the loss's settings in the array that the clipping loops take.
GAIN, THRESHOLD, NOISE_CUTOFF, IS_REDESCENDING, SETTING_COUNT = range(5)
# This many terms are added in the tile's own precision before their total goes to float64.
_BATCH = np.uint64(4096)


@kernel
def clip_entries(data: np.ndarray, tile: np.ndarray, settings: np.ndarray, sums: np.ndarray) -> None:
    """Replace the fitted values in `tile` by `data * gain - tile` clipped at the threshold, or by 0 where missing.

    Both arrays are flat. `settings` holds the gain, the threshold, the noise cutoff and whether the loss is
    redescending, all in the tile's dtype so that the loop stays in that precision. Under a redescending loss, a
    residual r beyond the threshold becomes `threshold^2 / r`, so that the further out it lies, the less it pulls.
    """
    gain = settings[GAIN]
    threshold = settings[THRESHOLD]
    noise_cutoff = settings[NOISE_CUTOFF]
    is_redescending = settings[IS_REDESCENDING] > 0
    zero = tile.dtype.type(0)
    for first in range(np.uint64(0), np.uint64(len(tile)), _BATCH):
        norm = squares = times_residual = times_data = noise_squares = zero
        for i in range(first, min(first + _BATCH, np.uint64(len(tile)))):
            is_observed = data[i] == data[i]
            value = tile.dtype.type(data[i] * gain) if is_observed else zero
            residual = value - tile[i] if is_observed else zero
            clipped = threshold if residual > threshold else residual
            clipped = -threshold if clipped < -threshold else clipped
            size = abs(residual)
            noise_size = noise_cutoff if size > noise_cutoff else size
            tile[i] = threshold * threshold / residual if is_redescending and size > threshold else clipped
            norm += size
            squares += clipped * clipped
            times_residual += clipped * residual
            times_data += clipped * value
            noise_squares += noise_size * noise_size
        for position, total in enumerate((norm, squares, times_residual, times_data, noise_squares)):
            sums[position] += total


@kernel
def clip_rows(data: np.ndarray, tile: np.ndarray, settings: np.ndarray, sums: np.ndarray) -> None:
    """Like `clip_entries`, but the threshold and the cutoff apply to each row's Euclidean norm. The arrays are 2-D."""
    gain = settings[GAIN]
    threshold = settings[THRESHOLD]
    noise_cutoff = settings[NOISE_CUTOFF]
    is_redescending = settings[IS_REDESCENDING] > 0
    zero = tile.dtype.type(0)
    for i in range(tile.shape[0]):
        squares = times_data = 0.0
        for j in range(tile.shape[1]):
            is_observed = data[i, j] == data[i, j]
            value = tile.dtype.type(data[i, j] * gain) if is_observed else zero
            residual = value - tile[i, j] if is_observed else zero
            tile[i, j] = residual
            squares += residual * residual
            times_data += residual * value
        norm = np.sqrt(squares)
        factor = threshold / norm if norm > threshold else 1.0
        if norm > threshold:
            for j in range(tile.shape[1]):
                tile[i, j] *= factor * factor if is_redescending else factor
        noise_squares = min(squares, np.float64(noise_cutoff) ** 2)
        totals = (norm, factor**2 * squares, factor * squares, factor * times_data, noise_squares)
        for position, total in enumerate(totals):
            sums[position] += total


@kernel
def count_values(data: np.ndarray) -> tuple[int, int, float]:
    """How many values of a flat array are observed, how many are zero, and the sum of their squares."""
    observed = zeros = 0
    squares = 0.0
    for i in range(len(data)):
        value = np.float64(data[i])
        observed += value == value
        zeros += value == 0
        squares += value * value if value == value else 0.0
    return observed, zeros, squares


@kernel
def list_outliers(
    data: np.ndarray,
    fitted: np.ndarray,
    gain: float,
    threshold: float,
    row_multipliers: np.ndarray,
    added_back: float,
    row_squares: np.ndarray,
    column_squares: np.ndarray,
    counts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> int:
    """List the sparse part of `data * gain - fitted` in `counts`, `columns` and `values`, and return its length.

    In row i, each residual is multiplied by `row_multipliers[i]` and soft-thresholded by `threshold`. Those that are
    left grow in size by `added_back`, and their squares are added to `row_squares` and `column_squares`.
    """
    found = 0
    for i in range(fitted.shape[0]):
        first = found
        for j in range(fitted.shape[1]):
            residual = data[i, j] * gain - fitted[i, j]
            size = abs(residual) * row_multipliers[i] - threshold
            # Every residual is written, and the next overwrites it unless it is an outlier. This avoids a branch.
            columns[found] = j
            values[found] = size + added_back if residual > 0 else -size - added_back
            found += size > 0
        for entry in range(first, found):
            row_squares[i] += values[entry] ** 2
            column_squares[columns[entry]] += values[entry] ** 2
        counts[i] = found - first
    return found
