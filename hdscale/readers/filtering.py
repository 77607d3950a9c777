"""Applies the options `select` and `missing` to a matrix that has been read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdscale.errors import InputError, quote_some
from hdscale.execution.runtime import Runtime
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.table import match_labels
from hdscale.store.external_sort import BATCH_ENTRIES, EntryBatch, EntrySorter, iter_batches
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix
from hdscale.store.scratch_arrays import GrowingArray


def apply_filters(matrix: Matrix, options: ReadOptions, runtime: Runtime) -> Matrix:
    """Select columns, and make the codes for missing into missing values. Tables do both as they are parsed."""
    matrix = select_columns(matrix, options.select, runtime)
    if not options.missing:
        return matrix
    try:
        codes = np.array([float(code) for code in options.missing])
    except ValueError, TypeError:
        raise InputError(
            f"the codes for missing in an array must be numbers, not {quote_some(options.missing)}"
        ) from None
    if isinstance(matrix, DenseMatrix):
        matrix, count = _mask_dense(matrix, codes, runtime)
    else:
        matrix, count = _mask_sparse(matrix, codes, runtime)
    return replace(matrix, notes=(*matrix.notes, f"{count:,} values of {quote_some(options.missing)} are missing"))


def select_columns(matrix: Matrix, names: Sequence[object], runtime: Runtime) -> Matrix:
    """Keep only the columns whose labels match, in the order that they had. With no names, keep all."""
    if not names:
        return matrix
    kept = np.zeros(matrix.shape[1], bool)
    kept[match_labels(list(matrix.columns.index.astype(str)), names, "select", "the matrix")] = True
    notes = (*matrix.notes, f"{kept.sum():,} of {len(kept):,} columns were selected")
    if isinstance(matrix, SparseMatrix):
        entries = EntrySorter(runtime)
        new_positions = np.cumsum(kept, dtype=np.int32) - 1
        for batch in iter_batches(matrix):
            entries.add(filter_entries(batch._replace(columns=new_positions[batch.columns]), kept[batch.columns]))
        return replace(
            entries.sort_into_matrix(matrix.rows, matrix.columns[kept], matrix.absent, repeats="all"), notes=notes
        )
    spool = GrowingArray(matrix.array.dtype, runtime.budget.room_to_keep // 4, (int(kept.sum()),))
    for span in _plan_row_spans(matrix, runtime):
        spool.append(matrix.keep_missing_code().dense_loader(span)()[:, kept])
    return DenseMatrix(
        array=spool.finish(),
        rows=matrix.rows,
        columns=matrix.columns[kept],
        missing_code=matrix.missing_code,
        notes=notes,
    )


def _plan_row_spans(matrix: DenseMatrix, runtime: Runtime) -> list[slice]:
    return matrix.dense_spans(min(runtime.budget.per_task // 32, 16 * BATCH_ENTRIES), BATCH_ENTRIES, 1)


def _match_codes(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    # A code such as -99.9 was rounded when it was stored as float32.
    with np.errstate(over="ignore"):
        return np.isin(values, codes.astype(values.dtype) if values.dtype.kind == "f" else codes)


def _mask_dense(matrix: DenseMatrix, codes: np.ndarray, runtime: Runtime) -> tuple[Matrix, int]:
    spool = GrowingArray(np.result_type(matrix.dtype, np.float32), runtime.budget.room_to_keep // 4, matrix.shape[1:])
    count = 0
    for span in _plan_row_spans(matrix, runtime):
        block = matrix.dense_loader(span)()
        is_missing = _match_codes(block, codes)
        spool.append(np.where(is_missing, np.float32(np.nan), block))
        count += int(is_missing.sum())
    return replace(matrix, array=spool.finish(), missing_code=None, transposed=False), count


def _mask_sparse(matrix: SparseMatrix, codes: np.ndarray, runtime: Runtime) -> tuple[Matrix, int]:
    if matrix.absent == "zero":
        raise InputError("where an absent entry is zero no entry can be missing; leave out --missing")
    entries = EntrySorter(runtime)
    for batch in iter_batches(matrix):
        entries.add(filter_entries(batch, ~_match_codes(batch.values, codes)))
    rest = entries.sort_into_matrix(matrix.rows, matrix.columns, matrix.absent, repeats="all")
    return replace(rest, notes=matrix.notes), matrix.entries - rest.entries


def filter_entries(batch: EntryBatch, kept: np.ndarray) -> EntryBatch:
    """The entries of a batch that a mask keeps."""
    times = None if batch.times is None else batch.times[kept]
    return EntryBatch(batch.rows[kept], batch.columns[kept], batch.values[kept], times)
