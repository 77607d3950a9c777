"""Figures of how a graph changes over time, or differs between two groups.

A user may have selected one time or group from the result. Then it is drawn as a single graph.
"""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from hdscale.graph.figures.edge_curves import draw_edge_curves
from hdscale.graph.figures.edges import build_edges
from hdscale.reporting.figures.chart_elements import draw_curve
from hdscale.reporting.figures.network_picture import Overview, build_network
from hdscale.reporting.figures.plots import Chart, Ranking
from hdscale.reporting.figures.point_plot import EdgeLayer, PointPlot
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_count, format_number
from hdscale.reporting.figures.thinning import pick_evenly, pick_largest

_MAX_TIMES = 200
_MAX_CURVES = 40


def build_network_of_differences(request: FigureRequest) -> PointPlot | None:
    """The network whose edges are the changes from the first group to the second."""
    if not request.network.layers:
        return build_network(request)
    first, second = request.network.layers
    layer = EdgeLayer(request.fit["difference"].values, (f"higher in group {second}", f"higher in group {first}"))
    return build_network(request, Overview("the change between the groups", layer))


def build_largest_differences(request: FigureRequest) -> Ranking | None:
    """The edges whose weights differ most between the groups."""
    network = request.network
    if not network.layers:
        return build_edges(request)
    differences = request.fit["difference"].values
    edges = pick_largest(np.abs(differences))
    if not len(edges):
        return None
    first, second = network.layers
    p_values = request.fit["p_adjusted"].values
    significant = int((p_values <= 0.05).sum())
    weight_columns = {f"In {group}": weights[edges] for group, weights in network.layers.items()}
    return Ranking(
        title="Largest changes",
        caption=(
            f"The weight in group {second} less that in group {first}. Of {format_count(len(differences), 'edge')}, "
            f"{significant or 'none'} changed by more than chance would explain (adjusted p at most 0.05)."
        ),
        name_heading="Edge",
        names=network.name_edges(network.ends[:, edges]),
        value_heading="Change",
        values=differences[edges],
        extra_columns=weight_columns | {"Adjusted p": p_values[edges]},
    )


def build_weights_over_time(request: FigureRequest) -> Chart | None:
    """The edges whose weights vary most."""
    fit = request.fit
    if "time" not in fit["weight"].dims or not fit.sizes["edge"]:
        return None
    times, weights = _sort_by_time(fit["weight"])
    # The small term brings in edges that do not vary at all, the strongest first.
    edges = pick_largest(np.ptp(weights, axis=1) + 1e-9 * np.abs(weights).max(axis=1), _MAX_CURVES)

    def draw_data(ax: Axes) -> None:
        draw_edge_curves(ax, times, weights[edges], request.network, request.network.ends[:, edges])

    return Chart(
        title="Edges over time",
        caption=(
            f"The {format_count(len(edges), 'edge')} whose weight varies most. "
            "Near the ends, fewer samples find fewer edges."
        ),
        x_label="Time",
        y_label="Weight",
        draw_data=draw_data,
    )


def build_sizes_over_time(request: FigureRequest) -> Chart | None:
    """The number of edges at each time."""
    fit = request.fit
    if "time" not in fit["weight"].dims:
        return None
    times, edge_counts = _sort_by_time(fit["edges"])
    bandwidth = format_number(fit.attrs["bandwidth"]) + (" days" if times.dtype.kind == "M" else "")

    def draw_data(ax: Axes) -> None:
        draw_curve(ax, times, edge_counts)
        ax.set_ylim(0)

    return Chart(
        title="Size over time",
        caption=f"Each graph weights the samples around its time, with a bandwidth of {bandwidth}.",
        x_label="Time",
        y_label="Edges",
        draw_data=draw_data,
    )


def _sort_by_time(variable: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """The times in order, thinned if they are many, and the variable's values at those."""
    times = variable["time"].values
    order = np.argsort(times)[pick_evenly(len(times), _MAX_TIMES)]
    return times[order], variable.values[..., order]
