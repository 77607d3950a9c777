"""A fitted low-rank part applied to new rows: the right factors stay, and each row gets its own robust coefficients."""

import numpy as np
import xarray as xr

from hdscale.decomposition.kernels import huber, reweighting
from hdscale.decomposition.passes import Loss, Point, RowState
from hdscale.decomposition.splitting import Form, plan_result, split
from hdscale.errors import InputError
from hdscale.execution.executor import Runtime
from hdscale.linalg.setup import SolverSetup
from hdscale.store.blocks import Block, row_blocks
from hdscale.store.fingerprint import axis_keys, block_hash, fingerprint
from hdscale.store.labels import locate
from hdscale.store.matrix import DenseMatrix
from hdscale.store.results import axis_coords, make_result

TOLERANCE = 1e-3
_KEPT = ("sparsity", "penalty", "sparse_penalty", "level", "exact", "refit", "noise", "seed")


def apply_fit(fit: xr.Dataset, matrix: DenseMatrix, runtime: Runtime) -> xr.Dataset:
    attrs, shape = fit.attrs, matrix.row_shape or matrix.shape[1:]
    if attrs["sparsity"] == "columns":
        raise InputError("a split by columns cannot be applied to new rows")
    at = locate(fit.indexes["column"], matrix.columns.index)
    if list(shape) != list(attrs["row_shape"]) or (at < 0).any():
        raise InputError(
            f"the new rows must have the fit's columns, in the shape {tuple(attrs['row_shape'])}; theirs is {shape}"
        )
    s, v = fit["s"].values, np.ascontiguousarray(fit["v"].values[at])
    loss = Loss(1 / attrs["level"], 1.0, 0.0, False, attrs["sparsity"] == "rows", None, np.float64)
    runtime.reserve_per_task(2 * v.nbytes, f"a low-rank part of rank {len(s)} over {len(v):,} values")
    in_memory = plan_result(matrix.shape[0], len(s), runtime.local.budget)
    spill = not runtime.budget.keep(8 * len(s) * matrix.shape[0])
    # A row has its coefficients, their copies in the last pass, and its outliers' count and squares.
    blocks = row_blocks(matrix, runtime, row_bytes=32 * len(s) + 48)
    runs = reweighting.in_runs(v)
    state, (observed, shares, residuals) = blocks.update(
        _fit_rows, None, runs, loss, attrs["refit"], *axis_keys(matrix), spill=spill
    )
    form = Form(whole=attrs["exact"] or attrs["refit"], signed=False, in_memory=in_memory)
    variables = split(
        blocks,
        state,
        SolverSetup(matrix, runtime, transpose=False),
        Point(np.eye(len(s)), v, v),
        s * loss.gain,
        loss,
        form,
    )
    worst = max(residuals)
    figures = {name: attrs.get(name) for name in _KEPT} | {"observed": observed, "residual": worst, "tol": TOLERANCE}
    figures |= {"converged": worst <= TOLERANCE, "certified": worst <= TOLERANCE, "applied": attrs["fingerprint"]}
    figures |= {"dtype": str(matrix.dtype), "dims": matrix.dims, "row_shape": shape}
    coords = axis_coords(matrix.rows, "row") | axis_coords(matrix.columns, "column")
    return make_result("decomposition", variables, coords, fingerprint(shares), matrix.notes, figures)


def _fit_rows(
    block: Block, _: None, runs: np.ndarray, loss: Loss, fade: bool, row_keys: np.ndarray, column_keys: np.ndarray
) -> tuple[RowState, tuple[int, int, list[float]]]:
    """Huber regression by reweighted least squares, whose speed does not depend on the level. Units are the level's."""
    observed, _zeros, squares = huber.describe(block.values.reshape(-1))
    if not np.isfinite(squares):
        raise InputError("the data hold infinite values; use NaN for missing")
    left, root = np.zeros((len(block.values), runs.shape[1] - 5)), np.sqrt(block.values.shape[1])
    for power in range(1 if loss.grouped else 2 + fade):
        # Only the last stage need be exact; the others give it a start.
        tol = TOLERANCE * root * (0.1 if power == (0 if loss.grouped else 1 + fade) else 10)
        worst = reweighting.fit_rows(block.values, loss.gain, runs, power, tol, left) / root
    state = RowState(left, left, np.empty(0), None)
    return state, (observed, block_hash(block.values, row_keys[block.rows], column_keys), [worst])
