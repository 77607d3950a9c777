"""From two regressions for each pair of nodes to one edge."""

from typing import NamedTuple

import numpy as np

from hdscale.graph.neighborhoods import Regressions

RULES = ("and", "or")


class Edges(NamedTuple):
    """`pair` is `low * p + high` for nodes low < high, in rising order."""

    pair: np.ndarray
    weight: np.ndarray
    conflict: np.ndarray


def symmetrise(fits: Regressions, rule: str, step: int = 0) -> Edges:
    """An edge's weight is the mean of `coef * sigma_neighbor / sigma_node` both ways; sigma is 1 for a binary node."""
    own = fits.step == step
    node, neighbor = fits.node[own], fits.neighbor[own]
    sigma = np.sqrt(fits.variance[:, step])
    value = fits.coef[own] * sigma[neighbor] / sigma[node]
    pairs = np.minimum(node, neighbor) * len(sigma) + np.maximum(node, neighbor)
    pair, edge, sides = np.unique(pairs, return_inverse=True, return_counts=True)
    weight, signs = (np.bincount(edge, values, len(pair)) for values in (value / 2, np.sign(value)))
    kept = sides >= (2 if rule == "and" else 1)
    return Edges(pair[kept], weight[kept], signs[kept] == 0)


def weights_of(edges: Edges, pairs: np.ndarray) -> np.ndarray:
    """The weights of the rising `pairs`, with zero for those that are no edge."""
    out = np.zeros(len(pairs))
    _, wanted, present = np.intersect1d(pairs, edges.pair, assume_unique=True, return_indices=True)
    out[wanted] = edges.weight[present]
    return out
