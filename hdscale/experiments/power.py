"""How many samples `select_graph` needs to recover a graph, found by simulation."""

import inspect
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hdscale.declarations.shared import Size
from hdscale.errors import InputError, check_choice, check_count, check_number, listing
from hdscale.execution.executor import Runtime
from hdscale.execution.running import restarting
from hdscale.experiments import charts, power_result
from hdscale.experiments.fits import edge_numbers
from hdscale.experiments.mixing import MOST_SWEEPS, mixing_sweeps, needs_gibbs
from hdscale.experiments.models import SWEEPS, Fitted, Planned, Truth
from hdscale.experiments.search import LEAST, Search
from hdscale.experiments.trials import Trials
from hdscale.graph.api import select_graph
from hdscale.jobs import as_result, open_runtime
from hdscale.store.ownership import check_target
from hdscale.store.results import write_result

# What a trial holds for each value of its table: the draw, its copies and the fit's design.
_CELL_BYTES = 24


class Goal(NamedTuple):
    """A success has `recall` of the true edges of at least `min_weight`, and `precision` of its edges are true."""

    recall: float
    precision: float
    min_weight: float


@restarting
def power(
    fit: Any = None,
    *,
    nodes: int | None = None,
    degree: int | None = None,
    weight: float | None = None,
    graph: str | None = None,
    family: str | None = None,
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
    figure: Any = None,
    overwrite: bool = False,
    out: Any = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """The number of samples at which `select_graph` recovers a planned or a fitted graph with the chance `rate`.

    The answer is the attribute `samples_needed`, with the 95% interval `samples_low` to `samples_high`. If no size up
    to `max_samples` is enough, `reached` is False and there is no answer.

    Args:
        fit: A result of `select_graph`, or its path, to take as the truth. Otherwise describe a planned graph.
        nodes, degree, weight: The planned graph's size, its degree, and the weight of its weakest edge, which every
            edge is given: an Ising coupling, or a partial correlation.
        graph, family, mixed_signs: Its shape ("random"), "ising" (the default) or "gaussian", and whether its edges
            have random signs (they do), as in `hdscale.simulate`.
        recall, precision: A recovery finds at least `recall` (0.9) of the true edges, and at least `precision` (0.9)
            of the edges that it reports are true.
        exact: Both are 1.
        min_weight: True edges weaker than this need not be found.
        penalty, rule, gamma, theory_constant: As for `select_graph`; by default the fit's, or else its defaults.
        trials: The number at each size near the answer: by default 100, or more for a rate above 0.9.
        figure, overwrite: A .png, .svg or .pdf file to draw the curve in, and whether it may be replaced.
    """
    plan = {"nodes": nodes, "degree": degree, "weight": weight, "graph": graph, "family": family}
    plan = {name: value for name, value in (plan | {"mixed_signs": mixed_signs}).items() if value is not None}
    fitted = None if fit is None else as_result(fit, "graph")
    model, goal = _model(fitted, plan), _goal(recall, precision, exact, min_weight)
    fitting = _fitting(fitted, {"penalty": penalty, "rule": rule, "gamma": gamma, "theory_constant": theory_constant})
    count, most = _trial_count(rate, trials), check_count("max_samples", max_samples, least=LEAST)
    generator = np.random.default_rng(check_count("seed", seed, least=0))
    if out is not None:
        check_target(out, matrix=False, inputs=(fit,))
    path = charts.figure_path(figure, overwrite, (fit, out))
    with open_runtime(out, memory_limit) as runtime:
        running, measured, about = Trials(runtime, count, seed), [], model.described()
        _require(runtime, about, LEAST)
        example = model.truth(generator)
        guess, sampling = _guess(example, goal), _sampling(example, generator)
        model = model.swept(sampling.get("sweeps", SWEEPS))

        def outcomes(size: int, numbers: range) -> np.ndarray:
            _require(runtime, about, size)
            per_task = int(np.clip(200_000 // (size * example.nodes), 1, 5))
            own = running.run(_power_trials, [size], model, goal, fitting, numbers=numbers, per_task=per_task)
            measured.append((size, {name: values[0] for name, values in own.items()}))
            return own["success"][0]

        answer = Search(outcomes, rate, count, most).run(guess)
        settings = about | sampling | goal._asdict() | fitting | {"rate": rate, "max_samples": most}
        result = running.result("power", power_result.assemble(measured, answer, settings), settings)
        if out is not None:
            write_result(result, out)
    charts.save(power_result.draw, result, path)
    return result


def _power_trials(
    generator: np.random.Generator,
    size: int,
    model: Planned | Fitted,
    goal: Goal,
    fitting: dict[str, Any],
) -> dict[str, Any]:
    truth = model.truth(generator)
    fit = select_graph(truth.draw(generator, size), family=truth.family, **fitting)
    found = edge_numbers(fit)
    wanted = truth.pairs[abs(truth.weights) >= goal.min_weight]
    recall = np.isin(wanted, found).mean() if len(wanted) else 1.0
    precision = np.isin(found, truth.pairs).mean() if len(found) else 1.0
    return {
        "success": recall >= goal.recall and precision >= goal.precision,
        "recall": recall,
        "precision": precision,
        "certified": [fit.attrs["certified"]],
    }


def _model(fit: xr.Dataset | None, plan: dict[str, Any]) -> Planned | Fitted:
    if fit is not None and plan:
        raise InputError(f"give a fitted graph or a planned one, not both: leave out {listing(plan)}")
    if fit is None and not {"nodes", "weight"} <= set(plan):
        raise InputError("give a fitted graph, or plan one with --nodes, --degree and --weight")
    return Planned(**plan) if fit is None else Fitted.of(fit)


def _goal(recall: float | None, precision: float | None, exact: bool, min_weight: float) -> Goal:
    if exact and (recall, precision) != (None, None):
        raise InputError("exact sets recall and precision to 1; give either it or them")
    share = 1.0 if exact else 0.9
    return Goal(
        share if recall is None else check_number("recall", recall, most=1),
        share if precision is None else check_number("precision", precision, zero=True, most=1),
        check_number("min_weight", min_weight, zero=True),
    )


def _fitting(fit: xr.Dataset | None, given: dict[str, Any]) -> dict[str, Any]:
    """The options of each trial's fit."""
    defaults = {name: one.default for name, one in inspect.signature(select_graph).parameters.items()}
    usual = defaults if fit is None else fit.attrs
    own = {name: usual[name] if value is None else value for name, value in given.items()}
    check_choice("rule", own["rule"], ("and", "or"))
    if isinstance(own["penalty"], str):
        check_choice("penalty, if not a number,", own["penalty"], ("auto", "ebic", "cv", "stars", "theory"))
    else:
        own["penalty"] = check_number("penalty", own["penalty"])
    own["gamma"] = check_number("gamma", own["gamma"], zero=True)
    return own | {"theory_constant": check_number("theory_constant", own["theory_constant"])}


def _trial_count(rate: float, trials: int | None) -> int:
    """With under about `4 rate / (1 - rate)` trials, not even a run of successes shows that the chance is `rate`."""
    if check_number("rate", rate, most=1) > 0.999:
        raise InputError(f"rate must be at most 0.999, not {rate}: no number of trials can show certainty")
    least = max(2, int(np.ceil(3.85 * rate / (1 - rate))))
    usual = max(100, round(10 / (1 - rate)))
    return usual if trials is None else check_count(f"trials, at a rate of {rate},", trials, least=least)


def _require(runtime: Runtime, about: dict[str, Any], size: int) -> None:
    """A Gaussian is drawn through a dense factor of its precision matrix."""
    cells = about["nodes"] * (size + about["nodes"] * (about["family"] == "gaussian"))
    purpose = f"simulating {size:,} samples of {about['nodes']:,} nodes"
    runtime.budget.require(
        _CELL_BYTES * cells * runtime.budget.threads, purpose, "lower --max-samples" * (size > LEAST)
    )


def _sampling(truth: Truth, generator: np.random.Generator) -> dict[str, Any]:
    """If samples come from Gibbs chains: how long those must be."""
    if not needs_gibbs(truth):
        return {}
    if (sweeps := mixing_sweeps(truth, generator)) is None:
        raise InputError(
            f"this graph cannot be sampled faithfully: its edges, of weights up to {abs(truth.weights).max():.2g}, "
            f"are so strong that Gibbs chains have not mixed after {MOST_SWEEPS:,} sweeps; plan for a lower weight or "
            "degree, or fit with a higher penalty"
        )
    return {"sweeps": sweeps}


def _guess(truth: Truth, goal: Goal) -> float:
    """A size that is surely too small: there the weakest edge that must be found is well under the noise's largest."""
    weights = abs(truth.weights)
    if not len(weights):
        raise InputError("the graph has no edge to recover")
    if weights.max() < goal.min_weight:
        raise InputError(
            f"min_weight is {goal.min_weight:g} but the strongest edge weighs {weights.max():.3g}; lower it"
        )
    weakest = np.quantile(weights[weights >= goal.min_weight], 1 - goal.recall, method="higher")
    return float(np.log(truth.nodes) / weakest**2)
