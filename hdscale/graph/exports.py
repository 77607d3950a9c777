"""A graph as a table of its edges or its nodes, or whole as GraphML."""

import re
from collections.abc import Hashable, Mapping

import numpy as np
import pyarrow as pa
import xarray as xr

from hdscale.graph.result import GRAPH, GRAPH_DIFFERENCE, GRAPH_OVER_TIME, LATENT_GRAPH
from hdscale.reporting import network
from hdscale.reporting.exports import Part, make_file_writers, make_table_writers
from hdscale.reporting.files import OutputPath, replace_atomically

_FORBIDDEN_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _make_edge_table(fit: xr.Dataset) -> list[pa.Table]:
    """The edges, strongest first, with their signs and the attributes of both ends."""
    table = network.tabulate_edges(fit)
    if "weight" in table:
        table.insert(3, "sign", np.sign(table["weight"]).astype(int))
    for name, coord in sorted(fit.coords.items()):
        if coord.dims == ("node",) and name != "node":
            for end in ("source", "target"):
                table[f"{end}_{name}"] = coord.values[fit.indexes["node"].get_indexer(table[end])]
    return [pa.Table.from_pandas(table)]


def _make_node_table(fit: xr.Dataset) -> list[pa.Table]:
    return [pa.Table.from_pandas(network.tabulate_nodes(_add_node_measures(fit)))]


def _add_node_measures(fit: xr.Dataset) -> xr.Dataset:
    """Communities and hubs are those of a single graph, so a result with several times or groups gets none."""
    if fit["weight"].ndim > 1:
        return fit
    return fit.assign(network.describe_network_nodes(fit, None, fit.attrs["seed"]).data_vars)


def _write_graphml(fit: xr.Dataset, path: OutputPath) -> None:
    import networkx

    graph = network.build_networkx_graph(_add_node_measures(fit))
    ids = _choose_xml_ids(list(graph))
    escaped = networkx.Graph()
    escaped.add_nodes_from((ids[node], _escape_attributes(data)) for node, data in graph.nodes(data=True))
    escaped.add_edges_from(
        (ids[source], ids[target], _escape_attributes(data)) for source, target, data in graph.edges(data=True)
    )
    with replace_atomically(path) as draft:
        networkx.write_graphml(escaped, draft)


def _choose_xml_ids(labels: list[Hashable]) -> dict[Hashable, Hashable]:
    """Each label in a form that XML allows. Apostrophes are added where two nodes would otherwise become one."""
    taken = {label for label in labels if _escape(label) == label}
    ids = {}
    for label in labels:
        xml_id = _escape(label)
        while xml_id != label and xml_id in taken:
            xml_id = f"{xml_id}'"
        ids[label] = xml_id
        taken.add(xml_id)
    return ids


def _escape_attributes(attributes: Mapping[str, object]) -> dict[Hashable, Hashable]:
    return {_escape(name): _escape(value) for name, value in attributes.items()}


def _escape(value: object) -> Hashable:
    """A number as it is, and anything else as text with the characters that XML forbids spelled out."""
    if isinstance(value, int | float):
        return value
    return _FORBIDDEN_IN_XML.sub(lambda match: ascii(match[0])[1:-1], str(value))


_GRAPHML_WRITERS = make_file_writers([".graphml"], _write_graphml)
_PARTS = (
    Part("edges", make_table_writers(_make_edge_table) | _GRAPHML_WRITERS),
    Part("nodes", make_table_writers(_make_node_table) | _GRAPHML_WRITERS),
)

EXPORTS = dict.fromkeys((GRAPH, GRAPH_OVER_TIME, GRAPH_DIFFERENCE, LATENT_GRAPH), _PARTS)
