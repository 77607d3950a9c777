"""Each row's best unseen columns, a block of rows at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from hdscale.completion.kernels.ranking import top_columns
from hdscale.completion.model import Model
from hdscale.execution import progress
from hdscale.execution.blocks import spans
from hdscale.execution.executor import Runtime
from hdscale.linalg.runs import offsets, ranges
from hdscale.store.labels import to_text
from hdscale.store.matrix import Csr

# What it takes to look up and exclude each column that a row has seen.
_SEEN_BYTES = 32


class Ranked(NamedTuple):
    """Positions in the list of rows asked for and in the model's columns, ranks from 1, and unclipped scores."""

    row: np.ndarray
    column: np.ndarray
    rank: np.ndarray
    score: np.ndarray


class _Columns(NamedTuple):
    """The columns' factors and offsets in label order, those that are `blocked`, and each column's `place` there.

    A task finds the best `k` for `scored_at_once` rows at a time.
    """

    right: np.ndarray
    blocked: np.ndarray
    place: np.ndarray
    k: int
    scored_at_once: int


def rank_columns(
    model: Model, seen: Any, rows: np.ndarray, allowed: np.ndarray, k: int, runtime: Runtime
) -> Iterator[Ranked]:
    """`rows` are positions, with -1 for an unknown row; `seen` holds every row's observed columns, row after row."""
    columns, budget = model.columns, runtime.budget
    (width, rank), dtype = columns.factors.shape, columns.factors.dtype
    purpose, k = f"ranking {width:,} columns", min(k, width)
    runtime.local.budget.reserve(
        width * (dtype.itemsize * (rank + 1) + 24) + 8 * len(model.rows.entries) + 16 * len(rows), purpose
    )
    # In label order, so that ties do not depend on the order of the data.
    order = pc.sort_indices(to_text(columns.labels)).to_numpy().astype(np.int32)
    right = np.empty((width, rank + 1), dtype)
    place = np.argsort(order).astype(np.int32)
    right[place, :-1], right[place, -1] = columns.factors, columns.offset
    blocked = np.flatnonzero(~allowed[order])
    right[blocked] = 0
    first_seen = offsets(model.rows.entries)
    counts = model.rows.entries[rows] * (rows >= 0)
    longest = int(counts.max(initial=0))
    runtime.reserve_per_task(dtype.itemsize * width + _SEEN_BYTES * longest, purpose)
    scored_at_once = max(1, min(max(16, 2**20 // width), budget.per_task // (2 * dtype.itemsize * width)))
    shared = runtime.share(_Columns(right, blocked, place, k, scored_at_once))
    most_rows = max(1, min(2**26 // width, budget.per_task // (64 * k + 4 * right.shape[1])))
    most_seen = max(most_rows, budget.per_task // _SEEN_BYTES)
    cuts = spans(offsets(counts), most_seen, most_seen, 1, row_cost=most_seen // most_rows)
    for start in range(0, len(cuts), 2 * runtime.workers):
        wave, calls = cuts[start : start + 2 * runtime.workers], []
        for span in wave:
            own, sizes = rows[span], counts[span]
            indptr, entries = offsets(sizes), ranges(first_seen[own], sizes)
            low, high = entries.min(initial=first_seen[-1]), entries.max(initial=0)
            narrow = high - low < 2 * len(entries)
            excluded = np.asarray(seen[low : high + 1])[entries - low] if narrow else np.asarray(seen[entries])
            calls.append((model.rows.factors[own] * (own >= 0)[:, None], Csr(indptr, excluded, excluded[:0]), shared))
        for span, (best, values) in zip(wave, runtime.map(_rank_block, calls, ahead=2), strict=True):
            row, position = np.nonzero(best >= 0)
            own = rows[span][row]
            score = values[row, position] + model.mean + model.rows.offset[own] * (own >= 0)
            yield Ranked(span.start + row, order[best[row, position]], position.astype(np.int32) + 1, score)
        progress.report("rows ranked", wave[-1].stop, len(rows))


def _rank_block(left: np.ndarray, seen: Csr, columns: _Columns) -> tuple[np.ndarray, np.ndarray]:
    best, values = np.empty((len(left), columns.k), np.int32), np.empty((len(left), columns.k), left.dtype)
    left, excluded = np.column_stack([left, np.ones(len(left), left.dtype)]), columns.place[seen.indices]
    step = min(columns.scored_at_once, len(left))
    space = np.empty((step, len(columns.right)), left.dtype)
    for at in range(0, len(left), step):
        part = slice(at, at + step)
        scores = np.matmul(left[part], columns.right.T, out=space[: len(left[part])])
        scores[:, columns.blocked] = -np.inf
        top_columns(scores, seen.indptr[at : at + step + 1], excluded, best[part], values[part])
    return best, values
