"""Each row's best unseen columns, found a block of rows at a time by one matrix product and a selection."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import xarray as xr

from hdscale.completion.kernels.ranking import select_top_columns
from hdscale.completion.model import Model, Side, load_model
from hdscale.completion.result import RECOMMENDATIONS
from hdscale.completion.tables import IdsOrFile, TablePart, write_or_gather
from hdscale.declarations.shared import Size
from hdscale.errors import InputError
from hdscale.execution import progress
from hdscale.execution.blocks import split_rows
from hdscale.execution.running import choose_runtime
from hdscale.execution.runtime import Runtime
from hdscale.linalg.segments import concatenate_ranges, segment_offsets
from hdscale.readers.side_inputs import read_id_list
from hdscale.reporting.files import OutputPath
from hdscale.store.labels import to_text
from hdscale.store.matrix import Csr

# What it takes to look up and exclude each column that a row has seen.
_BYTES_PER_SEEN = 32


class _Lists(NamedTuple):
    """Positions among the rows asked for and among the model's columns, ranks from 1, and unclipped predictions."""

    row: np.ndarray
    column: np.ndarray
    rank: np.ndarray
    score: np.ndarray


class _SortedColumns(NamedTuple):
    """The columns in the order of their labels, so that ties do not depend on the order of the data."""

    # Each column's factors, and then its offset.
    features: np.ndarray
    # The places in this order of the columns that are never listed.
    blocked: np.ndarray
    # The place in this order of each of the model's columns.
    place_of: np.ndarray


def recommend_columns(
    fit: xr.Dataset,
    k: int,
    *,
    rows: IdsOrFile | None,
    blocked: IdsOrFile | None,
    path: OutputPath | None,
    memory_limit: Size | None,
) -> xr.Dataset:
    """`rows` and `blocked` are ids in any form that `read_id_list` reads, or None."""
    model = load_model(fit, memory_limit)
    if rows is None:
        row_ids = model.rows.labels
        positions = np.where(model.rows.counts > 0, np.arange(len(row_ids)), -1)
    else:
        row_ids = read_id_list(rows, model.rows.labels)
        positions = model.rows.find(row_ids)
    if not len(row_ids):
        raise InputError("rows is empty")
    counts = {"rows": len(row_ids), "recommendations": 0}
    is_allowed = model.columns.counts > 0
    if blocked is not None:
        found = model.columns.find(read_id_list(blocked, model.columns.labels))
        is_allowed[found[found >= 0]] = False
        counts |= {"blocked": int((found >= 0).sum()), "blocked_unknown": int((found < 0).sum())}
    # Lists that are returned hold Python objects, and share one for each id. Those that are written need none.
    row_labels, column_labels = (ids if path else ids.to_numpy() for ids in (row_ids, model.columns.labels))

    def label_lists(runtime: Runtime) -> Iterator[TablePart]:
        for lists in _rank_columns(model, fit["seen"].data, positions, is_allowed, k, runtime):
            counts["recommendations"] += len(lists.row)
            yield {
                "row": row_labels[lists.row],
                "column": column_labels[lists.column],
                "rank": lists.rank,
                "prediction": np.clip(lists.score, model.low, model.high),
                "fallback": positions[lists.row] < 0,
            }

    with choose_runtime(memory_limit) as runtime:
        table = write_or_gather(RECOMMENDATIONS, label_lists(runtime), path)
    table.attrs |= counts
    return table


