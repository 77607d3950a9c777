"""What the experiments' figures are made of."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from hdscale import plot
from hdscale.experiments.curves import interval
from hdscale.reporting.files import check_file, replacing

SUFFIXES = (".png", ".svg", ".pdf")
# Told apart under the common kinds of colour blindness, and by their markers in print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#555555")
_MARKERS = "os^Dv"
GUIDE: dict[str, Any] = {"color": "#888888", "linestyle": "--", "linewidth": 1, "zorder": 1}


def figure_path(figure: Any, overwrite: bool, inputs: tuple[Any, ...]) -> Any:
    """Where a figure may go, checked before any work; None if none is wanted."""
    return None if figure is None else check_file(figure, SUFFIXES, overwrite, inputs)


def save(draw: Callable[[xr.Dataset], Figure], result: xr.Dataset, path: Any) -> None:
    if path is not None:
        with replacing(path) as draft:
            draw(result).savefig(draft, dpi=100)


def panels(rows: int, columns: int, width: float, height: float, **grid: Any) -> tuple[Figure, Any]:
    """A figure of this size in inches, and its axes by row and column."""
    figure = Figure((width, height), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **grid)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def bars(ax: Axes, x: Any, mean: Any, low: Any, high: Any, number: int, label: str | None, **style: Any) -> None:
    own: dict[str, Any] = {"color": COLOURS[number], "marker": _MARKERS[number], "markersize": 3.5, "linewidth": 1.3}
    ax.errorbar(x, mean, np.array([mean - low, high - mean]), elinewidth=0.8, capsize=2, label=label, **own | style)


def curve(ax: Axes, x: Any, values: xr.DataArray, number: int, label: str | None = None, **style: Any) -> None:
    """The mean over the trials, with its 95% interval, in the style of this number."""
    mean, low, high = (part.values for part in interval(values))
    bars(ax, np.asarray(x), mean, low, high, number, label, **style)


def logarithmic(ax: Axes, sides: str) -> None:
    """Log scales on "x", "y" or both, with plain numbers at their ticks."""
    for side in sides:
        ax.set(**{f"{side}scale": "log"})
        axis = getattr(ax, f"{side}axis")
        decades = np.ptp(np.log10(axis.get_view_interval()))
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 1.7 else (1, 3) if decades < 2.7 else (1,)))
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())


def collapse(raw: Axes, rescaled: Axes, series: xr.Dataset, name: str) -> None:
    """A series' curves against the sample size, and against that over each curve's unit."""
    for at in range(series.sizes["curve"]):
        own = series.isel(curve=at)
        curve(raw, own["samples"], own[name], at, own["label"].item())
        curve(rescaled, own["samples"] / own["unit"], own[name], at)
    for ax, ratio, label in ((raw, "raw_ratio", "samples n"), (rescaled, "rescaled_ratio", series["rescaling"].item())):
        ax.axhline(series.attrs["level"], **GUIDE)
        ax.set_xlabel(f"{label}\ncrossings differ {series[ratio].item():.2f}-fold")


def heat_map(ax: Axes, values: Any, title: str, reach: float) -> Any:
    """Red above zero and blue below, in full colour at `reach`."""
    ax.set(xticks=[], yticks=[])
    ax.set_title(title, fontsize=11)
    ax.spines[:].set(visible=True, color="#bbbbbb")
    return ax.imshow(values, "RdBu_r", vmin=-reach, vmax=reach, interpolation="nearest")


def network(ax: Axes, weights: np.ndarray, names: Any, groups: Any, **options: Any) -> None:
    """The graph with this symmetric matrix of weights, its nodes coloured by group."""
    labels, (low, high) = np.asarray(names), np.nonzero(np.triu(weights))
    edges = {"source": ("edge", labels[low]), "target": ("edge", labels[high]), "weight": ("edge", weights[low, high])}
    fit = xr.Dataset(edges, {"node": labels, "group": ("node", np.asarray(groups, object))}, {"kind": "graph"})
    plot.network(fit, ax, colour_by="group", **options)
