"""The parts that the experiments' figures are made of. A `style` is a number that picks a colour and a marker."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from numpy.typing import ArrayLike

from hdscale import plot
from hdscale.experiments.curves import mean_with_interval

# These can be told apart under the common kinds of colour blindness, and by their markers in print.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#555555")
_MARKERS = "os^Dv"
GUIDE_LINE: dict[str, Any] = {"color": "#888888", "linestyle": "--", "linewidth": 1, "zorder": 1}


def make_panels(rows: int, columns: int, *, size: tuple[float, float], **grid: Any) -> tuple[Figure, np.ndarray]:
    """A figure of this width and height in inches, and its axes by row and column."""
    figure = Figure(size, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **grid)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plot_intervals(
    ax: Axes, x: ArrayLike, mean: np.ndarray, low: np.ndarray, high: np.ndarray, *, style: int, **line: Any
) -> None:
    """Plot a line with error bars from `low` to `high`."""
    usual: dict[str, Any] = {"color": COLOURS[style], "marker": _MARKERS[style], "markersize": 3.5, "linewidth": 1.3}
    ax.errorbar(np.asarray(x), mean, np.array([mean - low, high - mean]), elinewidth=0.8, capsize=2, **usual | line)


def plot_means(ax: Axes, x: ArrayLike, values: xr.DataArray, *, style: int, **line: Any) -> None:
    """Plot the mean over the trials, with its 95% interval."""
    plot_intervals(ax, x, *mean_with_interval(values), style=style, **line)


def set_log_scale(ax: Axes, sides: str) -> None:
    """Use log scales on "x", "y" or "xy", with plain numbers at their ticks."""
    for side in sides:
        ax.set(**{f"{side}scale": "log"})
        axis = getattr(ax, f"{side}axis")
        decades = np.ptp(np.log10(axis.get_view_interval()))
        axis.set_major_locator(LogLocator(subs=_ticks_per_decade(decades)))
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())


def _ticks_per_decade(decades: float) -> tuple[int, ...]:
    if decades < 1.7:
        return 1, 2, 5
    return (1, 3) if decades < 2.7 else (1,)


def plot_heat_map(ax: Axes, values: ArrayLike, title: str, *, limit: float) -> AxesImage:
    """Show a matrix as red above zero and blue below, in full colour at `limit`."""
    ax.set(xticks=[], yticks=[])
    ax.set_title(title, fontsize=11)
    ax.spines[:].set(visible=True, color="#bbbbbb")
    return ax.imshow(values, "RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")


def plot_network(ax: Axes, weights: np.ndarray, names: ArrayLike, groups: Sequence[str], **options: Any) -> None:
    """Draw the graph that has this symmetric matrix of weights, with its nodes coloured by group."""
    labels = np.asarray(names)
    low, high = np.nonzero(np.triu(weights))
    edges = {"source": ("edge", labels[low]), "target": ("edge", labels[high]), "weight": ("edge", weights[low, high])}
    graph = xr.Dataset(edges, {"node": labels, "group": ("node", np.asarray(groups, object))}, {"kind": "graph"})
    plot.network(graph, ax, colour_by="group", **options)
