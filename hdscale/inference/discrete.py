"""Inference on a discrete model, from its evidence to the labelled result."""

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
from hdscale.inference.evidence import Batch, known_states
from hdscale.inference.graph import clamped
from hdscale.inference.kernels.messages import ERROR, LOWEST, SWEEPS, VALUE
from hdscale.inference.models import labels_of, unroll
from hdscale.inference.plan import Options, Plan, make_plan
from hdscale.inference.sensors import Sensor

# Rows are turned into log likelihoods a few at a time, about this many numbers, so that those stay in cache.
_AT_ONCE = 2**19
# An unrolled graph and its layout, for each variable of a grid, the largest of the families.
_VARIABLE_BYTES = 500


def infer_discrete(
    model: xr.Dataset, batch: Batch, evidence: Mapping[Any, Any], runtime: Runtime, options: Options
) -> xr.Dataset:
    assert batch.sensor
    labels = labels_of(model, batch.shape)
    runtime.local.budget.require(_VARIABLE_BYTES * len(labels), f"a model of {len(labels):,} variables")
    known = known_states(model, labels, evidence)
    graph = clamped(unroll(model, batch.shape), known)
    # Messages pass exactly along a chain anyway, and only the exact sweep knows where a short row ends.
    plan = make_plan(
        graph, replace(options, method="auto") if batch.sensor.ragged else options, batch.count, runtime.budget
    )
    summing = options.task == "marginals"
    shape = (len(labels), plan.width)[: 1 + summing]
    dtype = plan.dtype if not summing else np.float64 if batch.single else np.float32
    identity = model.attrs["fingerprint"], known, options, plan.method, batch.shape, batch.sensor
    values, figures, mark = solve(batch, runtime, partial(_run, plan, batch.sensor), shape, dtype, identity)
    _refuse_impossible(figures[:, VALUE], batch)
    each, overall = _figures(plan, figures)
    name, dims = ("marginal", ("variable", "state")) if summing else ("assignment", ("variable",))
    overall |= {"task": options.task, "observed": int((known >= 0).sum()), "seed": options.seed}
    return inference_result(model, batch, {name: (dims, values)}, each, overall, mark)


def _run(plan: Plan, sensor: Sensor, evidence: np.ndarray, values: np.ndarray, figures: np.ndarray) -> None:
    work, numbers = plan.work(), max(evidence.shape[1], int(plan.layout.start[plan.layout.visible]))
    # Frames that take long hold up the end of a run of them, so they come in longer runs.
    step = plan.lanes * max(1, _AT_ONCE * (4 if plan.method == "flooding" else 1) // (numbers * plan.lanes))
    for rows in (slice(at, at + step) for at in range(0, len(evidence), step)):
        written = values[rows] if values.dtype == plan.dtype else np.zeros(values[rows].shape, plan.dtype)
        plan.run(sensor.cases(evidence[rows]), written, figures[rows], work)
        values[rows] = written


def _refuse_impossible(value: np.ndarray, batch: Batch) -> None:
    if (impossible := ~(value > -np.inf)).any():
        rows = (
            f" in {impossible.sum():,} row(s): {listing(batch.matrix.rows.index[impossible])}"
            if not batch.single
            else ""
        )
        raise InputError(f"the evidence is impossible{rows}; the model gives it a probability of zero")


def _figures(plan: Plan, figures: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Those of each case, and those of the batch."""
    name = "log_partition" if plan.task == "marginals" else "log_score"
    # The best assignment found may break a hard constraint.
    feasible = figures[:, VALUE] > LOWEST
    each = {name: np.where(feasible, figures[:, VALUE] + plan.constant, -np.inf)}
    overall: dict[str, Any] = {name: each[name].sum() if feasible.all() else None, "method": plan.method}
    overall |= {"exact": plan.exact, "converged": True, "certified": plan.exact, "treewidth": plan.treewidth}
    if not plan.exact:
        error = "residual" if plan.task == "marginals" else "gap" if plan.method == "loopy" else "broken_checks"
        each |= {"converged": plan.converged(figures) & feasible, error: figures[:, ERROR]}
        each["iterations"] = abs(figures[:, SWEEPS]).astype(np.int32)
        overall |= {error: each[error].max(), "iterations": each["iterations"].max(), "max_iter": plan.schedule.most}
        overall |= {"converged": each["converged"].all(), "unconverged": (~each["converged"]).sum()}
        overall |= {"certified": error == "gap" and each["gap"].max() <= plan.schedule.tol and overall["converged"]}
        overall |= {"tol": plan.schedule.tol, "damping": plan.schedule.damping}
    return each, overall
