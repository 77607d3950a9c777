"""The last pass over the data, which lists the sparse part and gathers the arrays of a decomposition's result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdscale.decomposition import passes
from hdscale.decomposition.kernels import huber
from hdscale.decomposition.passes import Factors, Loss, RowState
from hdscale.execution.blocks import Blocks, BlockStates
from hdscale.execution.budget import Budget
from hdscale.linalg.segments import segment_offsets
from hdscale.linalg.setup import SolverSetup
from hdscale.store.blocks import Block
from hdscale.store.external_sort import transpose_sparse
from hdscale.store.matrix import DenseMatrix, SparseMatrix
from hdscale.store.results import to_numpy_or_dask
from hdscale.store.scratch_arrays import FileArray, GrowingArray

# What a summary needs for each row to rank the rows: the score, its negative, and the workspace of a sort.
_RANKING_BYTES = 28


class _BlockParts(NamedTuple):
    """One block's left factors and its share of the sparse part S. Only the `values` are in the data's units."""

    rows: slice
    left: np.ndarray
    # S in compressed rows: the number of entries in each row, and each entry's column and value.
    counts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    # The sums of S's squares.
    row_squares: np.ndarray
    column_squares: np.ndarray


def reserve_result(rows: int, rank: int, budget: Budget) -> bool:
    """Reserve what each of the solver's rows needs. Returns whether their factors, counts and scores fit in memory."""
    # The ranking comes after the blocks have been freed, so it must be possible but need not be reserved.
    budget.require(_RANKING_BYTES * rows, f"scoring {rows:,} rows or columns")
    budget.reserve(8 * rows, f"the hashes of {rows:,} labels")
    result_bytes = 8 * (rank + 2) * rows
    return result_bytes + _RANKING_BYTES * rows <= budget.reservable and budget.reserve_if_spare(result_bytes)


def describe_layout(matrix: DenseMatrix) -> dict[str, str | Sequence[str] | Sequence[int]]:
    """The attributes from which `parts` gives the two parts the shape of the input."""
    return {"dtype": str(matrix.dtype), "dims": matrix.dims, "row_shape": matrix.row_shape or matrix.shape[1:]}


def collect_arrays(
    setup: SolverSetup[DenseMatrix],
    blocks: Blocks,
    state: BlockStates | None,
    factors: Factors,
    singular_values: np.ndarray,
    loss: Loss,
    *,
    keep_whole_residuals: bool,
    fix_signs: bool,
    fits_in_memory: bool,
) -> dict[str, np.ndarray]:
    """Make the result's arrays, in the data's units and orientation, and release the blocks.

    An outlier is its residual shrunk by the threshold, as in the objective, unless `keep_whole_residuals`. Unless they
    fit in memory, the arrays along the solver's rows go to scratch files and are returned as Dask arrays.
    """
    matrix = setup.matrix
    row_count, column_count = matrix.shape
    dtype = np.result_type(matrix.dtype, np.float32)
    allocate = np.empty if fits_in_memory else FileArray
    left = allocate((row_count, len(singular_values)), float)
    counts = allocate((row_count,), np.int64)
    row_norms = allocate((row_count,), float)
    column_squares = np.zeros(column_count)
    spool_bytes = setup.runtime.local.budget.driver // 4
    column_spool = GrowingArray(np.int32, spool_bytes)
    value_spool = GrowingArray(dtype, spool_bytes)
    for block in blocks.stream(_split_block, state, factors, loss, keep_whole_residuals, dtype):
        left[block.rows] = block.left / singular_values
        counts[block.rows] = block.counts
        row_norms[block.rows] = np.sqrt(block.row_squares) / loss.gain
        column_squares += block.column_squares
        column_spool.append(block.columns)
        value_spool.append(block.values)
    blocks.release()

    columns = column_spool.finish()
    values = value_spool.finish()
    if setup.is_transposed:
        sparse = SparseMatrix(
            rows=matrix.rows,
            columns=matrix.columns,
            absent="zero",
            indptr=segment_offsets(counts[:]),
            indices=columns,
            data=values,
        )
        sparse = transpose_sparse(sparse, setup.runtime.local)
        counts, columns, values = np.diff(sparse.indptr), sparse.indices, sparse.data
    row_score, column_score = setup.orient(row_norms, np.sqrt(column_squares) / loss.gain)
    u, v = setup.orient_factors(left, factors.v) if fix_signs else setup.orient(left, factors.v)
    return {
        "u": to_numpy_or_dask(u),
        "s": singular_values / loss.gain,
        "v": to_numpy_or_dask(v),
        "sparse_count": to_numpy_or_dask(counts),
        "sparse_column": to_numpy_or_dask(columns),
        "sparse_value": to_numpy_or_dask(values),
        "row_score": to_numpy_or_dask(row_score),
        "column_score": to_numpy_or_dask(column_score),
    }


def _split_block(
    block: Block, state: RowState, factors: Factors, loss: Loss, keep_whole_residuals: bool, dtype: np.dtype
) -> _BlockParts:
    left = passes.left_factors(block, state, factors)
    row_count, column_count = block.values.shape
    counts = np.empty(row_count, np.int64)
    row_squares = np.zeros(row_count)
    column_squares = np.zeros(column_count)
    # Outlying rows are shrunk as a whole, by their multipliers, and not entry by entry.
    entry_threshold = 0.0 if loss.is_grouped else float(loss.threshold)
    added_back = entry_threshold if keep_whole_residuals else 0.0
    column_buffer = np.empty(0, np.int32)
    value_buffer = np.empty(0)
    columns, values = [], []
    for rows, fitted in passes.make_fitted_tiles(block, left, factors.v, loss.dtype):
        if len(column_buffer) <= fitted.size:
            column_buffer = np.empty(fitted.size + 1, np.int32)
            value_buffer = np.empty(fitted.size + 1)
        found = huber.list_outliers(
            data=block.values[rows],
            fitted=fitted,
            gain=loss.gain,
            threshold=entry_threshold,
            row_multipliers=_find_row_multipliers(block.values[rows], fitted, loss, keep_whole_residuals),
            added_back=added_back,
            row_squares=row_squares[rows],
            column_squares=column_squares,
            counts=counts[rows],
            columns=column_buffer,
            values=value_buffer,
        )
        columns.append(column_buffer[:found].copy())
        values.append((value_buffer[:found] / loss.gain).astype(dtype))
    return _BlockParts(
        block.rows, left, counts, np.concatenate(columns), np.concatenate(values), row_squares, column_squares
    )


def _find_row_multipliers(data: np.ndarray, fitted: np.ndarray, loss: Loss, keep_whole_residuals: bool) -> np.ndarray:
    """With grouped outliers, the share of each row's residuals that is in S. Otherwise 1 for every row."""
    if not loss.is_grouped:
        return np.ones(len(fitted))
    norms = passes.measure_magnitudes(np.nan_to_num(data * np.float64(loss.gain) - fitted), is_grouped=True)[:, 0]
    if keep_whole_residuals:
        return (norms > loss.threshold).astype(float)
    return 1 - loss.threshold / np.maximum(norms, loss.threshold)
