"""The losses, gradients and Hessians of a batch of small regressions, over one tile of the data.

Regression b regresses the column `node[b]` on its *terms*, the columns `column[start[b]:start[b + 1]]`. The first term
is the intercept. A predictor enters as `(x - center) * inverse_scale`, and as 0 where it is missing.

Samples are handled in runs of `RUN_LENGTH`. Two scratch arrays hold a run: `predictors` has a row for each term, and
`work` has the rows that linalg/kernels/gram.py names. Indices are unsigned where that lets a loop vectorise.
"""

from typing import NamedTuple

import numpy as np

from hdscale.graph.kernels.columns import is_observed
from hdscale.graph.kernels.losses import evaluate_loss
from hdscale.jit.compiling import helper, kernel
from hdscale.jit.vectors import LANES, load, splat, store, sum_lanes
from hdscale.linalg.kernels.gram import ETA, RESIDUAL, RESPONSE, RUN_LENGTH, SCALED, WEIGHT, add_weighted_gram

# What a regression needs from the next pass over the data: nothing, its loss and gradient, or its Hessian too.
NOTHING, GRADIENT, HESSIAN = 0, 1, 2

f32 = np.float32


class ColumnModel(NamedTuple):
    """How each column is centred and scaled, whether it is binary, and which loss it has as a response."""

    center: np.ndarray
    inverse_scale: np.ndarray
    is_binary: np.ndarray
    loss: np.ndarray


class Evaluation(NamedTuple):
    """Weighted sums over the samples: each regression's loss, each term's gradient, and the Hessians end to end."""

    loss: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray


@helper
def _read_column(
    tile: np.ndarray, j: int, first: int, size: int, center: float, inverse_scale: float, out: np.ndarray, row: int
) -> None:
    for i in range(np.uint64(size)):
        value = tile[np.uint64(j), np.uint64(first) + i]
        out[np.uint64(row), i] = (f32(value) - center) * inverse_scale if is_observed(tile, value) else f32(0)


@helper
def read_response(
    tile: np.ndarray,
    weights: np.ndarray,
    j: int,
    first: int,
    size: int,
    center: float,
    inverse_scale: float,
    work: np.ndarray,
) -> None:
    """Put a run of column j in the work array as the response, with a weight of zero where it is missing."""
    _read_column(tile, j, first, size, center, inverse_scale, work, RESPONSE)
    for i in range(np.uint64(size)):
        sample = np.uint64(first) + i
        work[WEIGHT, i] = weights[sample] * f32(is_observed(tile, tile[np.uint64(j), sample]))


@helper
def read_predictors(
    tile: np.ndarray,
    column: np.ndarray,
    center: np.ndarray,
    inverse_scale: np.ndarray,
    first: int,
    size: int,
    predictors: np.ndarray,
) -> None:
    """Put a run of one regression's terms in the rows of `predictors`, with ones for the intercept."""
    for i in range(0, size, LANES):
        store(predictors, i, splat(predictors, 1))
    for term in range(1, len(column)):
        j = column[term]
        _read_column(tile, j, first, size, center[j], inverse_scale[j], predictors, term)


@helper
def _compute_linear_predictor(predictors: np.ndarray, coef: np.ndarray, size: int, work: np.ndarray) -> None:
    for i in range(0, size, LANES):
        store(work, ETA * RUN_LENGTH + i, splat(work, coef[0]))
    for term in range(1, len(coef)):
        if coef[term] != 0:
            factor = splat(work, coef[term])
            for i in range(0, size, LANES):
                store(
                    work,
                    ETA * RUN_LENGTH + i,
                    load(work, ETA * RUN_LENGTH + i) + factor * load(predictors, term * RUN_LENGTH + i),
                )


