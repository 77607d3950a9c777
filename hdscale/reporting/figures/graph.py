"""Any kind of graph result as arrays, with one weight for each edge."""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.reporting.figures.names import Names, names_of
from hdscale.reporting.figures.text import number, readable
from hdscale.reporting.network import connections


class Graph:
    """If the result has a weight for each time or group, `layers` holds those by name, and `weight` is their mean.

    `size` is the mean absolute weight, which does not cancel when an edge changes sign.
    """

    def __init__(self, fit: xr.Dataset, nodes: pd.DataFrame) -> None:
        self.fit, self.nodes = fit, nodes
        self.ends = self.ends_of("")
        weights = fit["weight"].values
        self.layers: dict[str, np.ndarray] = {}
        if weights.ndim == 2:
            self.layers = dict(zip(_layer_names(fit.get_index(fit["weight"].dims[1])), weights.T, strict=True))
        self.weight = weights.mean(axis=1) if self.layers else weights
        self.size = np.abs(weights).mean(axis=1) if self.layers else np.abs(weights)
        self.degree, self.strength, self.hub = connections(len(nodes), self.ends, self.size)

    def ends_of(self, prefix: str) -> np.ndarray:
        return np.array([self.nodes.index.get_indexer(self.fit[prefix + end].values) for end in ("source", "target")])

    @cached_property
    def names(self) -> Names:
        return names_of(self.nodes)

    def edge_names(self, ends: np.ndarray) -> list[str]:
        return [f"{self.names.short[a]} \u2013 {self.names.short[b]}" for a, b in ends.T]


def _layer_names(labels: pd.Index) -> list[str]:
    """The shortest spelling that keeps them apart."""
    brief = labels.strftime("%Y-%m-%d") if isinstance(labels, pd.DatetimeIndex) else map(number, labels)
    numbered = [f"{readable(label, 40)} ({at})" for at, label in enumerate(labels, 1)]
    spellings = ([readable(label, 40) for label in texts] for texts in (brief, labels))
    return next((names for names in spellings if len(set(names)) == len(labels)), numbered)
