"""Products of a dense tile with a thin block. BLAS spends most of such a product repacking the tile."""

import numpy as np

from hdscale.jit.compiling import kernel
from hdscale.jit.vectors import LANES, load, splat, store

u8 = np.uint64
# Terms taken at a time, so that their rows of the thin block stay in the first-level cache.
_DEPTH = 256


@kernel
def add_product(flat: np.ndarray, row_stride: int, term_stride: int, thin: np.ndarray, out: np.ndarray) -> None:
    """`out += A @ thin`, where `A[i, k] = flat[i * row_stride + k * term_stride]` and rows of `thin` are whole
    vectors.
    """
    (terms, width), rows, down = thin.shape, len(out), u8(row_stride)
    whole = rows - rows % 8
    for first in range(0, terms, _DEPTH):
        stop = min(first + _DEPTH, terms)
        for lane in range(0, width, LANES):
            for i in range(0, whole, 8):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(out, 0)
                for k in range(first, stop):
                    x, at = load(thin, k * width + lane), u8(i * row_stride + k * term_stride)
                    s0 += splat(out, flat[at]) * x
                    s1 += splat(out, flat[at + down]) * x
                    s2 += splat(out, flat[at + u8(2) * down]) * x
                    s3 += splat(out, flat[at + u8(3) * down]) * x
                    s4 += splat(out, flat[at + u8(4) * down]) * x
                    s5 += splat(out, flat[at + u8(5) * down]) * x
                    s6 += splat(out, flat[at + u8(6) * down]) * x
                    s7 += splat(out, flat[at + u8(7) * down]) * x
                for row, result in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    store(out, (i + row) * width + lane, load(out, (i + row) * width + lane) + result)
            for i in range(whole, rows):
                result = load(out, i * width + lane)
                for k in range(first, stop):
                    result += splat(out, flat[i * row_stride + k * term_stride]) * load(thin, k * width + lane)
                store(out, i * width + lane, result)
