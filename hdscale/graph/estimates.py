"""Rough sizes of what these functions hold in memory, for a pipeline's dry run."""

from collections.abc import Mapping
from typing import Any

from hdscale.declarations.sizes import DataSize, Footprint
from hdscale.graph.options import COMPARE_GRAPHS, FIT_GRAPH_OVER_TIME, FIT_LATENT_GRAPH, SELECT_GRAPH


def _estimate_regressions(data: DataSize, _: Mapping[str, Any]) -> Footprint:
    """The data are held twice. A block of nodes also has its gradients, and its residuals on some of the rows."""
    nodes_per_block = min(data.columns, 512)
    return Footprint(2 * data.nbytes + 40 * nodes_per_block * (data.columns + min(data.rows, 4096)))


def _estimate_latent_graph(data: DataSize, _: Mapping[str, Any]) -> Footprint:
    """The solver holds about a dozen square matrices."""
    return Footprint(data.nbytes + 12 * 8 * data.columns**2)


FOOTPRINTS = {
    SELECT_GRAPH: _estimate_regressions,
    FIT_GRAPH_OVER_TIME: _estimate_regressions,
    COMPARE_GRAPHS: _estimate_regressions,
    FIT_LATENT_GRAPH: _estimate_latent_graph,
}
