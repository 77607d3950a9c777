"""The error of noisy decomposition, which grows in a straight line with the rank and with the number of outliers."""

from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hdscale.declarations.results import Variable
from hdscale.decomposition.api import decompose, sparse_part
from hdscale.experiments import charts
from hdscale.experiments.curves import fit_line
from hdscale.experiments.fits import low_rank_matrix
from hdscale.experiments.theory.experiment import Experiment
from hdscale.experiments.theory.noisy_completion import draw_unit_matrix
from hdscale.experiments.trials import Findings, Measurements, Trials, measure

_NOISE = 0.1
type _Sparsity = Literal["entries", "columns"]
_SPARSITIES: list[_Sparsity] = ["entries", "columns"]
_VARIED = ("rank", "corrupted")
# While the rank or the number of outliers varies, the other stays at this step.
_FIXED_STEP = 3
_PART_TITLES = {
    "observed": "observed",
    "low-rank part": "fitted low-rank part",
    "sparse part": "fitted sparse part",
    "noise": "remainder: the noise",
}

_VARIABLES = {
    "error": Variable("sparsity varied step trial", "The sum of the two parts' squared Frobenius errors."),
    "slope": Variable("sparsity varied", "The growth of the mean error for each unit of what is varied."),
    "straightness": Variable("sparsity varied", "The R^2 of the line through the mean errors."),
    "picture": Variable(
        "sparsity part row column", "A small example: the matrix, and the parts that it is split into."
    ),
    "rank": Variable("sparsity varied step", "The rank of the low-rank part."),
    "corrupted": Variable("sparsity varied step", "The number of corrupted entries or columns."),
}


class Case(NamedTuple):
    """A square matrix. `corrupted` counts its corrupted entries or columns, as `sparsity` says."""

    sparsity: _Sparsity
    side: int
    rank: int
    corrupted: int


def _draw_matrix(generator: np.random.Generator, case: Case) -> tuple[np.ndarray, np.ndarray]:
    """The noisy matrix, and its true low-rank and sparse parts."""
    sparsity, side, rank, corrupted = case
    # Every singular value is half the side, so that each unit of rank adds the same to the error.
    low_rank = side / 2 * np.sqrt(rank) * draw_unit_matrix(generator, side, rank)
    sparse = np.zeros((side, side))
    if sparsity == "entries":
        values = generator.choice([-1, 1], corrupted) * generator.uniform(2, 4, corrupted)
        sparse.flat[generator.choice(side**2, corrupted, replace=False)] = values
    else:
        columns = generator.choice(side, corrupted, replace=False)
        sparse[:, columns] = 1.5 * generator.standard_normal((side, corrupted))
    observed = low_rank + sparse + _NOISE * generator.standard_normal((side, side))
    return observed, np.array([low_rank, sparse])


def _fit_parts(observed: np.ndarray, case: Case) -> tuple[xr.Dataset, np.ndarray]:
    """Decompose at penalties above the noise's spectral norm, and above its typical largest entry or column."""
    largest_noise = np.sqrt(2 * np.log(case.side))
    if case.sparsity == "columns":
        largest_noise += np.sqrt(case.side)
    penalty = 2.5 * _NOISE * np.sqrt(case.side)
    fit = decompose(observed, sparsity=case.sparsity, penalty=penalty, sparse_penalty=_NOISE * largest_noise)
    return fit, np.array([low_rank_matrix(fit), sparse_part(fit).data.compute(scheduler="synchronous")])


def _run_trial(generator: np.random.Generator, case: Case) -> Measurements:
    observed, true_parts = _draw_matrix(generator, case)
    fit, parts = _fit_parts(observed, case)
    return measure([fit], error=np.square(parts - true_parts).sum())


def _make_picture(generator: np.random.Generator, case: Case) -> Measurements:
    observed, _ = _draw_matrix(generator, case)
    fit, parts = _fit_parts(observed, case)
    return measure([fit], picture=np.array([observed, *parts, observed - parts.sum(axis=0)]))


