"""Inference on a discrete model: unroll it into a factor graph, plan the message passing, and run that on each case."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from hdscale.errors import InputError, quote_some
from hdscale.execution.runtime import Runtime
from hdscale.inference.batch import Batch
from hdscale.inference.blockwise import solve_in_blocks
from hdscale.inference.evidence import Evidence, collect_known_states
from hdscale.inference.factor_graph import clamp_states
from hdscale.inference.kernels.messages import ERROR, LOWEST, SWEEPS, VALUE
from hdscale.inference.labelling import label_solution
from hdscale.inference.likelihoods import Likelihood
from hdscale.inference.models import labels_of, unroll
from hdscale.inference.options import InferenceOptions
from hdscale.inference.plan import Plan, make_plan
from hdscale.linalg.segments import cut_range

# Cases are turned into log likelihoods in groups of about this many numbers, so that those stay in the cache.
_GROUP_VALUES = 2**19
# The memory of an unrolled graph and its layout, for each variable of a grid, which is the largest of the families.
_BYTES_PER_VARIABLE = 500


def infer_discrete(
    model: xr.Dataset, batch: Batch, evidence: Evidence, runtime: Runtime, options: InferenceOptions
) -> xr.Dataset:
    """Find the marginals or the most probable states of each case."""
    labels = labels_of(model, batch.shape)
    runtime.local.budget.require(_BYTES_PER_VARIABLE * len(labels), f"a model of {len(labels):,} variables")
    known_states = collect_known_states(model, labels, evidence.named)
    result = _solve_task(model, batch, known_states, runtime, options)
    if not options.wants_marginals and evidence.data is None:
        # For one case the sum is cheap, and with it the assignment's log score gives its probability.
        summed = _solve_task(model, batch, known_states, runtime, replace(options, task="marginals"))
        result.attrs["log_partition"] = summed.attrs["log_partition"]
    return result


def _solve_task(
    model: xr.Dataset, batch: Batch, known_states: np.ndarray, runtime: Runtime, options: InferenceOptions
) -> xr.Dataset:
    assert batch.likelihood
    if batch.likelihood.is_ragged:
        # Messages are exact along a chain in any case, and only the exact kernels know where a short sequence ends.
        options = replace(options, method="auto")
    graph = clamp_states(unroll(model, batch.shape), known_states)
    plan = make_plan(graph, options, batch.count, runtime.budget)
    marginal_dtype = np.float64 if batch.is_single else np.float32
    solution = solve_in_blocks(
        batch,
        runtime,
        partial(_solve_cases, plan, batch.likelihood),
        answer_shape=(graph.model_variable_count, plan.answer_width)
        if options.wants_marginals
        else (graph.model_variable_count,),
        dtype=marginal_dtype if options.wants_marginals else plan.answer_dtype,
        checkpoint_key=(
            model.attrs["fingerprint"],
            known_states,
            options,
            plan.algorithm,
            batch.shape,
            batch.likelihood,
        ),
    )
    _refuse_impossible_cases(solution.statistics[:, VALUE], batch)
    per_case, attributes = _name_statistics(plan, solution.statistics)
    attributes |= {"task": options.task, "observed": int((known_states >= 0).sum()), "seed": options.seed}
    answer_name = "marginal" if options.wants_marginals else "assignment"
    return label_solution(model, batch, solution, answer_name=answer_name, per_case=per_case, attributes=attributes)


def _solve_cases(
    plan: Plan, likelihood: Likelihood, evidence: np.ndarray, answers: np.ndarray, statistics: np.ndarray
) -> None:
    """Run the plan's kernel on a block of cases, a group at a time."""
    work = plan.make_work_array()
    values_per_case = max(evidence.shape[1], int(plan.layout.belief_start[plan.layout.model_variable_count]))
    # A codeword that is slow to decode leaves the kernel partly idle at the end of a group, so their groups are larger.
    group_values = 4 * _GROUP_VALUES if plan.algorithm == "flooding" else _GROUP_VALUES
    group_cases = plan.cases_at_once * max(1, group_values // (values_per_case * plan.cases_at_once))
    for group in cut_range(len(evidence), group_cases):
        written = answers[group]
        if answers.dtype != plan.answer_dtype:
            written = np.zeros(written.shape, plan.answer_dtype)
        plan.run_kernel(likelihood.make_cases(evidence[group]), written, statistics[group], work)
        answers[group] = written


def _refuse_impossible_cases(log_values: np.ndarray, batch: Batch) -> None:
    is_impossible = ~(log_values > -np.inf)
    if not is_impossible.any():
        return
    where = ""
    if not batch.is_single:
        where = f" in {is_impossible.sum():,} row(s): {quote_some(batch.matrix.rows.index[is_impossible])}"
    raise InputError(f"the evidence is impossible{where}; the model gives it a probability of zero")


def _name_statistics(plan: Plan, statistics: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, object]]:
    """Return each case's statistics under their names in the result, and the attributes that sum up the batch."""
    value_name = "log_partition" if plan.task == "marginals" else "log_score"
    # The best assignment that was found may break a hard constraint.
    is_feasible = statistics[:, VALUE] > LOWEST
    per_case = {value_name: np.where(is_feasible, statistics[:, VALUE] + plan.constant, -np.inf)}
    attributes: dict[str, object] = {
        value_name: per_case[value_name].sum() if is_feasible.all() else None,
        "method": plan.algorithm,
        "exact": plan.is_exact,
        "converged": True,
        "certified": True,
        "treewidth": plan.treewidth,
    }
    if plan.is_exact:
        return per_case, attributes

    has_converged = plan.has_converged(statistics) & is_feasible
    error = statistics[:, ERROR]
    iterations = statistics[:, SWEEPS].astype(np.int32)
    per_case |= {"converged": has_converged, plan.error_name: error, "iterations": iterations}
    attributes |= {
        plan.error_name: error.max(),
        "iterations": iterations.max(),
        "max_iter": plan.sweeps.max_sweeps,
        "converged": has_converged.all(),
        "unconverged": (~has_converged).sum(),
        # Only a duality gap proves anything.
        "certified": plan.error_name == "gap" and error.max() <= plan.sweeps.tol and has_converged.all(),
        "tol": plan.sweeps.tol,
        "damping": plan.sweeps.damping,
    }
    return per_case, attributes
