"""A few corrupted points turn the ordinary first principal component away from the truth, but not the robust one."""

from itertools import product

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.declarations.results import Variable
from hdscale.decomposition.api import partial_svd, robust_pca
from hdscale.experiments import charts
from hdscale.experiments.theory.experiment import Experiment
from hdscale.experiments.trials import Findings, Measurements, Trials, measure

_POINTS = 200
_COLUMNS = 30
# The number of corrupted points in the example that is drawn.
_EXAMPLE_OUTLIERS = 6
# The standard deviation of the corrupted points about their centre, in every column.
_SPREADS = {"scattered": 2.0, "clustered": 0.5}
_ESTIMATORS = ("ordinary", "robust")

_VARIABLES = {
    "angle": Variable("outliers corrupted trial estimator", "The angle to the true first component.", "degrees"),
    "points": Variable("point coordinate", "An example's first two columns. Its first `shown` points are corrupted."),
    "axes": Variable("estimator coordinate", "That example's fitted first components, in those two columns."),
}


def _run_trial(generator: np.random.Generator, case: tuple[float, int]) -> Measurements:
    """The true component is the first column, and the first rows are the corrupted ones."""
    spread, corrupted = case
    points = 0.5 * generator.standard_normal((_POINTS, _COLUMNS))
    points[:, 0] += 3 * generator.standard_normal(_POINTS)
    points[:corrupted] = spread * generator.standard_normal((corrupted, _COLUMNS))
    points[:corrupted, :2] += (8, 20)
    ordinary = partial_svd(points - points.mean(axis=0), k=1)
    robust = robust_pca(points)
    components = np.array([ordinary["v"].values[:, 0], robust["components"].values[0]])
    angle = np.degrees(np.arccos(np.minimum(abs(components[:, 0]), 1)))
    return measure([ordinary, robust], angle=angle, points=points[:, :2], axes=components[:, :2])


def _run(trials: Trials, quick: bool) -> Findings:
    counts = [0, _EXAMPLE_OUTLIERS, 20] if quick else [0, 1, 2, 4, _EXAMPLE_OUTLIERS, 8, 12, 16, 20, 30, 40]
    measured = trials.run(_run_trial, list(product(_SPREADS.values(), counts)), per_task=13)
    angle = measured["angle"].reshape(len(_SPREADS), len(counts), trials.count, len(_ESTIMATORS))
    example = {name: measured[name][counts.index(_EXAMPLE_OUTLIERS), 0] for name in ("points", "axes")}
    summary = [f"The first component of {_POINTS} points in {_COLUMNS} columns; its mean angle to the truth:"]
    for outliers, mean_angles in zip(_SPREADS, angle.mean(axis=2), strict=True):
        for count in (_EXAMPLE_OUTLIERS, 20):
            ordinary, robust = mean_angles[counts.index(count)]
            summary.append(f"  {count} {outliers} outliers: ordinary {ordinary:.1f} degrees, robust {robust:.1f}.")
    return Findings(
        variables={"angle": angle, **example},
        axes={"outliers": list(_SPREADS), "corrupted": counts, "estimator": _ESTIMATORS},
        attributes={"shown": _EXAMPLE_OUTLIERS},
        summary=summary,
    )


def _draw(result: xr.Dataset) -> Figure:
    figure, ((example_ax, *angle_axes),) = charts.make_panels(1, 3, size=(11, 4))
    points = result["points"].values
    corrupted = result.attrs["shown"]
    example_ax.scatter(*points[corrupted:].T, 8, "#999999", linewidths=0)
    example_ax.scatter(*points[:corrupted].T, 25, "black", marker="x", label="corrupted")
    for estimator, style in zip(_ESTIMATORS, (1, 0), strict=True):
        fitted = result.sel(estimator=estimator)
        example_ax.axline((0, 0), fitted["axes"].values, color=charts.COLOURS[style], label=estimator)
        for ax, outliers in zip(angle_axes, _SPREADS, strict=True):
            charts.plot_means(ax, result["corrupted"], fitted["angle"].sel(outliers=outliers), style=style)
            ax.set(title=f"Outliers {outliers}", xlabel=f"corrupted points of {len(points)}", ylim=(0, 75))
    example_ax.set(title=f"{corrupted} scattered outliers", xlabel="column 1", ylabel="column 2", aspect="equal")
    example_ax.set_adjustable("datalim")
    example_ax.legend(frameon=False, loc="upper left")
    angle_axes[0].set_ylabel("angle to the true component, degrees")
    return figure


EXPERIMENT: Experiment = Experiment(run=_run, draw=_draw, variables=_VARIABLES, trials=25, quick_trials=3)
