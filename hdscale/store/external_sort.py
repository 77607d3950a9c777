"""Building a sparse matrix from entries in any order, and the conversions between matrices that go entry by entry.

`EntrySorter` is an external bucket sort. It counts the entries of each row as they arrive, cuts the rows into runs that
a task can sort in memory, deals the entries into a bucket for each run, and sorts each bucket. Whatever does not fit in
the memory budget goes to scratch files.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdscale.execution.blocks import split_rows
from hdscale.execution.progress import report_progress
from hdscale.execution.runtime import Runtime
from hdscale.execution.scratch import ValueOnDisk
from hdscale.store.kernels.layout import counting_order
from hdscale.store.matrix import DenseMatrix, SparseMatrix
from hdscale.store.scratch_arrays import FileArray, GrowingArray
from hdscale.store.sorted_runs import SortedRun, append_runs, entry_dtypes, sort_run

# The number of entries that are sorted at a time: few enough to stay in the last-level cache.
BATCH_ENTRIES = 2**20
# The bytes that a task needs to sort a run of rows: for each entry, for each row of the run, and for each column.
_ENTRY_BYTES = 40
_ROW_BYTES = 24
_COLUMN_BYTES = 8
# Pieces smaller than this would cost more time than they save memory.
_LEAST_PIECE = 2**16

# The final row for each row position in the batches, and likewise for the columns. None leaves positions as they are.
type _Renumbering = tuple[np.ndarray | None, np.ndarray | None]


class EntryBatch(NamedTuple):
    """Some entries: the int32 positions of their rows and columns, their values, and perhaps their times in seconds."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None

    def times_or_nan(self) -> np.ndarray:
        return np.full(len(self.rows), np.nan) if self.times is None else self.times


