"""The figures that every result with nodes and edges has."""

from hdscale.reporting.figures.figure_sets import FigureSet
from hdscale.reporting.figures.network_picture import build_network
from hdscale.reporting.figures.network_rankings import build_hubs, build_strongest_edges

NETWORK_FIGURES = FigureSet(
    builders={"network": build_network, "edges": build_strongest_edges, "hubs": build_hubs},
    options=("colour_by", "around", "at", "positions"),
    named_dim="node",
)
