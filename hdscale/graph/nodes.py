"""The nodes' labels and attributes, on their way from the input to a result's coordinates."""

from collections.abc import Iterable, Mapping
from typing import Any

from hdscale.declarations.shared import Data
from hdscale.readers.options import ReadingWithoutTime
from hdscale.readers.side_inputs import add_column_attributes
from hdscale.store.matrix import Matrix
from hdscale.store.results import make_axis_coords

# A table or its file, a mapping of its columns, or a mapping from labels to names.
type NodeAttributes = Data | Mapping[Any, object]

_DIMENSIONS = ("node", "edge", "term", "factor")


def join_node_attributes(matrix: Matrix, nodes: NodeAttributes | None, reading: ReadingWithoutTime) -> Matrix:
    """Add the table of the option `nodes`, if it was given, to the attributes of the matrix's columns."""
    if nodes is None:
        return matrix
    return add_column_attributes(matrix, nodes, reading.get("encoding") or "utf-8", option="nodes")


def make_node_coords(matrix: Matrix, names_in_use: Iterable[str]) -> dict[str, Any]:
    """Return the nodes' labels and attributes. An attribute whose name the result uses gets the prefix `node_`."""
    taken = {*names_in_use, *_DIMENSIONS}
    columns = matrix.columns.rename(columns=lambda name: f"node_{name}" if name in taken else name)
    return make_axis_coords(columns, "node", prefix="")
