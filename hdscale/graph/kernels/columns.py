"""Statistics of the columns of a block of rows, and the conversion of a block to the values that regressions read.

Regressions read *tiles*. A tile is a range of rows of the data, transposed so that each column of the data is
contiguous, and padded to a whole number of vectors. It is int8 with 0 for missing, or float32 with NaN for missing.

In these loops `value == value` tests that a value is not NaN.
"""

import numpy as np

from hdscale.jit.compiling import helper, kernel


@kernel
def extend_ranges(block: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Lower `low` and raise `high`, which have the block's dtype, to each column's range. NaN is passed over."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            value = block[i, j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]


@kernel
def count_values(block: np.ndarray, low: np.ndarray, high: np.ndarray, counts: np.ndarray) -> None:
    """Count each column's values that are observed, equal to `low`, equal to `high` and zero, in that order."""
    observed, lows, highs, zeros = counts[0], counts[1], counts[2], counts[3]
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            value = block[i, j]
            observed[j] += value == value
            lows[j] += value == low[j]
            highs[j] += value == high[j]
            zeros[j] += value == 0


@kernel
def add_sums_and_squares(block: np.ndarray, origin: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    """Add each column's sum and sum of squares, with its observed values measured from `origin`."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            value = block[i, j] - origin[j]
            value = value if value == value else 0.0
            sums[j] += value
            squares[j] += value * value


@kernel
def encode_binary(block: np.ndarray, low: np.ndarray, high: np.ndarray, out: np.ndarray) -> None:
    """Write +1 for `high`, -1 for `low` and 0 for anything else."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            out[i, j] = np.int8(1) if block[i, j] == high[j] else -np.int8(block[i, j] == low[j])


@kernel
def centre_and_scale(block: np.ndarray, center: np.ndarray, inverse_scale: np.ndarray, out: np.ndarray) -> None:
    """Write `(block - center) * inverse_scale`, with no temporary array."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            out[i, j] = (block[i, j] - center[j]) * inverse_scale[j]


@helper
def is_observed(tile: np.ndarray, value: float) -> bool:
    """Whether a value of this tile is not its mark for missing."""
    return value != 0 if tile.itemsize == 1 else value == value


@kernel
def add_weighted_moments(tile: np.ndarray, weights: np.ndarray, repeats: np.ndarray, out: np.ndarray) -> None:
    """Add six sums over each column's observed values to the rows of `out`.

    Sample i stands for `repeats[i]` rows, whose weights total `weights[i]`. The sums are the total weight, the weighted
    sum, the weighted sum of squares, the sum of the rows' squared weights, the number of rows, and the number of rows
    with a positive value.
    """
    for j in range(tile.shape[0]):
        # Short runs keep the rounding error of the float32 sums small.
        for first in range(0, tile.shape[1], 1024):
            x, w, copies = tile[j, first : first + 1024], weights[first:], repeats[first:]
            total_weight = linear = square = squared_weights = rows = positive_rows = np.float32(0)
            for i in range(len(x)):
                observed = np.float32(is_observed(tile, x[i]))
                value = np.float32(x[i]) if is_observed(tile, x[i]) else np.float32(0)
                total_weight += observed * w[i]
                linear += w[i] * value
                square += w[i] * value * value
                squared_weights += observed * w[i] * w[i] / max(copies[i], np.float32(1))
                rows += observed * copies[i]
                positive_rows += np.float32(value > 0) * copies[i]
            for moment, value in enumerate((total_weight, linear, square, squared_weights, rows, positive_rows)):
                out[moment, j] += value


@kernel
def add_signed_hashes(tile: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
    """Add a hash of each column that changes sign when the column does. Floats count to about three decimals.

    The hash is the column's inner product with `keys`, which holds a random integer for each sample.
    """
    for j in range(tile.shape[0]):
        result = np.int64(0)
        for i in range(len(keys)):
            value = tile[j, i]
            level = np.int32(value) if tile.itemsize == 1 else np.int32(np.rint(value * np.float32(1024)))
            result += np.int64(keys[i]) * (level if is_observed(tile, value) else 0)
        out[j] += result
