"""Variable elimination, as a junction tree: a factor graph without cycles that has the same distribution.

Eliminating a variable makes one table on it and its neighbours. Those neighbours together become one new variable,
which joins that table to the table of whichever of them goes next.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import scipy.sparse

from hdscale.inference.graph import Axes, FactorGraph, with_hidden
from hdscale.linalg.runs import offsets

# A variable, and its neighbours when it goes.
Step = tuple[int, set[int]]


def elimination_order(graph: FactorGraph, most: float) -> list[Step] | None:
    """The cheaper of two orders, if its tables have at most `most` entries in all."""
    if (graph.least_width + 1) * math.log(graph.states.min()) > math.log(most / max(1, len(graph.states) // 2)):
        return None
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    incidence = scipy.sparse.csr_array(
        (np.ones(len(graph.variable), bool), graph.variable, graph.first), shape=(len(graph.table), len(graph.states))
    )
    adjacent, states, best = (incidence.T @ incidence).tocsr(), graph.states.tolist(), None
    for banded in (True, False):
        rows = np.split(adjacent.indices, adjacent.indptr[1:-1])
        neighbors = [set(row.tolist()) - {v} for v, row in enumerate(rows)]
        # A narrow band suits grids, where the least fill is half as wide again.
        order = reverse_cuthill_mckee(adjacent, True).tolist() if banded else _least_fill(neighbors, states, most)
        steps, entries = [], 0
        for v in order:
            entries += _entries(v, neighbors, states)
            if entries > most:
                break
            steps.append((v, _eliminate(v, neighbors)))
        if len(steps) == len(states):
            best, most = steps, entries
    return best


def _entries(v: int, neighbors: list[set[int]], states: list[int]) -> int:
    return states[v] * math.prod(states[u] for u in neighbors[v]) if len(neighbors[v]) < 64 else 2**64


def _eliminate(v: int, neighbors: list[set[int]]) -> set[int]:
    for u in neighbors[v]:
        neighbors[u] |= neighbors[v]
        neighbors[u] -= {u, v}
    return neighbors[v]


def _least_fill(neighbors: list[set[int]], states: list[int], most: float) -> Iterator[int]:
    """Next, the variable whose going adds the fewest edges. The caller eliminates it before asking again."""

    def score(v: int) -> tuple[float, int, int]:
        entries = _entries(v, neighbors, states)
        return (
            sum(len(neighbors[v] - neighbors[u]) - 1 for u in neighbors[v]) if entries <= most else math.inf,
            entries,
            v,
        )

    scores = {v: score(v) for v in range(len(states))}
    heap = sorted(scores.values())
    while scores:
        least = heapq.heappop(heap)
        if scores.get(v := least[2]) != least:
            continue
        del scores[v]
        yield v
        changed = set(neighbors[v])
        if least[0]:
            changed.update(*(neighbors[u] for u in neighbors[v] if len(neighbors[u]) < 64))
        for u in changed:
            if u in neighbors[v] or len(neighbors[u] & neighbors[v]) > 1:
                scores[u] = score(u)
                heapq.heappush(heap, scores[u])


def junction_tree(graph: FactorGraph, steps: list[Step]) -> FactorGraph:
    states, turn = graph.states.tolist(), {v: at for at, (v, _) in enumerate(steps)}
    owned: list[list[int]] = [[] for _ in steps]
    for f in range(len(graph.table)):
        owned[min(map(turn.__getitem__, graph.scope(f).tolist()))].append(f)
    # For each table, the variables that join it, each with the variables that it stands for.
    joined = [[(v, [v])] for v, _ in steps]
    added, scopes, tables = [], [], []
    axes: list[Axes] = []
    for at, (v, neighbors) in enumerate(steps):
        clique = [v, *sorted(neighbors, key=turn.__getitem__)]
        if neighbors:
            for end in (at, turn[clique[1]]):
                joined[end].append((len(states) + len(added), clique[1:]))
            added.append(math.prod(states[u] for u in neighbors))
        if len(joined[at]) > 1:
            shape = tuple(states[u] for u in clique)
            scopes.append([variable for variable, _ in joined[at]])
            axes.append((shape, tuple(tuple(map(clique.index, members)) for _, members in joined[at])))
            tables.append(_product(graph, owned[at], clique, shape))
    return replace(
        with_hidden(graph, np.array(added, np.int64)),
        first=offsets([len(scope) for scope in scopes]),
        variable=np.fromiter(chain.from_iterable(scopes), np.int64),
        table=offsets([len(table) for table in tables])[:-1],
        values=np.concatenate([np.zeros(0), *tables]),
        kind="table",
        axes=tuple(axes),
    )


def _product(graph: FactorGraph, factors: list[int], clique: list[int], shape: tuple[int, ...]) -> np.ndarray:
    product = np.zeros((1,) * len(shape))
    for f in factors:
        places = [clique.index(v) for v in graph.scope(f).tolist()]
        spread = [size if axis in places else 1 for axis, size in enumerate(shape)]
        product = product + graph.log_table(f).transpose(np.argsort(places)).reshape(spread)
    return np.broadcast_to(product, shape).reshape(-1)
