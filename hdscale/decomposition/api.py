"""The public functions of this package."""

from __future__ import annotations

from typing import Any, Unpack

import xarray as xr
from numpy.typing import ArrayLike

from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Location, Result, Size
from hdscale.decomposition.applying import apply_fit
from hdscale.decomposition.components import centred, principal_components
from hdscale.decomposition.fit import fit_decomposition
from hdscale.decomposition.options import PARTIAL_SVD, DecomposeOptions, SvdOptions
from hdscale.decomposition.parts import low_rank_array, sparse_array
from hdscale.decomposition.ratings import decompose_ratings
from hdscale.decomposition.svd import fit_svd
from hdscale.errors import check_choice, check_count
from hdscale.execution.executor import Runtime
from hdscale.execution.running import restarting
from hdscale.jobs import as_result, finish_job, start_job
from hdscale.readers.options import Purpose, Reading
from hdscale.store.entries import densified
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix


@restarting
def decompose(
    data: Any,
    *,
    sparsity: str = "entries",
    penalty: str | float = "auto",
    sparse_penalty: str | float = "auto",
    spikiness: float | None = None,
    exact: bool = False,
    refit: bool | None = None,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int = 5000,
    out: Any = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Any,
) -> xr.Dataset:
    """Split a matrix Y into a low-rank part L and a sparse part S.

    Minimises `|Y - L - S|_F^2 / 2 + penalty * |L|_nuclear + sparse_penalty * R(S)` over the observed entries.

    On sparse ratings it takes `complete`'s loss, offsets and weighting, and weights each group's norm by the root of
    its count. The result is then a completion, refitted without the flagged rows or columns, with a score for each.

    Args:
        data: Samples along the first dimension; any further dimensions are flattened. NaN is missing.
        sparsity: R sums the absolute "entries", or the Euclidean norms of the "columns" or "rows".
        penalty, sparse_penalty: Numbers in the data's units, or "auto" to set them from an estimate of the noise.
        spikiness: Bound L's entries by `spikiness / sqrt(d1 d2)`, or each group's norm by `spikiness / sqrt(groups)`.
        exact: Minimise `|L|_nuclear + sparse_penalty * R(S)` with `L + S = Y` instead.
        refit: Afterwards fit L again at its rank without shrinkage. The default does so if both penalties are
            automatic.
        max_rank: By default as much as the memory limit allows.
        tol, max_iter: The relative duality gap to reach (1e-4, or 1e-5 if exact and by entries), and the most passes
            over the data.
    """
    arguments = locals()
    options = DecomposeOptions(
        **{name: one.check(name, arguments[name]) for name, one in DecomposeOptions.declared.items()}
    )
    with start_job(data, out, memory_limit, reading, Purpose(reads_along_longer_side=True)) as (matrix, runtime):
        if isinstance(matrix, SparseMatrix) and matrix.absent == "missing":
            fit = decompose_ratings(matrix, runtime, options)
        else:
            fit = fit_decomposition(_dense(matrix, runtime), runtime, options)
        runtime.local.return_freed_memory()
        return finish_job(fit, out)


@restarting
def apply_background(
    fit: Any, data: Any, *, out: Any = None, memory_limit: Size | None = None, **reading: Any
) -> xr.Dataset:
    """Split new rows, such as later frames, by a decomposition's fitted components, in one read and with no refit."""
    result = as_result(fit, "decomposition")
    with start_job(data, out, memory_limit, reading) as (matrix, runtime):
        return finish_job(apply_fit(result, _dense(matrix, runtime), runtime), out)


@restarting
def robust_pca(
    data: Any,
    *,
    sparsity: str = "rows",
    max_rank: int | None = None,
    max_iter: int = 5000,
    out: Any = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Any,
) -> xr.Dataset:
    """Principal components that a few corrupted "rows", or scattered corrupted "entries", cannot turn.

    They are those of the low-rank part of `decompose`, with automatic penalties, on the data less its columns' medians.
    Returns `components`, `explained_variance`, `explained_variance_ratio`, `scores`, `mean`, and each row's `outlier`
    flag.
    """
    check_choice("sparsity", sparsity, ("rows", "entries"))
    options = DecomposeOptions(
        sparsity=sparsity,
        max_rank=max_rank if max_rank is None else check_count("max_rank", max_rank),
        max_iter=check_count("max_iter", max_iter),
        seed=check_count("seed", seed, least=0),
    )
    with start_job(data, out, memory_limit, reading, Purpose(reads_along_longer_side=True)) as (matrix, runtime):
        shifted, medians = centred(_dense(matrix, runtime), runtime)
        fit = fit_decomposition(shifted, runtime, options)
        del shifted
        runtime.recount()
        runtime.local.budget.require(2 * fit["v"].nbytes, f"the components of {fit.sizes['column']:,} columns")
        return finish_job(principal_components(fit, medians), out)


def _dense(matrix: Matrix, runtime: Runtime) -> DenseMatrix:
    return densified(matrix, runtime.local) if isinstance(matrix, SparseMatrix) else matrix


def low_rank(fit: Any) -> xr.DataArray:
    """The low-rank part of a decomposition, as a lazy array in the input's shape."""
    return low_rank_array(as_result(fit, "decomposition"))


def sparse_part(fit: Any) -> xr.DataArray:
    """The sparse part of a decomposition, as a lazy array in the input's shape."""
    return sparse_array(as_result(fit, "decomposition"))


@public(PARTIAL_SVD)
@restarting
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
    earlier = None if warm_start is None else as_result(warm_start, "svd", "completion", "decomposition")
    purpose = Purpose(absent_in_arrays="zero", reads_along_longer_side=True)
    with start_job(data, out, memory_limit, reading, purpose) as (matrix, runtime):
        return finish_job(fit_svd(matrix, runtime, options, plus, earlier), out)
