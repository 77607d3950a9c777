"""The chart of how close a fit came to its tolerance."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from hdscale.reporting.figures.chart_elements import draw_curve, draw_horizontal_line
from hdscale.reporting.figures.plots import Chart
from hdscale.reporting.figures.thinning import pick_evenly


def describe_final_gap(fit: xr.Dataset) -> str:
    """The sentence that ends the caption for a fit with a duality gap."""
    return f"The final duality gap was {fit.attrs['gap']:.1e}."


def chart_errors(errors: np.ndarray, *, x_label: str, y_label: str, caption: str, tol: float | None = None) -> Chart:
    """A sequence of errors on a logarithmic scale, with a line at the tolerance."""
    steps = pick_evenly(len(errors))
    positive = errors[np.isfinite(errors) & (errors > 0)]
    # Zeros cannot be drawn on this scale, and errors far below the tolerance would squash the rest.
    floor = max(positive.min(initial=tol or 1), (tol or 0) * 1e-4)
    shown = np.where(np.isfinite(errors), np.maximum(errors, floor), np.nan)[steps]

    def draw_data(ax: Axes) -> None:
        draw_curve(ax, steps + 1, shown)
        if tol:
            draw_horizontal_line(ax, tol, "tolerance")
        ax.set_ylim(floor / 3, 3 * positive.max(initial=tol or floor))
        ax.set_yscale("log")

    if (errors < floor).any():
        caption += f" Values under {floor:.0e} are drawn at that level."
    return Chart(
        title="Convergence", caption=caption, x_label=x_label, y_label=y_label, draw_data=draw_data, has_integer_x=True
    )
