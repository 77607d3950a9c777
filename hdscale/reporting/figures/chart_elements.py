"""Curves, reference lines, scales and legends, in the style that all the charts share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from hdscale.reporting.figures.colours import BLUE, TEXT_COLOUR
from hdscale.reporting.figures.text import literal_style

_MAX_MARKERS = 60


def draw_curve(ax: Axes, x: np.ndarray, y: np.ndarray, linewidth: float | None = None) -> None:
    """Draw a line, with a marker at each point if there are few."""
    ax.plot(x, y, color=BLUE, marker="o" if len(x) <= _MAX_MARKERS else "", markersize=3.5, linewidth=linewidth)


def draw_horizontal_line(ax: Axes, y: float, label: str) -> None:
    """Mark a value of y with a dashed line that the legend names."""
    ax.axhline(y, color=TEXT_COLOUR, linewidth=1, linestyle="--", label=label)


def draw_vertical_line(ax: Axes, x: float, label: str) -> None:
    """Mark a value of x with a dashed line that the legend names."""
    ax.axvline(x, color=TEXT_COLOUR, linewidth=1, linestyle="--", label=label)


def use_log_x(ax: Axes, values: np.ndarray) -> None:
    """Make the x axis logarithmic, with ticks in plain numbers, unless some value is zero."""
    if values.min() <= 0:
        return
    ratio = values.max() / values.min()
    ticks_per_decade: tuple[float, ...]
    if ratio > 300:
        ticks_per_decade = (1,)
    elif ratio > 8:
        ticks_per_decade = (1, 2, 5)
    else:
        ticks_per_decade = (1, 1.5, 2, 3, 5, 7)
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=ticks_per_decade))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def use_penalty_x(ax: Axes, penalties: np.ndarray) -> None:
    """Make the penalty fall from left to right, so that the model grows as the chart is read."""
    use_log_x(ax, penalties)
    ax.invert_xaxis()


def draw_legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str], **settings: Any) -> None:
    """Draw a legend of names that may come from the user's data. The settings are those of `Axes.legend`."""
    # The names go in afterwards, since matplotlib would drop one that begins with an underscore.
    legend = ax.legend(handles, ["-"] * len(names), **{"frameon": False, "fontsize": 9} | settings)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **literal_style([name]))
