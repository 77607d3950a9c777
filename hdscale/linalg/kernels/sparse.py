"""Products of compressed sparse rows with dense matrices, whose rows are padded to a multiple of LANES."""

import numpy as np

from hdscale.jit.compiling import helper, kernel
from hdscale.jit.vectors import LANES, load, splat, store, sum_lanes


@helper
def dot_with_row(left: np.ndarray, start: int, right: np.ndarray, row: int, width: int) -> float:
    """The inner product of `width` elements of `left`, from the flat position `start` on, with a row of `right`."""
    result = splat(right, 0)
    for lane in range(0, width, LANES):
        result += load(left, start + lane) * load(right, row * width + lane)
    return sum_lanes(result)


@helper
def _combine_rows(columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray, start: int) -> None:
    """Write the sum of `values[e] * dense[columns[e]]` to `out`, from the flat position `start` on."""
    width = dense.shape[1]
    count = len(columns)
    for lane in range(0, width, LANES):
        # With two sums, an addition need not wait for the one before it.
        even = odd = splat(dense, 0)
        for e in range(np.uint64(0), np.uint64(count - count % 2), np.uint64(2)):
            even += splat(dense, values[e]) * load(dense, columns[e] * width + lane)
            odd += splat(dense, values[e + np.uint64(1)]) * load(dense, columns[e + np.uint64(1)] * width + lane)
        if count % 2:
            even += splat(dense, values[count - 1]) * load(dense, columns[count - 1] * width + lane)
        store(out, start + lane, even + odd)


@kernel
def multiply(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, out: np.ndarray) -> None:
    """Write `A @ dense` to `out`."""
    for i in range(len(indptr) - 1):
        row = slice(indptr[i], indptr[i + 1])
        _combine_rows(indices[row], data[row], dense, out, i * dense.shape[1])


@kernel
def multiply_transposed(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """Add `A.T @ dense` to `out`."""
    width = out.shape[1]
    for i in range(len(indptr) - 1):
        first, stop = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
        paired_stop = stop - (stop - first) % np.uint64(2)
        # Entries are taken in pairs, a and b. Both loads come before both stores, so if the two share a column, b's
        # store replaces a's and has to add both values.
        for e in range(first, paired_stop, np.uint64(2)):
            start_a = indices[e] * width
            start_b = indices[e + np.uint64(1)] * width
            value_a = splat(out, data[e])
            value_b = splat(out, data[e + np.uint64(1)] + (data[e] if start_a == start_b else 0))
            for lane in range(0, width, LANES):
                row = load(dense, i * width + lane)
                sum_a = load(out, start_a + lane)
                sum_b = load(out, start_b + lane)
                store(out, start_a + lane, sum_a + value_a * row)
                store(out, start_b + lane, sum_b + value_b * row)
        # An odd entry may be left over. Otherwise this range is empty.
        for lane in range(0, width if paired_stop < stop else 0, LANES):
            start = indices[paired_stop] * width + lane
            store(out, start, load(out, start) + splat(out, data[paired_stop]) * load(dense, i * width + lane))
