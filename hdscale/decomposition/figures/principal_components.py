"""Figures of the components of a robust PCA."""

from dataclasses import replace

import numpy as np

from hdscale.reporting.figures.colours import GREY, RED, ColourGroup, Colouring
from hdscale.reporting.figures.factor_map import MapPoints, build_factor_map, choose_far_points
from hdscale.reporting.figures.names import choose_names
from hdscale.reporting.figures.plots import Chart, Ranking
from hdscale.reporting.figures.point_plot import PointPlot
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.spectrum import chart_spectrum
from hdscale.reporting.figures.thinning import pick_largest

_ORDINARY_AND_OUTLYING = [ColourGroup("ordinary", GREY), ColourGroup("outlying", RED, "square")]


def build_row_map(request: FigureRequest) -> PointPlot | None:
    """The rows on the first two components, with the outliers marked."""

    def choose_points(xy: np.ndarray) -> MapPoints:
        points = choose_far_points(xy)
        is_outlier = request.fit["outlier"].values[points.indices]
        return replace(points, colourings={"outlier": Colouring(_ORDINARY_AND_OUTLYING, is_outlier.astype(int))})

    return build_factor_map(request, vectors="scores", choose_points=choose_points)


def build_loadings(request: FigureRequest) -> Ranking | None:
    """The columns that weigh most in the first component, with their loadings on the next two as well."""
    if not request.fit.sizes["component"]:
        return None
    first, *others = request.fit["components"][:3].values
    columns = pick_largest(np.abs(first))
    return Ranking(
        title="Loadings",
        caption="The columns that weigh most in the first principal component.",
        name_heading="Column",
        names=choose_names(request.attributes_of("column").iloc[columns]).full,
        value_heading="PC1",
        values=first[columns],
        extra_columns={f"PC{number}": loadings[columns] for number, loadings in enumerate(others, 2)},
    )


def build_explained_variance(request: FigureRequest) -> Chart | None:
    """The share of the variance that each component explains."""
    percentages = 100 * request.fit["explained_variance_ratio"].values
    return chart_spectrum(
        percentages,
        x_label="Component",
        y_label="Variance explained (%)",
        caption=f"Together they explain {percentages.sum():.1f}% of the variance.",
    )
