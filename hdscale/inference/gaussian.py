"""Conditional means of a Gaussian graph, by conjugate gradients on every row's unobserved nodes at once.

In units of each node's residual `spread`, the precision matrix is `I - W`, with W the partial correlations.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from hdscale.errors import InputError, listing
from hdscale.execution.executor import Runtime
from hdscale.inference.answers import inference_result
from hdscale.inference.batches import solve
from hdscale.inference.constructors import numbers
from hdscale.inference.evidence import Batch, places_of
from hdscale.inference.kernels.messages import ERROR, SWEEPS
from hdscale.inference.models import couplings_of
from hdscale.inference.plan import Options
from hdscale.store.labels import axis
from hdscale.store.matrix import DenseMatrix

# Rows are solved a few at a time, about this many values.
_AT_ONCE = 2**16


def standardised(values: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    if np.isinf(values).any():
        raise InputError("the data hold infinite values; use NaN for missing")
    return (values - mean) / spread


def one_case(model: xr.Dataset, evidence: Mapping[Any, Any]) -> Batch:
    labels = model.indexes["variable"]
    row = np.full((1, len(labels)), np.nan)
    if evidence:
        row[0, places_of(labels, evidence)] = numbers(
            f"the values of {listing(evidence)}", list(evidence.values()), (None,)
        )
    return Batch(DenseMatrix(array=row, rows=axis(1), columns=axis(len(labels))), None, (len(labels),), True)


def conditional_means(model: xr.Dataset, batch: Batch, runtime: Runtime, options: Options) -> xr.Dataset:
    """The mean is also the most probable value, so both tasks have this answer."""
    options = replace(options, tol=options.tol or 1e-10, max_iter=options.max_iter or 10_000)
    solver = partial(_solve, couplings_of(model), model["mean"].values, model["spread"].values, options)
    values, figures, mark = solve(batch, runtime, solver, batch.shape, float, (model.attrs["fingerprint"], options))
    met = bool(figures[:, ERROR].max() <= options.tol)
    overall = {"task": options.task, "method": "conjugate gradients", "exact": met, "converged": met, "certified": met}
    overall |= {"residual": figures[:, ERROR].max(), "iterations": int(figures[:, SWEEPS].max()), "tol": options.tol}
    overall |= {
        "unconverged": (figures[:, ERROR] > options.tol).sum(),
        "max_iter": options.max_iter,
        "seed": options.seed,
    }
    return inference_result(model, batch, {"mean": (("variable",), values)}, {}, overall, mark)


def _solve(
    couplings: Any,
    mean: np.ndarray,
    spread: np.ndarray,
    options: Options,
    evidence: np.ndarray,
    values: np.ndarray,
    figures: np.ndarray,
) -> None:
    step = max(1, _AT_ONCE // len(mean))
    for rows in (slice(at, at + step) for at in range(0, len(evidence), step)):
        scores = standardised(evidence[rows], mean, spread).T
        found, figures[rows, ERROR], figures[rows, SWEEPS] = _conjugate_gradients(couplings, scores, options)
        values[rows] = np.where(np.isnan(scores.T), mean + spread * found.T, evidence[rows])


def _conjugate_gradients(couplings: Any, scores: np.ndarray, options: Options) -> tuple[np.ndarray, np.ndarray, int]:
    """Each column's NaNs solved for, and its residual relative to its right-hand side."""
    assert options.tol and options.max_iter
    hidden = np.ascontiguousarray(np.isnan(scores))
    direction = residual = hidden * (couplings @ np.nan_to_num(scores))
    squares, found, steps = np.square(residual).sum(axis=0), np.zeros_like(residual), 0
    scale = np.where(squares > 0, squares, 1)
    while (active := squares > options.tol**2 * scale).any() and steps < options.max_iter:
        image = direction - hidden * (couplings @ direction)
        length = active * squares / np.where(active, (direction * image).sum(axis=0), 1)
        found, residual = found + length * direction, residual - length * image
        before, squares, steps = squares, np.square(residual).sum(axis=0), steps + 1
        direction = residual + active * squares / np.where(active, before, 1) * direction
    return found, np.sqrt(squares / scale), steps
