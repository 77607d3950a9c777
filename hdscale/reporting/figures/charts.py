"""Small pieces that many charts share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from hdscale.reporting.figures.colours import BLUE, INK

MOST_ROWS = 15
MOST_POINTS = 2000
# Values of a large variable that are in memory at once.
MOST_READ = 2**22


def top(values: np.ndarray, count: int = MOST_ROWS) -> np.ndarray:
    """The places of the largest positive values, largest first."""
    floor = np.partition(values, -count)[-count] if len(values) > count else 0
    near = np.flatnonzero((values >= floor) & (values > 0))
    return near[np.argsort(-values[near], kind="stable")[:count]]


def spaced(length: int, count: int = MOST_POINTS) -> np.ndarray:
    """At most `count` evenly spaced places, with the first and the last."""
    return np.linspace(0, length - 1, min(length, count)).round().astype(int)


def peaks(values: np.ndarray, count: int = MOST_POINTS) -> np.ndarray:
    """The place of the largest value in each of at most `count` equal runs."""
    runs = np.array_split(np.arange(len(values)), min(count, len(values)))
    return np.array([run[values[run].argmax()] for run in runs])


def curve(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    ax.plot(x, y, color=BLUE, marker="o" if len(x) <= 60 else "", markersize=3.5, **style)


def mark(ax: Axes, name: str, *, x: float | None = None, y: float = 0.0) -> None:
    """A named level, upright at `x` or else flat at `y`."""
    (ax.axhline if x is None else ax.axvline)(y if x is None else x, color=INK, linewidth=1, linestyle="--", label=name)


def log_x(ax: Axes, values: np.ndarray) -> None:
    """A logarithmic axis in plain numbers, unless some value is zero."""
    if values.min() > 0:
        ax.set_xscale("log")
        span = values.max() / values.min()
        ax.xaxis.set_major_locator(
            LogLocator(subs=(1,) if span > 300 else (1, 2, 5) if span > 8 else (1, 1.5, 2, 3, 5, 7))
        )
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
