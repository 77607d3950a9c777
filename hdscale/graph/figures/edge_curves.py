"""Edges' weights as curves, against the penalty or against time."""

import numpy as np
from matplotlib.axes import Axes

from hdscale.reporting.figures.chart_elements import draw_legend
from hdscale.reporting.figures.colours import PALE_GREY, PALETTE
from hdscale.reporting.figures.network_arrays import Network
from hdscale.reporting.figures.text import format_label

# There is one for each edge that is named.
_LINE_STYLES = ("-", "--", "-.", ":")


def draw_edge_curves(ax: Axes, x: np.ndarray, weights: np.ndarray, network: Network, ends: np.ndarray) -> None:
    """Draw a curve for each row of `weights`: the first few in colour and named by their `ends`, the rest in grey."""
    names = [format_label(name, 30) for name in network.name_edges(ends[:, : len(_LINE_STYLES)])]
    if len(weights) > len(names):
        ax.plot(x, weights[len(names) :].T, color=PALE_GREY, linewidth=0.7)
    marker = "o" if len(x) == 1 else ""
    lines = []
    for curve, colour, line_style in zip(weights, PALETTE, _LINE_STYLES, strict=False):
        lines += ax.plot(x, curve, color=colour, linestyle=line_style, marker=marker)
    draw_legend(ax, lines, names, loc="lower center", bbox_to_anchor=(0.45, 1), ncols=2, fontsize=8, columnspacing=1)
