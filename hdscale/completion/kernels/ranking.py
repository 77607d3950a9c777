"""The best columns of each row, and exact fits of single rows."""

import numpy as np

from hdscale.jit.compiling import kernel
from hdscale.linalg.kernels.cholesky import factorise, substitute

_RUN = 64
u8 = np.uint64


@kernel
def top_columns(
    scores: np.ndarray, indptr: np.ndarray, excluded: np.ndarray, best: np.ndarray, values: np.ndarray
) -> None:
    """Each row's highest finite scores, falling, with ties in column order; `best` is padded with -1.

    Row i may not have the columns `excluded[indptr[i]:indptr[i + 1]]`. Their scores are overwritten.
    """
    most = best.shape[1]
    for i in range(len(scores)):
        row = scores[i]
        for e in range(indptr[i], indptr[i + 1]):
            row[excluded[e]] = -np.inf
        for at in range(most):
            best[i, at], values[i, at] = -1, -np.inf
        for first in range(0, len(row), _RUN):
            # Most runs hold nothing good enough, which a vectorised count shows.
            least, hits, stop = values[i, most - 1], 0, min(first + _RUN, len(row))
            for j in range(np.uint64(first), np.uint64(stop)):
                hits += row[j] > least
            for j in range(first, stop if hits else first):
                at = most - 1
                if row[j] > values[i, at]:
                    while at > 0 and values[i, at - 1] < row[j]:
                        best[i, at], values[i, at] = best[i, at - 1], values[i, at - 1]
                        at -= 1
                    best[i, at], values[i, at] = j, row[j]


@kernel
def solve_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    targets: np.ndarray,
    features: np.ndarray,
    ridge: np.ndarray,
    out: np.ndarray,
) -> None:
    """Ridge regression of each row's targets on its columns' `features`, with `ridge[i, k]` on coefficient k."""
    width = features.shape[1]
    system, four = np.zeros((width, width)), np.empty((4, width))
    for i in range(len(out)):
        for a in range(width):
            out[i, a] = 0
            for b in range(a + 1):
                system[a, b] = ridge[i, a] if a == b else 0.0
        for first in range(indptr[i], indptr[i + 1], 4):
            # Four entries at a time, so that the system is read and written a quarter as often.
            for at in range(4):
                e, present = min(first + at, indptr[i + 1] - 1), first + at < indptr[i + 1]
                for a in range(u8(width)):
                    four[at, a] = features[u8(indices[e]), a] * present
                    out[i, a] += targets[e] * four[at, a]
            for a in range(u8(width)):
                p, q, r, s = four[0, a], four[1, a], four[2, a], four[3, a]
                for b in range(u8(min(width, (a // u8(16) + u8(1)) * u8(16)))):
                    system[a, b] += p * four[0, b] + q * four[1, b] + r * four[2, b] + s * four[3, b]
        factorise(system, width)
        substitute(system, out[i], width)
