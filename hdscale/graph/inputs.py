"""Data that need a step before the regressions: heavy tails, and tables of correlations or covariances."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.executor import Runtime
from hdscale.graph.design import TILE_ROWS, Design, from_correlations
from hdscale.graph.survey import Coding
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


class Given(NamedTuple):
    """A correlation or covariance matrix, as `kind` says, split into its correlations and standard deviations."""

    kind: str
    correlations: np.ndarray
    deviations: np.ndarray


def given_correlations(matrix: Matrix, runtime: Runtime, n_samples: int | None) -> Given | None:
    """What the table holds if it is not samples, in which case, and only then, `n_samples` must be given."""
    found = _as_correlations(matrix, runtime)
    if found is None and n_samples:
        raise InputError(
            "n_samples is only for a correlation or covariance matrix: a square symmetric table with a positive "
            "diagonal, or one triangle of it"
        )
    if found is not None and not n_samples:
        raise InputError(
            f"this is a {found.kind} matrix (symmetric or triangular, with a positive diagonal), not a table of "
            "samples; give the number of samples behind it with --n-samples"
        )
    return found


def _as_correlations(matrix: Matrix, runtime: Runtime) -> Given | None:
    """A corner is tried first, so that a square table of samples is not read whole."""
    size, found = matrix.shape[0], None
    if size != matrix.shape[1] or size < 2:
        return None
    for rows in (min(size, 8), size):
        runtime.budget.require(48 * rows * size, f"a correlation matrix of {size:,} columns")
        if (found := _standardised(matrix.dense(slice(0, rows))()[:, :rows].astype(float))) is None:
            break
    return found


def _standardised(square: np.ndarray) -> Given | None:
    """None unless the table could be a covariance matrix. One of its triangles may be left empty, or hold zeros."""
    variances, gaps = np.diag(square), np.isnan(square)
    if not (np.isfinite(variances).all() and variances.min() >= 0 and variances.max() > 0):
        return None
    above = ~np.tri(len(square), dtype=bool)
    if np.array_equal(gaps, above) or np.array_equal(gaps, above.T):
        square = np.where(gaps, square.T, square)
    elif not square[above].any() or not square[above.T].any():
        square = np.where(square == 0, square.T, square)
    if np.nan_to_num(square[variances == 0]).any():
        return None
    deviations = np.sqrt(variances)
    divisors = np.where(variances > 0, deviations, 1)
    correlations = square / divisors / divisors[:, None]
    # Rounding can take the correlation of two nearly equal columns a little past 1.
    if np.nanmax(np.abs(correlations)) > 1.01 or not np.allclose(
        correlations, correlations.T, atol=1e-6, equal_nan=True
    ):
        return None
    return Given("correlation" if np.allclose(variances, 1, atol=1e-6) else "covariance", correlations, deviations)


def correlation_design(matrix: Matrix, given: Given, samples: int) -> Design:
    correlations, size = given.correlations, len(given.correlations)
    # Published tables are rounded, which can take an eigenvalue a little below zero.
    if np.isnan(correlations).any() or np.linalg.eigvalsh(correlations)[0] < -0.01 * np.sqrt(size):
        raise InputError(f"these {given.kind}s have gaps or are not positive semidefinite, so no data could have them")
    ones, usable = np.ones(size), given.deviations > 0
    coding = Coding(
        family="gaussian",
        binary=np.zeros(size, bool),
        usable=usable,
        low=-ones,
        high=ones,
        center=np.zeros(size),
        scale=np.where(usable, given.deviations, 1.0),
        seen=samples * ones,
        missing=0,
        notes=(f"a {given.kind} matrix of {samples:,} samples",),
    )
    covariances = correlations * given.deviations * given.deviations[:, None]
    mark = fingerprint(block_hash(covariances, *axis_keys(matrix)) + samples)
    return from_correlations(
        Design([], coding, (0, size), TILE_ROWS, np.arange(size), ones, mark, order_mark(*axis_keys(matrix))),
        correlations,
        samples,
    )
