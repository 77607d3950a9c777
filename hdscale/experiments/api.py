"""The public functions that run experiments."""

import xarray as xr

from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Location, Result, Size
from hdscale.execution.running import restart_if_cluster_changes
from hdscale.experiments.destinations import check_destinations, check_experiment_destinations, save_figure
from hdscale.experiments.options import (
    POWER,
    REPRODUCE,
    ExperimentOptions,
    Family,
    GraphPlan,
    RecoveryGoal,
    SearchOptions,
    TrialFitOptions,
)
from hdscale.experiments.sample_size.estimate import estimate_sample_size
from hdscale.experiments.sample_size.presentation import draw_power_curve
from hdscale.experiments.sample_size.truths import choose_truth
from hdscale.experiments.theory.registry import EXPERIMENTS, check_data, run_experiment
from hdscale.jobs import as_result, open_runtime
from hdscale.store.results import write_result


@public(REPRODUCE)
@restart_if_cluster_changes
def reproduce(
    name: str,
    *,
    quick: bool = False,
    trials: int | None = None,
    data: Data | None = None,
    figure: Location | None = None,
    overwrite: bool = False,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Run one of the theory's experiments with hdscale's solvers, and return every trial's measurements.

    The manual's page on experiments gives the law that each one measures, and its settings.

    Examples
    --------
    >>> import hdscale
    >>> result = hdscale.reproduce("hidden-variables", quick=True)
    >>> print(result.attrs["summary"][1].strip())
    latent_graph found one factor and no edge in 6 of 6 trials.
    """
    options = ExperimentOptions.from_arguments(locals())
    check_data(name, data)
    figure_path = check_experiment_destinations(out, figure, overwrite, data)
    with open_runtime(out, memory_limit) as runtime:
        result = run_experiment(options, data, runtime)
        if out is not None:
            write_result(result, out)
    if figure_path is not None:
        save_figure(EXPERIMENTS[name].draw(result), figure_path)
    return result


@public(POWER)
@restart_if_cluster_changes
def power(
    fit: Result | None = None,
    *,
    nodes: int | None = None,
    degree: int | None = None,
    weight: float | None = None,
    graph: str | None = None,
    family: Family | None = None,
    mixed_signs: bool | None = None,
    rate: float = 0.8,
    recall: float | None = None,
    precision: float | None = None,
    exact: bool = False,
    min_weight: float = 0.0,
    penalty: str | float | None = None,
    rule: str | None = None,
    gamma: float | None = None,
    theory_constant: float | None = None,
    trials: int | None = None,
    max_samples: int = 100_000,
    figure: Location | None = None,
    overwrite: bool = False,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Find by simulation how many samples `select_graph` needs to recover a graph with the chance `rate`.

    The true graph is either a fitted one, or one planned by its `nodes`, `degree` and `weight`. A planned graph has new
    signs in each trial, and new edges too if it is random. The answer is the result's attribute `samples_needed`.

    Examples
    --------
    >>> import hdscale
    >>> answer = hdscale.power(nodes=6, graph="chain", weight=0.4, penalty="theory", trials=20)
    >>> answer.attrs["reached"], 50 < answer.attrs["samples_needed"] < 500
    (True, True)
    """
    plan = GraphPlan.from_arguments(locals())
    goal = RecoveryGoal.from_arguments(locals())
    fit_options = TrialFitOptions.from_arguments(locals())
    search = SearchOptions.from_arguments(locals())
    fitted = None if fit is None else as_result(fit, "graph")
    truth = choose_truth(fitted, plan)
    fit_keywords = fit_options.as_keywords({} if fitted is None else fitted.attrs)
    figure_path = check_destinations(out, figure, overwrite, fit)
    with open_runtime(out, memory_limit) as runtime:
        result = estimate_sample_size(truth, goal, fit_keywords, search, runtime)
        if out is not None:
            write_result(result, out)
    if figure_path is not None:
        save_figure(draw_power_curve(result), figure_path)
    return result
