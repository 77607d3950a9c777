"""The figures of a completion, in the order of its page."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from hdscale.completion.result import COMPLETION
from hdscale.reporting.figures.chart_elements import draw_curve, draw_horizontal_line, use_penalty_x
from hdscale.reporting.figures.colours import RED, colour_values
from hdscale.reporting.figures.convergence import chart_errors, describe_final_gap
from hdscale.reporting.figures.factor_map import MAP_HINT, MAX_MAP_POINTS, MapPoints, build_factor_map
from hdscale.reporting.figures.figure_sets import FigureSet
from hdscale.reporting.figures.names import choose_names
from hdscale.reporting.figures.outliers import OutlierScores, chart_scores, rank_outliers
from hdscale.reporting.figures.plots import Chart, Ranking
from hdscale.reporting.figures.point_plot import PointPlot
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.spectrum import build_spectrum
from hdscale.reporting.figures.thinning import pick_largest

_HIGHEST_OFFSETS = 8
_LOWEST_OFFSETS = 7


def _read_scores(fit: xr.Dataset) -> OutlierScores | None:
    """Only a robust completion has outlier scores."""
    sparsity = fit.attrs.get("sparsity")
    dim = "column" if sparsity == "columns" else "row"
    if f"{dim}_score" not in fit:
        return None
    return OutlierScores(
        dim=dim,
        noun=dim,
        values=fit[f"{dim}_score"].values,
        flags=None if sparsity == "entries" else fit[f"{dim}_flagged"].values,
        meaning="the typical size of its residuals",
        make_columns=lambda indices: {"Ratings": fit[f"{dim}_count"].values[indices]},
    )


def _build_item_map(request: FigureRequest) -> PointPlot | None:
    """The most rated items on the first two factors, sized by their number of ratings and coloured by their offset."""
    fit = request.fit

    def choose_most_rated(_: np.ndarray) -> MapPoints:
        items = pick_largest(fit["column_count"].values, MAX_MAP_POINTS)
        counts = fit["column_count"].values[items]
        offsets = fit["column_offset"].values[items]
        return MapPoints(
            indices=items,
            how_chosen="the most rated",
            noun="item",
            measures={"ratings": counts, "offset": offsets},
            colourings={"offset": colour_values(pd.Series(offsets.round(2)))} if fit.attrs["offsets"] else {},
            relative_radii=0.5 + 1.5 * np.sqrt(counts / counts.max()),
            radius_caption="Larger points have more ratings.",
        )

    return build_factor_map(request, vectors="v", scales="s", choose_points=choose_most_rated)


def _build_validation(request: FigureRequest) -> Chart | None:
    """The held-out error by which the penalty was chosen."""
    fit = request.fit
    if "path_rmse" not in fit:
        return None
    penalties = fit["path_penalty"].values
    errors = fit["path_rmse"].values
    best = int(errors.argmin())

    def draw_data(ax: Axes) -> None:
        draw_curve(ax, penalties, errors)
        draw_horizontal_line(ax, errors[0], "offsets alone" if fit.attrs["offsets"] else "no model")
        label = f"best: {errors[best]:.4g} at rank {fit['path_rank'].values[best]}"
        ax.plot(penalties[best], errors[best], "D", color=RED, label=label)
        use_penalty_x(ax, penalties)

    return Chart(
        title="Validation",
        caption=(
            f"The error on {fit.attrs['held_out']:,} held-out entries as the penalty falls. The final penalty, "
            f"{fit.attrs['penalty']:.3g}, is the best one scaled up for fitting all the entries."
        ),
        x_label="Penalty",
        y_label="Held-out RMSE",
        draw_data=draw_data,
    )


def _build_offsets(request: FigureRequest) -> Ranking | None:
    """The columns with the highest and the lowest offsets."""
    fit = request.fit
    offsets = fit["column_offset"].values
    if not offsets.any():
        return None
    columns = np.append(pick_largest(offsets, _HIGHEST_OFFSETS), pick_largest(-offsets, _LOWEST_OFFSETS)[::-1])
    return Ranking(
        title="Highest and lowest rated",
        caption=f"How far a column's ratings lie from the mean of {fit.attrs['mean']:.3g}, allowing for who gave them.",
        name_heading="Column",
        names=choose_names(request.attributes_of("column").iloc[columns]).full,
        value_heading="Offset",
        values=offsets[columns],
        extra_columns={"Ratings": fit["column_count"].values[columns]},
    )


def _build_convergence(request: FigureRequest) -> Chart | None:
    fit = request.fit
    if not fit.sizes.get("iteration"):
        return None
    # The tolerance is on the gap, so it has no place on this chart.
    return chart_errors(
        fit["history_residual"].values,
        x_label="Sweep",
        y_label="Stationarity residual",
        caption=f"The size of the gradient after each sweep. It jumps when components join. {describe_final_gap(fit)}",
    )


FIGURES = {
    COMPLETION: FigureSet(
        builders={
            "outliers": lambda request: rank_outliers(request, _read_scores(request.fit)),
            "scores": lambda request: chart_scores(_read_scores(request.fit)),
            "map": _build_item_map,
            "validation": _build_validation,
            "spectrum": build_spectrum,
            "offsets": _build_offsets,
            "convergence": _build_convergence,
        },
        hints={"map": MAP_HINT, "validation": "fit with the automatic penalty"},
        options=("colour_by",),
        named_dim="column",
    )
}
