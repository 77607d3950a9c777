"""The layout of a report's network beside those of networkx, in time and in quality.

Every layout is given the same unweighted graphs, and the best of its scalings is judged. Lower is better throughout.

- Stress is the mean of `(distance drawn / length of the shortest path - 1)**2` over the connected pairs of nodes.
  hdscale and Kamada-Kawai minimise something close to it, so the other two measures are the fairer ones.
- Crossings counts the pairs of edges that cross.
- Crowded is the share of nodes within 12 pixels of another, when the layout is scaled to a square of 900 pixels.

This needs networkx 3.4 or later, for ForceAtlas2.
"""

import time

import networkx
import numpy as np
import pandas as pd
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

from hdscale.reporting.communities import find_communities
from hdscale.reporting.figures.network_layout import lay_out_network

CANVAS_PIXELS = 900
CROWDED_PIXELS = 12


def make_graphs():
    small_trees = [networkx.barabasi_albert_graph(size, 1, seed=size) for size in (30, 15, 8, 4, 2, 2)]
    graphs = {
        "small world": networkx.connected_watts_strogatz_graph(50, 4, 0.1, seed=0),
        "two parties": networkx.planted_partition_graph(2, 50, 0.12, 0.004, seed=0),
        "trees and lone nodes": networkx.disjoint_union_all([*small_trees, networkx.empty_graph(3)]),
        "chain": networkx.path_graph(150),
        "grid": networkx.grid_2d_graph(15, 15),
        "modules": networkx.relaxed_caveman_graph(30, 10, 0.08, seed=0),
        "sparse random": networkx.gnm_random_graph(300, 300, seed=0),
        "hubs": networkx.barabasi_albert_graph(600, 1, seed=0),
    }
    return {name: networkx.convert_node_labels_to_integers(graph) for name, graph in graphs.items()}


def lay_out_with_hdscale(graph):
    ends = np.array(graph.edges).T
    weights = np.ones(ends.shape[1])
    communities = find_communities(pd.RangeIndex(len(graph)), ends, weights, seed=0)
    return lay_out_network(communities, ends, weights)


LAYOUTS = {
    "hdscale": lay_out_with_hdscale,
    "kamada_kawai": networkx.kamada_kawai_layout,
    "spring": lambda graph: networkx.spring_layout(graph, seed=0),
    "forceatlas2": lambda graph: networkx.forceatlas2_layout(graph, seed=0),
}


def measure_stress(graph, xy):
    adjacency = networkx.to_numpy_array(graph, range(len(graph)))
    path_lengths = squareform(csgraph.shortest_path(adjacency, directed=False), checks=False)
    ratios = (pdist(xy) / path_lengths)[np.isfinite(path_lengths)]
    return np.mean((ratios * ratios.sum() / (ratios @ ratios) - 1) ** 2)


def count_crossings(graph, xy):
    """Two edges cross if each has its ends strictly on opposite sides of the other."""
    starts, stops = xy[np.array(graph.edges).T]
    directions = (stops - starts)[:, None]

    def find_sides(points):
        offsets = points[None] - starts[:, None]
        return directions[..., 0] * offsets[..., 1] - directions[..., 1] * offsets[..., 0]

    separates = find_sides(starts) * find_sides(stops) < 0
    return int((separates & separates.T).sum() // 2)


def measure_crowding(xy):
    pixels = xy * CANVAS_PIXELS / np.ptp(xy, axis=0).max()
    distances, _ = KDTree(pixels).query(pixels, 2)
    return np.mean(distances[:, 1] < CROWDED_PIXELS)


def main():
    print("| Graph | Nodes | Components | Layout | CPU seconds | Stress | Crossings | Crowded |")
    print("|---|---|---|---|---|---|---|---|")
    for lay_out in LAYOUTS.values():
        # The first call pays for imports.
        lay_out(networkx.path_graph(5))
    for name, graph in make_graphs().items():
        for layout_name, lay_out in LAYOUTS.items():
            start = time.process_time()
            positions = lay_out(graph)
            seconds = time.process_time() - start
            xy = np.array([positions[node] for node in range(len(graph))], float)
            print(
                f"| {name} | {len(graph)} | {networkx.number_connected_components(graph)} | {layout_name} "
                f"| {seconds:.2f} | {measure_stress(graph, xy):.3f} | {count_crossings(graph, xy):,} "
                f"| {measure_crowding(xy):.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
