"""The partial SVD."""

from typing import Any

import numpy as np
import xarray as xr

from hdscale.errors import InputError, check_count, check_number
from hdscale.execution.running import restarting
from hdscale.jobs import Size, as_result, finish, job
from hdscale.linalg.svd import Pair, leading_triplets
from hdscale.store.labels import locate
from hdscale.store.matrix import Matrix
from hdscale.store.results import axis_coords, make_result


@restarting
def partial_svd(
    data: Any,
    k: int,
    *,
    plus: Any = None,
    warm_start: Any = None,
    tol: float = 1e-4,
    max_iter: int = 200,
    out: Any = None,
    memory_limit: Size = None,
    seed: int = 0,
    **reading: Any,
) -> xr.Dataset:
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
