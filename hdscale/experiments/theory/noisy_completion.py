"""The error of noisy completion, which depends on the sample size only through n / (r d log d).

The matrix is d x d, with d called its side, and has rank r. There are n observations of its entries.
"""

from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr
from matplotlib.figure import Figure

from hdscale.completion.api import complete
from hdscale.declarations.results import Variable
from hdscale.experiments import charts
from hdscale.experiments.fits import low_rank_matrix
from hdscale.experiments.theory.experiment import Experiment
from hdscale.experiments.theory.rescaling import RESCALING_VARIABLES, describe_crossings, measure_crossings, plot_series
from hdscale.experiments.trials import Findings, Measurements, Trials, measure

_NOISE = 0.5
_SERIES = ("Exactly low rank", "Nearly low rank")
_RESCALINGS = ("n / (r d log d)",) * len(_SERIES)
_LEVEL = 0.2

_VARIABLES = RESCALING_VARIABLES | {
    "error": Variable("series curve trial size", "The squared Frobenius error, for a true matrix of norm 1."),
    "side": Variable("curve", "The number of rows and of columns, d."),
    "rank": Variable("curve", "The rank r."),
    "unit": Variable("curve", "What the sample size is divided by to rescale it: r d log d."),
    "label": Variable("curve", "The curve's name in the figure."),
}


def draw_unit_matrix(generator: np.random.Generator, side: int, rank: int, has_tail: bool = False) -> np.ndarray:
    """A random matrix of Frobenius norm 1 with `rank` equal singular values.

    With a tail it is only nearly of low rank: its j-th singular value after those is `(rank / j)^2` times as large.
    """
    components = side if has_tail else rank
    left, right = (np.linalg.qr(generator.standard_normal((side, components)))[0] for _ in range(2))
    values = np.minimum(1, rank / np.arange(1, components + 1)) ** 2
    return (left * values / np.linalg.norm(values)) @ right.T


def observe_entries(generator: np.random.Generator, truth: np.ndarray, count: int) -> scipy.sparse.coo_array:
    """Draw entries with replacement. Each is multiplied by the matrix's side, and has noise of its own."""
    side = len(truth)
    rows, columns = generator.integers(side, size=(2, count))
    values = side * truth[rows, columns] + _NOISE * generator.standard_normal(count)
    return scipy.sparse.coo_array((values, (rows, columns)), truth.shape)


def options_of_theory(observed: scipy.sparse.coo_array) -> dict[str, Any]:
    """The options of `complete` for the plain nuclear-norm estimator, with no offsets and no weighting.

    The penalty is the theory's bound on the spectral norm of the noise, with a constant of 1.
    """
    side = observed.shape[0]
    penalty = _NOISE * np.sqrt(observed.nnz * np.log(side) / side)
    return {"penalty": penalty, "weighting": 0.0, "offsets": False, "max_rank": side}


def complete_as_in_theory(observed: scipy.sparse.coo_array, **options: Any) -> xr.Dataset:
    """Fit that estimator, with every repeated observation kept."""
    return complete(observed, absent="missing", repeats="all", **options_of_theory(observed), **options)


def _run_trial(generator: np.random.Generator, case: tuple[int, int, bool, list[int]]) -> Measurements:
    side, rank, has_tail, sizes = case
    truth = draw_unit_matrix(generator, side, rank, has_tail)
    fits = [complete_as_in_theory(observe_entries(generator, truth, size), tol=1e-4) for size in sizes]
    return measure(fits, error=[np.square(low_rank_matrix(fit) / side - truth).sum() for fit in fits])


def _run(trials: Trials, quick: bool) -> Findings:
    sides = np.array([20, 40] if quick else [40, 60, 80, 100])
    ranks = np.ceil(np.log(sides) ** 2).astype(int)
    unit = ranks * sides * np.log(sides)
    sizes = np.outer(unit, np.geomspace(0.5, 8, 5 if quick else 8)).round().astype(int)
    curves = list(zip(sides.tolist(), ranks.tolist(), sizes.tolist(), strict=True))

    cases = [(side, rank, has_tail, counts) for has_tail in (False, True) for side, rank, counts in curves]
    error = trials.run(_run_trial, cases)["error"].reshape(len(_SERIES), len(sides), trials.count, -1)
    samples = np.array([sizes] * len(_SERIES))
    crossings = measure_crossings(error, samples, unit, level=_LEVEL, is_rising=False, seed=trials.seed)
    heading = f"Noisy completion at d = {', '.join(map(str, sides))}. The squared error falls to {_LEVEL} at:"
    return Findings(
        variables={"error": error, **crossings},
        axes={"series": _SERIES},
        settings={
            "rescaling": _RESCALINGS,
            "side": sides,
            "rank": ranks,
            "unit": unit,
            "label": [f"d = {side}, r = {rank}" for side, rank, _ in curves],
            "samples": samples,
        },
        attributes={"level": _LEVEL, "noise_variance": _NOISE**2},
        summary=[heading, *describe_crossings(crossings, _SERIES, _RESCALINGS)],
    )


def _draw(result: xr.Dataset) -> Figure:
    figure, axes = charts.make_panels(2, 2, size=(9, 7), sharey=True)
    for index, (raw, rescaled) in enumerate(axes.T):
        plot_series(raw, rescaled, result.isel(series=index), "error")
    for ax in axes.flat:
        charts.set_log_scale(ax, "xy")
    for ax in axes[:, 0]:
        ax.set_ylabel("squared Frobenius error")
    axes[0, 1].legend(frameon=False, loc="lower left")
    return figure


EXPERIMENT: Experiment = Experiment(run=_run, draw=_draw, variables=_VARIABLES, trials=25, quick_trials=3)
