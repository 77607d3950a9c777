"""Data that need a step before the regressions: heavy tails, and tables of correlations."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hdscale.errors import InputError
from hdscale.graph.design import TILE_ROWS, Design, from_correlations
from hdscale.graph.survey import Coding
from hdscale.runtime.blocks import Blocks
from hdscale.runtime.executor import Runtime
from hdscale.store.blocks import Block, dense_loaders
from hdscale.store.fingerprint import axis_keys, block_hash, fingerprint, order_mark
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.spool import Spool

TRANSFORMS = ("none", "rank")


def normal_scores(matrix: Matrix, runtime: Runtime) -> DenseMatrix:
    """Each column of more than two values replaced by the Gaussian quantiles of its ranks (the nonparanormal)."""
    if not isinstance(matrix, DenseMatrix):
        raise InputError("the rank transform needs a dense table")
    runtime.budget.require(
        64 * matrix.shape[0] * runtime.budget.threads, f"ranking columns of {matrix.shape[0]:,} rows"
    )
    loaders = dense_loaders(matrix.T, runtime, runtime.budget.per_task, row_bytes=48 * matrix.shape[0])
    spool = Spool(np.float32, runtime.budget.room // 4, (matrix.shape[0],))
    for scores in Blocks(runtime, loaders, 0).stream(_scores, None):
        spool.append(scores)
    notes = (*matrix.notes, "columns were replaced by the normal scores of their ranks")
    return replace(matrix, array=spool.finish(), transposed=True, missing_code=None, notes=notes)


def _scores(block: Block, _: None) -> np.ndarray:
    columns = block.values
    ranks = pd.DataFrame(columns.T).rank().to_numpy().T
    low, high = np.fmin.reduce(columns, axis=1)[:, None], np.fmax.reduce(columns, axis=1)[:, None]
    graded = ((columns > low) & (columns < high)).any(axis=1, keepdims=True)
    return np.where(graded, ndtri(ranks / ((columns == columns).sum(axis=1, keepdims=True) + 1)), columns)


def given_correlations(matrix: Matrix, runtime: Runtime, n_samples: int | None) -> np.ndarray | None:
    """The table itself if it holds correlations, in which case, and only then, `n_samples` must be given."""
    found = _as_correlations(matrix, runtime)
    if found is None and n_samples:
        raise InputError("n_samples is only for a correlation matrix: a square symmetric table with a unit diagonal")
    if found is not None and not n_samples:
        raise InputError(
            "this is a correlation matrix (square, symmetric, unit diagonal), not a table of samples; "
            "give the number of samples behind it with --n-samples"
        )
    return found


def _as_correlations(matrix: Matrix, runtime: Runtime) -> np.ndarray | None:
    """The whole table, if it is square and symmetric with a unit diagonal."""
    size = matrix.shape[0]
    for rows in (min(size, 8), size) if size == matrix.shape[1] else ():
        runtime.budget.require(40 * rows * size, f"a correlation matrix of {size:,} columns")
        corner = matrix.dense(slice(0, rows))()[:, :rows].astype(float)
        if not (
            np.allclose(np.diag(corner), 1, atol=1e-6) and np.allclose(corner, corner.T, atol=1e-6, equal_nan=True)
        ):
            return None
        if rows == size and np.nanmax(np.abs(corner)) <= 1 + 1e-6:
            return corner
    return None


def correlation_design(matrix: Matrix, correlations: np.ndarray, samples: int) -> Design:
    size = len(correlations)
    # Published tables are rounded, which can take an eigenvalue a little below zero.
    if np.isnan(correlations).any() or np.linalg.eigvalsh(correlations)[0] < -0.01 * np.sqrt(size):
        raise InputError("these correlations have gaps or are not positive semidefinite, so no data could have them")
    ones, note = np.ones(size), f"a correlation matrix of {samples:,} samples"
    coding = Coding("gaussian", ones == 0, ones == 1, -ones, ones, 0 * ones, ones, samples * ones, 0, (note,))
    mark = fingerprint(block_hash(correlations, *axis_keys(matrix)) + samples)
    return from_correlations(
        Design([], coding, (0, size), TILE_ROWS, np.arange(size), ones, mark, order_mark(*axis_keys(matrix))),
        correlations,
        samples,
    )
