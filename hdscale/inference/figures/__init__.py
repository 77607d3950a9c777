"""The figures of a model, of what was inferred from one, and of a pseudo-likelihood, in the order of their pages."""

from dataclasses import replace
from functools import partial

import xarray as xr

from hdscale.inference.figures.answer_plots import build_answers
from hdscale.inference.figures.certainty import build_iteration_counts, build_least_certain, build_least_predictable
from hdscale.inference.result import INFERENCE, MODEL, PSEUDO_LIKELIHOOD
from hdscale.reporting.figures.figure_sets import Badge, Builder, FigureSet, optimality_badge
from hdscale.reporting.figures.network_figures import NETWORK_FIGURES
from hdscale.reporting.figures.network_rankings import PARTIAL_CORRELATION_REMARK, build_strongest_edges
from hdscale.reporting.options import FigureOptions


def _choose_model_figures(model: xr.Dataset) -> FigureSet:
    """Ising and Gaussian models have edges, and are drawn as networks. Other models have no figures."""
    if "source" not in model:
        return FigureSet()
    remark = PARTIAL_CORRELATION_REMARK if model.attrs["family"] == "gaussian" else ""
    builders: dict[str, Builder] = {
        **NETWORK_FIGURES.builders,
        "edges": partial(build_strongest_edges, weight_remark=remark),
    }
    return replace(NETWORK_FIGURES, builders=builders, prepare=_convert_to_network)


def _convert_to_network(model: xr.Dataset, _: FigureOptions) -> xr.Dataset:
    """A model's edges join the indices of its variables, whereas a network's join the labels of its nodes."""
    labels = model.get_index("variable").to_numpy()
    ends = {end: ("edge", labels[model[end].values]) for end in ("source", "target")}
    return model.assign(ends).assign_coords(variable=labels).rename(variable="node")


def _exactness_badge(fit: xr.Dataset) -> Badge | None:
    if fit.attrs["converged"] and fit.attrs["exact"]:
        return Badge("good", "Exact")
    if fit.attrs["converged"] and not fit.attrs["certified"]:
        return Badge("fair", "Converged, approximate")
    return optimality_badge(fit)


FIGURES = {
    MODEL: _choose_model_figures,
    INFERENCE: FigureSet(
        builders={"answers": build_answers, "doubts": build_least_certain, "convergence": build_iteration_counts},
        badge=_exactness_badge,
    ),
    PSEUDO_LIKELIHOOD: FigureSet(builders={"likelihoods": build_least_predictable}, badge=None),
}
