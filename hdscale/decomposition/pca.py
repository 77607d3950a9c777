"""Robust PCA: the principal components of the low-rank part of a decomposition of the centred data."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from hdscale.declarations.results import COMMON_ATTRIBUTES
from hdscale.decomposition.fit import fit_decomposition
from hdscale.decomposition.options import DecomposeOptions
from hdscale.decomposition.result import HISTORY, PCA
from hdscale.execution.blocks import Blocks
from hdscale.execution.runtime import Runtime
from hdscale.linalg.robust_scale import DEVIATION_PER_MAD
from hdscale.linalg.segments import cut_rows
from hdscale.linalg.setup import label_axes
from hdscale.linalg.thin_matrices import choose_signs
from hdscale.store.blocks import Block, make_dense_loaders
from hdscale.store.datasets import build_result
from hdscale.store.matrix import DenseMatrix
from hdscale.store.results import to_numpy_or_dask
from hdscale.store.scratch_arrays import FileArray, GrowingArray

# With outlying entries, a row is outlying if its score is this many robust standard deviations above the median.
_OUTLYING_ROW_DEVIATIONS = 5


def fit_robust_pca(matrix: DenseMatrix, runtime: Runtime, options: DecomposeOptions) -> xr.Dataset:
    """The columns' medians are subtracted first, since the mean would otherwise use up a component."""
    centred, medians = _subtract_medians(matrix, runtime)
    fit = fit_decomposition(centred, runtime, options)
    del centred
    runtime.remeasure_memory()
    runtime.local.budget.require(2 * fit["v"].nbytes, f"the components of {fit.sizes['column']:,} columns")

    arrays = _find_principal_components(fit, medians) | {name: fit[name].values for name in HISTORY}
    attributes = {name: value for name, value in fit.attrs.items() if name not in COMMON_ATTRIBUTES}
    return build_result(
        PCA,
        arrays,
        label_axes(matrix),
        fingerprint=fit.attrs["fingerprint"],
        notes=fit.attrs["notes"],
        attributes=attributes | {"converged": fit.attrs["converged"], "certified": fit.attrs["certified"]},
    )


def _subtract_medians(matrix: DenseMatrix, runtime: Runtime) -> tuple[DenseMatrix, np.ndarray]:
    """Return the centred matrix, which goes to a scratch file if it is large, and the columns' medians."""
    rows, columns = matrix.shape
    budget = runtime.budget
    dtype = np.result_type(matrix.dtype, np.float32)
    # A task holds at least one column three times over (as it is, sorted, and centred), with a mask.
    column_bytes = (3 * dtype.itemsize + 1) * rows
    budget.require(column_bytes * min(budget.threads, columns), f"the medians of columns of {rows:,} rows")
    spool = GrowingArray(dtype, budget.room_to_keep // 4, (rows,))
    medians = []
    loaders = make_dense_loaders(matrix.T, runtime, budget.per_task, row_bytes=32 * rows)
    for centred_columns, block_medians in Blocks(runtime, loaders, 0).stream(_centre_block, None):
        spool.append(centred_columns)
        medians.append(block_medians)
    array = spool.finish()
    runtime.local.budget.charge_arrays(array)
    return replace(matrix, array=array, transposed=True, missing_code=None), np.concatenate(medians)


def _centre_block(block: Block, _: None) -> tuple[np.ndarray, np.ndarray]:
    """The block's rows are columns of the data. Sorting puts their missing values last."""
    ordered = np.sort(block.values, axis=1)
    observed = (ordered == ordered).sum(axis=1, keepdims=True)
    middle_positions = np.hstack([(observed - 1) // 2, observed // 2]).clip(0, ordered.shape[1] - 1)
    middle_values = np.take_along_axis(ordered, middle_positions, axis=1)
    medians = np.nan_to_num(middle_values.astype(float).mean(axis=1), posinf=0, neginf=0)
    centred = np.empty(block.values.shape, np.result_type(block.values, np.float32))
    return np.subtract(block.values, medians[:, None], out=centred), medians


def _find_principal_components(fit: xr.Dataset, medians: np.ndarray) -> dict[str, np.ndarray]:
    """Outlying rows get scores, but take no part in the mean, the axes or the variances.

    The scores are written over the fit's `u` if that is in memory, and otherwise to a scratch file.
    """
    u = fit["u"].variable
    v = fit["v"].values
    noise = fit.attrs["noise"]
    row_score = fit["row_score"].values
    is_outlier = _flag_outlying_rows(row_score, fit.attrs["sparsity"], fit.attrs["level"])
    is_clean = ~is_outlier if (~is_outlier).sum() > 1 else np.ones_like(is_outlier)
    clean_count = int(is_clean.sum())

    mean = np.zeros(u.shape[1])
    for rows, left in _read_left_factors(fit):
        mean += left[is_clean[rows]].sum(axis=0)
    mean /= clean_count
    s, rotation = _svd_of_clean_rows(fit, is_clean, mean)
    # Centring can leave a direction with less variance than the noise, which is not a component.
    is_above_noise = s > np.sqrt(clean_count) * noise
    s = s[is_above_noise]
    rotation = rotation[is_above_noise]
    axes = v @ rotation.T
    signs = choose_signs(axes)
    axes *= signs
    variance = s**2 / (clean_count - 1)
    total_variance = variance.sum() + (len(v) - len(s)) * noise**2

    scores = FileArray((len(u), len(s)), float) if u.chunks else u.values[:, : len(s)]
    for rows, left in _read_left_factors(fit):
        scores[rows] = (left - mean) @ rotation.T * signs
    return {
        "components": axes.T,
        "scores": to_numpy_or_dask(scores),
        "explained_variance": variance,
        "explained_variance_ratio": variance / total_variance,
        "mean": medians + v @ mean,
        "outlier": is_outlier,
        "row_score": row_score,
    }


def _flag_outlying_rows(row_score: np.ndarray, sparsity: str, threshold: float) -> np.ndarray:
    if sparsity == "rows":
        return row_score > 0
    median = np.median(row_score)
    deviation = DEVIATION_PER_MAD * np.median(np.abs(row_score - median), overwrite_input=True)
    return row_score > median + _OUTLYING_ROW_DEVIATIONS * max(deviation, threshold)


def _svd_of_clean_rows(fit: xr.Dataset, is_clean: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values and the transposed right vectors of the clean rows' centred left factors."""
    # The triangle of a QR decomposition has the singular values and the right vectors of all the rows so far.
    triangle = np.zeros((0, fit.sizes["component"]))
    for rows, left in _read_left_factors(fit):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, left[is_clean[rows]] - mean]), mode="r"))
    _, s, rotation = np.linalg.svd(triangle, full_matrices=False)
    return s, rotation


def _read_left_factors(fit: xr.Dataset) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield `u * s` a few rows at a time, since `u` may be in a scratch file."""
    u = fit["u"].variable
    for rows in cut_rows(u.shape):
        yield rows, u[rows].compute(scheduler="synchronous").values * fit["s"].values
