"""The proximal method for completion, whose guarantee is 1/t but which converges linearly given enough samples.

The problem is that of noisy_completion.py: a d x d matrix of rank r, with n observations.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse
import xarray as xr
from matplotlib.figure import Figure

from hdscale.completion.fit import CompletionProblem
from hdscale.completion.observed import observed_part
from hdscale.completion.options import CompletionOptions
from hdscale.declarations.results import Variable
from hdscale.execution.progress import Event, listen_to_progress
from hdscale.experiments import charts
from hdscale.experiments.curves import fit_line
from hdscale.experiments.fits import low_rank_matrix
from hdscale.experiments.theory.experiment import Experiment
from hdscale.experiments.theory.noisy_completion import (
    complete_as_in_theory,
    draw_unit_matrix,
    observe_entries,
    options_of_theory,
)
from hdscale.experiments.trials import Findings, Measurements, Trials, measure
from hdscale.jobs import start_job
from hdscale.readers.options import RATINGS

# The line is fitted from this step, until the distance is under the floor. Rounding leaves about 1e-13.
_FIRST_FITTED_STEP = 10
_FLOOR = 1e-12
# The optimum is certified to this duality gap, and then further sweeps bring it as close as rounding allows.
_OPTIMUM_TOL = 1e-12
_FURTHER_SWEEPS = 100
# With a tolerance that is below rounding, a solver takes all the steps that it is allowed, as exactly as it can.
_UNREACHABLE_TOL = 1e-300

_VARIABLES = {
    "contraction": Variable("size", "The factor by which the distance to the optimum falls in a step."),
    "straightness": Variable("size", "The R^2 of the line through the mean `log_distance`."),
    "floor_reached": Variable("size", "The step at which the mean distance is under `floor`, or 0 if it never is."),
    "log_distance": Variable("size trial iteration", "The log10 of the Frobenius distance to the optimum, over d."),
    "samples": Variable("size", "The sample size n."),
    "multiple": Variable("size", "The sample size over r d log d."),
}


class _Decay(NamedTuple):
    """How one mean curve falls. The fields are the variables of the same names."""

    contraction: float
    straightness: float
    floor_reached: int


def _run_trial(generator: np.random.Generator, case: tuple[int, int, int, int]) -> Measurements:
    side, rank, size, steps = case
    observed = observe_entries(generator, draw_unit_matrix(generator, side, rank), size)
    # The optimum comes from the other solver, so that the method is not measured against its own last iterate.
    certified = complete_as_in_theory(observed, tol=_OPTIMUM_TOL, max_iter=5000)
    refined = complete_as_in_theory(observed, tol=_UNREACHABLE_TOL, max_iter=_FURTHER_SWEEPS, warm_start=certified)
    optimum = low_rank_matrix(refined)
    distances = _follow_proximal_method(observed, optimum, steps) / side
    return measure([certified], log_distance=np.log10(distances))


def _follow_proximal_method(observed: scipy.sparse.coo_array, optimum: np.ndarray, steps: int) -> np.ndarray:
    """The distance to the optimum after each step. A result holds only the last iterate, so this watches the solver."""
    # No gap meets a negative tolerance, so the method takes every step.
    options = CompletionOptions(**options_of_theory(observed), method="proximal", tol=-1.0, max_iter=steps)
    distances = []
    with start_job(observed, None, None, {"repeats": "all"}, replace(RATINGS, allows_repeats=True)) as (
        matrix,
        runtime,
    ):
        problem = CompletionProblem(observed_part(matrix, runtime, "missing"), runtime, options)

        def measure_distance(_: Event) -> None:
            u, s, v, _offsets = problem.solver.iterate.gather_svd()
            distances.append(np.linalg.norm((u * s) @ v.T / problem.gain - optimum))

        with listen_to_progress(measure_distance):
            problem.solve()
    return np.array(distances)


def _measure_decay(log_distance: np.ndarray) -> _Decay:
    is_at_floor = log_distance <= np.log10(_FLOOR)
    floor_reached = int(is_at_floor.argmax()) + 1 if is_at_floor.any() else 0
    steps = np.arange(_FIRST_FITTED_STEP, floor_reached or len(log_distance))
    slope, straightness = fit_line(steps, log_distance[steps])
    return _Decay(10**slope, straightness, floor_reached)


def _describe_decay(size: int, decay: _Decay, log_distance: np.ndarray) -> str:
    if decay.floor_reached:
        end = f"under {_FLOOR:g} after {decay.floor_reached}"
    else:
        end = f"{10 ** log_distance[-1]:.1e} after {len(log_distance)}"
    return (
        f"  n = {size:,}: times {decay.contraction:.3f} a step (R^2 of its log {decay.straightness:.4f}); {end} steps."
    )


def _run(trials: Trials, quick: bool) -> Findings:
    side = 30 if quick else 200
    steps = 70 if quick else 300
    multiples = [0.25, 40] if quick else [0.25, 2, 8, 24]
    rank = int(np.ceil(np.log(side)))
    sizes = [round(multiple * rank * side * np.log(side)) for multiple in multiples]
    log_distance = trials.run(_run_trial, [(side, rank, size, steps) for size in sizes])["log_distance"]
    mean_curves = log_distance.mean(axis=1)
    decays = [_measure_decay(curve) for curve in mean_curves]
    variables = {name: [getattr(decay, name) for decay in decays] for name in _Decay._fields}
    heading = f"The proximal method at d = {side} and rank {rank}. The distance to the optimum:"
    return Findings(
        variables={**variables, "log_distance": log_distance},
        axes={"iteration": np.arange(1, steps + 1)},
        settings={"samples": sizes, "multiple": multiples},
        attributes={"side": side, "rank": rank, "floor": _FLOOR},
        summary=[heading, *map(_describe_decay, sizes, decays, mean_curves, strict=True)],
    )


def _draw(result: xr.Dataset) -> Figure:
    figure, ((ax,),) = charts.make_panels(1, 1, size=(9, 4.6))
    steps = result["iteration"].values
    for index in range(result.sizes["size"]):
        curve = result.isel(size=index)
        label = f"n = {curve['samples'].item():,} = {curve['multiple'].item():g} r d log d"
        charts.plot_means(ax, steps, curve["log_distance"], style=index, label=label, markevery=20, errorevery=20)
    ax.plot(steps, -np.log10(steps), label="1 / t", **charts.GUIDE_LINE)
    ax.set(xlabel="iteration t", ylabel="log10 of the distance to the optimum")
    ax.set_title(f"The proximal method at d = {result.attrs['side']}, rank {result.attrs['rank']}")
    figure.legend(frameon=False, loc="outside right center")
    return figure


EXPERIMENT: Experiment = Experiment(run=_run, draw=_draw, variables=_VARIABLES, trials=5, quick_trials=2)
