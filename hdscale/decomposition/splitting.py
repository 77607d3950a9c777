"""The last read of the data, which lists the sparse part, and the variables of a finished decomposition."""

from typing import Any, NamedTuple

import numpy as np

from hdscale.decomposition import passes
from hdscale.decomposition.kernels import huber
from hdscale.decomposition.passes import Loss, Point, RowState
from hdscale.execution.blocks import Blocks, State
from hdscale.execution.budget import Budget
from hdscale.linalg.runs import offsets
from hdscale.linalg.setup import SolverSetup
from hdscale.store.blocks import Block
from hdscale.store.entries import transposed
from hdscale.store.matrix import DenseMatrix, SparseMatrix
from hdscale.store.results import lazy
from hdscale.store.spool import FileArray, Spool

# A score, its negative, and what sorting those takes.
_RANKING_BYTES = 28


class Form(NamedTuple):
    """How to give a decomposition.

    With `whole`, an outlier is its entire residual; otherwise it is shrunk, as the objective has it. `signed` gives
    each component its usual sign. Unless `in_memory`, the arrays along the blocks' rows go to scratch files.
    """

    whole: bool
    signed: bool
    in_memory: bool


def plan_result(rows: int, rank: int, budget: Budget) -> bool:
    """Reserve what each of the blocks' rows needs, and say whether its factors, count and score fit in memory too."""
    # Ranking the rows by their scores, which a summary does, comes after the blocks have been freed.
    budget.require(_RANKING_BYTES * rows, f"scoring {rows:,} rows or columns")
    budget.reserve(8 * rows, f"the hashes of {rows:,} labels")
    size = 8 * (rank + 2) * rows
    return size + _RANKING_BYTES * rows <= budget.reservable and budget.reserve_if_spare(size)


def split(
    blocks: Blocks,
    state: State | None,
    setup: SolverSetup[DenseMatrix],
    point: Point,
    s: np.ndarray,
    loss: Loss,
    form: Form,
) -> dict[str, Any]:
    """`s` holds the singular values that `point` includes in its left factors, in the solver's units."""
    tall = setup.matrix
    (count, width), runtime = tall.shape, blocks.runtime.local
    dtype, share = np.result_type(tall.dtype, np.float32), runtime.budget.driver // 4
    allocate: Any = np.empty if form.in_memory else FileArray
    u, counts, by_row = allocate((count, len(s)), float), allocate((count,), np.int64), allocate((count,), float)
    indices, data, by_column = Spool(np.int32, share), Spool(dtype, share), np.zeros(width)
    found = blocks.stream(_split_block, state, point, loss, form.whole, dtype)
    for rows, left, own_counts, row_squares, column_squares, columns, values in found:
        u[rows], counts[rows], by_row[rows] = left / s, own_counts, np.sqrt(row_squares) / loss.gain
        by_column += column_squares
        indices.append(columns)
        data.append(values)
    blocks.release()
    outliers = {"indices": indices.finish(), "data": data.finish()}
    if setup.is_transposed:
        sparse = SparseMatrix(
            rows=tall.rows, columns=tall.columns, absent="zero", indptr=offsets(counts[:]), **outliers
        )
        sparse = transposed(sparse, runtime)
        counts, outliers = np.diff(sparse.indptr), {"indices": sparse.indices, "data": sparse.data}
    by_row, by_column = setup.orient(by_row, np.sqrt(by_column) / loss.gain)
    u, v = setup.orient_factors(u, point.v) if form.signed else setup.orient(u, point.v)
    return {
        "u": (("row", "component"), lazy(u)),
        "s": ("component", s / loss.gain),
        "v": (("column", "component"), lazy(v)),
        "sparse_count": ("row", lazy(counts)),
        "sparse_column": ("entry", lazy(outliers["indices"])),
        "sparse_value": ("entry", lazy(outliers["data"])),
        "row_score": ("row", lazy(by_row)),
        "column_score": ("column", lazy(by_column)),
    }


def _split_block(block: Block, state: RowState, point: Point, loss: Loss, whole: bool, dtype: Any) -> tuple[Any, ...]:
    left, (count, width) = passes.factors(block, state, point)[0], block.values.shape
    counts, by_row, by_column = np.empty(count, np.int64), np.zeros(count), np.zeros(width)
    columns, values, found = np.empty(0, np.int32), np.empty(0), []
    for rows, tile in passes.fitted_tiles(block, left, point.v, loss.dtype):
        data, level = block.values[rows], np.full(len(tile), loss.level)
        if loss.grouped:
            norms = passes.sizes(np.nan_to_num(data * np.float64(loss.gain) - tile), True)[:, 0]
            level = (norms > level).astype(float) if whole else 1 - level / np.maximum(norms, level)
        if len(columns) <= tile.size:
            columns, values = np.empty(tile.size + 1, np.int32), np.empty(tile.size + 1)
        restore = loss.level * (whole and not loss.grouped)
        used = huber.outliers(
            data, tile, loss.gain, level, loss.grouped, restore, by_row[rows], by_column, counts[rows], columns, values
        )
        found.append((columns[:used].copy(), (values[:used] / loss.gain).astype(dtype)))
    return block.rows, left, counts, by_row, by_column, *map(np.concatenate, zip(*found, strict=True))