def _rank_columns(
    model: Model, seen: Any, rows: np.ndarray, is_allowed: np.ndarray, k: int, runtime: Runtime
) -> Iterator[_Lists]:
    """`rows` are positions, with -1 for an unknown row. `seen` holds every row's observed columns, row after row."""
    width, rank = model.columns.factors.shape
    itemsize = model.columns.factors.dtype.itemsize
    k = min(k, width)
    purpose = f"ranking {width:,} columns"
    driver_bytes = width * (itemsize * (rank + 1) + 24) + 8 * len(model.rows.counts) + 16 * len(rows)
    runtime.local.budget.reserve(driver_bytes, purpose)
    order = pc.sort_indices(to_text(model.columns.labels)).to_numpy().astype(np.int32)
    seen_starts = segment_offsets(model.rows.counts)
    seen_counts = model.rows.counts[rows] * (rows >= 0)
    runtime.reserve_per_task(itemsize * width + _BYTES_PER_SEEN * int(seen_counts.max(initial=0)), purpose)

    task_bytes = runtime.budget.per_task
    rows_per_product = max(1, min(max(16, 2**20 // width), task_bytes // (2 * itemsize * width)))
    most_rows = max(1, min(2**26 // width, task_bytes // (64 * k + 4 * (rank + 1))))
    most_seen = max(most_rows, task_bytes // _BYTES_PER_SEEN)
    blocks = split_rows(segment_offsets(seen_counts), most_seen, most_seen, 1, row_cost=most_seen // most_rows)
    columns = runtime.share(_sort_columns(model.columns, order, is_allowed))

    # Only a few blocks' inputs are made at a time.
    for start in range(0, len(blocks), 2 * runtime.threads):
        batch = blocks[start : start + 2 * runtime.threads]
        calls = []
        for span in batch:
            factors = model.rows.factors[rows[span]] * (rows[span] >= 0)[:, None]
            block_seen = _read_seen(seen, seen_starts[rows[span]], seen_counts[span])
            calls.append((factors, block_seen, columns, k, rows_per_product))
        for span, (best, scores) in zip(batch, runtime.map(_rank_block, calls, ahead=2), strict=True):
            row, place = np.nonzero(best >= 0)
            positions = rows[span][row]
            score = scores[row, place] + model.mean + model.rows.offset[positions] * (positions >= 0)
            yield _Lists(span.start + row, order[best[row, place]], place.astype(np.int32) + 1, score)
        progress.report_progress("rows ranked", batch[-1].stop, len(rows))


def _sort_columns(columns: Side, order: np.ndarray, is_allowed: np.ndarray) -> _SortedColumns:
    width, rank = columns.factors.shape
    place_of = np.argsort(order).astype(np.int32)
    features = np.empty((width, rank + 1), columns.factors.dtype)
    features[place_of, :-1] = columns.factors
    features[place_of, -1] = columns.offset
    blocked = np.flatnonzero(~is_allowed[order])
    features[blocked] = 0
    return _SortedColumns(features, blocked, place_of)


def _read_seen(seen: Any, starts: np.ndarray, counts: np.ndarray) -> Csr:
    """The observed columns of some rows, without values. `seen` may be a Dask array, which is quickest to slice."""
    entries = concatenate_ranges(starts, counts)
    first = entries.min(initial=len(seen))
    last = entries.max(initial=0)
    if last - first < 2 * len(entries):
        columns = np.asarray(seen[first : last + 1])[entries - first]
    else:
        columns = np.asarray(seen[entries])
    return Csr(segment_offsets(counts), columns, columns[:0])


def _rank_block(
    factors: np.ndarray, seen: Csr, columns: _SortedColumns, k: int, rows_per_product: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places of each row's best `k` columns, and their scores without the mean and the row's offset."""
    count, dtype = len(factors), factors.dtype
    best = np.empty((count, k), np.int32)
    best_scores = np.empty((count, k), dtype)
    features = np.column_stack([factors, np.ones(count, dtype)])
    excluded = columns.place_of[seen.indices]
    step = min(rows_per_product, count)
    buffer = np.empty((step, len(columns.features)), dtype)
    for start in range(0, count, step):
        part = slice(start, start + step)
        scores = np.matmul(features[part], columns.features.T, out=buffer[: len(features[part])])
        scores[:, columns.blocked] = -np.inf
        select_top_columns(scores, seen.indptr[start : start + step + 1], excluded, best[part], best_scores[part])
    return best, best_scores
