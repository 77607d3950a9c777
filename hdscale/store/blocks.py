"""A matrix cut into blocks of rows that fit the memory budget."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from hdscale.runtime.blocks import Blocks, Loaders
from hdscale.runtime.executor import Runtime
from hdscale.store.matrix import Matrix, SparseMatrix

# Less work than this is not worth a task of its own; more than this gains nothing.
_LEAST_CELLS, _MOST_CELLS = 2**18, 2**27
_LEAST_ENTRIES, _MOST_ENTRIES = 2**15, 2**23


class Block(NamedTuple):
    """`values` is a C-contiguous array or a `Csr`."""

    rows: slice
    values: Any


def dense_loaders(matrix: Matrix, runtime: Runtime, allowance: int, row_bytes: int = 0) -> Loaders:
    """Loaders of dense blocks, given what a task may use and what it needs for each row beside the block."""
    # Decoding a block and turning it round each take a copy.
    most = int(allowance / (2.5 * matrix.dtype.itemsize + row_bytes / matrix.shape[1]))
    cuts = matrix.dense_spans(min(most, _MOST_CELLS), _LEAST_CELLS, runtime.workers)
    return [(span, partial(_block, span, matrix.dense(span))) for span in cuts]


def sparse_cuts(matrix: SparseMatrix, runtime: Runtime, row_bytes: int) -> list[slice]:
    most = min(runtime.budget.per_task // 32, _MOST_ENTRIES)
    return matrix.sparse_spans(most, _LEAST_ENTRIES, runtime.workers, row_cost=1 + row_bytes // 128)


def row_blocks(matrix: Matrix, runtime: Runtime, row_bytes: int = 0) -> Blocks:
    """The matrix in its own form, dense or sparse, held in memory as far as the budget allows."""
    if isinstance(matrix, SparseMatrix):
        cuts = sparse_cuts(matrix, runtime, row_bytes)
        loaders = [(span, partial(_block, span, matrix.sparse(span))) for span in cuts]
        size = matrix.entries * (4 + matrix.data.dtype.itemsize)
        return Blocks(runtime, loaders, 0 if matrix.in_memory else size)
    size = matrix.shape[0] * matrix.shape[1] * matrix.dtype.itemsize
    budget, allowance = runtime.budget, runtime.budget.per_task
    if size > 4 * budget.room:
        # Holding so small a share would save little; larger blocks, which read each chunk only once, save more.
        allowance, size = (budget.per_task + budget.per_task_at_most) // 2, 0
    return Blocks(runtime, dense_loaders(matrix, runtime, allowance, row_bytes), 0 if matrix.sliced_free else size)


def _block(rows: slice, load: Callable[[], Any]) -> Block:
    return Block(rows, load())
