"""Recognising and reading an input that is a correlation or covariance matrix, and not a table of samples."""

from typing import NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.graph.coding import ColumnCoding
from hdscale.graph.correlation import Correlations
from hdscale.store.fingerprint import format_fingerprint, hash_axes, hash_block
from hdscale.store.matrix import Matrix


class _Covariance(NamedTuple):
    """A matrix split into its correlations and standard deviations. `name` is "correlation" or "covariance"."""

    name: str
    correlations: np.ndarray
    deviations: np.ndarray


def read_covariance(
    matrix: Matrix, runtime: Runtime, n_samples: int | None, *, needs_rows: bool
) -> Correlations | None:
    """Read a correlation or covariance matrix, or return None for a table of samples.

    `n_samples` must be given for the first and not for the second. A fit that `needs_rows` refuses the first.
    """
    covariance = _recognise(matrix, runtime)
    if covariance is None:
        if n_samples:
            raise InputError(
                "n_samples is only for a correlation or covariance matrix: a square symmetric table with a positive "
                "diagonal, or one triangle of it"
            )
        return None
    name, correlations, deviations = covariance
    if needs_rows:
        raise InputError(
            f"a {name} matrix has no rows to weight, resample, rank or code as binary; give the samples themselves"
        )
    if not n_samples:
        raise InputError(
            f"this is a {name} matrix (symmetric or triangular, with a positive diagonal), not a table of "
            "samples; give the number of samples behind it with --n-samples"
        )
    # Published tables are rounded, which can take an eigenvalue a little below zero.
    if np.isnan(correlations).any() or np.linalg.eigvalsh(correlations)[0] < -0.01 * np.sqrt(len(correlations)):
        raise InputError(f"these {name}s have gaps or are not positive semidefinite, so no data could have them")
    hashed = hash_block(correlations * deviations * deviations[:, None], *hash_axes(matrix))
    return Correlations(
        correlations, n_samples, _code_columns(covariance, n_samples), format_fingerprint(hashed + n_samples)
    )


def _recognise(matrix: Matrix, runtime: Runtime) -> _Covariance | None:
    size = matrix.shape[0]
    if size != matrix.shape[1] or size < 2:
        return None

    def split_corner(side: int) -> _Covariance | None:
        runtime.budget.require(48 * side * size, f"a correlation matrix of {size:,} columns")
        return _split(matrix.dense_loader(slice(0, side))()[:, :side].astype(float))

    # A small corner is tried first, so that a square table of samples is not read whole.
    return None if split_corner(min(size, 8)) is None else split_corner(size)


def _split(square: np.ndarray) -> _Covariance | None:
    """Return None unless the table could be a covariance matrix."""
    variances = np.diag(square)
    if not (np.isfinite(variances).all() and variances.min() >= 0 and variances.max() > 0):
        return None
    square = _mirror_triangle(square)
    if np.nan_to_num(square[variances == 0]).any():
        return None
    deviations = np.sqrt(variances)
    divisors = np.where(variances > 0, deviations, 1)
    correlations = square / divisors / divisors[:, None]
    # Rounding can take the correlation of two nearly equal columns a little past 1.
    if np.nanmax(np.abs(correlations)) > 1.01:
        return None
    if not np.allclose(correlations, correlations.T, atol=1e-6, equal_nan=True):
        return None
    name = "correlation" if np.allclose(variances, 1, atol=1e-6) else "covariance"
    return _Covariance(name, correlations, deviations)


def _mirror_triangle(square: np.ndarray) -> np.ndarray:
    """Fill one triangle from the other, if it is empty or holds only zeros."""
    is_missing = np.isnan(square)
    is_above = ~np.tri(len(square), dtype=bool)
    if np.array_equal(is_missing, is_above) or np.array_equal(is_missing, is_above.T):
        return np.where(is_missing, square.T, square)
    if not square[is_above].any() or not square[is_above.T].any():
        return np.where(square == 0, square.T, square)
    return square


def _code_columns(covariance: _Covariance, n_samples: int) -> ColumnCoding:
    size = len(covariance.deviations)
    is_estimable = covariance.deviations > 0
    return ColumnCoding(
        family="gaussian",
        is_binary=np.zeros(size, bool),
        is_estimable=is_estimable,
        low=-np.ones(size),
        high=np.ones(size),
        center=np.zeros(size),
        scale=np.where(is_estimable, covariance.deviations, 1.0),
        n_observed=np.full(size, n_samples),
        n_missing=0,
        notes=(f"a {covariance.name} matrix of {n_samples:,} samples",),
    )
