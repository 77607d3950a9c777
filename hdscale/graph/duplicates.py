"""Columns that are equal up to sign, among which the lasso's optimum is not unique.

Only one column of each such group enters a regression, and afterwards they all share its coefficient equally.
"""

import numpy as np

from hdscale.graph.penalty_factors import PenaltyFactors
from hdscale.graph.standardised_data import StandardisedData
from hdscale.linalg.segments import concatenate_ranges, segment_offsets


class DuplicateColumns:
    """The groups of interchangeable columns. Most groups have a single member."""

    def __init__(self, data: StandardisedData, penalty_factors: PenaltyFactors) -> None:
        self._sign = data.duplicate_sign
        self._group = data.duplicate_group.copy()
        # A column with penalty factors of its own is not interchangeable with any other.
        self._group[penalty_factors.node] = data.shape[1] + penalty_factors.node
        self._members = np.argsort(self._group, kind="stable")
        self._sizes = np.bincount(self._group)
        self._start = segment_offsets(self._sizes)

    def choose_representatives(self, nodes: np.ndarray) -> np.ndarray:
        """Return a mask of nodes by columns that allows one column of each group.

        That is the group's first, and also its second for a node that is itself the first.
        """
        group_start = self._start[self._group]
        is_first = self._members[group_start] == np.arange(len(self._group))
        is_allowed = np.tile(is_first, (len(nodes), 1))
        needs_second = np.flatnonzero(is_first[nodes] & (self._sizes[self._group[nodes]] > 1))
        is_allowed[needs_second, self._members[group_start[nodes[needs_second]] + 1]] = True
        return is_allowed

    def share_coefficients(self, node: np.ndarray, neighbor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Split each term, which regresses `node` on `neighbor`, among the neighbour's group, apart from the node.

        For each part it returns the term that it comes from, its column, and its signed share of the coefficient.
        """
        group = self._group[neighbor]
        sizes = self._sizes[group]
        term = np.repeat(np.arange(len(node)), sizes)
        column = self._members[concatenate_ranges(self._start[group], sizes)]
        sign = np.where(column == neighbor[term], 1, self._sign[column] * self._sign[neighbor[term]])
        share = sign / (sizes - (self._group[node] == group))[term]
        is_other = column != node[term]
        return term[is_other], column[is_other], share[is_other]