def to_narrowest_float(values: np.ndarray) -> np.ndarray:
    """Convert to float32 if that changes no value, and otherwise to float64."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32, copy=False)
    if single is values or np.array_equal(single, values, equal_nan=True):
        return single
    return values.astype(float, copy=False)


class EntrySorter:
    """Collects batches of entries, and then sorts them once into a sparse matrix."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # The bytes of entries that may be held in memory.
        self._allowance = runtime.budget.room_to_keep // 4
        self._batches: list[EntryBatch | ValueOnDisk | None] = []
        # The number of entries in each row so far. Sorting numbers a row's entries in 32 bits too.
        self._row_sizes = np.zeros(0, np.uint32)
        self._bytes = 0
        self._has_times = False
        self._dtype = np.dtype(np.float32)

    def add(self, batch: EntryBatch) -> None:
        """Take some entries. Their values are kept as float32 if that changes none of them."""
        batch = batch._replace(values=to_narrowest_float(batch.values))
        self._dtype = np.result_type(self._dtype, batch.values)
        self._has_times |= batch.times is not None
        self._count_rows(batch.rows)
        self._bytes += sum(array.nbytes for array in batch if array is not None)
        step = max(_LEAST_PIECE, self._runtime.budget.per_task // 64)
        for first in range(0, len(batch.rows), step):
            piece = EntryBatch._make(None if array is None else array[first : first + step] for array in batch)
            self._batches.append(ValueOnDisk(piece) if self._bytes > self._allowance else piece)

    def sort_into_matrix(
        self,
        rows: pd.DataFrame,
        columns: pd.DataFrame,
        absent: str,
        places: tuple[np.ndarray, np.ndarray] | None = None,
        *,
        repeats: str = "latest",
    ) -> SparseMatrix:
        """Sort the entries into a matrix with these axes.

        `places` gives the final position for each row position and each column position in the batches. Where a pair
        repeats, `repeats` says whether to keep the "latest" entry or "all".

        Beside the entries, this needs the row pointers and about one more byte for each row. The budget counts
        whatever the matrix holds in memory for as long as that lasts.
        """
        budget = self._runtime.budget
        self._allowance = min(self._allowance, budget.room_to_keep // 4)
        renumbering = places or (None, None)
        budget.require(9 * len(rows), f"sorting the entries of {len(rows):,} rows")
        self._runtime.return_freed_memory()
        indptr = self._make_row_pointers(len(rows), renumbering[0])
        budget.charge_arrays(indptr)
        total = int(indptr[-1])
        indices, data, *times = self._sort(indptr, len(columns), renumbering, drop_repeats=repeats == "latest")
        budget.charge_arrays(indices, data, *times)
        self._runtime.return_freed_memory()
        dropped = total - indptr[-1]
        kept = "latest" if self._has_times else "last"
        return SparseMatrix(
            rows=rows,
            columns=columns,
            indptr=indptr,
            indices=indices,
            data=data,
            absent=absent,
            times=times[0] if times else None,
            notes=(f"{dropped:,} entries repeat a pair; the {kept} of each pair was kept",) if dropped else (),
        )

    def _count_rows(self, rows: np.ndarray) -> None:
        needed = int(rows.max(initial=-1)) + 1
        if needed > len(self._row_sizes):
            # The spare part of a new array of zeros takes no memory until it is written to.
            grown = np.zeros(max(needed, 2 * len(self._row_sizes)), np.uint32)
            grown[: len(self._row_sizes)] = self._row_sizes
            self._row_sizes = grown
        np.add.at(self._row_sizes, rows, np.uint32(1))

    def _make_row_pointers(self, height: int, new_rows: np.ndarray | None) -> np.ndarray:
        """Where each row's entries will begin if no repeat is dropped. Several positions may map to one row."""
        indptr = np.zeros(height + 1, np.int64)
        sizes = self._row_sizes[: height if new_rows is None else len(new_rows)]
        self._row_sizes = np.zeros(0, np.uint32)
        for first in range(0, len(sizes), _LEAST_PIECE):
            piece = slice(first, min(first + _LEAST_PIECE, len(sizes)))
            if new_rows is None:
                indptr[1:][piece] = sizes[piece]
            else:
                np.add.at(indptr[1:], new_rows[piece], sizes[piece].astype(np.int64))
        return np.cumsum(indptr, out=indptr)

    def _sort(
        self, indptr: np.ndarray, width: int, renumbering: _Renumbering, *, drop_repeats: bool
    ) -> list[np.ndarray | FileArray]:
        """Return the sorted columns, values and any times, and lower `indptr` by the repeats that were dropped."""
        total = int(indptr[-1])
        most = min(self._runtime.budget.per_task // 64, max(BATCH_ENTRIES, total // 256, width))
        runs = split_rows(indptr, most, BATCH_ENTRIES // 4, self._runtime.threads, row_cost=1)
        at_once = self._count_parallel_sorts(indptr, runs, width)
        dtypes = entry_dtypes(self._dtype, has_times=self._has_times)
        buckets = self._fill_buckets(runs, [np.dtype(np.int32), *dtypes], renumbering)
        fits_in_memory = total * sum(dtype.itemsize for dtype in dtypes) < self._allowance
        spools = [GrowingArray(dtype, self._allowance if fits_in_memory else 0) for dtype in dtypes]
        for first in range(0, len(runs), at_once):
            wave = runs[first : first + at_once]
            calls = [(buckets, span, width, drop_repeats) for span in wave]
            append_runs(wave, self._runtime.map(_sort_bucket, calls), indptr, spools)
            report_progress("sorting", first + len(wave), len(runs))
        return [spool.finish() for spool in spools]

    def _count_parallel_sorts(self, indptr: np.ndarray, runs: list[slice], width: int) -> int:
        """How many runs there is memory to sort at once. A row is never split, so one run may be large."""
        budget = self._runtime.budget
        sizes = [(int(indptr[span.stop] - indptr[span.start]), span.stop - span.start) for span in runs]
        entries, rows = max(sizes, default=(0, 0))
        entry_bytes = _ENTRY_BYTES + 2 * (self._dtype.itemsize - 4) + (16 if self._has_times else 0)
        needed = entry_bytes * entries + _ROW_BYTES * rows + _COLUMN_BYTES * width
        budget.require(needed, f"sorting a run of {entries:,} entries in {rows:,} row(s) and {width:,} columns")
        return max(1, min(self._runtime.threads, (budget.reservable - 2 * self._allowance) // max(needed, 1)))

    def _fill_buckets(
        self, runs: list[slice], dtypes: list[np.dtype], renumbering: _Renumbering
    ) -> dict[int, list[GrowingArray]]:
        """The rows, columns, values and any times of each run, in order of arrival, keyed by the run's first row."""
        fits_in_memory = self._bytes < self._allowance
        allowance = self._allowance if fits_in_memory else self._allowance // (4 * len(runs) * len(dtypes))
        buckets = {span.start: [GrowingArray(dtype, allowance) for dtype in dtypes] for span in runs}
        numbers = np.arange(len(runs), dtype=np.min_scalar_type(len(runs)))
        bucket_of_row = np.repeat(numbers, [span.stop - span.start for span in runs])
        calls = [
            (self._batches, index, renumbering, bucket_of_row, self._has_times) for index in range(len(self._batches))
        ]
        for starts, arrays in self._runtime.map(_order_by_bucket, calls):
            for bucket in np.flatnonzero(np.diff(starts)):
                for spool, array in zip(buckets[runs[bucket].start], arrays, strict=True):
                    piece = array[starts[bucket] : starts[bucket + 1]]
                    # A copy lets the rest of the batch be freed, which is no gain if all of it will be held anyway.
                    spool.append(piece if fits_in_memory else piece.copy())
        return buckets


def _order_by_bucket(
    batches: list[EntryBatch | ValueOnDisk | None],
    index: int,
    renumbering: _Renumbering,
    bucket_of_row: np.ndarray,
    has_times: bool,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return where each bucket starts, and a batch's arrays in that order. The batch leaves the list, to be freed."""
    batch = batches[index]
    batches[index] = None
    if callable(batch):
        batch = batch()
    assert isinstance(batch, EntryBatch)
    new_rows, new_columns = renumbering
    rows = batch.rows if new_rows is None else new_rows[batch.rows]
    columns = batch.columns if new_columns is None else new_columns[batch.columns]
    arrays = [rows, columns, batch.values]
    if has_times:
        arrays.append(batch.times_or_nan())
    buckets = bucket_of_row[rows].astype(np.int32)
    count = int(bucket_of_row[-1]) + 1
    if (buckets[1:] >= buckets[:-1]).all():
        return np.searchsorted(buckets, np.arange(count + 1, dtype=np.int32)), arrays
    order, starts = counting_order(buckets, np.arange(len(rows), dtype=np.int32), count)
    return starts, [array.take(order) for array in arrays]


def _sort_bucket(buckets: dict[int, list[GrowingArray]], span: slice, width: int, drop_repeats: bool) -> SortedRun:
    rows, *arrays = (spool.finish()[:] for spool in buckets.pop(span.start))
    return sort_run(span, width, rows, arrays, drop_repeats=drop_repeats)


def iter_batches(matrix: SparseMatrix) -> Iterator[EntryBatch]:
    """Yield the entries in order, at most `BATCH_ENTRIES` at a time, so that a long row is split between batches."""
    for span in split_rows(matrix.indptr, BATCH_ENTRIES // 2, BATCH_ENTRIES // 2, 1, row_cost=1):
        pointers = matrix.indptr[span.start : span.stop + 1]
        for first in range(pointers[0], pointers[-1], BATCH_ENTRIES):
            piece = slice(first, min(first + BATCH_ENTRIES, int(pointers[-1])))
            sizes = np.diff(pointers.clip(piece.start, piece.stop))
            rows = np.repeat(np.arange(span.start, span.stop, dtype=np.int32), sizes)
            times = None if matrix.times is None else matrix.times[piece]
            yield EntryBatch(rows, matrix.indices[piece], matrix.data[piece], times)


def transpose_sparse(matrix: SparseMatrix, runtime: Runtime) -> SparseMatrix:
    """Transpose a sparse matrix, by sorting its entries by column."""
    entries = EntrySorter(runtime)
    for batch in iter_batches(matrix):
        entries.add(batch._replace(rows=batch.columns, columns=batch.rows))
    return replace(
        entries.sort_into_matrix(matrix.columns, matrix.rows, matrix.absent, repeats="all"), notes=matrix.notes
    )


def select_entries(
    matrix: SparseMatrix, runtime: Runtime, rows: np.ndarray | None = None, columns: np.ndarray | None = None
) -> SparseMatrix:
    """Keep only the entries in the rows and columns that these boolean masks mark. The shape stays the same."""
    entries = EntrySorter(runtime)
    for batch in iter_batches(matrix):
        kept = np.ones(len(batch.rows), bool) if rows is None else rows[batch.rows]
        if columns is not None:
            kept &= columns[batch.columns]
        entries.add(EntryBatch(batch.rows[kept], batch.columns[kept], batch.values[kept]))
    return replace(
        entries.sort_into_matrix(matrix.rows, matrix.columns, matrix.absent, repeats="all"), notes=matrix.notes
    )


def to_sparse_matrix(matrix: DenseMatrix, runtime: Runtime, zeros: bool = True) -> SparseMatrix:
    """Make a sparse matrix of the cells that are not NaN, or without `zeros` not zero. The other cells are missing."""
    budget = runtime.budget
    height = matrix.shape[0]
    budget.require(8 * height, f"listing the entries of {height:,} rows")
    indptr = np.zeros(height + 1, np.int64)
    budget.charge_arrays(indptr)
    indices = GrowingArray(np.int32, budget.room_to_keep // 4)
    data = GrowingArray(np.result_type(matrix.dtype, np.float32), budget.room_to_keep // 4)
    for span in matrix.dense_spans(budget.per_task // 32, BATCH_ENTRIES, 1):
        block = matrix.dense_loader(span)()
        is_observed = block == block if zeros else block != 0
        indptr[1:][span] = is_observed.sum(axis=1)
        indices.append(np.flatnonzero(is_observed) % block.shape[1])
        data.append(block[is_observed])
    observed = SparseMatrix(
        rows=matrix.rows,
        columns=matrix.columns,
        indptr=np.cumsum(indptr, out=indptr),
        indices=indices.finish(),
        data=data.finish(),
        absent="missing",
        notes=matrix.notes,
    )
    budget.charge_arrays(observed.indices, observed.data)
    runtime.return_freed_memory()
    return observed


def to_dense_matrix(matrix: SparseMatrix, runtime: Runtime) -> DenseMatrix:
    """Make a sparse matrix dense, in memory if it fits and otherwise in a scratch file."""
    spool = GrowingArray(matrix.dtype, runtime.budget.room_to_keep // 4, matrix.shape[1:])
    for span in matrix.dense_spans(runtime.budget.per_task // 16, BATCH_ENTRIES, 1):
        spool.append(matrix.dense_loader(span)())
    array = spool.finish()
    runtime.budget.charge_arrays(array)
    return DenseMatrix(array=array, rows=matrix.rows, columns=matrix.columns, notes=matrix.notes)
