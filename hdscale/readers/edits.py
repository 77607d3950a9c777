"""The options `select` and `missing`, applied to a matrix that has been read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hdscale.errors import InputError, listing
from hdscale.execution.executor import Runtime
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import matching
from hdscale.store.entries import BATCH, Batch, Entries, batches
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix
from hdscale.store.spool import Spool


def edited(matrix: Matrix, options: ReadOptions, runtime: Runtime) -> Matrix:
    matrix = selected(matrix, options.select, runtime)
    if not options.missing:
        return matrix
    try:
        codes = np.array([float(code) for code in options.missing])
    except (ValueError, TypeError):
        raise InputError(f"the codes for missing in an array must be numbers, not {listing(options.missing)}") from None
    blank = _blank_dense if isinstance(matrix, DenseMatrix) else _blank_sparse
    matrix, count = blank(matrix, codes, runtime)
    return replace(matrix, notes=(*matrix.notes, f"{count:,} values of {listing(options.missing)} are missing"))


def selected(matrix: Matrix, names: Sequence[Any], runtime: Runtime) -> Matrix:
    """Only the columns with these labels, in the order that they had."""
    if not names:
        return matrix
    kept = np.zeros(matrix.shape[1], bool)
    kept[matching(list(matrix.columns.index.astype(str)), names, "select", "the matrix")] = True
    notes = (*matrix.notes, f"{kept.sum():,} of {len(kept):,} columns were selected")
    if isinstance(matrix, SparseMatrix):
        entries, place = Entries(runtime), np.cumsum(kept, dtype=np.int32) - 1
        for batch in batches(matrix):
            entries.add(entries_where(batch._replace(columns=place[batch.columns]), kept[batch.columns]))
        return replace(entries.matrix(matrix.rows, matrix.columns[kept], matrix.absent, repeats="all"), notes=notes)
    spool = Spool(matrix.array.dtype, runtime.budget.room // 4, (int(kept.sum()),))
    for span in _spans(matrix, runtime):
        spool.append(matrix.raw().dense(span)()[:, kept])
    return DenseMatrix(
        array=spool.finish(),
        rows=matrix.rows,
        columns=matrix.columns[kept],
        missing_code=matrix.missing_code,
        notes=notes,
    )


def _spans(matrix: DenseMatrix, runtime: Runtime) -> list[slice]:
    return matrix.dense_spans(min(runtime.budget.per_task // 32, 16 * BATCH), BATCH, 1)


def _holds(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    # A code such as -99.9 was rounded when it was stored as float32.
    with np.errstate(over="ignore"):
        return np.isin(values, codes.astype(values.dtype) if values.dtype.kind == "f" else codes)


def _blank_dense(matrix: Any, codes: np.ndarray, runtime: Runtime) -> tuple[Matrix, int]:
    spool, count = Spool(np.result_type(matrix.dtype, np.float32), runtime.budget.room // 4, matrix.shape[1:]), 0
    for span in _spans(matrix, runtime):
        holes = _holds(block := matrix.dense(span)(), codes)
        spool.append(np.where(holes, np.float32(np.nan), block))
        count += int(holes.sum())
    return replace(matrix, array=spool.finish(), missing_code=None, transposed=False), count


def _blank_sparse(matrix: Any, codes: np.ndarray, runtime: Runtime) -> tuple[Matrix, int]:
    if matrix.absent == "zero":
        raise InputError("where an absent entry is zero no entry can be missing; leave out --missing")
    entries = Entries(runtime)
    for batch in batches(matrix):
        entries.add(entries_where(batch, ~_holds(batch.values, codes)))
    rest = entries.matrix(matrix.rows, matrix.columns, matrix.absent, repeats="all")
    return replace(rest, notes=matrix.notes), matrix.entries - rest.entries


def entries_where(batch: Batch, kept: np.ndarray) -> Batch:
    return Batch(*(part if part is None else part[kept] for part in batch))  # type: ignore[arg-type]
