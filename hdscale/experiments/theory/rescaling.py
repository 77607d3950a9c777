"""Testing a scaling law by whether curves coincide once the sample size is rescaled.

A *curve* is a measurement against the sample size n, for one size of problem. A *series* is a set of curves that a law
says should coincide against `n / unit`, where each curve has its own unit. To test that, the n at which each curve
crosses a level is found. The largest over the smallest of those should be near 1 after rescaling, and not before.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from hdscale.declarations.results import Variable
from hdscale.experiments import charts
from hdscale.experiments.curves import find_crossing

_RESAMPLES = 200

RESCALING_VARIABLES = {
    "samples": Variable("series curve size", "The sample size n."),
    "rescaling": Variable("series", "The formula of the rescaled sample size."),
    "crossing": Variable("series curve", "The sample size at which the mean curve crosses `level`."),
    "crossing_error": Variable("series curve", "The standard error of `crossing`."),
    "raw_ratio": Variable("series", "The largest `crossing` over the smallest."),
    "raw_ratio_error": Variable("series", "The standard error of `raw_ratio`."),
    "rescaled_ratio": Variable("series", "The largest `crossing / unit` over the smallest."),
    "rescaled_ratio_error": Variable("series", "The standard error of `rescaled_ratio`."),
}


def measure_crossings(
    values: np.ndarray, sizes: np.ndarray, unit: np.ndarray, *, level: float, is_rising: bool, seed: int
) -> dict[str, np.ndarray]:
    """The crossings and their ratios, with standard errors from a bootstrap over the trials.

    `values` is along (series, curve, trial, size), and `sizes` along (series, curve, size).
    """
    count = values.shape[2]
    generator = np.random.default_rng(seed)
    # The first of these is from the trials as they are, and the rest are from resamples.
    crossings = np.empty((1 + _RESAMPLES, *sizes.shape[:2]))
    for curve in np.ndindex(sizes.shape[:2]):
        trial_weights = generator.multinomial(count, np.full(count, 1 / count), _RESAMPLES) / count
        means = np.vstack([values[curve].mean(axis=0), trial_weights @ values[curve]])
        crossings[:, *curve] = [find_crossing(sizes[curve], mean, level, is_rising) for mean in means]
    statistics = {
        "crossing": crossings,
        "raw_ratio": _largest_over_smallest(crossings),
        "rescaled_ratio": _largest_over_smallest(crossings / unit),
    }
    variables = {}
    for name, draws in statistics.items():
        variables[name] = draws[0]
        variables[f"{name}_error"] = draws[1:].std(axis=0)
    return variables


def _largest_over_smallest(crossings: np.ndarray) -> np.ndarray:
    return crossings.max(axis=-1) / crossings.min(axis=-1)


def describe_crossings(
    variables: Mapping[str, np.ndarray], series: Iterable[str], rescalings: Iterable[str]
) -> list[str]:
    """One line for each series, on the variables that `measure_crossings` returned."""
    lines = []
    for index, (name, rescaling) in enumerate(zip(series, rescalings, strict=True)):
        crossings = variables["crossing"][index]
        if np.isnan(crossings).any():
            lines.append(f"  {name}: not every curve crosses it at the sizes tried.")
        else:
            sizes = ", ".join(f"{size:,.0f}" for size in crossings)
            lines.append(
                f"  {name}: n = {sizes}; largest over least {variables['raw_ratio'][index]:.2f} raw, and "
                f"{variables['rescaled_ratio'][index]:.2f} as {rescaling}."
            )
    return lines


def plot_series(raw: Axes, rescaled: Axes, series: xr.Dataset, variable: str) -> None:
    """Plot one series' curves twice: against the sample size, and against the rescaled sample size."""
    for index in range(series.sizes["curve"]):
        curve = series.isel(curve=index)
        charts.plot_means(raw, curve["samples"], curve[variable], style=index, label=curve["label"].item())
        charts.plot_means(rescaled, curve["samples"] / curve["unit"], curve[variable], style=index)
    for ax, ratio, label in ((raw, "raw_ratio", "samples n"), (rescaled, "rescaled_ratio", series["rescaling"].item())):
        ax.axhline(series.attrs["level"], **charts.GUIDE_LINE)
        ax.set_xlabel(f"{label}\ncrossings differ {series[ratio].item():.2f}-fold")
    raw.set_title(series["series"].item())
