"""A few corrupted points turn the ordinary first principal component, and not the robust one."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.decomposition.api import partial_svd, robust_pca
from hdscale.experiments import charts
from hdscale.experiments.trials import Trials

TRIALS = 25, 3
_POINTS, _COLUMNS, _SHOWN = 200, 30, 6
# The standard deviation of the corrupted points about their centre, in every column.
_SPREADS = {"scattered": 2.0, "clustered": 0.5}
_METHODS = ("ordinary", "robust")


def _components(generator: np.random.Generator, case: tuple[float, int]) -> dict[str, Any]:
    """The true component is the first column, and the first rows are the corrupted ones."""
    spread, corrupted = case
    points = 0.5 * generator.standard_normal((_POINTS, _COLUMNS))
    points[:, 0] += 3 * generator.standard_normal(_POINTS)
    points[:corrupted] = spread * generator.standard_normal((corrupted, _COLUMNS))
    points[:corrupted, :2] += (8, 20)
    ordinary = partial_svd(points - points.mean(axis=0), k=1)
    robust = robust_pca(points)
    axes = np.array([ordinary["v"].values[:, 0], robust["components"].values[0]])
    return {
        "angle": np.degrees(np.arccos(np.minimum(abs(axes[:, 0]), 1))),
        "points": points[:, :2],
        "axes": axes[:, :2],
        "certified": [ordinary.attrs["certified"], robust.attrs["certified"]],
    }


def run(trials: Trials, quick: bool) -> xr.Dataset:
    counts = [0, _SHOWN, 20] if quick else [0, 1, 2, 4, _SHOWN, 8, 12, 16, 20, 30, 40]
    measured = trials.run(_components, [(spread, n) for spread in _SPREADS.values() for n in counts], per_task=13)
    shown = counts.index(_SHOWN)
    variables = {
        "angle": (("outliers", "corrupted", "trial", "estimator"), measured["angle"].reshape(2, len(counts), -1, 2)),
        "points": (("point", "coordinate"), measured["points"][shown, 0]),
        "axes": (("estimator", "coordinate"), measured["axes"][shown, 0]),
    }
    found = xr.Dataset(variables, {"outliers": list(_SPREADS), "corrupted": counts, "estimator": list(_METHODS)})
    summary = [f"The first component of {_POINTS} points in {_COLUMNS} columns; its mean angle to the truth:"]
    for outliers, count in ((kind, count) for kind in _SPREADS for count in (_SHOWN, 20)):
        ordinary, robust = found["angle"].sel(outliers=outliers, corrupted=count).mean("trial").values
        summary.append(f"  {count} {outliers} outliers: ordinary {ordinary:.1f} degrees, robust {robust:.1f}.")
    return found.assign_attrs(shown=_SHOWN, summary=summary)


def draw(result: xr.Dataset) -> Figure:
    figure, ((cloud, *sides),) = charts.panels(1, 3, 11, 4)
    points, shown = result["points"].values, result.attrs["shown"]
    cloud.scatter(*points[shown:].T, 8, "#999999", linewidths=0)
    cloud.scatter(*points[:shown].T, 25, "black", marker="x", label="corrupted")
    for at, method in enumerate(_METHODS):
        cloud.axline((0, 0), result["axes"].values[at], color=charts.COLOURS[1 - at], label=method)
        for ax, outliers in zip(sides, _SPREADS, strict=True):
            charts.curve(
                ax, result["corrupted"], result["angle"].sel(outliers=outliers, estimator=method), 1 - at, method
            )
            ax.set(title=f"Outliers {outliers}", xlabel=f"corrupted points of {len(points)}", ylim=(0, 75))
    cloud.set(title=f"{shown} scattered outliers", xlabel="column 1", ylabel="column 2", aspect="equal")
    cloud.set_adjustable("datalim")
    cloud.legend(frameon=False, loc="upper left")
    sides[0].set_ylabel("angle to the true component, degrees")
    return figure
