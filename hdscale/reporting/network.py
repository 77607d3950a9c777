"""A fitted graph as tables of edges and nodes, and as a networkx graph."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.errors import InputError

_LEADING = ("source", "target", "weight", "weight_low", "weight_high")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _table(fit: xr.Dataset, dim: str) -> pd.DataFrame:
    """Every variable along `dim`, with one column for each time or group if it has those too."""
    columns = {dim: fit[dim].values} if dim in fit.coords else {}
    first = [name for name in _LEADING if name in fit] if dim == "edge" else sorted(map(str, fit.coords))
    for name in dict.fromkeys([*first, *sorted(map(str, fit.variables))]):
        variable = fit[name]
        if variable.dims == (dim,):
            columns[name] = variable.values
        elif variable.dims in ((dim, "time"), (dim, "group"), (dim, "factor")):
            columns |= {
                f"{name} {label}": variable.values[:, at] for at, label in enumerate(fit.get_index(variable.dims[1]))
            }
    return pd.DataFrame(columns)


def edge_table(fit: xr.Dataset) -> pd.DataFrame:
    """The edges, strongest first, with their signs and the attributes of both ends."""
    table = _table(fit, "edge")
    if "weight" in table:
        table.insert(3, "sign", np.sign(table["weight"]).astype(int))
    for name, coord in sorted(fit.coords.items()):
        for end in ("source", "target") if coord.dims == ("node",) and name != "node" else ():
            table[f"{end}_{name}"] = coord.values[fit.indexes["node"].get_indexer(table[end])]
    return table


def node_table(fit: xr.Dataset) -> pd.DataFrame:
    return _table(fit, "node")


def network(fit: xr.Dataset) -> Any:
    import networkx

    graph = networkx.Graph()
    graph.add_nodes_from((row.pop("node"), row) for row in _table(fit, "node").to_dict("records"))
    graph.add_edges_from((row.pop("source"), row.pop("target"), row) for row in _table(fit, "edge").to_dict("records"))
    return graph


def xml_safe(graph: Any) -> Any:
    """A copy whose labels and attributes are numbers, or text with the characters that XML forbids spelled out."""

    def clean(value: Any) -> Any:
        return value if isinstance(value, int | float) else _NOT_XML.sub(lambda char: ascii(char[0])[1:-1], str(value))

    def cleaned(attributes: dict[str, Any]) -> dict[str, Any]:
        return {clean(name): clean(value) for name, value in attributes.items()}

    ids, taken = {}, {node for node in graph if clean(node) == node}
    for node in graph:
        ids[node] = clean(node)
        # Two nodes must not become one.
        while ids[node] != node and ids[node] in taken:
            ids[node] += "'"
        taken.add(ids[node])
    safe = type(graph)()
    safe.add_nodes_from((ids[node], cleaned(data)) for node, data in graph.nodes(data=True))
    safe.add_edges_from((ids[a], ids[b], cleaned(data)) for a, b, data in graph.edges(data=True))
    return safe


def describe(fit: xr.Dataset, communities: int | None, seed: int) -> xr.Dataset:
    if fit["weight"].dims != ("edge",):
        raise InputError("select one time or group first, as in fit.isel(time=0)")
    labels, weight = fit.indexes["node"], fit["weight"].values
    ends = np.array([labels.get_indexer(fit[end].values) for end in ("source", "target")])
    found = dict(zip(("degree", "strength", "hub"), connections(len(labels), ends, weight), strict=True))
    found["community"] = communities_of(labels, ends, weight, communities, seed)
    coords = {name: coord for name, coord in fit.coords.items() if coord.dims == ("node",) and name not in found}
    return xr.Dataset({name: ("node", values) for name, values in found.items()}, coords)


def connections(count: int, ends: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's degree and strength, and whether it is a hub. `ends` is 2 x edges, and a weight of 0 is no edge."""
    degree, strength = (
        np.bincount(ends.ravel(), np.tile(values, 2), count) for values in (weight != 0, np.abs(weight))
    )
    return degree.astype(int), strength, degree > degree.mean() + 2 * degree.std()


def communities_of(labels: pd.Index, ends: np.ndarray, weight: np.ndarray, most: int | None, seed: int) -> np.ndarray:
    """Louvain's on the positive edges, numbered by size; -1 for a node with no such edge."""
    import networkx
    from networkx import community

    # Numbered in label order, so that the communities do not depend on the order of the columns.
    rank = np.argsort(np.argsort(labels.astype(str)))
    graph = networkx.Graph()
    low, high = np.sort(rank[ends], axis=0)[:, weight > 0].tolist()
    graph.add_weighted_edges_from(sorted(zip(low, high, weight[weight > 0].round(4).clip(1e-4).tolist(), strict=True)))
    groups = community.louvain_communities(graph, seed=seed) if len(graph) else []
    if most is not None and len(groups) > most:
        groups = _merged(graph, groups, most)
    member = np.full(len(labels), -1)
    for number, group in enumerate(sorted(groups, key=lambda group: (-len(group), min(group)))):
        member[list(group)] = number
    return member[rank]


def _merged(graph: Any, groups: list[set[int]], count: int) -> list[set[int]]:
    """Join Louvain's communities two at a time, each time the pair that costs the least modularity."""
    owner = {node: at for at, group in enumerate(groups) for node in group}
    links = np.zeros((len(groups), len(groups)))
    for a, b, weight in graph.edges(data="weight"):
        links[owner[a], owner[b]] += weight
    links += links.T
    while len(groups) > count:
        gain = links - np.outer(links.sum(axis=0), links.sum(axis=0)) / links.sum()
        gain[np.tril_indices(len(groups))] = -np.inf
        kept, gone = np.unravel_index(gain.argmax(), gain.shape)
        groups[kept] |= groups.pop(gone)
        links[kept] += links[gone]
        links[:, kept] += links[:, gone]
        links = np.delete(np.delete(links, gone, 0), gone, 1)
    return groups
