"""The public functions for low rank plus sparse decomposition, robust PCA and the partial SVD."""

from typing import Literal, Unpack

import xarray as xr
from numpy.typing import ArrayLike

from hdscale.completion.result import COMPLETION
from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Location, Result, Size
from hdscale.decomposition.fit import fit_decomposition
from hdscale.decomposition.new_rows import split_new_rows
from hdscale.decomposition.options import (
    APPLY_BACKGROUND,
    DECOMPOSE,
    LOW_RANK,
    PARTIAL_SVD,
    ROBUST_PCA,
    SPARSE_PART,
    DecomposeOptions,
    SvdOptions,
)
from hdscale.decomposition.parts import low_rank_array, sparse_array
from hdscale.decomposition.pca import fit_robust_pca
from hdscale.decomposition.problem import make_dense
from hdscale.decomposition.ratings import decompose_ratings
from hdscale.decomposition.result import DECOMPOSITION, SVD
from hdscale.decomposition.svd import fit_svd
from hdscale.execution.running import restart_if_cluster_changes
from hdscale.jobs import as_result, finish_job, start_job
from hdscale.readers.options import Purpose, Reading
from hdscale.store.matrix import SparseMatrix


@public(DECOMPOSE)
@restart_if_cluster_changes
def decompose(
    data: Data,
    *,
    sparsity: Literal["entries", "columns", "rows"] = "entries",
    penalty: float | Literal["auto"] = "auto",
    sparse_penalty: float | Literal["auto"] = "auto",
    spikiness: float | None = None,
    exact: bool = False,
    refit: bool | None = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int = 5000,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Split a matrix Y into a low-rank part L and a sparse part S.

    It minimises `|Y - L - S|_F^2 / 2 + penalty * |L|_nuclear + sparse_penalty * R(S)` over the observed entries. R adds
    up the absolute values of the entries, or the Euclidean norms of the rows or columns, as `sparsity` says. Both
    penalties are in the data's units. With `exact`, it minimises `|L|_nuclear + w * R(S)` subject to `L + S = Y`, where
    the weight w is `sparse_penalty`, divided by `penalty` if that is given too.

    On sparse ratings it takes the loss, the offsets and the weighting of `complete`, and weights the norm of each row
    or column by the square root of its count. The result is then a completion, with a score for each row or column,
    and is refitted without those that were flagged.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> random = np.random.default_rng(0)
    >>> table = random.normal(size=(60, 2)) @ random.normal(size=(2, 30)) + random.uniform(-0.1, 0.1, (60, 30))
    >>> table[7, 3] += 10
    >>> fit = hdscale.decompose(table)
    >>> fit.sizes["component"]
    2
    >>> np.argwhere(hdscale.sparse_part(fit).values > 1).tolist()
    [[7, 3]]
    """
    options = DecomposeOptions.from_arguments(locals())
    with start_job(data, out, memory_limit, reading, Purpose(reads_along_longer_side=True)) as (matrix, runtime):
        if isinstance(matrix, SparseMatrix) and matrix.absent == "missing":
            fit = decompose_ratings(matrix, runtime, options)
        else:
            fit = fit_decomposition(make_dense(matrix, runtime), runtime, options)
        runtime.local.return_freed_memory()
        return finish_job(fit, out)


@public(APPLY_BACKGROUND)
@restart_if_cluster_changes
def apply_background(
    fit: Result,
    data: Data,
    *,
    out: Location | None = None,
    memory_limit: Size | None = None,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Split new rows, such as later frames of a video, by the components of a fitted decomposition.

    The components `v` and the threshold for outliers stay as they are. Each new row is regressed on the components,
    under the same robust loss as in the fit. The new rows must have the same columns as the fitted ones.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> random = np.random.default_rng(0)
    >>> frames = random.uniform(50, 150, (6, 8)) + random.uniform(-1, 1, (35, 6, 8))
    >>> frames[32, 4, 5] += 90
    >>> fit = hdscale.decompose(frames[:30])
    >>> later = hdscale.apply_background(fit, frames[30:])
    >>> np.argwhere(hdscale.sparse_part(later).values > 10).tolist()
    [[2, 4, 5]]
    """
    earlier = as_result(fit, DECOMPOSITION)
    with start_job(data, out, memory_limit, reading) as (matrix, runtime):
        return finish_job(split_new_rows(earlier, make_dense(matrix, runtime), runtime), out)


@public(ROBUST_PCA)
@restart_if_cluster_changes
def robust_pca(
    data: Data,
    *,
    sparsity: Literal["rows", "entries"] = "rows",
    max_rank: int | None = None,
    max_iter: int = 5000,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Find principal components that a few corrupted rows, or scattered corrupted entries, do not distort.

    It subtracts each column's median, runs `decompose` with automatic penalties, and takes the principal components of
    the low-rank part over the rows that are not outlying. The number of components is chosen from the data.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> random = np.random.default_rng(0)
    >>> samples = random.normal(size=(100, 1)) * np.ones(20) + random.uniform(-0.1, 0.1, (100, 20))
    >>> samples[:2] = random.normal(0, 5, (2, 20))
    >>> pca = hdscale.robust_pca(samples)
    >>> pca.sizes["component"]
    1
    >>> np.flatnonzero(pca["outlier"]).tolist()
    [0, 1]
    """
    options = DecomposeOptions.from_arguments(locals())
    with start_job(data, out, memory_limit, reading, Purpose(reads_along_longer_side=True)) as (matrix, runtime):
        return finish_job(fit_robust_pca(make_dense(matrix, runtime), runtime, options), out)


@public(LOW_RANK)
def low_rank(fit: Result) -> xr.DataArray:
    """Give the low-rank part of a decomposition, such as the background of a video.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> frames = np.full((20, 4, 5), 100.0)
    >>> frames[3, 1, 2] = 250
    >>> background = hdscale.low_rank(hdscale.decompose(frames))
    >>> background.shape
    (20, 4, 5)
    >>> round(float(background[3, 1, 2]))
    100
    """
    return low_rank_array(as_result(fit, DECOMPOSITION))


@public(SPARSE_PART)
def sparse_part(fit: Result) -> xr.DataArray:
    """Give the sparse part of a decomposition, such as the foreground of a video.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> frames = np.full((20, 4, 5), 100.0)
    >>> frames[3, 1, 2] = 250
    >>> foreground = hdscale.sparse_part(hdscale.decompose(frames))
    >>> round(float(foreground[3, 1, 2]))
    150
    """
    return sparse_array(as_result(fit, DECOMPOSITION))


@public(PARTIAL_SVD)
@restart_if_cluster_changes
def partial_svd(
    data: Data,
    k: int,
    *,
    plus: tuple[ArrayLike, ArrayLike] | None = None,
    warm_start: Result | None = None,
    tol: float = 1e-4,
    max_iter: int = 200,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Find the `k` largest singular values and their vectors, by a randomized block Krylov method.

    It stops when `|A v - s u|` and `|A' u - s v|` are at most `tol * s` for every component.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> svd = hdscale.partial_svd(np.diag([5.0, 3.0, 1.0]), k=2)
    >>> svd["s"].values.round(3).tolist()
    [5.0, 3.0]
    """
    options = SvdOptions.from_arguments(locals())
    earlier = None if warm_start is None else as_result(warm_start, SVD, COMPLETION, DECOMPOSITION)
    purpose = Purpose(absent_in_arrays="zero", reads_along_longer_side=True)
    with start_job(data, out, memory_limit, reading, purpose) as (matrix, runtime):
        return finish_job(fit_svd(matrix, runtime, options, plus, earlier), out)
