"""Losses, gradients and Hessians of many small regressions over one tile of the data.

Problem `b` regresses column `node[b]` on the columns `column[start[b]:start[b + 1]]`, its *slots*.
The first slot is the intercept. A predictor enters as `(x - center) * gain`, and as 0 where missing.
"""

from typing import NamedTuple

import numpy as np

from hdscale.graph.kernels.columns import observed
from hdscale.graph.kernels.losses import link
from hdscale.jit.compiling import helper, kernel
from hdscale.jit.vectors import LANES, load, splat, store, total
from hdscale.linalg.kernels.gram import ETA, RESIDUAL, RESPONSE, RUN, SCALED, WEIGHT, add_products

SKIP, GRADIENT, HESSIAN = 0, 1, 2
f4 = np.float32


class Columns(NamedTuple):
    """How each column enters as a predictor, whether it has two values, and its loss as a response."""

    center: np.ndarray
    gain: np.ndarray
    binary: np.ndarray
    loss: np.ndarray


@helper
def gather(
    tile: np.ndarray, j: int, first: int, size: int, center: float, gain: float, out: np.ndarray, row: int
) -> None:
    for i in range(np.uint64(size)):
        value = tile[np.uint64(j), np.uint64(first) + i]
        out[np.uint64(row), i] = (f4(value) - center) * gain if observed(tile, value) else f4(0)


@helper
def read_response(
    tile: np.ndarray, weights: np.ndarray, j: int, first: int, size: int, center: float, gain: float, work: np.ndarray
) -> None:
    gather(tile, j, first, size, center, gain, work, RESPONSE)
    for i in range(np.uint64(size)):
        at = np.uint64(first) + i
        work[WEIGHT, i] = weights[at] * f4(observed(tile, tile[np.uint64(j), at]))


@helper
def _combine(columns: np.ndarray, coef: np.ndarray, size: int, work: np.ndarray) -> None:
    for i in range(0, size, LANES):
        store(work, ETA * RUN + i, splat(work, coef[0]))
    for slot in range(1, len(coef)):
        if coef[slot] != 0:
            factor = splat(work, coef[slot])
            for i in range(0, size, LANES):
                store(work, ETA * RUN + i, load(work, ETA * RUN + i) + factor * load(columns, slot * RUN + i))


@helper
def read_predictors(
    tile: np.ndarray, column: np.ndarray, center: np.ndarray, gain: np.ndarray, first: int, size: int, out: np.ndarray
) -> None:
    for i in range(0, size, LANES):
        store(out, i, splat(out, 1))
    for slot in range(1, len(column)):
        j = column[slot]
        gather(tile, j, first, size, center[j], gain[j], out, slot)


@kernel
def evaluate(
    tile: np.ndarray,
    weights: np.ndarray,
    coded: Columns,
    node: np.ndarray,
    start: np.ndarray,
    square: np.ndarray,
    column: np.ndarray,
    coef: np.ndarray,
    wanted: np.ndarray,
    columns: np.ndarray,
    work: np.ndarray,
    loss: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """Add the tile's weighted loss, gradient and, where `wanted`, Hessian (which starts at `square[b]`)."""
    for b in range(len(node)):
        j, slots, count = node[b], slice(start[b], start[b + 1]), start[b + 1] - start[b]
        own_column, own_coef = column[slots], coef[slots]
        for first in range(0, tile.shape[1] if wanted[b] else 0, RUN):
            size = min(RUN, tile.shape[1] - first)
            read_response(
                tile, weights, j, first, size, f4(0) if coded.binary[j] else coded.center[j], coded.gain[j], work
            )
            read_predictors(tile, own_column, coded.center, coded.gain, first, size, columns)
            _combine(columns, own_coef, size, work)
            loss[b] += link(work, size, coded.loss[j])
            for i in range(0, size, LANES):
                store(work, SCALED * RUN + i, load(work, RESIDUAL * RUN + i) * load(work, WEIGHT * RUN + i))
            for slot in range(0, count, 2):
                even = odd = splat(work, 0)
                for i in range(0, size, LANES):
                    residual = load(work, SCALED * RUN + i)
                    even += residual * load(columns, slot * RUN + i)
                    odd += residual * load(columns, (slot + 1) * RUN + i)
                gradient[start[b] + slot] -= total(even)
                if slot + 1 < count:
                    gradient[start[b] + slot + 1] -= total(odd)
            if wanted[b] == HESSIAN:
                add_products(columns, count, work, size, hessian[square[b] :])


@kernel
def residuals(
    tile: np.ndarray,
    weights: np.ndarray,
    coded: Columns,
    node: np.ndarray,
    start: np.ndarray,
    column: np.ndarray,
    points: np.ndarray,
    last: np.ndarray,
    columns: np.ndarray,
    work: np.ndarray,
    kept: np.ndarray,
    out: np.ndarray,
    inner: np.ndarray,
) -> None:
    """Write the weighted residuals at the coefficients `points[last[b]]` to `out[b]`.

    For each earlier point k, with d_k its residuals minus those, add <d_k, d_k> and <d_k, d_0> to `inner[b, k]`.
    """
    for b in range(len(node)):
        j, slots = node[b], slice(start[b], start[b + 1])
        own_column = column[slots]
        for first in range(0, tile.shape[1], RUN):
            size = min(RUN, tile.shape[1] - first)
            read_response(
                tile, weights, j, first, size, f4(0) if coded.binary[j] else coded.center[j], coded.gain[j], work
            )
            read_predictors(tile, own_column, coded.center, coded.gain, first, size, columns)
            for k in range(-1, last[b] if last[b] > 1 else 0):
                _combine(columns, points[last[b] if k < 0 else k][slots], size, work)
                link(work, size, coded.loss[j])
                own = mixed = splat(work, 0)
                for i in range(0, size, LANES):
                    residual, weight = load(work, RESIDUAL * RUN + i), load(work, WEIGHT * RUN + i)
                    if k < 0:
                        store(kept, i, residual)
                        store(out, b * tile.shape[1] + first + i, residual * weight)
                        continue
                    change = residual - load(kept, i)
                    if k == 0:
                        store(kept, RUN + i, change)
                    own += weight * change * change
                    mixed += weight * change * load(kept, RUN + i)
                if k >= 0:
                    inner[b, k, 0] += total(own)
                    inner[b, k, 1] += total(mixed)


@kernel
def predictors(tile: np.ndarray, center: np.ndarray, gain: np.ndarray, out: np.ndarray) -> None:
    """Every row of `tile` as the regressions see it."""
    for j in range(len(tile)):
        gather(tile, j, np.int64(0), tile.shape[1], center[j], gain[j], out, j)
