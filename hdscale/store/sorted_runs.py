"""Runs of rows whose entries are in order: sorting one, merging several, and joining them into a sparse matrix.

A run is a range of consecutive rows that is small enough for one task. The external sort and the merging of an appended
store both make a matrix a run at a time.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hdscale.store.kernels.layout import counting_order, keep_latest
from hdscale.store.scratch_arrays import GrowingArray

_NO_TIMES = np.zeros(0)


class SortedRun(NamedTuple):
    """The number of entries in each row; and the entries' columns, values and any times, by row and then by column."""

    row_sizes: np.ndarray
    arrays: list[np.ndarray]


def entry_dtypes(value_dtype: np.dtype, *, has_times: bool) -> list[np.dtype]:
    """The dtypes of the arrays of a `SortedRun`."""
    dtypes = [np.dtype(np.int32), value_dtype]
    return [*dtypes, np.dtype(np.float64)] if has_times else dtypes


def sort_run(span: slice, width: int, rows: np.ndarray, arrays: list[np.ndarray], *, drop_repeats: bool) -> SortedRun:
    """Sort entries in any order by two stable counting sorts, the first by column and the second by row."""
    columns = arrays[0]
    is_sorted = ((rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (columns[1:] > columns[:-1]))).all()
    if is_sorted:
        return SortedRun(np.diff(_find_row_starts(span, rows)), arrays)
    order, _ = counting_order(columns, np.arange(len(rows), dtype=np.int32), width)
    order, starts = counting_order(rows - np.int32(span.start), order, span.stop - span.start)
    return _take_in_order(order, starts, arrays, drop_repeats=drop_repeats)


def merge_run(span: slice, width: int, rows: np.ndarray, arrays: list[np.ndarray]) -> SortedRun:
    """Merge entries that consist of a few sorted sequences, and keep the latest entry of each pair."""
    # NumPy's stable sort finds the sequences that are in order already, and only merges them.
    order = np.argsort(rows * np.int64(width) + arrays[0], kind="stable").astype(np.int32)
    return _take_in_order(order, _find_row_starts(span, rows[order]), arrays, drop_repeats=True)


def _find_row_starts(span: slice, sorted_rows: np.ndarray) -> np.ndarray:
    return np.searchsorted(sorted_rows, np.arange(span.start, span.stop + 1, dtype=np.int32))


def _take_in_order(order: np.ndarray, starts: np.ndarray, arrays: list[np.ndarray], *, drop_repeats: bool) -> SortedRun:
    if drop_repeats:
        columns, _, *times = arrays
        order = order[: keep_latest(order, starts, columns, times[0] if times else _NO_TIMES)]
    return SortedRun(np.diff(starts), [array.take(order) for array in arrays])


def append_runs(
    spans: Sequence[slice], runs: Iterable[SortedRun], indptr: np.ndarray, spools: Sequence[GrowingArray]
) -> None:
    """Append each run's arrays to the spools, and set its rows' pointers. Those of all earlier rows must be set."""
    for span, run in zip(spans, runs, strict=True):
        indptr[span.start + 1 : span.stop + 1] = indptr[span.start] + np.cumsum(run.row_sizes)
        for spool, array in zip(spools, run.arrays, strict=True):
            spool.append(array)
