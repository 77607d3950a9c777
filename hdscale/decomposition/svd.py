"""The steps of `partial_svd` around its solver: checking the inputs against the matrix, and labelling the result."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from hdscale.decomposition.options import SvdOptions
from hdscale.decomposition.result import SVD
from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.linalg.randomized_svd import FactorPair, find_singular_triplets
from hdscale.linalg.setup import label_axes
from hdscale.store.datasets import build_result
from hdscale.store.labels import find_positions
from hdscale.store.matrix import Matrix, SparseMatrix


def fit_svd(
    matrix: Matrix,
    runtime: Runtime,
    options: SvdOptions,
    plus: tuple[ArrayLike, ArrayLike] | None,
    earlier: xr.Dataset | None,
) -> xr.Dataset:
    """The SVD of `matrix`, with the product of the factors in `plus` added, begun from an `earlier` result."""
    rows, columns = matrix.shape
    if options.k > min(rows, columns):
        raise InputError(f"k must be at most {min(rows, columns)} for a {rows} x {columns} matrix, not {options.k}")
    start = None
    if earlier is not None:
        start = _align(earlier["u"], matrix.rows.index), _align(earlier["v"], matrix.columns.index)
    added = None if plus is None else _check_factors(plus, matrix.shape)
    found = find_singular_triplets(
        matrix,
        runtime,
        options.k,
        tol=options.tol,
        max_iter=options.max_iter,
        seed=options.seed,
        plus=added,
        start=start,
    )

    notes = list(matrix.notes)
    if isinstance(matrix, SparseMatrix) and matrix.absent == "missing":
        notes.append("missing entries were counted as zero")
    residual = found.history[-1]
    has_converged = residual <= options.tol
    return build_result(
        SVD,
        {
            "u": found.u,
            "s": found.s,
            "v": found.v,
            "residual": found.residual,
            "history_residual": np.array(found.history),
        },
        label_axes(matrix),
        fingerprint=found.fingerprint,
        notes=notes,
        attributes=asdict(options) | {"residual": residual, "converged": has_converged, "certified": has_converged},
    )


def _align(vectors: xr.DataArray, labels: pd.Index) -> np.ndarray:
    """The vectors' rows in the order of `labels`, with zeros for a label that they lack."""
    positions = find_positions(vectors.indexes[vectors.dims[0]], labels)
    return vectors.values[positions] * (positions >= 0)[:, None]


def _check_factors(plus: tuple[ArrayLike, ArrayLike], shape: tuple[int, int]) -> FactorPair:
    message = f"plus must be two finite arrays of shapes ({shape[0]}, r) and ({shape[1]}, r)"
    try:
        left, right = (np.asarray(factor, float) for factor in plus)
    except TypeError, ValueError:
        raise InputError(f"{message}, not this {type(plus).__name__}") from None
    factors = [factor.reshape(-1, 1) if factor.ndim < 2 else factor for factor in (left, right)]
    expected = [(size, factors[0].shape[-1]) for size in shape]
    if [factor.shape for factor in factors] != expected or not all(np.isfinite(factor).all() for factor in factors):
        raise InputError(message)
    return factors[0], factors[1]
