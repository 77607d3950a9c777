"""A result with nodes and edges as tables and as a networkx graph, and measures of its nodes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.errors import InputError
from hdscale.reporting.communities import find_communities

if TYPE_CHECKING:
    import networkx

# These only set the order. A table of edges has every variable along that dimension.
_FIRST_EDGE_COLUMNS = ("source", "target", "weight", "weight_low", "weight_high")
# A variable with one of these as its second dimension gets a column for each of that dimension's labels.
_DIMS_ACROSS_COLUMNS = ("time", "group", "factor")


def tabulate_edges(fit: xr.Dataset) -> pd.DataFrame:
    """A row for each edge, with every variable that the result has of it."""
    return _tabulate(fit, "edge", first=(name for name in _FIRST_EDGE_COLUMNS if name in fit))


def tabulate_nodes(fit: xr.Dataset) -> pd.DataFrame:
    """A row for each node: its label, its attributes, and then every variable that the result has of it."""
    return _tabulate(fit, "node", first=sorted(map(str, fit.coords)))


def _tabulate(fit: xr.Dataset, dim: str, first: Iterable[str]) -> pd.DataFrame:
    columns = {dim: fit[dim].values} if dim in fit.coords else {}
    for name in dict.fromkeys([*first, *sorted(map(str, fit.variables))]):
        variable = fit[name]
        if variable.dims == (dim,):
            columns[name] = variable.values
        elif variable.ndim == 2 and variable.dims[0] == dim and variable.dims[1] in _DIMS_ACROSS_COLUMNS:
            for label, values in zip(fit.get_index(variable.dims[1]), variable.values.T, strict=True):
                columns[f"{name} {label}"] = values
    return pd.DataFrame(columns)


def build_networkx_graph(fit: xr.Dataset) -> networkx.Graph:
    """The networkx graph whose nodes and edges have the columns of their tables as attributes."""
    import networkx

    graph = networkx.Graph()
    graph.add_nodes_from((row.pop("node"), row) for row in tabulate_nodes(fit).to_dict("records"))
    graph.add_edges_from((row.pop("source"), row.pop("target"), row) for row in tabulate_edges(fit).to_dict("records"))
    return graph


def describe_network_nodes(fit: xr.Dataset, communities: int | None, seed: int) -> xr.Dataset:
    """Each node's degree, strength and community, and whether it is a hub. There are at most so many `communities`."""
    if fit["weight"].dims != ("edge",):
        raise InputError("select one time or group first, as in fit.isel(time=0)")
    labels = fit.indexes["node"]
    weights = fit["weight"].values
    ends = np.array([labels.get_indexer(fit[end].values) for end in ("source", "target")])
    degree, strength, is_hub = measure_connections(len(labels), ends, weights)
    community = find_communities(labels, ends, weights, seed=seed, max_count=communities)
    measures = {"degree": degree, "strength": strength, "hub": is_hub, "community": community}
    coords = {name: coord for name, coord in fit.coords.items() if coord.dims == ("node",) and name not in measures}
    return xr.Dataset({name: ("node", values) for name, values in measures.items()}, coords)


def measure_connections(
    node_count: int, ends: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's degree and strength, and whether it is a hub. `ends` is 2 x edges, and a weight of 0 is no edge."""
    degree = np.bincount(ends.ravel(), np.tile(weights != 0, 2), node_count)
    strength = np.bincount(ends.ravel(), np.tile(np.abs(weights), 2), node_count)
    hub_threshold = degree.mean() + 2 * degree.std() if node_count else 0
    return degree.astype(int), strength, degree > hub_threshold
