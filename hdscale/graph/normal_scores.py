"""The rank transform of the nonparanormal model, for columns that are skewed or have heavy tails."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.runtime import Runtime
from hdscale.store.blocks import Block, make_dense_loaders
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.scratch_arrays import GrowingArray


def to_normal_scores(matrix: Matrix, runtime: Runtime) -> DenseMatrix:
    """Replace each column of more than two values by the Gaussian quantiles of its ranks."""
    if not isinstance(matrix, DenseMatrix):
        raise InputError("transform 'rank' needs a dense table, and these data are sparse; leave the transform out")
    rows, budget = matrix.shape[0], runtime.budget
    budget.require(64 * rows * budget.threads, f"ranking columns of {rows:,} rows")
    loaders = make_dense_loaders(matrix.T, runtime, budget.per_task, row_bytes=48 * rows)
    spool = GrowingArray(np.float32, budget.room_to_keep // 4, (rows,))
    for scores in Blocks(runtime, loaders, 0).stream(_score_columns, None):
        spool.append(scores)
    notes = (*matrix.notes, "columns were replaced by the normal scores of their ranks")
    return replace(matrix, array=spool.finish(), transposed=True, missing_code=None, notes=notes)


def _score_columns(block: Block, _: None) -> np.ndarray:
    """Each row of the block is a whole column of the table."""
    columns = block.values
    ranks = pd.DataFrame(columns.T).rank().to_numpy().T
    low, high = np.fmin.reduce(columns, axis=1)[:, None], np.fmax.reduce(columns, axis=1)[:, None]
    has_third_value = ((columns > low) & (columns < high)).any(axis=1, keepdims=True)
    n_observed = (columns == columns).sum(axis=1, keepdims=True)
    return np.where(has_third_value, ndtri(ranks / (n_observed + 1)), columns)
