"""From entries in any order to a sparse matrix, by a bucket sort that spills to disk."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdscale.execution.blocks import spans
from hdscale.execution.executor import Runtime
from hdscale.execution.progress import report
from hdscale.execution.scratch import Spilled
from hdscale.store.kernels.layout import counting_order, keep_latest
from hdscale.store.matrix import DenseMatrix, SparseMatrix
from hdscale.store.spool import Spool

# Entries sorted at a time: few enough to stay in the last-level cache.
BATCH = 2**20
# The bytes that a task needs to sort a run of rows: for each entry, for each row of the run, and for each column.
_ENTRY_BYTES, _ROW_BYTES, _COLUMN_BYTES = 40, 24, 8
# Pieces smaller than this would cost more time than they save memory.
_LEAST_PIECE = 2**16


class Batch(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None


def narrowed(values: np.ndarray) -> np.ndarray:
    """As float32 if that changes no value, else as float64."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32, copy=False)
    return (
        single
        if single is values or np.array_equal(single, values, equal_nan=True)
        else values.astype(float, copy=False)
    )


class Entries:
    """Batches of (row, column, value) with int32 positions, gathered until the matrix is asked for."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._allowance = runtime.budget.room // 4
        self._batches: list[Any] = []
        # The entries in each row so far. Sorting numbers a row's entries in 32 bits too.
        self._counts = np.zeros(0, np.uint32)
        self._size, self._timed = 0, False
        self._dtype = np.dtype(np.float32)

    def add(self, batch: Batch) -> None:
        batch = batch._replace(values=narrowed(batch.values))
        self._dtype = np.result_type(self._dtype, batch.values)
        self._timed |= batch.times is not None
        needed = int(batch.rows.max(initial=-1)) + 1
        if needed > len(self._counts):
            # The spare part of a new array of zeros takes no memory until it is written to.
            counts = np.zeros(max(needed, 2 * len(self._counts)), np.uint32)
            counts[: len(self._counts)] = self._counts
            self._counts = counts
        np.add.at(self._counts, batch.rows, np.uint32(1))
        self._size += sum(part.nbytes for part in batch if part is not None)
        step = max(_LEAST_PIECE, self._runtime.budget.per_task // 64)
        for first in range(0, len(batch.rows), step):
            piece = Batch._make(None if part is None else part[first : first + step] for part in batch)
            self._batches.append(Spilled(piece) if self._size > self._allowance else piece)

    def matrix(
        self,
        rows: pd.DataFrame,
        columns: pd.DataFrame,
        absent: str,
        places: tuple[np.ndarray, np.ndarray] | None = None,
        *,
        repeats: str = "latest",
    ) -> SparseMatrix:
        """Sort, keeping the "latest" of a repeated pair or "all". `places` maps batches' positions to final ones.

        Beside the entries, this needs the row pointers and about one more byte for each row. The budget counts
        whatever the matrix holds in memory for as long as that lasts.
        """
        budget = self._runtime.budget
        self._allowance = min(self._allowance, budget.room // 4)
        row_place, column_place = places or (None, None)
        budget.require(9 * len(rows), f"sorting the entries of {len(rows):,} rows")
        self._runtime.return_freed_memory()
        indptr = self._row_pointers(len(rows), row_place)
        budget.count(indptr)
        total = int(indptr[-1])
        most = min(budget.per_task // 64, max(BATCH, total // 256, len(columns)))
        cuts = spans(indptr, most, BATCH // 4, self._runtime.workers, row_cost=1)
        at_once = self._sorts_at_once(indptr, cuts, len(columns))
        buckets = self._distribute(cuts, row_place, column_place)
        dtypes: list[Any] = [np.int32, self._dtype] + [np.float64] * self._timed
        share = self._allowance if total * sum(np.dtype(d).itemsize for d in dtypes) < self._allowance else 0
        spools = [Spool(dtype, share) for dtype in dtypes]
        calls = [(buckets, span, len(columns), repeats == "latest") for span in cuts]
        for first in range(0, len(cuts), at_once):
            wave = slice(first, first + at_once)
            _append_runs(cuts[wave], self._runtime.map(_sort, calls[wave]), indptr, spools)
            report("sorting", min(wave.stop, len(cuts)), len(cuts))
        indices, data, *times = (spool.finish() for spool in spools)
        budget.count(indices, data, *times)
        self._runtime.return_freed_memory()
        dropped = total - indptr[-1]
        latest = "latest" if self._timed else "last"
        notes = (f"{dropped:,} entries repeat a pair; the {latest} of each pair was kept",) if dropped else ()
        return SparseMatrix(
            rows=rows,
            columns=columns,
            indptr=indptr,
            indices=indices,
            data=data,
            absent=absent,
            times=times[0] if times else None,
            notes=notes,
        )

    def _row_pointers(self, rows: int, row_place: np.ndarray | None) -> np.ndarray:
        """Where each row's entries will begin if no repeat is dropped. Several positions may map to one row."""
        indptr = np.zeros(rows + 1, np.int64)
        counts, self._counts = self._counts[: rows if row_place is None else len(row_place)], self._counts[:0].copy()
        for first in range(0, len(counts), _LEAST_PIECE):
            part = slice(first, min(first + _LEAST_PIECE, len(counts)))
            if row_place is None:
                indptr[1:][part] = counts[part]
            else:
                np.add.at(indptr[1:], row_place[part], counts[part].astype(np.int64))
        return np.cumsum(indptr, out=indptr)

    def _sorts_at_once(self, indptr: np.ndarray, cuts: list[slice], width: int) -> int:
        """How many runs of rows there is memory to sort at once. A row is never split, so one run may be large."""
        budget = self._runtime.budget
        sizes = [(int(indptr[span.stop] - indptr[span.start]), span.stop - span.start) for span in cuts]
        entries, rows = max(sizes, default=(0, 0))
        entry_bytes = _ENTRY_BYTES + 2 * (self._dtype.itemsize - 4) + 16 * self._timed
        needed = entry_bytes * entries + _ROW_BYTES * rows + _COLUMN_BYTES * width
        budget.require(needed, f"sorting a run of {entries:,} entries in {rows:,} row(s) and {width:,} columns")
        return max(1, min(self._runtime.workers, (budget.reservable - 2 * self._allowance) // max(needed, 1)))

    def _distribute(
        self, cuts: list[slice], row_place: np.ndarray | None, column_place: np.ndarray | None
    ) -> dict[int, Any]:
        """The entries of each run of rows, keyed by its first row, in the order they came."""
        dtypes = [np.int32, np.int32, self._dtype] + [np.float64] * self._timed
        share = self._allowance if self._size < self._allowance else self._allowance // (4 * len(cuts) * len(dtypes))
        buckets = {span.start: [Spool(dtype, share) for dtype in dtypes] for span in cuts}
        numbers = np.arange(len(cuts), dtype=np.min_scalar_type(len(cuts)))
        bucket_of = np.repeat(numbers, [span.stop - span.start for span in cuts])
        calls = [
            (self._batches, at, row_place, column_place, bucket_of, self._timed) for at in range(len(self._batches))
        ]
        # Pieces that will be held in any case need no copy, which only serves to free the rest of their batch.
        own = np.asarray if share == self._allowance else np.array
        for start, arrays in self._runtime.map(_partition, calls):
            for at in np.flatnonzero(np.diff(start)):
                for spool, array in zip(buckets[cuts[at].start], arrays, strict=True):
                    spool.append(own(array[start[at] : start[at + 1]]))
        return buckets


def _partition(
    batches: list[Any],
    at: int,
    row_place: np.ndarray | None,
    column_place: np.ndarray | None,
    bucket_of: np.ndarray,
    timed: bool,
) -> tuple[np.ndarray, list[np.ndarray]]:
    batch, batches[at] = batches[at]() if callable(batches[at]) else batches[at], None
    rows = batch.rows if row_place is None else row_place[batch.rows]
    arrays = [rows, batch.columns if column_place is None else column_place[batch.columns], batch.values]
    if timed:
        arrays.append(np.full(len(rows), np.nan) if batch.times is None else batch.times)
    buckets, count = bucket_of[rows].astype(np.int32), int(bucket_of[-1]) + 1
    if (buckets[1:] >= buckets[:-1]).all():
        return np.searchsorted(buckets, np.arange(count + 1, dtype=np.int32)), arrays
    order, start = counting_order(buckets, np.arange(len(rows), dtype=np.int32), count)
    return start, [array.take(order) for array in arrays]


def _sort(buckets: dict[int, list[Spool]], span: slice, width: int, thin: bool) -> list[np.ndarray]:
    rows, columns, *rest = (spool.finish()[:] for spool in buckets.pop(span.start))
    if ((rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (columns[1:] > columns[:-1]))).all():
        return [np.diff(np.searchsorted(rows, np.arange(span.start, span.stop + 1, dtype=np.int32))), columns, *rest]
    order, _ = counting_order(columns, np.arange(len(rows), dtype=np.int32), width)
    order, start = counting_order(rows - np.int32(span.start), order, span.stop - span.start)
    if thin:
        order = order[: keep_latest(order, start, columns, rest[1] if len(rest) > 1 else np.zeros(0))]
    return [np.diff(start), *(array.take(order) for array in (columns, *rest))]


def _append_runs(cuts: list[slice], runs: Iterable[list[np.ndarray]], indptr: np.ndarray, spools: list[Spool]) -> None:
    """Append sorted runs of rows to the spools, and set their row pointers to what was kept."""
    for span, (row_sizes, *arrays) in zip(cuts, runs, strict=True):
        indptr[span.start + 1 : span.stop + 1] = indptr[span.start] + np.cumsum(row_sizes)
        for spool, array in zip(spools, arrays, strict=True):
            spool.append(array)


def batches(matrix: SparseMatrix) -> Iterator[Batch]:
    """The entries in order, at most `BATCH` at a time, so that a long row is split between batches."""
    for span in spans(matrix.indptr, BATCH // 2, BATCH // 2, 1, row_cost=1):
        pointers = matrix.indptr[span.start : span.stop + 1]
        for first in range(pointers[0], pointers[-1], BATCH):
            part = slice(first, min(first + BATCH, int(pointers[-1])))
            sizes = np.diff(pointers.clip(part.start, part.stop))
            rows = np.repeat(np.arange(span.start, span.stop, dtype=np.int32), sizes)
            times = None if matrix.times is None else matrix.times[part]
            yield Batch(rows, matrix.indices[part], matrix.data[part], times)


def transposed(matrix: SparseMatrix, runtime: Runtime) -> SparseMatrix:
    entries = Entries(runtime)
    for batch in batches(matrix):
        entries.add(batch._replace(rows=batch.columns, columns=batch.rows))
    return replace(entries.matrix(matrix.columns, matrix.rows, matrix.absent, repeats="all"), notes=matrix.notes)


def observed_entries(matrix: DenseMatrix, runtime: Runtime, zeros: bool = True) -> SparseMatrix:
    """The cells that are not NaN, or without `zeros` not zero, as a sparse matrix whose other cells are missing."""
    budget, count = runtime.budget, matrix.shape[0]
    budget.require(8 * count, f"listing the entries of {count:,} rows")
    indptr = np.zeros(count + 1, np.int64)
    budget.count(indptr)
    share = budget.room // 4
    indices, data = Spool(np.int32, share), Spool(np.result_type(matrix.dtype, np.float32), share)
    for span in matrix.dense_spans(budget.per_task // 32, BATCH, 1):
        block = matrix.dense(span)()
        seen = block == block if zeros else block != 0
        indptr[1:][span] = seen.sum(axis=1)
        indices.append(np.flatnonzero(seen) % block.shape[1])
        data.append(block[seen])
    observed = SparseMatrix(
        rows=matrix.rows,
        columns=matrix.columns,
        indptr=np.cumsum(indptr, out=indptr),
        indices=indices.finish(),
        data=data.finish(),
        absent="missing",
        notes=matrix.notes,
    )
    budget.count(observed.indices, observed.data)
    runtime.return_freed_memory()
    return observed


def densified(matrix: SparseMatrix, runtime: Runtime) -> DenseMatrix:
    spool = Spool(matrix.dtype, runtime.budget.room // 4, matrix.shape[1:])
    for span in matrix.dense_spans(runtime.budget.per_task // 16, BATCH, 1):
        spool.append(matrix.dense(span)())
    array = spool.finish()
    runtime.budget.count(array)
    return DenseMatrix(array=array, rows=matrix.rows, columns=matrix.columns, notes=matrix.notes)


def restricted(
    matrix: SparseMatrix, runtime: Runtime, rows: np.ndarray | None = None, columns: np.ndarray | None = None
) -> SparseMatrix:
    """The same shape, with only the entries in the rows and columns marked."""
    entries = Entries(runtime)
    for row, column, values, _ in batches(matrix):
        kept = np.ones(len(row), bool) if rows is None else rows[row]
        kept &= True if columns is None else columns[column]
        entries.add(Batch(row[kept], column[kept], values[kept]))
    return replace(entries.matrix(matrix.rows, matrix.columns, matrix.absent, repeats="all"), notes=matrix.notes)
