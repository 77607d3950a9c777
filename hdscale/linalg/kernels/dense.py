"""The product of a dense tile with a thin matrix. BLAS would spend most of such a product repacking the tile."""

import numpy as np

from hdscale.jit.compiling import kernel
from hdscale.jit.vectors import LANES, load, splat, store

# This many terms are taken at a time, so that their rows of the thin matrix stay in the first-level cache.
_TERMS_AT_ONCE = 256


@kernel
def add_product(flat: np.ndarray, row_stride: int, term_stride: int, thin: np.ndarray, out: np.ndarray) -> None:
    """Add `A @ thin` to `out`, where `A[i, k] = flat[i * row_stride + k * term_stride]`.

    Swapping the strides multiplies by the transpose. The rows of `thin` and `out` are padded to a multiple of LANES.
    """
    terms, width = thin.shape
    rows = len(out)
    stride = np.uint64(row_stride)
    # Rows are taken eight at a time, with their sums in the registers s0 to s7. Any that remain are taken singly.
    grouped_rows = rows - rows % 8
    for first in range(0, terms, _TERMS_AT_ONCE):
        stop = min(first + _TERMS_AT_ONCE, terms)
        for lane in range(0, width, LANES):
            for i in range(0, grouped_rows, 8):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(out, 0)
                for k in range(first, stop):
                    x = load(thin, k * width + lane)
                    start = np.uint64(i * row_stride + k * term_stride)
                    s0 += splat(out, flat[start]) * x
                    s1 += splat(out, flat[start + stride]) * x
                    s2 += splat(out, flat[start + np.uint64(2) * stride]) * x
                    s3 += splat(out, flat[start + np.uint64(3) * stride]) * x
                    s4 += splat(out, flat[start + np.uint64(4) * stride]) * x
                    s5 += splat(out, flat[start + np.uint64(5) * stride]) * x
                    s6 += splat(out, flat[start + np.uint64(6) * stride]) * x
                    s7 += splat(out, flat[start + np.uint64(7) * stride]) * x
                for row, result in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    store(out, (i + row) * width + lane, load(out, (i + row) * width + lane) + result)
            for i in range(grouped_rows, rows):
                result = load(out, i * width + lane)
                for k in range(first, stop):
                    result += splat(out, flat[i * row_stride + k * term_stride]) * load(thin, k * width + lane)
                store(out, i * width + lane, result)
