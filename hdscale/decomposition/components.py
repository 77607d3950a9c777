"""Principal components of a decomposition's low-rank part."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from hdscale.execution.blocks import Blocks
from hdscale.execution.executor import Runtime
from hdscale.linalg.bases import leading_signs
from hdscale.linalg.runs import row_parts
from hdscale.store.blocks import Block, dense_loaders
from hdscale.store.matrix import DenseMatrix
from hdscale.store.results import lazy
from hdscale.store.spool import FileArray, Spool


def centred(matrix: DenseMatrix, runtime: Runtime) -> tuple[DenseMatrix, np.ndarray]:
    """The matrix less its columns' medians, and those. Otherwise the mean would use up a component."""
    rows, budget, dtype = matrix.shape[0], runtime.budget, np.result_type(matrix.dtype, np.float32)
    # A task holds at least one column as it is, in order, and centred.
    column_bytes = (3 * dtype.itemsize + 1) * rows
    budget.require(column_bytes * min(budget.threads, matrix.shape[1]), f"the medians of columns of {rows:,} rows")
    spool, medians = Spool(dtype, budget.room // 4, (rows,)), []
    loaders = dense_loaders(matrix.T, runtime, budget.per_task, row_bytes=32 * rows)
    for columns, median in Blocks(runtime, loaders, 0).stream(_centre, None):
        spool.append(columns)
        medians.append(median)
    array = spool.finish()
    runtime.local.budget.count(array)
    return replace(matrix, array=array, transposed=True, missing_code=None), np.concatenate(medians)


def _centre(block: Block, _: None) -> tuple[np.ndarray, np.ndarray]:
    ordered = np.sort(block.values, axis=1)
    count = (ordered == ordered).sum(axis=1, keepdims=True)
    middle = np.take_along_axis(
        ordered, np.hstack([(count - 1) // 2, count // 2]).clip(0, ordered.shape[1] - 1), axis=1
    )
    median = np.nan_to_num(middle.astype(float).mean(axis=1), posinf=0, neginf=0)
    shifted = np.empty(block.values.shape, np.result_type(block.values, np.float32))
    return np.subtract(block.values, median[:, None], out=shifted), median


def principal_components(fit: xr.Dataset, origin: np.ndarray) -> xr.Dataset:
    """Outlying rows get scores, but take no part in the mean, the axes or the variances.

    The scores are written over the fit's `u` if that is in memory, and otherwise to a scratch file.
    """
    u, v, score = fit["u"].variable, fit["v"].values, fit["row_score"].values
    typical = np.median(score)
    spread = max(1.4826 * np.median(np.abs(score - typical), overwrite_input=True), fit.attrs["level"])
    outlier = score > (0 if fit.attrs["sparsity"] == "rows" else typical + 5 * spread)
    clean = ~outlier if (~outlier).sum() > 1 else np.ones_like(outlier)
    count = int(clean.sum())

    def left_parts() -> Iterator[tuple[slice, np.ndarray]]:
        for rows in row_parts(u.shape):
            yield rows, u[rows].compute(scheduler="synchronous").values * fit["s"].values

    mean = sum(left[clean[rows]].sum(axis=0) for rows, left in left_parts()) / count
    # The triangle of a QR decomposition has the singular values and right vectors of all the rows so far.
    triangle = np.zeros((0, u.shape[1]))
    for rows, left in left_parts():
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, left[clean[rows]] - mean]), mode="r"))
    _, s, rotation = np.linalg.svd(triangle, full_matrices=False)
    # Centring can leave a direction with less in it than the noise, which is no component.
    kept = s > np.sqrt(count) * fit.attrs["noise"]
    s, rotation = s[kept], rotation[kept]
    axes = v @ rotation.T
    signs, variance = leading_signs(axes), s**2 / (count - 1)
    axes *= signs
    total = variance.sum() + (len(v) - len(s)) * fit.attrs["noise"] ** 2
    scores: Any = FileArray((len(u), len(s)), float) if u.chunks else u.values[:, : len(s)]
    for rows, left in left_parts():
        scores[rows] = (left - mean) @ rotation.T * signs
    variables = {
        "components": (("component", "column"), axes.T),
        "scores": (("row", "component"), lazy(scores)),
        "explained_variance": ("component", variance),
        "explained_variance_ratio": ("component", variance / total),
        "mean": ("column", origin + v @ mean),
        "outlier": ("row", outlier),
        "row_score": ("row", score),
    }
    history = {name: fit[name] for name in fit.data_vars if fit[name].dims == ("iteration",)}
    return xr.Dataset(variables | history, fit.coords, fit.attrs | {"kind": "pca"})
