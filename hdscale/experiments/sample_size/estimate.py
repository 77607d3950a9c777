"""The trials of `power`: draw samples from the true graph, fit them, and score the edges that were found."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.experiments.fits import edge_numbers
from hdscale.experiments.options import MIN_SAMPLES, RecoveryGoal, SearchOptions
from hdscale.experiments.result import POWER
from hdscale.experiments.sample_size.mixing import find_mixing_sweeps, needs_gibbs
from hdscale.experiments.sample_size.presentation import gather_findings
from hdscale.experiments.sample_size.search import Search
from hdscale.experiments.sample_size.truths import Truth
from hdscale.experiments.trials import Measurements, Trials, measure
from hdscale.experiments.true_graphs import TrueGraph
from hdscale.graph.api import select_graph

# What a trial holds for each value of its table: the draw, its copies and the fit's design matrix.
_CELL_BYTES = 24
# Trials on small tables share a task, up to this many values and this many trials.
_TASK_CELLS = 200_000
_MAX_TRIALS_PER_TASK = 5


def estimate_sample_size(
    truth: Truth, goal: RecoveryGoal, fit_keywords: Mapping[str, Any], search: SearchOptions, runtime: Runtime
) -> xr.Dataset:
    """Search for the sample size at which `select_graph(samples, **fit_keywords)` meets the goal often enough."""
    trials = Trials(runtime, search.trial_count, search.seed)
    settings = truth.as_attributes()
    nodes, family = settings["nodes"], settings["family"]
    _require_memory(runtime, nodes, family, MIN_SAMPLES)

    generator = np.random.default_rng(search.seed)
    example = truth.draw_graph(generator)
    first_size = _underestimate_size(example, goal)
    sampling = {"sweeps": find_mixing_sweeps(example, generator)} if needs_gibbs(example) else {}
    del example

    tables = []

    def run_trials(size: int, numbers: range) -> np.ndarray:
        _require_memory(runtime, nodes, family, size)
        per_task = int(np.clip(_TASK_CELLS // (size * nodes), 1, _MAX_TRIALS_PER_TASK))
        common = (truth, sampling, goal, fit_keywords)
        measured = trials.run(_run_trial, [size], *common, numbers=numbers, per_task=per_task)
        tables.append(pd.DataFrame({name: values[0] for name, values in measured.items()}).assign(samples=size))
        return measured["success"][0]

    answer = Search(run_trials, search).run(first_size)
    settings |= sampling | goal.as_attributes() | dict(fit_keywords)
    settings |= {"rate": search.rate, "max_samples": search.max_samples}
    return trials.build_result(POWER, gather_findings(pd.concat(tables), answer, settings), settings)


def _run_trial(
    generator: np.random.Generator,
    size: int,
    truth: Truth,
    sampling: Mapping[str, int],
    goal: RecoveryGoal,
    fit_keywords: Mapping[str, Any],
) -> Measurements:
    graph = truth.draw_graph(generator)
    fit = select_graph(graph.draw_samples(generator, size, **sampling), family=graph.family, **fit_keywords)
    found = edge_numbers(fit)
    wanted = graph.edge_numbers[abs(graph.weights) >= goal.min_weight]
    recall = np.isin(wanted, found).mean() if len(wanted) else 1.0
    precision = np.isin(found, graph.edge_numbers).mean() if len(found) else 1.0
    is_recovery = recall >= goal.min_recall and precision >= goal.min_precision
    return measure([fit], success=is_recovery, recall=recall, precision=precision)


def _require_memory(runtime: Runtime, nodes: int, family: str, size: int) -> None:
    cells = nodes * size
    if family == "gaussian":
        # The eigenvalues of its couplings come from a dense matrix.
        cells += nodes**2
    runtime.budget.require(
        _CELL_BYTES * cells * runtime.budget.threads,
        f"simulating {size:,} samples of {nodes:,} nodes",
        "lower --max-samples" if size > MIN_SAMPLES else "",
    )


def _underestimate_size(graph: TrueGraph, goal: RecoveryGoal) -> float:
    """A size that is surely too small, at which the weakest edge that must be found is lost in the noise."""
    weights = abs(graph.weights)
    if not len(weights):
        raise InputError("the graph has no edge to recover")
    if weights.max() < goal.min_weight:
        raise InputError(
            f"min_weight is {goal.min_weight:g} but the strongest edge weighs {weights.max():.3g}; lower it"
        )
    weakest = np.quantile(weights[weights >= goal.min_weight], 1 - goal.min_recall, method="higher")
    return float(np.log(graph.nodes) / weakest**2)
