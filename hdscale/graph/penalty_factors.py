"""Multiples of the penalty for particular pairs of nodes, which can also require or forbid an edge."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdscale.declarations.shared import Data
from hdscale.errors import InputError, quote_some
from hdscale.readers.side_inputs import read_pair_table
from hdscale.store.labels import find_positions

# Pairs of labels: in a list, a table or a file, or as the keys of a mapping to their factors.
type NodePairs = Data | Iterable[tuple[object, ...]] | Mapping[tuple[object, object], float]


class PenaltyFactors(NamedTuple):
    """The factors that were given, with each pair of nodes in both orders. Every other pair has the factor 1.

    A factor of 0 requires an edge, and one of infinity forbids it.
    """

    node: np.ndarray
    neighbor: np.ndarray
    factor: np.ndarray


def read_penalty_factors(
    labels: pd.Index, required: NodePairs | None, forbidden: NodePairs | None, penalty_factors: NodePairs | None
) -> PenaltyFactors:
    """Combine the three options of these names, and find their nodes among the `labels`."""
    sources = (
        ("required", required, 0.0),
        ("forbidden", forbidden, np.inf),
        ("penalty_factors", penalty_factors, None),
    )
    tables = [
        read_pair_table(pairs, name, labels, factor).assign(is_required=name == "required")
        for name, pairs, factor in sources
        if pairs is not None
    ]
    tables = [table for table in tables if len(table)]
    if not tables:
        return PenaltyFactors(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    table = pd.concat(tables)

    ends = np.array([find_positions(labels, table[end]) for end in ("source", "target")]).reshape(2, -1)
    if (ends < 0).any():
        unknown = table[["source", "target"]].to_numpy().T[ends < 0]
        raise InputError(f"edge constraints name nodes that are not in the data: {quote_some(pd.unique(unknown))}")
    # It is harmless to forbid a loop, and a square table of factors cannot leave out its diagonal.
    loops = table["source"][(ends[0] == ends[1]) & table["is_required"].to_numpy()]
    if len(loops):
        raise InputError(f"required pairs a node with itself: {quote_some(loops)}; an edge needs two different nodes")
    pairs = pd.DataFrame({"low": ends.min(axis=0), "high": ends.max(axis=0), "factor": table["factor"].to_numpy(float)})
    pairs = pairs[pairs["low"] < pairs["high"]].drop_duplicates()
    is_invalid = ~(pairs["factor"] >= 0)
    if is_invalid.any():
        raise InputError(f"penalty factors must be zero or more, not {quote_some(pairs.loc[is_invalid, 'factor'])}")
    is_repeated = pairs.duplicated(["low", "high"])
    if is_repeated.any():
        names = (f"{labels[low]} - {labels[high]}" for low, high in pairs.loc[is_repeated, ["low", "high"]].to_numpy())
        raise InputError(f"these edges are given two different constraints: {quote_some(names)}; give each just one")
    low, high, factor = (pairs[name].to_numpy() for name in ("low", "high", "factor"))
    return PenaltyFactors(np.append(low, high), np.append(high, low), np.tile(factor, 2))
