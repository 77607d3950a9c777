"""From entries in any order to a sparse matrix, by a bucket sort that spills to disk."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdscale.kernels.layout import counting_order, keep_latest
from hdscale.runtime.blocks import spans
from hdscale.runtime.executor import Runtime
from hdscale.runtime.progress import report
from hdscale.runtime.scratch import Spilled
from hdscale.store.matrix import DenseMatrix, SparseMatrix
from hdscale.store.spool import Spool

# Entries sorted at a time: few enough to stay in the last-level cache.
BATCH = 2**20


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
        self._counts = np.zeros(0, np.int64)
        self._size, self._timed = 0, False
        self._dtype = np.dtype(np.float32)

    def add(self, batch: Batch) -> None:
        batch = batch._replace(values=narrowed(batch.values))
        self._dtype = np.result_type(self._dtype, batch.values)
        self._timed |= batch.times is not None
        needed = int(batch.rows.max(initial=-1)) + 1
        if needed > len(self._counts):
            self._counts = np.pad(self._counts, (0, max(needed - len(self._counts), len(self._counts))))
        np.add.at(self._counts, batch.rows, 1)
        self._size += sum(part.nbytes for part in batch if part is not None)
        self._batches.append(Spilled(batch) if self._size > self._allowance else batch)

    def matrix(
        self,
        rows: pd.DataFrame,
        columns: pd.DataFrame,
        absent: str,
        places: tuple[np.ndarray, np.ndarray] | None = None,
        *,
        repeats: str = "latest",
    ) -> SparseMatrix:
        """Sort, keeping the "latest" of a repeated pair or "all". `places` maps batches' positions to final ones."""
        row_place, column_place = places or (np.arange(len(rows), dtype=np.int32), None)
        counts, known = np.zeros(len(rows) + 1, np.int64), self._counts[: len(rows)]
        np.add.at(counts, row_place[: len(known)] + 1, known)
        total = int(counts.sum())
        most = min(self._runtime.budget.per_task // 64, max(BATCH, total // 256, len(columns)))
        cuts = spans(np.cumsum(counts), most, BATCH // 4, self._runtime.workers)
        buckets = self._distribute(cuts, row_place, column_place)
        dtypes: list[Any] = [np.int32, self._dtype] + [np.float64] * self._timed
        share = self._allowance if total * sum(np.dtype(d).itemsize for d in dtypes) < self._allowance else 0
        spools, sizes = [Spool(dtype, share) for dtype in dtypes], []
        calls = [(buckets, span, len(columns), repeats == "latest") for span in cuts]
        for done, (row_sizes, *arrays) in enumerate(self._runtime.map(_sort, calls), 1):
            sizes.append(row_sizes)
            for spool, array in zip(spools, arrays, strict=True):
                spool.append(array)
            report("sorting", done, len(cuts))
        indptr = np.cumsum(np.concatenate([[0], *sizes]), dtype=np.int64)
        indices, data, *times = (spool.finish() for spool in spools)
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

    def _distribute(self, cuts: list[slice], row_place: np.ndarray, column_place: np.ndarray | None) -> dict[int, Any]:
        """The entries of each run of rows, keyed by its first row, in the order they came."""
        dtypes = [np.int32, np.int32, self._dtype] + [np.float64] * self._timed
        share = self._allowance if self._size < self._allowance else self._allowance // (4 * len(cuts) * len(dtypes))
        buckets = {span.start: [Spool(dtype, share) for dtype in dtypes] for span in cuts}
        bucket_of = np.repeat(np.arange(len(cuts), dtype=np.int32), [span.stop - span.start for span in cuts])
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
    row_place: np.ndarray,
    column_place: np.ndarray | None,
    bucket_of: np.ndarray,
    timed: bool,
) -> tuple[np.ndarray, list[np.ndarray]]:
    batch, batches[at] = batches[at]() if callable(batches[at]) else batches[at], None
    rows = row_place[batch.rows]
    arrays = [rows, batch.columns if column_place is None else column_place[batch.columns], batch.values]
    if timed:
        arrays.append(np.full(len(rows), np.nan) if batch.times is None else batch.times)
    buckets, count = bucket_of[rows], int(bucket_of[-1]) + 1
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


def batches(matrix: SparseMatrix) -> Iterator[Batch]:
    for span in matrix.sparse_spans(BATCH, BATCH, 1):
        block = matrix.sparse(span)()
        times = None if matrix.times is None else matrix.times[matrix.indptr[span.start] : matrix.indptr[span.stop]]
        yield Batch(block.rows + np.int32(span.start), block.indices, block.data, times)


def transposed(matrix: SparseMatrix, runtime: Runtime) -> SparseMatrix:
    entries = Entries(runtime)
    for batch in batches(matrix):
        entries.add(batch._replace(rows=batch.columns, columns=batch.rows))
    return replace(entries.matrix(matrix.columns, matrix.rows, matrix.absent, repeats="all"), notes=matrix.notes)


def observed_entries(matrix: DenseMatrix, runtime: Runtime, zeros: bool = True) -> SparseMatrix:
    """The cells that are not NaN, or without `zeros` not zero, as a sparse matrix whose other cells are missing."""
    share = runtime.budget.room // 4
    indices, data = Spool(np.int32, share), Spool(np.result_type(matrix.dtype, np.float32), share)
    sizes: list[Any] = [[0]]
    for span in matrix.dense_spans(runtime.budget.per_task // 32, BATCH, 1):
        block = matrix.dense(span)()
        seen = block == block if zeros else block != 0
        sizes.append(seen.sum(axis=1))
        indices.append(np.flatnonzero(seen) % block.shape[1])
        data.append(block[seen])
    return SparseMatrix(
        rows=matrix.rows,
        columns=matrix.columns,
        indptr=np.cumsum(np.concatenate(sizes), dtype=np.int64),
        indices=indices.finish(),
        data=data.finish(),
        absent="missing",
        notes=matrix.notes,
    )


def densified(matrix: SparseMatrix, runtime: Runtime) -> DenseMatrix:
    spool = Spool(matrix.dtype, runtime.budget.room // 4, matrix.shape[1:])
    for span in matrix.dense_spans(runtime.budget.per_task // 16, BATCH, 1):
        spool.append(matrix.dense(span)())
    return DenseMatrix(array=spool.finish(), rows=matrix.rows, columns=matrix.columns, notes=matrix.notes)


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
