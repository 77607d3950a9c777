"""Computing with a model: marginals, most probable states, and how well it predicts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from hdscale.errors import InputError, check_choice, check_count, check_number, listing
from hdscale.execution.executor import Runtime
from hdscale.execution.running import restarting
from hdscale.inference import fitted, gaussian
from hdscale.inference.api_models import as_model
from hdscale.inference.cases import as_rows, parted
from hdscale.inference.discrete import infer_discrete
from hdscale.inference.evidence import Batch, as_batch, no_evidence
from hdscale.inference.plan import METHODS, TASKS, Options
from hdscale.inference.result import with_error_rates
from hdscale.jobs import Size, finish, job, working
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import as_matrix
from hdscale.store.ownership import check_target


@restarting
def infer(
    model: Any,
    evidence: Any = None,
    task: str = "marginals",
    *,
    costs: Any = None,
    method: str = "auto",
    max_iter: int | None = None,
    tol: float | None = None,
    damping: float | None = None,
    truth: Any = None,
    out: Any = None,
    memory_limit: Size = None,
    seed: int = 0,
    **reading: Any,
) -> xr.Dataset:
    """Each variable's "marginals", or the most probable joint state ("map"), given the evidence.

    The answer is exact on a graph without cycles, and by elimination where the treewidth allows. Otherwise messages
    pass round the cycles, and the result says whether they converged. A Gaussian graph gives conditional means.

    Args:
        model: A model or a fitted graph, or the path of either.
        evidence: A mapping of variable to state, or a UAI evidence file (.evid). Or any matrix or array: one case, or a
            batch with a case in each row. Its values are what the model emits, or else states; NaN is unobserved.
            A chain also takes a list of sequences of different lengths.
        costs: Instead of a matrix of evidence, minus the log likelihood of each state, along a last dimension. A code
            also takes one log likelihood ratio, `log P(0) / P(1)`, for each bit.
        method: "exact" eliminates whatever fits in memory, and "loopy" never does.
        max_iter, tol, damping: For a graph with cycles: the most sweeps, the change in a log message or the relative
            duality gap to reach, and the share of its old value that a sum-product message keeps.
        truth: The true states, shaped like the assignment. Adds `error_rate` and `case_error_rate`.
    """
    options = _options(task, method, max_iter, tol, damping, seed)
    if out is not None:
        check_target(out, matrix=False, inputs=(model, evidence, costs, truth))
    model = as_model(model)
    given, data = parted(model, evidence, costs)
    continuous = model.attrs["family"] == "gaussian"
    if continuous and (costs is not None or truth is not None):
        raise InputError("a Gaussian model has no states, so it takes neither costs nor truth")
    if data is None:
        if reading:
            raise InputError(f"the option {listing(reading)} does not apply without a matrix of evidence")
        with working(out, memory_limit) as runtime:
            batch = gaussian.one_case(model, given) if continuous else no_evidence(model)
            result = _solved(model, batch, given, truth, runtime, options)
            if task == "map" and not continuous:
                summed = infer_discrete(model, batch, given, runtime, replace(options, task="marginals"))
                result.attrs["log_partition"] = summed.attrs["log_partition"]
            return finish(result, out)
    rows, single = as_rows(data, ragged=model.attrs["family"] == "chain")
    with job("infer", rows, out, memory_limit, reading) as (matrix, runtime):
        batch = as_batch(model, matrix, costs=costs is not None, single=single)
        return finish(_solved(model, batch, given, truth, runtime, options), out)


def _options(task: str, method: str, max_iter: Any, tol: Any, damping: Any, seed: int) -> Options:
    check_choice("task", task, TASKS)
    check_choice("method", method, METHODS)
    return Options(
        task,
        method,
        None if max_iter is None else check_count("max_iter", max_iter),
        None if tol is None else check_number("tol", tol),
        None if damping is None else check_number("damping", damping, zero=True, most=0.99),
        check_count("seed", seed, least=0),
    )


def _solved(
    model: xr.Dataset, batch: Batch, given: Mapping[Any, Any], truth: Any, runtime: Runtime, options: Options
) -> xr.Dataset:
    if model.attrs["family"] == "gaussian":
        return gaussian.conditional_means(model, batch, runtime, options)
    rows, _ = as_rows(truth, ragged=model.attrs["family"] == "chain")
    known = None if truth is None else as_matrix(rows, ReadOptions(), runtime)
    result = infer_discrete(model, batch, given, runtime, options)
    return with_error_rates(result, model, batch, known, runtime) if known else result


@restarting
def pseudo_likelihood(
    model: Any, data: Any, *, out: Any = None, memory_limit: Size = None, **reading: Any
) -> xr.Dataset:
    """How well an Ising or Gaussian model predicts each value of `data` from the rest of its row; higher is better.

    `log_likelihood` is each node's mean, and the attribute `pseudo_likelihood` the mean over all values. A missing
    neighbour counts as its node's mean.
    """
    model = as_model(model)
    if model.attrs["family"] not in ("ising", "gaussian"):
        raise InputError(f"pseudo-likelihood is for Ising and Gaussian models, not for {model.attrs['family']!r}")
    with job("graph", as_rows(data)[0], out, memory_limit, reading) as (matrix, runtime):
        return finish(fitted.score(model, matrix, runtime), out)
