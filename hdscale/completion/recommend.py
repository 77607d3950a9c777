"""Each row's best unseen columns, a block of rows at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from hdscale.completion.model import Model
from hdscale.kernels.ranking import top_columns
from hdscale.linalg.runs import offsets, ranges
from hdscale.runtime import progress
from hdscale.runtime.executor import Runtime
from hdscale.store.labels import to_text
from hdscale.store.matrix import Csr


class Ranked(NamedTuple):
    """Positions in the list of rows asked for and in the model's columns, ranks from 1, and unclipped scores."""

    row: np.ndarray
    column: np.ndarray
    rank: np.ndarray
    score: np.ndarray


def rank_columns(
    model: Model, seen: Any, rows: np.ndarray, allowed: np.ndarray, k: int, runtime: Runtime
) -> Iterator[Ranked]:
    """`rows` are positions, with -1 for an unknown row; `seen` holds every row's observed columns, row after row."""
    columns = model.columns
    # In label order, so that ties do not depend on the order of the data.
    order = pc.sort_indices(to_text(columns.labels)).to_numpy().astype(np.int32)
    right = np.column_stack([columns.factors, np.where(allowed, columns.offset, -np.inf)])[order].astype(
        columns.factors.dtype
    )
    shared = runtime.share((right, np.argsort(order).astype(np.int32), min(k, len(order))))
    first_seen = offsets(model.rows.entries)
    counts = model.rows.entries[rows] * (rows >= 0)
    step = max(1, min(2**26 // len(order), runtime.budget.per_task // (64 * min(k, len(order)) + 4 * right.shape[1])))
    wave = 2 * runtime.workers * step
    for start in range(0, len(rows), wave):
        firsts, calls = range(start, min(start + wave, len(rows)), step), []
        for first in firsts:
            own, sizes = rows[first : first + step], counts[first : first + step]
            indptr, entries = offsets(sizes), ranges(first_seen[own], sizes)
            low, high = entries.min(initial=first_seen[-1]), entries.max(initial=0)
            narrow = high - low < 2 * len(entries)
            excluded = np.asarray(seen[low : high + 1])[entries - low] if narrow else np.asarray(seen[entries])
            calls.append((model.rows.factors[own] * (own >= 0)[:, None], Csr(indptr, excluded, excluded[:0]), shared))
        for first, (best, values) in zip(firsts, runtime.map(_rank_block, calls, ahead=2), strict=True):
            row, place = np.nonzero(best >= 0)
            own = rows[first + row]
            score = values[row, place] + model.mean + model.rows.offset[own] * (own >= 0)
            yield Ranked(first + row, order[best[row, place]], place.astype(np.int32) + 1, score)
        progress.report("rows ranked", min(start + wave, len(rows)), len(rows))


def _rank_block(
    left: np.ndarray, seen: Csr, shared: tuple[np.ndarray, np.ndarray, int]
) -> tuple[np.ndarray, np.ndarray]:
    right, place, k = shared
    best, values = np.empty((len(left), k), np.int32), np.empty((len(left), k), left.dtype)
    blocked = np.isinf(right[:, -1])
    right = np.where(blocked[:, None], 0, right)
    left, excluded = np.column_stack([left, np.ones(len(left), left.dtype)]), place[seen.indices]
    step = max(16, 2**20 // len(right))
    for at in range(0, len(left), step):
        part = slice(at, at + step)
        scores = left[part] @ right.T
        scores[:, np.flatnonzero(blocked)] = -np.inf
        top_columns(scores, seen.indptr[at : at + step + 1], excluded, best[part], values[part])
    return best, values
