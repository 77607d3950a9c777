"""Any result with nodes and edges, as the arrays that its figures need."""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.reporting.figures.names import Names, choose_names
from hdscale.reporting.figures.text import format_label, format_number
from hdscale.reporting.network import measure_connections


class Network:
    """A network with one weight for each edge.

    Attributes
    ----------
    nodes
        The nodes' attributes, indexed by label.
    ends
        The indices of each edge's two nodes, as an array of 2 x edges.
    layers
        If the result has weights for each time or group, those by its name. Then `weights` is their mean.
    magnitudes
        The mean absolute weight of each edge, which does not cancel when the edge changes sign.
    """

    def __init__(self, fit: xr.Dataset, nodes: pd.DataFrame) -> None:
        self.nodes = nodes
        self.ends = self.locate_ends(fit["source"], fit["target"])
        weights = fit["weight"].values
        self.layers: dict[str, np.ndarray] = {}
        if weights.ndim == 2:
            names = _name_layers(fit.get_index(fit["weight"].dims[1]))
            self.layers = dict(zip(names, weights.T, strict=True))
        self.weights = weights.mean(axis=1) if self.layers else weights
        self.magnitudes = np.abs(weights).mean(axis=1) if self.layers else np.abs(weights)
        self.degree, self.strength, self.is_hub = measure_connections(len(nodes), self.ends, self.magnitudes)

    @cached_property
    def names(self) -> Names:
        return choose_names(self.nodes)

    def locate_ends(self, source: xr.DataArray, target: xr.DataArray) -> np.ndarray:
        """The `ends` of the edges between these labels."""
        return np.array([self.nodes.index.get_indexer(labels.values) for labels in (source, target)])

    def name_edges(self, ends: np.ndarray) -> list[str]:
        return [f"{self.names.short[source]} \u2013 {self.names.short[target]}" for source, target in ends.T]

    def sort_by_connections(self) -> np.ndarray:
        """The nodes that have an edge, those with the most neighbours first."""
        return np.lexsort((-self.strength, -self.degree))[: np.count_nonzero(self.degree)]


def _name_layers(labels: pd.Index) -> list[str]:
    """The shortest spelling that keeps the times or groups apart."""
    brief = labels.strftime("%Y-%m-%d") if isinstance(labels, pd.DatetimeIndex) else map(format_number, labels)
    for spelling in (brief, labels):
        names = [format_label(label, 40) for label in spelling]
        if len(set(names)) == len(labels):
            return names
    return [f"{format_label(label, 40)} ({number})" for number, label in enumerate(labels, 1)]
