"""Principal components of a decomposition's low-rank part."""

from dataclasses import replace

import numpy as np
import xarray as xr

from hdscale.linalg.bases import leading_signs
from hdscale.runtime.blocks import Blocks
from hdscale.runtime.executor import Runtime
from hdscale.store.blocks import Block, dense_loaders
from hdscale.store.matrix import DenseMatrix
from hdscale.store.spool import Spool


def centred(matrix: DenseMatrix, runtime: Runtime) -> tuple[DenseMatrix, np.ndarray]:
    """The matrix less its columns' medians, and those. Otherwise the mean would use up a component."""
    spool, medians = Spool(np.result_type(matrix.dtype, np.float32), runtime.budget.room // 4, matrix.shape[:1]), []
    loaders = dense_loaders(matrix.T, runtime, runtime.budget.per_task, row_bytes=32 * matrix.shape[0])
    for columns, median in Blocks(runtime, loaders, 0).stream(_centre, None):
        spool.append(columns)
        medians.append(median)
    return replace(matrix, array=spool.finish(), transposed=True, missing_code=None), np.concatenate(medians)


def _centre(block: Block, _: None) -> tuple[np.ndarray, np.ndarray]:
    ordered = np.sort(block.values, axis=1)
    count = (ordered == ordered).sum(axis=1, keepdims=True)
    middle = np.take_along_axis(
        ordered, np.hstack([(count - 1) // 2, count // 2]).clip(0, ordered.shape[1] - 1), axis=1
    )
    median = np.nan_to_num(middle.astype(float).mean(axis=1), posinf=0, neginf=0)
    return block.values - median[:, None], median


def principal_components(fit: xr.Dataset, origin: np.ndarray) -> xr.Dataset:
    """Outlying rows get scores, but take no part in the mean, the axes or the variances."""
    left, v, score = fit["u"].values * fit["s"].values, fit["v"].values, fit["row_score"].values
    typical = np.median(score)
    spread = max(1.4826 * np.median(np.abs(score - typical)), fit.attrs["level"])
    outlier = score > (0 if fit.attrs["sparsity"] == "rows" else typical + 5 * spread)
    clean = left[~outlier] if (~outlier).sum() > 1 else left
    mean = clean.mean(axis=0)
    _, s, rotation = np.linalg.svd(clean - mean, full_matrices=False)
    # Centring can leave a direction with less in it than the noise, which is no component.
    kept = s > np.sqrt(len(clean)) * fit.attrs["noise"]
    s, rotation = s[kept], rotation[kept]
    axes = v @ rotation.T
    signs, variance = leading_signs(axes), s**2 / (len(clean) - 1)
    total = variance.sum() + (len(v) - len(s)) * fit.attrs["noise"] ** 2
    variables = {
        "components": (("component", "column"), (axes * signs).T),
        "scores": (("row", "component"), (left - mean) @ rotation.T * signs),
        "explained_variance": ("component", variance),
        "explained_variance_ratio": ("component", variance / total),
        "mean": ("column", origin + v @ mean),
        "outlier": ("row", outlier),
        "row_score": ("row", score),
    }
    history = {name: fit[name] for name in fit.data_vars if fit[name].dims == ("iteration",)}
    return xr.Dataset(variables | history, fit.coords, fit.attrs | {"kind": "pca"})
