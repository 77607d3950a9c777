"""Low rank plus sparse, and the partial SVD."""

from typing import Any

import numpy as np
import xarray as xr

from hdscale.api.job import Size, as_result, finish, job
from hdscale.decomposition.fit import SPARSITIES, Options, fit_decomposition
from hdscale.decomposition.parts import low_rank_array, sparse_array
from hdscale.errors import InputError, check_choice, check_count, check_number
from hdscale.linalg.svd import Pair, leading_triplets
from hdscale.store.entries import densified
from hdscale.store.labels import locate
from hdscale.store.matrix import Matrix, SparseMatrix
from hdscale.store.results import axis_coords, make_result


def decompose(
    data: Any, *, sparsity: str = "entries", penalty: str | float = "auto", sparse_penalty: str | float = "auto",
    spikiness: float | None = None, exact: bool = False, refit: bool | None = None, max_rank: int | None = None,
    tol: float | None = None, max_iter: int = 5000, out: Any = None, memory_limit: Size = None, seed: int = 0, **reading: Any,
) -> xr.Dataset:  # fmt: skip
    """Split a matrix Y into a low-rank part L and a sparse part S.

    Minimises `|Y - L - S|_F^2 / 2 + penalty * |L|_nuclear + sparse_penalty * R(S)` over the observed entries.

    Args:
        data: Samples along the first dimension; any further dimensions are flattened. NaN is missing.
        sparsity: R sums the absolute "entries", or the Euclidean norms of the "columns" or "rows".
        penalty, sparse_penalty: Numbers in the data's units, or "auto" to set them from an estimate of the noise.
        spikiness: Bound L's entries by `spikiness / sqrt(d1 d2)`, or each group's norm by `spikiness / sqrt(groups)`.
        exact: Minimise `|L|_nuclear + sparse_penalty * R(S)` with `L + S = Y` instead.
        refit: Afterwards fit L again at its rank without shrinkage. The default does so if both penalties are automatic.
        max_rank: By default as much as the memory limit allows.
        tol, max_iter: The relative duality gap to reach (1e-4, or 1e-5 if exact and by entries), and the most passes over the data.
    """
    check_choice("sparsity", sparsity, SPARSITIES)
    named = (("penalty", penalty), ("sparse_penalty", sparse_penalty))
    nuclear, sparse = (
        None if isinstance(value, str) and value == "auto" else check_number(f"{name}, if not 'auto',", value)
        for name, value in named
    )
    if refit and (exact or spikiness):
        raise InputError("refit cannot be combined with exact or spikiness")
    options = Options(
        sparsity, nuclear, sparse, spikiness if spikiness is None else check_number("spikiness", spikiness), bool(exact),
        not (nuclear or sparse or exact or spikiness) if refit is None else bool(refit),
        max_rank if max_rank is None else check_count("max_rank", max_rank),
        (1e-5 if exact and sparsity == "entries" else 1e-4) if tol is None else check_number("tol", tol), check_count("max_iter", max_iter),
        check_count("seed", seed, least=0),
    )  # fmt: skip
    with job("decompose", data, out, memory_limit, reading) as (matrix, runtime):
        if isinstance(matrix, SparseMatrix):
            if matrix.absent == "missing":
                raise InputError(
                    "decompose needs a dense table, with NaN for any missing values; for sparse ratings use complete"
                )
            matrix = densified(matrix, runtime.local)
        return finish(fit_decomposition(matrix, runtime, options), out)


def low_rank(fit: Any) -> xr.DataArray:
    """The low-rank part of a decomposition, as a lazy array in the input's shape."""
    return low_rank_array(as_result(fit, "decomposition"))


def sparse_part(fit: Any) -> xr.DataArray:
    """The sparse part of a decomposition, as a lazy array in the input's shape."""
    return sparse_array(as_result(fit, "decomposition"))


def partial_svd(
    data: Any, k: int, *, plus: Any = None, warm_start: Any = None, tol: float = 1e-4, max_iter: int = 200, out: Any = None,
    memory_limit: Size = None, seed: int = 0, **reading: Any,
) -> xr.Dataset:  # fmt: skip
    """The `k` largest singular values `s` and their vectors `u` and `v`, by a randomized block Krylov method.

    Args:
        data: A dense or sparse matrix. A sparse one's absent entries count as zero.
        plus: `(left, right)`, to decompose `data + left @ right.T` without forming it.
        warm_start: An earlier result with `u` and `v`, matched by label.
        tol, max_iter: It stops when `|A v - s u|` and `|A' u - s v|` are at most `tol * s` for every triplet, or
            after this many passes.
    """
    k, tol, max_iter = check_count("k", k), check_number("tol", tol), check_count("max_iter", max_iter)
    earlier = None if warm_start is None else as_result(warm_start, "svd", "completion", "decomposition")
    with job("svd", data, out, memory_limit, reading) as (matrix, runtime):
        if k > min(matrix.shape):
            raise InputError(
                f"k must be at most {min(matrix.shape)} for a {matrix.shape[0]} x {matrix.shape[1]} matrix, not {k}"
            )
        start = (
            None
            if earlier is None
            else (_aligned(earlier["u"], matrix.rows.index), _aligned(earlier["v"], matrix.columns.index))
        )
        found = leading_triplets(
            matrix,
            runtime,
            k,
            tol=tol,
            max_iter=max_iter,
            seed=check_count("seed", seed, least=0),
            plus=_plus(plus, matrix),
            start=start,
        )
        variables = {
            "u": (("row", "component"), found.u),
            "s": ("component", found.s),
            "v": (("column", "component"), found.v),
        }
        variables |= {
            "residual": ("component", found.residual),
            "history_residual": ("iteration", np.array(found.history)),
        }
        met = found.history[-1] <= tol
        figures = {
            "k": k,
            "tol": tol,
            "max_iter": max_iter,
            "seed": seed,
            "residual": found.history[-1],
            "converged": met,
            "certified": met,
        }
        notes = [
            *matrix.notes,
            *["missing entries were counted as zero"] * (getattr(matrix, "absent", None) == "missing"),
        ]
        coords = axis_coords(matrix.rows, "row") | axis_coords(matrix.columns, "column")
        return finish(make_result("svd", variables, coords, found.fingerprint, notes, figures), out)


def _aligned(vectors: xr.DataArray, labels: Any) -> np.ndarray:
    at = locate(vectors.indexes[vectors.dims[0]], labels)
    return vectors.values[at] * (at >= 0)[:, None]


def _plus(plus: Any, matrix: Matrix) -> Pair | None:
    if plus is None:
        return None
    parts = [np.asarray(part, float) for part in plus]
    parts = [part[:, None] if part.ndim == 1 else part for part in parts]
    if [part.shape for part in parts] != [(size, parts[0].shape[-1]) for size in matrix.shape] or not all(
        np.isfinite(part).all() for part in parts
    ):
        raise InputError(f"plus must be two finite arrays of shapes ({matrix.shape[0]}, r) and ({matrix.shape[1]}, r)")
    return parts[0], parts[1]
