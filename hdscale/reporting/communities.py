"""The communities of a network, by the Louvain method on its positive edges."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    import networkx


def find_communities(
    labels: pd.Index, ends: np.ndarray, weights: np.ndarray, *, seed: int, max_count: int | None = None
) -> np.ndarray:
    """Each node's community, numbered from the largest; or -1 for a node with no positive edge.

    `ends` holds the indices of each edge's two nodes, as an array of 2 x edges.
    """
    import networkx

    # Nodes are numbered in the order of their labels, so that the answer does not depend on the order of the columns.
    number_of = np.argsort(np.argsort(labels.astype(str)))
    is_positive = weights > 0
    first, second = np.sort(number_of[ends], axis=0)[:, is_positive].tolist()
    rounded = weights[is_positive].round(4).clip(1e-4).tolist()
    graph = networkx.Graph()
    graph.add_weighted_edges_from(sorted(zip(first, second, rounded, strict=True)))
    communities = networkx.community.louvain_communities(graph, seed=seed) if len(graph) else []
    if max_count is not None and len(communities) > max_count:
        communities = _merge_communities(graph, communities, max_count)
    membership = np.full(len(labels), -1)
    for index, nodes in enumerate(sorted(communities, key=lambda nodes: (-len(nodes), min(nodes)))):
        membership[list(nodes)] = index
    return membership[number_of]


def _merge_communities(graph: networkx.Graph, communities: list[set[int]], count: int) -> list[set[int]]:
    """Join communities until `count` are left, each time the pair that costs the least modularity."""
    community_of = {node: index for index, nodes in enumerate(communities) for node in nodes}
    between = np.zeros((len(communities), len(communities)))
    for source, target, weight in graph.edges(data="weight"):
        between[community_of[source], community_of[target]] += weight
    between += between.T
    while len(communities) > count:
        gain = between - np.outer(between.sum(axis=0), between.sum(axis=0)) / between.sum()
        gain[np.tril_indices(len(communities))] = -np.inf
        kept, absorbed = np.unravel_index(gain.argmax(), gain.shape)
        communities[kept] |= communities.pop(absorbed)
        between[kept] += between[absorbed]
        between[:, kept] += between[:, absorbed]
        between = np.delete(np.delete(between, absorbed, 0), absorbed, 1)
    return communities
