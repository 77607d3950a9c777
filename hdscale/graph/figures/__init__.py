"""The figures of each kind of graph, in the order of its page."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from hdscale.errors import InputError
from hdscale.graph.figures import comparisons, diagnostics
from hdscale.graph.figures.edges import build_edges
from hdscale.graph.result import GRAPH, GRAPH_DIFFERENCE, GRAPH_OVER_TIME, LATENT_GRAPH
from hdscale.reporting.figures.convergence import chart_errors, describe_final_gap
from hdscale.reporting.figures.factor_map import MAP_HINT, build_factor_map
from hdscale.reporting.figures.network_figures import NETWORK_FIGURES
from hdscale.reporting.figures.plots import Chart
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.spectrum import chart_spectrum


def _build_latent_spectrum(request: FigureRequest) -> Chart | None:
    return chart_spectrum(
        np.square(request.fit["loadings"].values).sum(axis=0),
        x_label="Hidden factor",
        y_label="Eigenvalue",
        caption="How much each hidden factor takes out of the precision matrix.",
    )


def _build_latent_convergence(request: FigureRequest) -> Chart | None:
    fit = request.fit
    if not fit.sizes.get("iteration"):
        return None
    objective = fit["history_objective"].values
    return chart_errors(
        np.abs(objective - objective[-1])[: max(len(objective) - 1, 1)],
        x_label="Step",
        y_label="Distance from the final objective",
        caption="How far each step's objective was from the last one's. It jumps when the penalties change. "
        + describe_final_gap(fit),
    )


def _require_every_time_or_group(fit: xr.Dataset) -> None:
    if fit["weight"].ndim < 2:
        raise InputError("a page needs every time or group; give the whole result, and choose one with at")


FIGURES = {
    GRAPH: replace(
        NETWORK_FIGURES,
        builders={
            **NETWORK_FIGURES.builders,
            "edges": diagnostics.build_edges_with_resampling,
            "stability": diagnostics.build_stability,
            "path": diagnostics.build_path,
            "stars": diagnostics.build_stars,
            "convergence": diagnostics.build_kkt_residuals,
        },
        hints={
            "stability": "fit with --stability or --bootstrap",
            "path": "fit with --path",
            "stars": "fit with --penalty stars",
        },
    ),
    GRAPH_OVER_TIME: replace(
        NETWORK_FIGURES,
        builders={
            **NETWORK_FIGURES.builders,
            "edges": build_edges,
            "changes": comparisons.build_weights_over_time,
            "sizes": comparisons.build_sizes_over_time,
            "convergence": diagnostics.build_kkt_residuals,
        },
        check_page=_require_every_time_or_group,
    ),
    GRAPH_DIFFERENCE: replace(
        NETWORK_FIGURES,
        builders={
            **NETWORK_FIGURES.builders,
            "network": comparisons.build_network_of_differences,
            "edges": comparisons.build_largest_differences,
            "convergence": diagnostics.build_kkt_residuals,
        },
        check_page=_require_every_time_or_group,
    ),
    LATENT_GRAPH: replace(
        NETWORK_FIGURES,
        builders={
            **NETWORK_FIGURES.builders,
            "edges": build_edges,
            "map": partial(build_factor_map, vectors="loadings"),
            "spectrum": _build_latent_spectrum,
            "convergence": _build_latent_convergence,
        },
        hints={"map": MAP_HINT},
    ),
}