@kernel
def add_evaluation(
    tile: np.ndarray,
    weights: np.ndarray,
    model: ColumnModel,
    node: np.ndarray,
    start: np.ndarray,
    hessian_start: np.ndarray,
    column: np.ndarray,
    coef: np.ndarray,
    needs: np.ndarray,
    predictors: np.ndarray,
    work: np.ndarray,
    sums: Evaluation,
) -> None:
    """Add the tile's part of what each regression `needs` at `coef` to `sums`. A Hessian gets its lower triangle."""
    loss, gradient, hessian = sums
    for b in range(len(node)):
        if needs[b] == NOTHING:
            continue
        j = node[b]
        terms = slice(start[b], start[b + 1])
        count = start[b + 1] - start[b]
        term_columns, term_coef = column[terms], coef[terms]
        for first in range(0, tile.shape[1], RUN_LENGTH):
            size = min(RUN_LENGTH, tile.shape[1] - first)
            center = f32(0) if model.is_binary[j] else model.center[j]
            read_response(tile, weights, j, first, size, center, model.inverse_scale[j], work)
            read_predictors(tile, term_columns, model.center, model.inverse_scale, first, size, predictors)
            _compute_linear_predictor(predictors, term_coef, size, work)
            loss[b] += evaluate_loss(work, size, model.loss[j])
            for i in range(0, size, LANES):
                store(
                    work,
                    SCALED * RUN_LENGTH + i,
                    load(work, RESIDUAL * RUN_LENGTH + i) * load(work, WEIGHT * RUN_LENGTH + i),
                )
            # Two terms at a time share each load of the weighted residuals.
            for term in range(0, count, 2):
                even = odd = splat(work, 0)
                for i in range(0, size, LANES):
                    residual = load(work, SCALED * RUN_LENGTH + i)
                    even += residual * load(predictors, term * RUN_LENGTH + i)
                    odd += residual * load(predictors, (term + 1) * RUN_LENGTH + i)
                gradient[start[b] + term] -= sum_lanes(even)
                if term + 1 < count:
                    gradient[start[b] + term + 1] -= sum_lanes(odd)
            if needs[b] == HESSIAN:
                add_weighted_gram(predictors, count, work, size, hessian[hessian_start[b] :])


@kernel
def compute_residuals(
    tile: np.ndarray,
    weights: np.ndarray,
    model: ColumnModel,
    node: np.ndarray,
    start: np.ndarray,
    column: np.ndarray,
    path_coef: np.ndarray,
    last: np.ndarray,
    predictors: np.ndarray,
    work: np.ndarray,
    saved: np.ndarray,
    residuals: np.ndarray,
    inner_products: np.ndarray,
) -> None:
    """Write the weighted residuals at the coefficients `path_coef[last[b]]` to `residuals[b]`.

    Let d_k be the residuals at an earlier point k minus those at the last. The weighted inner products <d_k, d_k> and
    <d_k, d_0> are added to `inner_products[b, k]`. `saved` is scratch space for a run of the last residuals and of d_0.
    """
    for b in range(len(node)):
        j = node[b]
        terms = slice(start[b], start[b + 1])
        term_columns = column[terms]
        for first in range(0, tile.shape[1], RUN_LENGTH):
            size = min(RUN_LENGTH, tile.shape[1] - first)
            center = f32(0) if model.is_binary[j] else model.center[j]
            read_response(tile, weights, j, first, size, center, model.inverse_scale[j], work)
            read_predictors(tile, term_columns, model.center, model.inverse_scale, first, size, predictors)
            # The last point comes first, as k = -1. The others are needed only if one lies between it and point 0.
            n_earlier_points = last[b] if last[b] > 1 else 0
            for k in range(-1, n_earlier_points):
                _compute_linear_predictor(predictors, path_coef[last[b] if k < 0 else k][terms], size, work)
                evaluate_loss(work, size, model.loss[j])
                with_itself = with_first = splat(work, 0)
                for i in range(0, size, LANES):
                    residual = load(work, RESIDUAL * RUN_LENGTH + i)
                    weight = load(work, WEIGHT * RUN_LENGTH + i)
                    if k < 0:
                        store(saved, i, residual)
                        store(residuals, b * tile.shape[1] + first + i, residual * weight)
                        continue
                    change = residual - load(saved, i)
                    if k == 0:
                        store(saved, RUN_LENGTH + i, change)
                    with_itself += weight * change * change
                    with_first += weight * change * load(saved, RUN_LENGTH + i)
                if k >= 0:
                    inner_products[b, k, 0] += sum_lanes(with_itself)
                    inner_products[b, k, 1] += sum_lanes(with_first)


@kernel
def read_all_predictors(tile: np.ndarray, center: np.ndarray, inverse_scale: np.ndarray, out: np.ndarray) -> None:
    """Write every column of the tile to `out`, in the form in which it enters a regression."""
    for j in range(len(tile)):
        _read_column(tile, j, np.int64(0), tile.shape[1], center[j], inverse_scale[j], out, j)
