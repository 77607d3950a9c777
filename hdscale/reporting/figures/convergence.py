"""Charts of how close a fit came to its tolerance."""

import numpy as np
from matplotlib.axes import Axes

from hdscale.reporting.figures.chart_elements import draw_curve, draw_horizontal_line
from hdscale.reporting.figures.plots import Chart
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.thinning import pick_evenly


def build_convergence(request: FigureRequest) -> Chart | None:
    """The best measure of progress that the fit recorded: its duality gap, its residual or its objective."""
    fit = request.fit
    if not fit.sizes.get("iteration"):
        return None
    has_gap = "gap" in fit.attrs
    final_gap = f" The final duality gap was {fit.attrs['gap']:.1e}." if has_gap else ""
    if "history_gap" in fit:
        return chart_errors(
            fit["history_gap"].values,
            tol=fit.attrs["tol"],
            x_label="Pass",
            y_label="Duality gap",
            caption="An estimate of the relative duality gap in each pass. It jumps when the penalties change."
            + final_gap,
        )
    if "history_residual" in fit and has_gap:
        # The tolerance is on the gap, so it has no place on this chart.
        return chart_errors(
            fit["history_residual"].values,
            x_label="Sweep",
            y_label="Stationarity residual",
            caption=f"The size of the gradient after each sweep. It jumps when components join.{final_gap}",
        )
    if "history_residual" in fit:
        return chart_errors(
            fit["history_residual"].values,
            tol=fit.attrs.get("tol"),
            x_label="Iteration",
            y_label="Residual",
            caption="The largest residual after each iteration.",
        )
    if "history_objective" in fit:
        objective = fit["history_objective"].values
        return chart_errors(
            np.abs(objective - objective[-1])[: max(len(objective) - 1, 1)],
            x_label="Step",
            y_label="Distance from the final objective",
            caption="How far each step's objective was from the last one's. It jumps when the penalties change."
            + final_gap,
        )
    return None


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
