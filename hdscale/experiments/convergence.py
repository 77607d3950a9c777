"""The textbook proximal method, whose guarantee is 1/t but which converges linearly once samples are enough."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.experiments import charts
from hdscale.experiments.completion import complete_plainly, observe, unit_matrix
from hdscale.experiments.curves import straight_line
from hdscale.experiments.fits import low_rank_matrix
from hdscale.experiments.trials import Trials

TRIALS = 5, 2
# Rounding leaves about 1e-13. A curve is judged from the end of its start down to a little above that.
FLOOR, _START = 1e-12, 10
# The gap that certifies the optimum, which is then polished as far as rounding allows.
_TOL, _POLISH = 1e-12, 100
# No fit meets this tolerance, so a solver that is given it takes every step that it is allowed.
_UNREACHABLE = 1e-300


def _convergence_trials(generator: np.random.Generator, case: tuple[int, ...]) -> dict[str, Any]:
    """The optimum comes from the other solver, so that the method is not measured against its own end."""
    side, rank, size, steps = case
    observed = observe(generator, unit_matrix(generator, side, rank), size)
    reference = complete_plainly(observed, tol=_TOL, max_iter=5000)
    optimum = low_rank_matrix(complete_plainly(observed, tol=_UNREACHABLE, max_iter=_POLISH, warm_start=reference))
    fit, distances = None, []
    for _ in range(steps):
        fit = complete_plainly(observed, method="proximal", tol=_UNREACHABLE, max_iter=1, warm_start=fit)
        distances.append(np.linalg.norm(low_rank_matrix(fit) - optimum) / side)
    return {"log_distance": np.log10(distances), "certified": [reference.attrs["certified"]]}


def _fall(mean: np.ndarray) -> tuple[float, float, int]:
    """A mean curve's factor a step, how straight it is, and the step at which it reaches the floor (0 if none)."""
    floored = mean <= np.log10(FLOOR)
    reached = int(floored.argmax()) + 1 if floored.any() else 0
    steps = np.arange(_START, reached or len(mean))
    slope, straightness = straight_line(steps, mean[steps])
    return 10**slope, straightness, reached


def run(trials: Trials, quick: bool) -> xr.Dataset:
    side, steps, multiples = (30, 70, [0.25, 40]) if quick else (200, 300, [0.25, 2, 8, 24])
    rank = int(np.ceil(np.log(side)))
    sizes = [round(multiple * rank * side * np.log(side)) for multiple in multiples]
    measured = trials.run(_convergence_trials, [(side, rank, size, steps) for size in sizes])["log_distance"]
    falls = [_fall(mean) for mean in measured.mean(axis=1)]
    names = ("contraction", "straightness", "floor_reached")
    variables: dict[str, Any] = {name: ("size", [fall[at] for fall in falls]) for at, name in enumerate(names)}
    variables["log_distance"] = (("size", "trial", "iteration"), measured)
    coords = {"samples": ("size", sizes), "multiple": ("size", multiples), "iteration": np.arange(1, steps + 1)}
    summary = [f"The proximal method at d = {side} and rank {rank}. The distance to the optimum:"]
    for size, (factor, straightness, reached), last in zip(sizes, falls, measured[..., -1].mean(axis=1), strict=True):
        end = f"under {FLOOR:g} after {reached}" if reached else f"{10**last:.1e} after {steps}"
        summary.append(f"  n = {size:,}: times {factor:.3f} a step (R^2 of its log {straightness:.4f}); {end} steps.")
    return xr.Dataset(variables, coords, {"side": side, "rank": rank, "floor": FLOOR, "summary": summary})


def draw(result: xr.Dataset) -> Figure:
    figure, ((ax,),) = charts.panels(1, 1, 9, 4.6)
    steps = result["iteration"].values
    for at in range(result.sizes["size"]):
        own = result.isel(size=at)
        label = f"n = {own['samples'].item():,} = {own['multiple'].item():g} r d log d"
        charts.curve(ax, steps, own["log_distance"], at, label, markevery=20, errorevery=20)
    ax.plot(steps, -np.log10(steps), label="1 / t", **charts.GUIDE)
    ax.set(xlabel="iteration t", ylabel="log10 of the distance to the optimum")
    ax.set_title(f"The proximal method at d = {result.attrs['side']}, rank {result.attrs['rank']}")
    figure.legend(frameon=False, loc="outside right center")
    return figure
