"""The picture of a network: which part of it to draw, where, and in what colours."""

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from hdscale.errors import InputError, listing
from hdscale.reporting.figures.colours import Colouring, colouring, colourings
from hdscale.reporting.figures.graph import Graph
from hdscale.reporting.figures.labelling import label_sizes
from hdscale.reporting.figures.layout import arrange, separated
from hdscale.reporting.figures.names import Names, facts_of
from hdscale.reporting.figures.scene import WIDTH, Edges, Scene, fitted
from hdscale.reporting.figures.subject import Subject
from hdscale.reporting.figures.text import counted
from hdscale.reporting.network import communities_of
from hdscale.store.labels import locate

MOST_NODES, MOST_EDGES = 600, 4000
_MOST_LONE, _MOST_AROUND, _MOST_LAYERS, _HUBS = 60, 100, 12, 12
# Room is made for every name if the nodes and names cover at most this share of the canvas, and are at most so many.
_CROWDED, _MOST_NAMED = 0.45, 200


def network(subject: Subject) -> Scene:
    graph = subject.graph
    nodes, lead = _chosen(graph, subject.around)
    place = np.full(len(graph.nodes), -1)
    place[nodes] = np.arange(len(nodes))
    inside = np.flatnonzero((place[graph.ends] >= 0).all(axis=0) & (graph.size > 0))
    edges = inside[np.argsort(-graph.size[inside], kind="stable")[:MOST_EDGES]]
    ends, table = place[graph.ends[:, edges]], graph.nodes.iloc[nodes]
    names = Names(*([texts[at] for at in nodes] for texts in graph.names))
    radius = _radii(graph.strength[nodes])
    seed = subject.fit.attrs.get("seed", 0)
    community = communities_of(table.index, place[graph.ends[:, inside]], graph.weight[inside], None, seed)
    if subject.positions:
        xy, height = fitted(_given(subject.positions, table.index) * (1, -1), np.array([50, 40]), (160, WIDTH), 1)
    else:
        xy, height = _spread(
            arrange(community, ends, np.copysign(graph.size, graph.weight)[edges]), radius, names.short, subject.labels
        )
    layers = _layers(subject, edges)
    figures = {"neighbours": graph.degree[nodes], "strength": graph.strength[nodes]}
    caption = _caption(subject, lead, len(nodes), len(edges), next(iter(layers)))
    return Scene(
        "The network" + f" ({len(nodes):,} of {len(graph.nodes):,} nodes)" * (len(nodes) < len(graph.nodes)),
        caption,
        xy,
        height,
        radius,
        names,
        facts_of(table, figures),
        colourings(graph.nodes, nodes, {"community": _numbered(community)}, subject.colour_by),
        ends,
        layers,
        partial=len(nodes) < len(graph.nodes),
        labelled=subject.labels,
    )


def _chosen(graph: Graph, around: Sequence[Any]) -> tuple[np.ndarray, str]:
    """The nodes to draw, in the order of their labels' text, and how they were chosen if not all are."""
    linked = np.flatnonzero(graph.degree)
    if len(around):
        nodes, how = _grown(graph, _found(graph, around), _MOST_AROUND), f"those nearest to {listing(around)}"
    elif len(linked) > MOST_NODES:
        hubs = np.lexsort((-graph.strength, -graph.degree))[: len(linked)]
        nodes = _grown(graph, hubs[:_HUBS], MOST_NODES, hubs[_HUBS : 10 * _HUBS].tolist())
        how = "the best connected and those nearest to them"
    elif len(graph.nodes) - len(linked) > _MOST_LONE:
        nodes, how = (linked, "those with an edge") if len(linked) else (np.arange(_MOST_LONE), "the first")
    else:
        nodes, how = np.arange(len(graph.nodes)), ""
    return nodes[np.argsort(graph.nodes.index[nodes].astype(str), kind="stable")], how


def _found(graph: Graph, wanted: Sequence[Any]) -> np.ndarray:
    """Nodes by label or, failing that, by name."""
    at = locate(graph.nodes.index, [str(name) for name in wanted])
    named = {text.casefold(): node for texts in graph.names for node, text in enumerate(texts)}
    at = np.where(at >= 0, at, [named.get(str(name).casefold(), -1) for name in wanted])
    if (at < 0).any():
        unknown = str(wanted[int(at.argmin())])
        raise InputError(f"around names {unknown!r}, which is no node; they are called {listing(graph.names.short)}")
    return at


