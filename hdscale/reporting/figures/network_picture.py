"""The picture of a network: which part of it to draw, where, and in what colours."""

import heapq
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from hdscale.errors import InputError, quote_some
from hdscale.reporting.communities import find_communities
from hdscale.reporting.figures.colours import Colouring, colour_values, list_colourings
from hdscale.reporting.figures.name_placement import measure_names
from hdscale.reporting.figures.names import write_tooltips
from hdscale.reporting.figures.network_arrays import Network
from hdscale.reporting.figures.network_layout import lay_out_network, separate_boxes
from hdscale.reporting.figures.point_plot import CANVAS_WIDTH, EdgeLayer, PointPlot, fit_to_canvas
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_count
from hdscale.store.labels import find_positions

_MAX_NODES = 600
_MAX_EDGES = 4000
_MAX_ISOLATED_NODES = 60
_MAX_NODES_AROUND = 100
_MAX_LAYERS = 12
# The part of a large network that is drawn grows outwards from this many hubs.
_STARTING_HUBS = 12
# Room is made for every name if there are few enough, and they and their nodes cover at most this share of the canvas.
_MAX_NAMED_NODES = 200
_MAX_COVERED_SHARE = 0.45


class Overview(NamedTuple):
    """What the picture shows of a network with several times or groups, when no single one is asked for."""

    name: str
    layer: EdgeLayer


class _Part(NamedTuple):
    """The nodes and edges that are drawn. `how_chosen` is empty if all the nodes are."""

    nodes: np.ndarray
    edges: np.ndarray
    how_chosen: str


def build_network(request: FigureRequest, overview: Overview | None = None) -> PointPlot | None:
    """The network, or as much of it as can be read. The default `overview` is the mean of the weights."""
    network = request.network
    options = request.options
    if not len(network.nodes):
        return None
    nodes, how_chosen = _choose_nodes(network, options.around or ())
    # From here on, edges' ends count among the nodes that are drawn.
    new_index = np.full(len(network.nodes), -1)
    new_index[nodes] = np.arange(len(nodes))
    ends = new_index[network.ends]
    edges_within = np.flatnonzero((ends >= 0).all(axis=0) & (network.magnitudes > 0))
    edges = edges_within[np.argsort(-network.magnitudes[edges_within], kind="stable")[:_MAX_EDGES]]

    table = network.nodes.iloc[nodes]
    names = network.names.select(nodes)
    radii = _choose_radii(network.strength[nodes])
    communities = find_communities(
        table.index, ends[:, edges_within], network.weights[edges_within], seed=request.fit.attrs.get("seed", 0)
    )
    if options.positions:
        xy = _look_up_positions(options.positions, table.index) * (1, -1)
        xy, height = fit_to_canvas(xy, margins=(50, 40), height_range=(160, CANVAS_WIDTH), max_stretch=1)
    else:
        xy = lay_out_network(communities, ends[:, edges], np.copysign(network.magnitudes, network.weights)[edges])
        xy, height = _spread_over_canvas(xy, radii, names.short, shows_names=options.labels)

    overview = overview or Overview("the mean over time", EdgeLayer(network.weights))
    layers, width_sentence = _choose_layers(network, options.at, overview)
    is_partial = len(nodes) < len(network.nodes)
    return PointPlot(
        title=f"The network ({len(nodes):,} of {len(network.nodes):,} nodes)" if is_partial else "The network",
        caption=_write_caption(network, _Part(nodes, edges, how_chosen), width_sentence),
        xy=xy,
        height=height,
        radii=radii,
        names=names,
        tooltips=write_tooltips(table, {"neighbours": network.degree[nodes], "strength": network.strength[nodes]}),
        colourings=list_colourings(
            network.nodes, nodes, {"community": _colour_communities(communities)}, options.colour_by
        ),
        ends=ends[:, edges],
        layers={name: layer._replace(weights=layer.weights[edges]) for name, layer in layers.items()},
        is_partial=is_partial,
        shows_names=options.labels,
    )


def _choose_nodes(network: Network, around: Sequence[Hashable]) -> tuple[np.ndarray, str]:
    """The nodes to draw, and how they were chosen if not all are."""
    connected = np.flatnonzero(network.degree)
    if around:
        nodes = _find_nearest(network, _locate_nodes(network, around), _MAX_NODES_AROUND)
        how_chosen = f"those nearest to {quote_some(around)}"
    elif len(connected) > _MAX_NODES:
        hubs = network.sort_by_connections()
        spare_starts = hubs[_STARTING_HUBS : 10 * _STARTING_HUBS].tolist()
        nodes = _find_nearest(network, hubs[:_STARTING_HUBS], _MAX_NODES, spare_starts)
        how_chosen = "the best connected and those nearest to them"
    elif len(network.nodes) - len(connected) <= _MAX_ISOLATED_NODES:
        nodes = np.arange(len(network.nodes))
        how_chosen = ""
    elif len(connected):
        nodes = connected
        how_chosen = "those with an edge"
    else:
        nodes = np.arange(_MAX_ISOLATED_NODES)
        how_chosen = "the first"
    # In the order of their labels, so that the picture does not depend on the order of the data's columns.
    return nodes[np.argsort(network.nodes.index[nodes].astype(str), kind="stable")], how_chosen


def _locate_nodes(network: Network, wanted: Sequence[Hashable]) -> np.ndarray:
    """Find nodes by label or, failing that, by name."""
    texts = [str(node) for node in wanted]
    by_label = find_positions(network.nodes.index, texts)
    node_of_name = {name.casefold(): node for names in network.names for node, name in enumerate(names)}
    nodes = np.where(by_label >= 0, by_label, [node_of_name.get(text.casefold(), -1) for text in texts])
    if (nodes < 0).any():
        unknown = texts[int(nodes.argmin())]
        raise InputError(
            f"around names {unknown!r}, which is no node; they are called {quote_some(network.names.short)}"
        )
    return nodes


