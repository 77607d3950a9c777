"""Graphs on the same nodes under several weightings of the rows, such as one for each time or for each group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdscale.graph.edges import symmetrise, union_of_pairs
from hdscale.graph.graph_job import GraphJob
from hdscale.graph.neighborhoods import NOT_ESTIMABLE, STATUS_NAMES
from hdscale.graph.weighting import Weighting


class SeveralGraphs(NamedTuple):
    """The pairs that are an edge of at least one graph, with a column of `weights` for each graph.

    `arrays` holds the result's variables that do not lie along the edges, and `kkt` is the largest KKT residual.
    """

    pairs: np.ndarray
    weights: np.ndarray
    arrays: dict[str, np.ndarray]
    kkt: float
    has_converged: bool


def fit_several_graphs(job: GraphJob, weightings: Sequence[Weighting], noun: str) -> SeveralGraphs:
    """Fit a graph under each weighting. `noun` says in messages what a weighting stands for, such as "time"."""
    all_fits = list(job.fitter.fit_each(weightings, job.solver_options, f"{noun}s"))
    status = np.column_stack([fits.status for fits in all_fits])
    job.warn_of_nodes((status == NOT_ESTIMABLE).any(axis=1), f"not estimable for some {noun}")
    graphs = [symmetrise(fits, job.solver_options.rule) for fits in all_fits]
    pairs = union_of_pairs(graphs)
    arrays = {
        "penalty": np.hstack([fits.penalty for fits in all_fits]),
        "kkt": np.hstack([fits.kkt for fits in all_fits]),
        "status": STATUS_NAMES[status],
        "n_samples": np.column_stack([fits.effective_n for fits in all_fits]),
        "edges": np.array([len(graph.pair) for graph in graphs]),
    }
    return SeveralGraphs(
        pairs=pairs,
        weights=np.column_stack([graph.weights_of(pairs) for graph in graphs]),
        arrays=arrays,
        kkt=arrays["kkt"].max(),
        has_converged=all(fits.has_converged for fits in all_fits),
    )
