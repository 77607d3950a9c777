"""Column statistics of a block, and its conversion to the tiles that the regressions read.

A tile has one row for each *column* of the data, padded to whole vectors. It is int8 with 0 for
missing, or float32 with NaN for missing.
"""

import numpy as np

from hdscale.jit.compiling import helper, kernel


@kernel
def extremes(block: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Lower `low` and raise `high`, which have the block's dtype, to each column's range. NaN is passed over."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            value = block[i, j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]


@kernel
def tally(block: np.ndarray, low: np.ndarray, high: np.ndarray, counts: np.ndarray) -> None:
    """Count each column's values that are observed, equal to `low`, equal to `high` and zero."""
    seen, lows, highs, zeros = counts[0], counts[1], counts[2], counts[3]
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            value = block[i, j]
            seen[j] += value == value
            lows[j] += value == low[j]
            highs[j] += value == high[j]
            zeros[j] += value == 0


@kernel
def power_sums(block: np.ndarray, origin: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            value = block[i, j] - origin[j]
            value = value if value == value else 0.0
            first[j] += value
            second[j] += value * value


@kernel
def encode_levels(block: np.ndarray, low: np.ndarray, high: np.ndarray, out: np.ndarray) -> None:
    """`high` becomes +1, `low` -1 and anything else 0."""
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            out[i, j] = np.int8(1) if block[i, j] == high[j] else -np.int8(block[i, j] == low[j])


@kernel
def standardise(block: np.ndarray, center: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            out[i, j] = (block[i, j] - center[j]) * gain[j]


@helper
def observed(tile: np.ndarray, value: float) -> bool:
    return value != 0 if tile.itemsize == 1 else value == value


@kernel
def weighted_moments(tile: np.ndarray, weights: np.ndarray, repeats: np.ndarray, out: np.ndarray) -> None:
    """Add, for each column: weight, weighted sum and sum of squares, weight^2 / repeats, rows, positive rows."""
    for j in range(tile.shape[0]):
        for first in range(0, tile.shape[1], 1024):
            x, w, c = tile[j, first : first + 1024], weights[first:], repeats[first:]
            mass = linear = square = spread = rows = positive = np.float32(0)
            for i in range(len(x)):
                seen = np.float32(observed(tile, x[i]))
                value = np.float32(x[i]) if observed(tile, x[i]) else np.float32(0)
                mass += seen * w[i]
                linear += w[i] * value
                square += w[i] * value * value
                spread += seen * w[i] * w[i] / max(c[i], np.float32(1))
                rows += seen * c[i]
                positive += np.float32(value > 0) * c[i]
            for at, value in enumerate((mass, linear, square, spread, rows, positive)):
                out[at, j] += value


@kernel
def signatures(tile: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
    """Add a hash of each column that changes sign with the column; floats count to three decimals."""
    for j in range(tile.shape[0]):
        result = np.int64(0)
        for i in range(len(keys)):
            value = tile[j, i]
            level = np.int32(value) if tile.itemsize == 1 else np.int32(np.rint(value * np.float32(1024)))
            result += np.int64(keys[i]) * (level if observed(tile, value) else 0)
        out[j] += result
