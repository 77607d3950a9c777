"""The charts of how a decomposition, a robust PCA or a partial SVD approached its tolerance."""

from hdscale.reporting.figures.convergence import chart_errors, describe_final_gap
from hdscale.reporting.figures.plots import Chart
from hdscale.reporting.figures.request import FigureRequest


def build_gap_history(request: FigureRequest) -> Chart | None:
    """The duality gap in each pass. A result of `apply_background` has no history."""
    fit = request.fit
    if not fit.sizes.get("iteration"):
        return None
    return chart_errors(
        fit["history_gap"].values,
        tol=fit.attrs["tol"],
        x_label="Pass",
        y_label="Duality gap",
        caption="An estimate of the relative duality gap in each pass. It jumps when the penalties change. "
        + describe_final_gap(fit),
    )


def build_residual_history(request: FigureRequest) -> Chart | None:
    """The largest residual of a partial SVD's components in each pass."""
    fit = request.fit
    if not fit.sizes.get("iteration"):
        return None
    return chart_errors(
        fit["history_residual"].values,
        tol=fit.attrs["tol"],
        x_label="Iteration",
        y_label="Residual",
        caption="The largest residual after each iteration.",
    )
