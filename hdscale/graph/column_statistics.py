"""What each column of a table holds, measured a block of rows at a time."""

from dataclasses import dataclass

import numpy as np

from hdscale.graph.kernels.columns import add_sums_and_squares, count_values, extend_ranges
from hdscale.store.fingerprint import hash_block


@dataclass
class ColumnStatistics:
    """Statistics of the observed values of each column. Adding those of two blocks of rows gives those of both.

    `n_low` and `n_high` count the values that equal the least (`low`) and the greatest (`high`). `hash` is the blocks'
    part of the data's fingerprint.
    """

    low: np.ndarray
    high: np.ndarray
    n_observed: np.ndarray
    n_low: np.ndarray
    n_high: np.ndarray
    n_zero: np.ndarray
    mean: np.ndarray
    squared_deviations: np.ndarray
    hash: int

    def __add__(self, other: ColumnStatistics) -> ColumnStatistics:
        low = np.minimum(self.low, other.low)
        high = np.maximum(self.high, other.high)
        n_observed = self.n_observed + other.n_observed
        other_share = other.n_observed / np.maximum(n_observed, 1)
        mean_difference = other.mean - self.mean
        between_blocks = self.n_observed * other_share * mean_difference**2
        return ColumnStatistics(
            low=low,
            high=high,
            n_observed=n_observed,
            n_low=self.n_low * (self.low == low) + other.n_low * (other.low == low),
            n_high=self.n_high * (self.high == high) + other.n_high * (other.high == high),
            n_zero=self.n_zero + other.n_zero,
            mean=self.mean + other_share * mean_difference,
            squared_deviations=self.squared_deviations + other.squared_deviations + between_blocks,
            hash=self.hash + other.hash,
        )


def measure_columns(block: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray) -> ColumnStatistics:
    """The statistics of one block of rows. The keys are hashes of its labels."""
    width = block.shape[1]
    low, high = _find_ranges(block)
    counts = np.zeros((4, width), np.int32)
    count_values(block, low, high, counts)
    n_observed, n_low, n_high, n_zero = counts.astype(np.int64)
    low, high = low.astype(float), high.astype(float)

    # Values are measured from the least, so that a mean of 1e9 does not swamp a spread of 1.
    origin = np.where(np.isfinite(low), low, 0)
    has_third_value = (n_low + n_high < n_observed).any()
    has_infinity = np.isinf([low, high])[:, n_observed > 0].any()
    if has_third_value and not has_infinity:
        sums, squares = np.zeros((2, width))
        add_sums_and_squares(block, origin, sums, squares)
    else:
        # The counts give the sums of columns with two values. A table with an infinity is refused later.
        span = np.where(np.isfinite(high), high, 0) - origin
        sums, squares = n_high * span, n_high * span**2
    mean = sums / np.maximum(n_observed, 1)
    return ColumnStatistics(
        low=low,
        high=high,
        n_observed=n_observed,
        n_low=n_low,
        n_high=n_high,
        n_zero=n_zero,
        mean=origin + mean,
        squared_deviations=np.maximum(squares - sums * mean, 0),
        hash=hash_block(block, row_keys, column_keys),
    )


def _find_ranges(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    limits = np.iinfo(block.dtype) if block.dtype.kind in "iu" else None
    low = np.full(block.shape[1], limits.max if limits else np.inf, block.dtype)
    high = np.full(block.shape[1], limits.min if limits else -np.inf, block.dtype)
    extend_ranges(block, low, high)
    return low, high
