"""Selecting each row's highest scores."""

import numpy as np

from hdscale.jit.compiling import kernel

_COLUMNS_PER_GROUP = 64


@kernel
def select_top_columns(
    scores: np.ndarray, indptr: np.ndarray, excluded: np.ndarray, best: np.ndarray, best_scores: np.ndarray
) -> None:
    """Put each row's columns of highest finite score in `best`, in falling order, and pad it with -1.

    Ties go in column order. Row i may not have the columns `excluded[indptr[i]:indptr[i + 1]]`, whose scores are
    overwritten.
    """
    k = best.shape[1]
    for i in range(len(scores)):
        row = scores[i]
        for entry in range(indptr[i], indptr[i + 1]):
            row[excluded[entry]] = -np.inf
        for place in range(k):
            best[i, place] = -1
            best_scores[i, place] = -np.inf
        for first in range(0, len(row), _COLUMNS_PER_GROUP):
            # Most groups hold nothing good enough, which a count shows quickly because it is vectorised.
            stop = min(first + _COLUMNS_PER_GROUP, len(row))
            score_to_beat = best_scores[i, k - 1]
            candidates = 0
            for j in range(np.uint64(first), np.uint64(stop)):
                candidates += row[j] > score_to_beat
            if not candidates:
                continue
            for j in range(first, stop):
                place = k - 1
                if row[j] > best_scores[i, place]:
                    while place > 0 and best_scores[i, place - 1] < row[j]:
                        best[i, place] = best[i, place - 1]
                        best_scores[i, place] = best_scores[i, place - 1]
                        place -= 1
                    best[i, place] = j
                    best_scores[i, place] = row[j]