def _find_nearest(network: Network, starts: np.ndarray, count: int, spare_starts: Sequence[int] = ()) -> np.ndarray:
    """The `count` nodes nearest to the starts, by Dijkstra's algorithm with stronger edges counting as shorter.

    If too few can be reached, the search goes on from each spare start in turn.
    """
    adjacency = scipy.sparse.csr_array((network.magnitudes, tuple(network.ends)), shape=(len(network.nodes),) * 2)
    adjacency = (adjacency + adjacency.T).tocsr()
    unused_starts = iter(spare_starts)
    frontier = sorted((0.0, int(node)) for node in starts)
    reached: set[int] = set()
    while len(reached) < count:
        distance, node = heapq.heappop(frontier) if frontier else (0.0, next(unused_starts, -1))
        if node < 0:
            break
        if node not in reached:
            reached.add(node)
            row = slice(*adjacency.indptr[node : node + 2])
            for neighbour, magnitude in zip(adjacency.indices[row].tolist(), adjacency.data[row].tolist(), strict=True):
                heapq.heappush(frontier, (distance + magnitude**-0.25, neighbour))
    return np.array(sorted(reached))


def _look_up_positions(positions: Mapping[Hashable, Sequence[float]], labels: pd.Index) -> np.ndarray:
    indices = find_positions(pd.Index([str(label) for label in positions], dtype=object), labels)
    if (indices < 0).any():
        raise InputError(f"positions has no (x, y) for the nodes {quote_some(labels[indices < 0])}")
    return np.array(list(positions.values()), float)[indices]


def _choose_radii(strength: np.ndarray) -> np.ndarray:
    largest = np.clip(105 / np.sqrt(len(strength)), 6, 13)
    return largest * (0.4 + 0.6 * np.sqrt(strength / (strength.max() or 1)))


def _spread_over_canvas(
    xy: np.ndarray, radii: np.ndarray, names: list[str], shows_names: bool
) -> tuple[np.ndarray, float]:
    """Move a layout onto the canvas so that no nodes overlap, with room under each for its name if that can be had."""
    name_sizes = measure_names(names)
    diameters = 2 * radii + 4
    sizes_with_names = np.column_stack([np.maximum(name_sizes[:, 0], diameters), name_sizes[:, 1] + diameters]) + (7, 2)
    height_for_names = sizes_with_names.prod(axis=1).sum() / _MAX_COVERED_SHARE / CANVAS_WIDTH
    if shows_names and height_for_names <= 1.4 * CANVAS_WIDTH and len(xy) <= _MAX_NAMED_NODES:
        sizes = sizes_with_names
        needed_height = height_for_names
        node_to_centre = np.array([0, name_sizes[0, 1] / 2])
    else:
        sizes = np.column_stack([diameters, diameters])
        needed_height = 0
        node_to_centre = np.zeros(2)
    max_height = max(min(300 + 55 * np.sqrt(len(xy)), 860), needed_height)
    min_height = max(0.75 * max_height, needed_height)
    xy, height = fit_to_canvas(xy, margins=(45, 30), height_range=(min_height, max_height), max_stretch=1.5)
    return separate_boxes(xy + node_to_centre, sizes, np.array([CANVAS_WIDTH, height])) - node_to_centre, height


def _colour_communities(communities: np.ndarray) -> Colouring:
    # Sorted, so that communities of equal size take their colours in the order of their numbers.
    order = np.argsort(communities, kind="stable")
    names = pd.Series([str(number) if number >= 0 else "" for number in communities[order]], dtype=object)
    groups, membership = colour_values(names)
    return Colouring(groups, membership[np.argsort(order)])


def _choose_layers(network: Network, at: Hashable | None, overview: Overview) -> tuple[dict[str, EdgeLayer], str]:
    """The layers for the page's menu, with the one to show first; and a sentence on what its lines' widths mean."""
    names = list(network.layers)
    if at is not None and str(at) not in names:
        rule = f"must be one of {quote_some(names, 12)}" if names else "is for a graph over time or a difference"
        raise InputError(f"at {rule}; it cannot be {at!r} here")
    if not names:
        return {"": EdgeLayer(network.weights)}, "Thicker is stronger."
    layers = {name: EdgeLayer(weights, is_one_time_or_group=True) for name, weights in network.layers.items()}
    offered = [names[index] for index in np.linspace(0, len(names) - 1, _MAX_LAYERS).round().astype(int)]
    menu = {overview.name: overview.layer} | {name: layers[name] for name in offered}
    if at is None:
        return menu, f"Its width shows {overview.name}."
    return {str(at): layers[str(at)]} | menu, f"Its width shows the weight for {at!s}."


def _write_caption(network: Network, part: _Part, width_sentence: str) -> str:
    edge_count = np.count_nonzero(network.magnitudes)
    if edge_count:
        sentences = [
            "A line joins two nodes that depend on each other given all the rest.",
            width_sentence,
            "Larger nodes have more weight on their edges.",
        ]
    else:
        sentences = ["No two nodes are joined."]
    if len(part.nodes) < len(network.nodes):
        sentences.append(
            f"Drawn: {len(part.nodes):,} of {format_count(len(network.nodes), 'node')} ({part.how_chosen})."
        )
    if len(part.edges) < edge_count and part.how_chosen:
        sentences.append(
            f"They have {len(part.edges):,} edges drawn, of {edge_count:,} in all; communities are those of this part."
        )
    elif len(part.edges) < edge_count:
        sentences.append(f"Drawn: the strongest {len(part.edges):,} of {edge_count:,} edges.")
    return " ".join(sentences)
