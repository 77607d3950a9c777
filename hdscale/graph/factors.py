"""Which columns each node may use, and at what multiple of the penalty."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hdscale.errors import InputError, listing
from hdscale.graph.design import Design
from hdscale.graph.sample import Sample
from hdscale.linalg.runs import offsets, ranges
from hdscale.store.labels import locate


class EdgeFactors(NamedTuple):
    """Penalty factors of the ordered pairs that do not have 1: 0 requires an edge and infinity forbids it."""

    node: np.ndarray
    neighbor: np.ndarray
    factor: np.ndarray


def resolve_factors(table: pd.DataFrame | None, labels: pd.Index) -> EdgeFactors:
    """From a table of source label, target label and factor."""
    if table is None:
        return EdgeFactors(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    ends = np.array([locate(labels, table[end]) for end in ("source", "target")]).reshape(2, -1)
    if (ends < 0).any():
        unknown = table[["source", "target"]].to_numpy().T[ends < 0]
        raise InputError(f"edge constraints name nodes that are not in the data: {listing(pd.unique(unknown))}")
    pairs = pd.DataFrame({"low": ends.min(axis=0), "high": ends.max(axis=0), "factor": table["factor"].to_numpy(float)})
    pairs = pairs[pairs["low"] < pairs["high"]].drop_duplicates()
    if not (pairs["factor"] >= 0).all():
        raise InputError("penalty factors must be zero or more")
    if (clash := pairs.duplicated(["low", "high"])).any():
        names = (f"{labels[low]} - {labels[high]}" for low, high in pairs.loc[clash, ["low", "high"]].to_numpy())
        raise InputError(f"these edges are given two different constraints: {listing(names)}")
    low, high, factor = (pairs[name].to_numpy() for name in pairs)
    return EdgeFactors(np.append(low, high), np.append(high, low), np.tile(factor, 2))


class Twins:
    """Columns equal up to sign. The optimum is not unique among them: one is fitted and all share its coefficient."""

    def __init__(self, design: Design, factors: EdgeFactors) -> None:
        width = design.shape[1]
        # Columns with their own penalties are not interchangeable.
        group = design.twin_group.copy()
        group[factors.node] = width + factors.node
        self._group, self._sign = group, design.twin_sign
        self._members = np.argsort(group, kind="stable")
        self._sizes = np.bincount(group)
        self._start = offsets(self._sizes)

    def block_factors(self, sample: Sample, nodes: np.ndarray, factors: EdgeFactors) -> np.ndarray:
        """The node by column factors, with the node itself, unusable columns and spare twins forbidden."""
        first = self._start[self._group]
        leads = self._members[first] == np.arange(len(first))
        out = np.tile(np.where(leads & sample.usable, 1, np.inf).astype(np.float32), (len(nodes), 1))
        rows = np.flatnonzero(leads[nodes] & (self._sizes[self._group[nodes]] > 1))
        out[rows, self._members[first[nodes[rows]] + 1]] = 1
        own = np.isin(factors.node, nodes) & sample.usable[factors.neighbor]
        out[np.searchsorted(nodes, factors.node[own]), factors.neighbor[own]] = factors.factor[own]
        out[np.arange(len(nodes)), nodes] = np.inf
        return out

    def split(self, node: np.ndarray, neighbor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each share of a term: the term it comes from, its column, and its signed part of the coefficient."""
        group = self._group[neighbor]
        sizes = self._sizes[group]
        term, column = np.repeat(np.arange(len(node)), sizes), self._members[ranges(self._start[group], sizes)]
        sign = np.where(column == neighbor[term], 1, self._sign[column] * self._sign[neighbor[term]])
        share = sign / (sizes - (self._group[node] == group))[term]
        others = column != node[term]
        return term[others], column[others], share[others]
