"""A matrix cut into blocks of rows that fit the memory budget."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from hdscale.execution.blocks import Blocks, Loaders, spans
from hdscale.execution.executor import Runtime
from hdscale.store.matrix import Matrix, SparseMatrix

# Less work than this is not worth a task of its own; more than this gains nothing.
_LEAST_CELLS, _MOST_CELLS = 2**18, 2**27
_LEAST_ENTRIES, _MOST_ENTRIES = 2**15, 2**23
# What a task needs for each entry of a sparse block, and how much work on a row takes as long as an entry does.
_ENTRY_BYTES, _ROW_BYTES_AS_SLOW_AS_AN_ENTRY = 32, 768


class Block(NamedTuple):
    """`values` is a C-contiguous array or a `Csr`."""

    rows: slice
    values: Any


def dense_loaders(matrix: Matrix, runtime: Runtime, allowance: int, row_bytes: int = 0) -> Loaders:
    """Loaders of dense blocks, given what a task may use and what it needs for each row beside the block."""
    most = allowance * matrix.shape[1] // (_dense_row_bytes(matrix) + row_bytes)
    cuts = matrix.dense_spans(min(most, _MOST_CELLS), _LEAST_CELLS, runtime.workers)
    return [(span, partial(_block, span, matrix.dense(span))) for span in cuts]


def sparse_cuts(matrix: SparseMatrix, runtime: Runtime, row_bytes: int) -> list[slice]:
    """Runs of rows for tasks that need `row_bytes` for each row. Room is reserved for rows too long for a task."""
    allowance = runtime.budget.per_task
    most = min(allowance // _ENTRY_BYTES, _MOST_ENTRIES)
    # A row counts as so many entries: by the time that it takes, or by its memory if that is the scarcer.
    row_cost = max(1 + row_bytes // _ROW_BYTES_AS_SLOW_AS_AN_ENTRY, row_bytes * most // max(allowance, 1))
    cuts = spans(matrix.indptr, most, _LEAST_ENTRIES, runtime.workers, row_cost)
    largest = max((int(matrix.indptr[span.stop] - matrix.indptr[span.start]) for span in cuts), default=0)
    runtime.fit_tasks(_ENTRY_BYTES * largest, f"the block of {largest:,} entries that holds the longest row")
    return cuts


def row_blocks(matrix: Matrix, runtime: Runtime, row_bytes: int = 0) -> Blocks:
    """The matrix in its own form, dense or sparse, held in memory as far as the budget allows."""
    if isinstance(matrix, SparseMatrix):
        cuts = sparse_cuts(matrix, runtime, row_bytes)
        loaders = [(span, partial(_block, span, matrix.sparse(span))) for span in cuts]
        size = matrix.entries * (4 + matrix.data.dtype.itemsize)
        return Blocks(runtime, loaders, 0 if matrix.in_memory else size)
    size = matrix.shape[0] * matrix.shape[1] * matrix.dtype.itemsize
    runtime.fit_tasks(_dense_row_bytes(matrix) + row_bytes, f"working on {matrix.shape[1]:,} values at once")
    budget, allowance = runtime.budget, runtime.budget.per_task
    if size > 4 * budget.room:
        # Holding so small a share would save little; larger blocks, which read each chunk only once, save more.
        allowance, size = (budget.per_task + budget.per_task_at_most) // 2, 0
    return Blocks(runtime, dense_loaders(matrix, runtime, allowance, row_bytes), 0 if matrix.sliced_free else size)


def _dense_row_bytes(matrix: Matrix) -> int:
    # Decoding a block and turning it round each take a copy.
    return int(2.5 * matrix.dtype.itemsize * matrix.shape[1])


def _block(rows: slice, load: Callable[[], Any]) -> Block:
    return Block(rows, load())
