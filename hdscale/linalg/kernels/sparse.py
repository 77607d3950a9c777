"""Products of compressed rows with dense blocks whose rows are whole vectors (see `simd.in_lanes`)."""

import numpy as np

from hdscale.jit.compiling import helper, kernel
from hdscale.jit.vectors import LANES, load, splat, store, total

u4, u8 = np.uint32, np.uint64


@helper
def dot(left: np.ndarray, at: int, right: np.ndarray, row: int, width: int) -> float:
    """The inner product of `width` elements of `left`, from `at` on, with a row of `right`."""
    result = splat(right, 0)
    for lane in range(0, width, LANES):
        result += load(left, at + lane) * load(right, row * width + lane)
    return total(result)


@helper
def gather_rows(columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray, at: int) -> None:
    """Write the sum of `values[e] * dense[columns[e]]` to `out`, from `at` on."""
    width, count = dense.shape[1], len(columns)
    for lane in range(0, width, LANES):
        even = odd = splat(dense, 0)
        for e in range(u8(0), u8(count - count % 2), u8(2)):
            even += splat(dense, values[e]) * load(dense, columns[e] * width + lane)
            odd += splat(dense, values[e + u8(1)]) * load(dense, columns[e + u8(1)] * width + lane)
        if count % 2:
            even += splat(dense, values[count - 1]) * load(dense, columns[count - 1] * width + lane)
        store(out, at + lane, even + odd)


@kernel
def multiply(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, out: np.ndarray) -> None:
    """`out = A @ dense`"""
    for i in range(len(indptr) - 1):
        row = slice(indptr[i], indptr[i + 1])
        gather_rows(indices[row], data[row], dense, out, i * dense.shape[1])


@kernel
def multiply_transposed(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """`out += A.T @ dense`"""
    for i in range(len(indptr) - 1):
        first, stop, width = u8(indptr[i]), u8(indptr[i + 1]), out.shape[1]
        paired = stop - (stop - first) % u8(2)
        # Two entries' loads go ahead of their stores, so if they share a column the second adds both.
        for e in range(first, paired, u8(2)):
            a, b = indices[e] * width, indices[e + u8(1)] * width
            for_a, for_b = splat(out, data[e]), splat(out, data[e + u8(1)] + (data[e] if a == b else 0))
            for lane in range(0, width, LANES):
                row, at_a, at_b = load(dense, i * width + lane), load(out, a + lane), load(out, b + lane)
                store(out, a + lane, at_a + for_a * row)
                store(out, b + lane, at_b + for_b * row)
        for lane in range(0, width if paired < stop else 0, LANES):
            a = indices[paired] * width + lane
            store(out, a, load(out, a) + splat(out, data[paired]) * load(dense, i * width + lane))