def _list_cases(side: int, steps: range) -> list[Case]:
    """For each sparsity, the cases in which the rank grows and then those in which the outliers do."""
    cases = []
    for sparsity, per_step in zip(_SPARSITIES, (side**2 // 100, max(1, side // 50)), strict=True):
        cases += [Case(sparsity, side, step, _FIXED_STEP * per_step) for step in steps]
        cases += [Case(sparsity, side, _FIXED_STEP, step * per_step) for step in steps]
    return cases


def _run(trials: Trials, quick: bool) -> Findings:
    side = 50 if quick else 100
    steps = range(1, 6, 2) if quick else range(1, 9)
    cases = _list_cases(side, steps)
    shape = (len(_SPARSITIES), len(_VARIED), len(steps))
    settings = {name: np.reshape([getattr(case, name) for case in cases], shape) for name in _VARIED}
    error = trials.run(_run_trial, cases, per_task=13)["error"].reshape(*shape, trials.count)
    picture = trials.run_once(_make_picture, [Case("entries", 40, 2, 60), Case("columns", 40, 2, 3)])["picture"]

    slope, straightness = np.empty((2, *shape[:2]))
    summary = [f"Noisy decomposition at d = {side}. The squared error of the two parts grows:"]
    for i, sparsity in enumerate(_SPARSITIES):
        for j, varied in enumerate(_VARIED):
            slope[i, j], straightness[i, j] = fit_line(settings[varied][i, j], error[i, j].mean(axis=1))
        summary.append(
            f"  Sparse by {sparsity}: by {slope[i, 0]:.3g} a rank (R^2 {straightness[i, 0]:.3f}), and by "
            f"{slope[i, 1]:.3g} for each corrupted one (R^2 {straightness[i, 1]:.3f})."
        )
    return Findings(
        variables={"error": error, "slope": slope, "straightness": straightness, "picture": picture},
        axes={"sparsity": _SPARSITIES, "varied": _VARIED, "part": list(_PART_TITLES)},
        settings=settings,
        attributes={"side": side, "noise": _NOISE},
        summary=summary,
    )


def _draw(result: xr.Dataset) -> Figure:
    figure, axes = charts.make_panels(3, 4, size=(11, 8.4))
    for index, sparsity in enumerate(_SPARSITIES):
        for ax, varied in zip(axes[0, 2 * index :], _VARIED, strict=False):
            _plot_growth(ax, result.sel(sparsity=sparsity, varied=varied), style=index)
        for ax, (part, title) in zip(axes[1 + index], _PART_TITLES.items(), strict=True):
            image = charts.plot_heat_map(ax, result["picture"].sel(sparsity=sparsity, part=part), title, limit=2.5)
        axes[1 + index, 0].set_ylabel(f"sparse by {sparsity}")
    figure.colorbar(image, ax=axes[1:], shrink=0.6, aspect=30, extend="both")
    axes[0, 0].set_ylabel("squared error of both parts")
    return figure


def _plot_growth(ax: Axes, curve: xr.Dataset, style: int) -> None:
    varied = curve["varied"].item()
    outliers = f"corrupted {curve['sparsity'].item()}"
    x = curve[varied].values
    charts.plot_means(ax, x, curve["error"], style=style, linestyle="none")
    ax.plot(x, np.polyval(np.polyfit(x, curve["error"].mean("trial"), 1), x), **charts.GUIDE_LINE)
    if varied == "rank":
        ax.set(title=f"{curve['corrupted'].values[0]} {outliers}", xlabel="rank")
    else:
        ax.set(title=f"rank {curve['rank'].values[0]}", xlabel=outliers)
    ax.locator_params("x", integer=True, nbins=5)
    ax.set(xlim=0, ylim=0)


EXPERIMENT: Experiment = Experiment(run=_run, draw=_draw, variables=_VARIABLES, trials=25, quick_trials=4)