def _grown(graph: Graph, seeds: np.ndarray, most: int, reserve: Sequence[int] = ()) -> np.ndarray:
    """The nodes nearest to the seeds, an edge being shorter the stronger it is. `reserve` seeds go on from there."""
    links = scipy.sparse.csr_array((graph.size, tuple(graph.ends)), shape=(len(graph.nodes),) * 2)
    links, spare = (links + links.T).tocsr(), iter(reserve)
    frontier, reached = sorted((0.0, int(seed)) for seed in seeds), set()
    while len(reached) < most:
        distance, node = heapq.heappop(frontier) if frontier else (0.0, next(spare, -1))
        if node < 0:
            break
        if node not in reached:
            reached.add(node)
            own = slice(*links.indptr[node : node + 2])
            for other, size in zip(links.indices[own].tolist(), links.data[own].tolist(), strict=True):
                heapq.heappush(frontier, (distance + size**-0.25, other))
    return np.array(sorted(reached))


def _given(positions: Mapping[Any, Sequence[float]], labels: pd.Index) -> np.ndarray:
    at = locate(pd.Index([str(label) for label in positions], dtype=object), labels)
    if (at < 0).any():
        raise InputError(f"positions has no (x, y) for the nodes {listing(labels[at < 0])}")
    return np.array(list(positions.values()), float)[at]


def _radii(strength: np.ndarray) -> np.ndarray:
    largest = np.clip(105 / np.sqrt(len(strength)), 6, 13)
    return largest * (0.4 + 0.6 * np.sqrt(strength / (strength.max() or 1)))


def _spread(xy: np.ndarray, radius: np.ndarray, names: list[str], labelled: bool) -> tuple[np.ndarray, float]:
    """Onto the canvas, with room under each node for its name if that can be had, and else just for the node."""
    labels, dots = label_sizes(names), np.column_stack([2 * radius + 4] * 2)
    boxes = np.column_stack([np.maximum(labels[:, 0], dots[:, 0]), labels[:, 1] + dots[:, 1]]) + (7, 2)
    needed = boxes.prod(axis=1).sum() / _CROWDED / WIDTH
    named = labelled and needed <= 1.4 * WIDTH and len(xy) <= _MOST_NAMED
    tallest = max(min(300 + 55 * np.sqrt(len(xy)), 860), needed * named)
    xy, height = fitted(xy, np.array([45, 30]), (max(0.75 * tallest, needed * named), tallest), 1.5)
    drop = np.array([0, labels[0, 1] / 2 * named])
    return separated(xy + drop, boxes if named else dots, np.array([WIDTH, height])) - drop, height


def _numbered(member: np.ndarray) -> Colouring:
    order = np.argsort(member, kind="stable")
    groups, places = colouring(pd.Series([str(at) if at >= 0 else "" for at in member[order]], dtype=object))
    return Colouring(groups, places[np.argsort(order)])


def _layers(subject: Subject, edges: np.ndarray) -> dict[str, Edges]:
    """The sets of weights that can be shown, the one asked for first."""
    graph, names = subject.graph, list(subject.graph.layers)
    if subject.at is not None and str(subject.at) not in names:
        known = f"must be one of {listing(names, 12)}" if names else "is for a graph over time or a difference"
        raise InputError(f"at {known}; it cannot be {subject.at!r} here")
    if not names:
        return {"": Edges(graph.weight[edges])}
    if "difference" in subject.fit:
        overall = {
            "the change between the groups": Edges(
                subject.fit["difference"].values[edges], (f"higher in group {names[1]}", f"higher in group {names[0]}")
            )
        }
    else:
        overall = {"the mean over time": Edges(graph.weight[edges])}
    asked = [] if subject.at is None else [str(subject.at)]
    spaced = [names[at] for at in np.linspace(0, len(names) - 1, _MOST_LAYERS).round().astype(int)]
    own = {name: Edges(graph.layers[name][edges], compared=True) for name in asked + spaced}
    return {name: own[name] for name in asked} | overall | own


def _caption(subject: Subject, how: str, nodes: int, edges: int, layer: str) -> str:
    graph = subject.graph
    every = np.count_nonzero(graph.size)
    meaning = (
        f"Its width shows {layer if layer.startswith('the ') else f'the weight for {layer}'}."
        if layer
        else "Thicker is stronger."
    )
    lines = [
        f"A line joins two nodes that depend on each other given all the rest. {meaning}"
        if every
        else "No two nodes are joined.",
        "Larger nodes have more weight on their edges." * bool(every),
        f"Drawn: {nodes:,} of {counted(len(graph.nodes), 'node')} ({how})." * (nodes < len(graph.nodes)),
        f"They have {edges:,} edges drawn, of {every:,} in all; communities are those of this part."
        * bool(edges < every and how),
        f"Drawn: the strongest {edges:,} of {every:,} edges." * bool(edges < every and not how),
    ]
    return " ".join(filter(None, lines))
