"""A network's strongest edges and best-connected nodes."""

from collections.abc import Callable

import numpy as np

from hdscale.reporting.figures.plots import Ranking
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_count
from hdscale.reporting.figures.thinning import MAX_TABLE_ROWS, pick_largest

PARTIAL_CORRELATION_REMARK = "A weight is a partial correlation."


def build_strongest_edges(
    request: FigureRequest, *, weight_remark: str = "", extend: Callable[[Ranking, np.ndarray], Ranking] | None = None
) -> Ranking | None:
    """The edges of largest absolute weight.

    `weight_remark` is a sentence for the caption on what a weight means. `extend` may add to the ranking, given the
    indices of its edges.
    """
    network = request.network
    edges = pick_largest(np.abs(network.weights))
    if not len(edges):
        return None
    caption = f"The strongest {len(edges)} of {format_count(np.count_nonzero(network.weights), 'edge')}."
    if weight_remark:
        caption += f" {weight_remark}"
    ranking = Ranking(
        title="Strongest edges",
        caption=caption,
        name_heading="Edge",
        names=network.name_edges(network.ends[:, edges]),
        value_heading="Mean weight" if network.layers else "Weight",
        values=network.weights[edges],
    )
    return extend(ranking, edges) if extend else ranking


def build_hubs(request: FigureRequest) -> Ranking | None:
    """The nodes with the most neighbours."""
    network = request.network
    nodes = network.sort_by_connections()[:MAX_TABLE_ROWS]
    if not len(nodes):
        return None
    over_layers = f", counting those of every {request.fit['weight'].dims[1]}" if network.layers else ""
    return Ranking(
        title="Best-connected nodes",
        caption=(
            f"The mean node has {network.degree.mean():.2g} neighbours{over_layers}. "
            f"A hub has over two standard deviations more: {network.is_hub.sum():,} of the {len(network.nodes):,} "
            "nodes. Strength is the sum of a node's absolute weights."
        ),
        name_heading="Node",
        names=network.names.select(nodes).short,
        value_heading="Neighbours",
        values=network.degree[nodes],
        extra_columns={"Strength": network.strength[nodes], "Hub": network.is_hub[nodes]},
    )
