"""Variable elimination, written as a junction tree: a factor graph without cycles that has the same distribution.

Eliminating a variable makes one table on its clique, which is the variable and its neighbours at that time. Those
neighbours together are the separator. They become one auxiliary variable, which joins this table to the table of
whichever of them is eliminated next.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import scipy.sparse

from hdscale.inference.factor_graph import Axes, FactorGraph, add_auxiliary_variables
from hdscale.linalg.segments import segment_offsets

# A variable with this many neighbours has a table that could never be stored, so its size is not worked out.
_TOO_MANY_NEIGHBOURS = 64


class EliminationStep(NamedTuple):
    """A variable, and its neighbours at the time that it is eliminated."""

    variable: int
    neighbours: set[int]


def find_elimination_order(graph: FactorGraph, max_entries: float) -> list[EliminationStep] | None:
    """Return the cheaper of a banded order and a min-fill order, if its tables have at most `max_entries` in all."""
    # About half of the tables would have the full width, so a wide grid is refused without a search.
    log_widest_table = (graph.min_treewidth + 1) * math.log(graph.states.min())
    if log_widest_table > math.log(max_entries / max(1, len(graph.states) // 2)):
        return None
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    states = graph.states.tolist()
    incidence = scipy.sparse.csr_array(
        (np.ones(len(graph.edge_variable), bool), graph.edge_variable, graph.first_edge),
        shape=(graph.factor_count, len(states)),
    )
    adjacency = (incidence.T @ incidence).tocsr()
    best = None
    # A narrow band suits grids, on which the min-fill order is half as wide again.
    for is_banded in (True, False):
        rows = np.split(adjacency.indices, adjacency.indptr[1:-1])
        neighbours = [set(row.tolist()) - {v} for v, row in enumerate(rows)]
        if is_banded:
            order = reverse_cuthill_mckee(adjacency, True).tolist()
        else:
            order = _order_by_min_fill(neighbours, states, max_entries)
        steps, entries = _eliminate_in_order(order, neighbours, states, max_entries)
        if len(steps) == len(states):
            best = steps
            max_entries = entries
    return best


def _eliminate_in_order(
    order: Iterable[int], neighbours: list[set[int]], states: list[int], max_entries: float
) -> tuple[list[EliminationStep], int]:
    """Eliminate until the tables pass `max_entries`, updating `neighbours`. Return the steps and their entries."""
    steps = []
    entries = 0
    for v in order:
        entries += _count_clique_entries(v, neighbours, states)
        if entries > max_entries:
            break
        for u in neighbours[v]:
            neighbours[u] |= neighbours[v]
            neighbours[u] -= {u, v}
        steps.append(EliminationStep(v, neighbours[v]))
    return steps, entries


def _count_clique_entries(v: int, neighbours: list[set[int]], states: list[int]) -> int:
    if len(neighbours[v]) >= _TOO_MANY_NEIGHBOURS:
        return 2**_TOO_MANY_NEIGHBOURS
    return states[v] * math.prod(states[u] for u in neighbours[v])


def _order_by_min_fill(neighbours: list[set[int]], states: list[int], max_entries: float) -> Iterator[int]:
    """Yield the variable whose elimination adds the fewest edges. The caller eliminates it before asking again."""

    def score(v: int) -> tuple[float, int, int]:
        """Twice the number of edges that would be added, then the size of the table, then v to break ties."""
        entries = _count_clique_entries(v, neighbours, states)
        if entries > max_entries:
            return math.inf, entries, v
        return sum(len(neighbours[v] - neighbours[u]) - 1 for u in neighbours[v]), entries, v

    scores = {v: score(v) for v in range(len(states))}
    heap = sorted(scores.values())
    while scores:
        lowest = heapq.heappop(heap)
        fill, _, v = lowest
        # The heap keeps scores that have since been replaced.
        if scores.get(v) != lowest:
            continue
        del scores[v]
        yield v
        # Scores change for v's neighbours, and for any variable next to both ends of a new edge.
        nearby = set(neighbours[v])
        if fill:
            nearby.update(*(neighbours[u] for u in neighbours[v] if len(neighbours[u]) < _TOO_MANY_NEIGHBOURS))
        for u in nearby:
            if u in neighbours[v] or len(neighbours[u] & neighbours[v]) > 1:
                scores[u] = score(u)
                heapq.heappush(heap, scores[u])


def build_junction_tree(graph: FactorGraph, steps: list[EliminationStep]) -> FactorGraph:
    """Replace the graph's factors by a table for each step's clique, and add a variable for each separator."""
    states = graph.states.tolist()
    step_of = {step.variable: number for number, step in enumerate(steps)}
    # Each factor goes into the table of the first of its variables to be eliminated.
    factors_of_step: list[list[int]] = [[] for _ in steps]
    for factor in range(graph.factor_count):
        factors_of_step[min(step_of[v] for v in graph.scope_of(factor).tolist())].append(factor)
    # For each step, the variables that its table joins, each with the original variables that it stands for.
    members_of_step = [{step.variable: [step.variable]} for step in steps]
    separator_states, scopes, tables = [], [], []
    axes: list[Axes] = []
    for number, (v, neighbours) in enumerate(steps):
        separator = sorted(neighbours, key=step_of.__getitem__)
        members = members_of_step[number]
        if separator:
            auxiliary = len(states) + len(separator_states)
            members[auxiliary] = separator
            members_of_step[step_of[separator[0]]][auxiliary] = separator
            separator_states.append(math.prod(states[u] for u in separator))
        # A variable that is in no factor needs no table.
        if len(members) > 1:
            clique = [v, *separator]
            shape = tuple(states[u] for u in clique)
            scopes.append(list(members))
            axes.append((shape, tuple(tuple(map(clique.index, originals)) for originals in members.values())))
            tables.append(_multiply_factors(graph, factors_of_step[number], clique, shape))
    return replace(
        add_auxiliary_variables(graph, np.array(separator_states, np.int64)),
        edge_variable=np.fromiter(chain.from_iterable(scopes), np.int64),
        first_edge=segment_offsets([len(scope) for scope in scopes]),
        log_tables=np.concatenate([np.zeros(0), *tables]),
        table_start=segment_offsets([len(table) for table in tables])[:-1],
        kind="table",
        axes=tuple(axes),
    )


def _multiply_factors(graph: FactorGraph, factors: list[int], clique: list[int], shape: tuple[int, ...]) -> np.ndarray:
    """Return the log of the factors' product, as a flattened table on the clique."""
    log_product = np.zeros((1,) * len(shape))
    for factor in factors:
        factor_axes = [clique.index(v) for v in graph.scope_of(factor).tolist()]
        broadcast_shape = [size if axis in factor_axes else 1 for axis, size in enumerate(shape)]
        log_table = graph.log_table_of(factor).transpose(np.argsort(factor_axes))
        log_product = log_product + log_table.reshape(broadcast_shape)
    return np.broadcast_to(log_product, shape).reshape(-1)
