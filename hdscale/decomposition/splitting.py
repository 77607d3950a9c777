"""The last read of the data, which lists the sparse part, and the variables of a finished decomposition."""

from typing import Any

import numpy as np

from hdscale.decomposition import passes
from hdscale.decomposition.passes import Loss, Point, RowState
from hdscale.kernels import huber
from hdscale.runtime.blocks import Blocks, State
from hdscale.store.blocks import Block
from hdscale.store.entries import transposed
from hdscale.store.matrix import DenseMatrix, SparseMatrix
from hdscale.store.results import lazy
from hdscale.store.spool import Spool


def split(
    blocks: Blocks,
    state: State | None,
    tall: DenseMatrix,
    point: Point,
    s: np.ndarray,
    loss: Loss,
    *,
    whole: bool,
    flipped: bool,
) -> dict[str, Any]:
    """`s` holds the singular values that `point` includes in its left factors, in the solver's units.

    With `whole`, an outlier is its entire residual; otherwise it is shrunk, as the objective has it.
    """
    count, width = tall.shape
    dtype, share = np.result_type(tall.dtype, np.float32), blocks.runtime.budget.driver // 4
    u, counts, by_row = np.empty((count, len(s))), np.zeros(count + 1, np.int64), np.empty(count)
    indices, data, by_column = Spool(np.int32, share), Spool(dtype, share), np.zeros(width)
    for rows, *own, squares, columns, values in blocks.stream(_split_block, state, point, loss, whole, dtype):
        u[rows], counts[1:][rows], by_row[rows] = own
        by_column += squares
        indices.append(columns)
        data.append(values)
    blocks.release()
    u /= s
    parts = {"indptr": np.cumsum(counts), "indices": indices.finish(), "data": data.finish()}
    sparse = SparseMatrix(rows=tall.rows, columns=tall.columns, absent="zero", **parts)
    sparse = transposed(sparse, blocks.runtime.local) if flipped else sparse
    sides = [(u, by_row), (point.v, by_column)]
    (u, by_row), (v, by_column) = sides[::-1] if flipped else sides
    return {
        "u": (("row", "component"), u),
        "s": ("component", s / loss.gain),
        "v": (("column", "component"), v),
        "sparse_count": ("row", np.diff(sparse.indptr)),
        "sparse_column": ("entry", lazy(sparse.indices)),
        "sparse_value": ("entry", lazy(sparse.data)),
        "row_score": ("row", np.sqrt(by_row) / loss.gain),
        "column_score": ("column", np.sqrt(by_column) / loss.gain),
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
