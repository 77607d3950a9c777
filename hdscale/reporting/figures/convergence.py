"""How close a fit came to its tolerance."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from hdscale.reporting.figures.charts import curve, mark, spaced
from hdscale.reporting.figures.content import Chart
from hdscale.reporting.figures.subject import Subject
from hdscale.reporting.figures.text import counted

_TITLE = "Convergence"


def convergence(subject: Subject) -> Chart | None:
    fit = subject.fit
    if "kkt" in fit:
        return _by_node(fit)
    if not fit.sizes.get("iteration"):
        return None
    ended = f" The final duality gap was {fit.attrs['gap']:.1e}." if "gap" in fit.attrs else ""
    if "history_gap" in fit:
        caption = "An estimate of the relative duality gap in each pass. It jumps when the penalties change."
        return _falling(fit["history_gap"].values, fit.attrs["tol"], "Pass", "Duality gap", caption + ended)
    if "history_residual" in fit and ended:
        caption = f"The size of the gradient after each sweep. It jumps when components join.{ended}"
        return _falling(fit["history_residual"].values, None, "Sweep", "Stationarity residual", caption)
    if "history_residual" in fit:
        caption = "The largest residual after each iteration."
        return _falling(fit["history_residual"].values, fit.attrs.get("tol"), "Iteration", "Residual", caption)
    if "history_objective" not in fit:
        return None
    objective = fit["history_objective"].values
    caption = f"How far each step's objective was from the last one's. It jumps when the penalties change.{ended}"
    return _falling(
        np.abs(objective - objective[-1])[: max(len(objective) - 1, 1)],
        None,
        "Step",
        "Distance from the final objective",
        caption,
    )


def _by_node(fit: xr.Dataset) -> Chart | None:
    kkt, tol = np.sort(fit["kkt"].values[fit["status"].values != "not estimable"])[::-1], fit.attrs["tol"]
    if not len(kkt):
        return None
    over = int((kkt > tol).sum())
    caption = (
        f"Each node's regression is solved on its own, and is optimal when its KKT residual is under the tolerance. "
        f"Of {counted(len(kkt), 'regression')}, {f'{over:,} did not get there' if over else 'all got there'}."
    )
    return _falling(kkt, tol, "Regressions, the worst first", "KKT residual", caption)


def _falling(values: np.ndarray, tol: float | None, x: str, y: str, caption: str) -> Chart:
    at = spaced(len(values))
    usable = np.isfinite(values) & (values > 0)
    floor = max(values[usable].min(initial=tol or 1), (tol or 0) * 1e-4)
    shown = np.where(np.isfinite(values), np.maximum(values, floor), np.nan)[at]

    def marks(ax: Axes) -> None:
        curve(ax, at + 1, shown)
        if tol:
            mark(ax, "tolerance", y=tol)
        ax.set_ylim(floor / 3, 3 * values[usable].max(initial=tol or floor))
        ax.set_yscale("log")

    caption += f" Values under {floor:.0e} are drawn at that level." * bool((values < floor).any())
    return Chart(_TITLE, caption, x, y, marks, whole_x=True)
