"""Splitting new rows by a fitted decomposition, for `apply_background`.

The right singular vectors stay as they are. Each new row gets its coefficients on them by robust regression, and what
they leave unexplained beyond the fit's threshold is the row's sparse part. The data are scaled so that the threshold
is 1.
"""

import numpy as np
import xarray as xr

from hdscale.decomposition.final_pass import collect_arrays, describe_layout, reserve_result
from hdscale.decomposition.kernels import robust_regression
from hdscale.decomposition.kernels.robust_regression import HUBER, LEAST_SQUARES, REDESCENDING
from hdscale.decomposition.passes import Factors, Loss, RowState
from hdscale.decomposition.problem import count_values, require_finite
from hdscale.decomposition.result import DECOMPOSITION
from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.linalg.setup import LabelHashes, SolverSetup, label_axes
from hdscale.store.blocks import Block, make_row_blocks
from hdscale.store.datasets import build_result
from hdscale.store.fingerprint import format_fingerprint
from hdscale.store.labels import find_positions
from hdscale.store.matrix import DenseMatrix

# The largest gradient that a row's regression may leave, divided by the square root of the row's length.
_TOLERANCE = 1e-3
_INHERITED_ATTRIBUTES = ("sparsity", "penalty", "sparse_penalty", "level", "exact", "refit", "noise", "seed")


def split_new_rows(fit: xr.Dataset, matrix: DenseMatrix, runtime: Runtime) -> xr.Dataset:
    """Decompose `matrix` with the components and the threshold of an earlier `fit`."""
    v = _align_components(fit, matrix)
    row_count, rank = matrix.shape[0], v.shape[1]
    loss = Loss(
        gain=1 / fit.attrs["level"], threshold=1.0, is_grouped=fit.attrs["sparsity"] == "rows", dtype=np.float64
    )
    setup = SolverSetup(matrix, runtime, transpose=False)
    runtime.reserve_per_task(2 * v.nbytes, f"a low-rank part of rank {rank} over {len(v):,} values")
    fits_in_memory = reserve_result(row_count, rank, runtime.local.budget)
    must_spill = not runtime.budget.keep(8 * rank * row_count)
    # A row has its coefficients, their copies in the final pass, and its outliers' count and squares.
    blocks = make_row_blocks(matrix, runtime, row_bytes=32 * rank + 48)

    state, (observed, hash_sum, gradients) = blocks.update(
        _regress_block,
        None,
        robust_regression.pack_components(v),
        rank,
        loss.gain,
        _choose_regressions(loss.is_grouped, fit.attrs["refit"]),
        setup.hash_labels(),
        spill=must_spill,
    )
    arrays = collect_arrays(
        setup,
        blocks,
        state,
        Factors(transform=np.eye(rank), v=v, previous_v=v),
        fit["s"].values * loss.gain,
        loss,
        keep_whole_residuals=fit.attrs["exact"] or fit.attrs["refit"],
        fix_signs=False,
        fits_in_memory=fits_in_memory,
    )
    has_converged = max(gradients) <= _TOLERANCE
    attributes = {
        **{name: fit.attrs.get(name) for name in _INHERITED_ATTRIBUTES},
        "observed": observed,
        "residual": max(gradients),
        "tol": _TOLERANCE,
        "converged": has_converged,
        "certified": has_converged,
        "applied": fit.attrs["fingerprint"],
        **describe_layout(matrix),
    }
    return build_result(
        DECOMPOSITION,
        arrays,
        label_axes(matrix),
        fingerprint=format_fingerprint(hash_sum),
        notes=matrix.notes,
        attributes=attributes,
    )


def _align_components(fit: xr.Dataset, matrix: DenseMatrix) -> np.ndarray:
    """The fit's right singular vectors, in the order of the new rows' columns."""
    if fit.attrs["sparsity"] == "columns":
        raise InputError("a split by columns cannot be applied to new rows; decompose by entries or by rows")
    fitted_shape = tuple(fit.attrs["row_shape"])
    shape = matrix.row_shape or matrix.shape[1:]
    if tuple(shape) != fitted_shape:
        raise InputError(f"the new rows must have the fit's columns, in the shape {fitted_shape}; theirs is {shape}")
    positions = find_positions(fit.indexes["column"], matrix.columns.index)
    if (positions < 0).any():
        unknown = matrix.columns.index[np.argmax(positions < 0)]
        raise InputError(f"the new rows must have the fit's columns, but the fit has no column {str(unknown)!r}")
    return np.ascontiguousarray(fit["v"].values[positions])


def _choose_regressions(is_grouped: bool, was_refitted: bool) -> tuple[int, ...]:
    """The losses to minimise in turn. The last is the fit's own, and each of the others gives the next a start."""
    if is_grouped:
        # The loss depends only on the norm of a row's residuals, which least squares minimises.
        return (LEAST_SQUARES,)
    return (LEAST_SQUARES, HUBER, REDESCENDING) if was_refitted else (LEAST_SQUARES, HUBER)


def _regress_block(
    block: Block,
    _: None,
    components: np.ndarray,
    rank: int,
    gain: float,
    regressions: tuple[int, ...],
    hashes: LabelHashes,
) -> tuple[RowState, tuple[int, int, list[float]]]:
    """Fit each row's coefficients, which become the block's state.

    Also returns the number of observed values, the block's share of the fingerprint and the largest gradient left.
    """
    observed, _zeros, sum_of_squares = count_values(block)
    require_finite(sum_of_squares)
    coefficients = np.zeros((len(block.values), rank))
    root_length = np.sqrt(block.values.shape[1])
    tol = _TOLERANCE * root_length
    *starts, final = regressions
    for regression in starts:
        robust_regression.fit_rows(block.values, gain, components, regression, tol * 10, coefficients)
    gradient = robust_regression.fit_rows(block.values, gain, components, final, tol * 0.1, coefficients)
    state = RowState(image=coefficients, previous_left=coefficients, sketch_weights=np.empty(0), multiplier=None)
    return state, (observed, hashes.hash_block(block.rows, block.values), [gradient / root_length])
