"""From the two regressions that involve a pair of nodes to one edge.

A pair of nodes low < high is numbered `low * p + high`, so that a set of pairs is an array of integers.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hdscale.graph.neighborhoods import NodeFits


class Edges(NamedTuple):
    """The edges of one graph, in increasing order of `pair`."""

    pair: np.ndarray
    weight: np.ndarray
    has_sign_conflict: np.ndarray

    def weights_of(self, pairs: np.ndarray) -> np.ndarray:
        """The weights of some distinct pairs, with zero for those that are not edges."""
        weights = np.zeros(len(pairs))
        _, in_pairs, in_edges = np.intersect1d(pairs, self.pair, assume_unique=True, return_indices=True)
        weights[in_pairs] = self.weight[in_edges]
        return weights


def symmetrise(fits: NodeFits, rule: str, step: int = 0) -> Edges:
    """Join the regressions at one step into edges, by the rule "and" or "or".

    An edge's weight is the mean over both directions of `coef * sigma_neighbor / sigma_node`, where sigma is the
    residual standard deviation. For Gaussian nodes that is the partial correlation.
    """
    is_at_step = fits.step == step
    node, neighbor = fits.node[is_at_step], fits.neighbor[is_at_step]
    sigma = np.sqrt(fits.residual_variance[:, step])
    scaled = fits.coef[is_at_step] * sigma[neighbor] / sigma[node]
    pair_of_term = np.minimum(node, neighbor) * len(sigma) + np.maximum(node, neighbor)
    pair, edge_of_term, n_directions = np.unique(pair_of_term, return_inverse=True, return_counts=True)
    weight = np.bincount(edge_of_term, scaled / 2, len(pair))
    sum_of_signs = np.bincount(edge_of_term, np.sign(scaled), len(pair))
    is_edge = n_directions >= (2 if rule == "and" else 1)
    return Edges(pair[is_edge], weight[is_edge], sum_of_signs[is_edge] == 0)


def union_of_pairs(graphs: Iterable[Edges]) -> np.ndarray:
    """Every pair that is an edge of at least one of the graphs, in increasing order."""
    return np.unique(np.concatenate([graph.pair for graph in graphs]))


def order_by_strength(weight: np.ndarray) -> np.ndarray:
    """The order that puts the largest absolute weight first. Weights that differ only by rounding keep their order."""
    return np.argsort(-np.abs(weight).round(5), kind="stable")
