"""The kinds of result that this package returns, with their variables and attributes."""

from hdscale.declarations.results import ResultKind

GRAPH = ResultKind("graph", "")
GRAPH_OVER_TIME = ResultKind("graph over time", "")
GRAPH_DIFFERENCE = ResultKind("graph difference", "")
LATENT_GRAPH = ResultKind("latent graph", "")

KINDS = (
    GRAPH,
    GRAPH_OVER_TIME,
    GRAPH_DIFFERENCE,
    LATENT_GRAPH,
)
