"""A matrix cut into blocks of rows, each small enough for the memory of one task."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hdscale.execution.blocks import Blocks, Loaders, split_rows
from hdscale.execution.runtime import Runtime
from hdscale.store.matrix import Csr, Matrix, SparseMatrix

# A block with less than the least is not worth a task of its own, and one with more than the most gains nothing.
_LEAST_CELLS = 2**18
_MOST_CELLS = 2**27
_LEAST_ENTRIES = 2**15
_MOST_ENTRIES = 2**23
# The bytes that a task needs for each entry of a sparse block.
_ENTRY_BYTES = 32
# Working on this many bytes for a row takes about as long as working on one entry.
_ROW_BYTES_PER_ENTRY = 768


class Block(NamedTuple):
    """Which rows of a matrix a task has, and their values: a C-contiguous array, or a `Csr` if the matrix is sparse."""

    rows: slice
    # An array if the matrix is dense, and a `Csr` if it is sparse. Each solver knows which it has.
    values: Any


def make_dense_loaders(matrix: Matrix, runtime: Runtime, allowance: int, row_bytes: int = 0) -> Loaders:
    """Make loaders of dense blocks for tasks that may use `allowance` bytes, and need `row_bytes` more for each row."""
    most = allowance * matrix.shape[1] // (_count_dense_row_bytes(matrix) + row_bytes)
    row_spans = matrix.dense_spans(min(most, _MOST_CELLS), _LEAST_CELLS, runtime.threads)
    return [(span, partial(_load_block, span, matrix.dense_loader(span))) for span in row_spans]


def cut_sparse_rows(matrix: SparseMatrix, runtime: Runtime, row_bytes: int) -> list[slice]:
    """Cut a sparse matrix's rows into spans, for tasks that need `row_bytes` more for each row.

    A row is never split, so room is reserved if one is too long for a task's share of memory.
    """
    allowance = runtime.budget.per_task
    most = min(allowance // _ENTRY_BYTES, _MOST_ENTRIES)
    # A row counts as so many entries: by the time that it takes, or by its memory if that is the scarcer.
    row_cost = max(1 + row_bytes // _ROW_BYTES_PER_ENTRY, row_bytes * most // max(allowance, 1))
    row_spans = split_rows(matrix.indptr, most, _LEAST_ENTRIES, runtime.threads, row_cost)
    largest = max((int(matrix.indptr[span.stop] - matrix.indptr[span.start]) for span in row_spans), default=0)
    runtime.make_room_for_tasks(_ENTRY_BYTES * largest, f"the block of {largest:,} entries that holds the longest row")
    return row_spans


def make_row_blocks(matrix: Matrix, runtime: Runtime, row_bytes: int = 0) -> Blocks:
    """Cut a matrix into dense or sparse blocks, as it is itself. They stay in memory as far as the budget allows."""
    if isinstance(matrix, SparseMatrix):
        row_spans = cut_sparse_rows(matrix, runtime, row_bytes)
        loaders = [(span, partial(_load_block, span, matrix.sparse_loader(span))) for span in row_spans]
        bytes_to_keep = matrix.entries * (4 + matrix.data.dtype.itemsize)
        return Blocks(runtime, loaders, 0 if matrix.in_memory else bytes_to_keep)
    bytes_to_keep = matrix.shape[0] * matrix.shape[1] * matrix.dtype.itemsize
    runtime.make_room_for_tasks(
        _count_dense_row_bytes(matrix) + row_bytes, f"working on {matrix.shape[1]:,} values at once"
    )
    budget = runtime.budget
    allowance = budget.per_task
    if bytes_to_keep > 4 * budget.room_to_keep:
        # Holding so small a share would save little; larger blocks, which read each chunk only once, save more.
        allowance = (budget.per_task + budget.per_task_at_most) // 2
        bytes_to_keep = 0
    return Blocks(
        runtime,
        make_dense_loaders(matrix, runtime, allowance, row_bytes),
        0 if matrix.has_contiguous_rows else bytes_to_keep,
    )


def _count_dense_row_bytes(matrix: Matrix) -> int:
    # Decoding a block and transposing it each take a copy.
    return int(2.5 * matrix.dtype.itemsize * matrix.shape[1])


def _load_block(rows: slice, load: Callable[[], np.ndarray | Csr]) -> Block:
    return Block(rows, load())
