"""The factor graph that every model becomes, and the changes to it that keep its distribution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdscale.errors import InputError
from hdscale.linalg.runs import offsets, ranges

Factor = tuple[Sequence[int], np.ndarray]
# A table's shape, and the axes that each of its variables stands for.
Axes = tuple[tuple[int, ...], tuple[tuple[int, ...], ...]]


@dataclass(frozen=True)
class FactorGraph:
    """`log p(x) = constant + sum of the variables' own terms + sum of the factors' terms - log Z`.

    Variable v's own log potential begins at `unary[prior[v]]`. Factor f joins `variable[first[f]:first[f + 1]]`, and
    its log table, which has no entry above 0, begins at `values[table[f]]`; factors may share one. `kind` is "table",
    "ramp" if every table is `-min(slope * |i - j|, cap)`, or "parity" if every factor asks for an even sum and has no
    table. Variables from `visible` on were added for the computation. In a junction tree these stand for several axes
    of a table, as `axes` says. No order of elimination has a width under `least_width`.
    """

    states: np.ndarray
    visible: int
    prior: np.ndarray
    unary: np.ndarray
    first: np.ndarray
    variable: np.ndarray
    table: np.ndarray
    values: np.ndarray
    constant: float = 0.0
    kind: str = "table"
    least_width: int = 0
    axes: tuple[Axes, ...] = ()

    @property
    def factor(self) -> np.ndarray:
        """The factor of each edge."""
        return np.repeat(np.arange(len(self.table)), np.diff(self.first))

    def scope(self, f: int) -> np.ndarray:
        return self.variable[self.first[f] : self.first[f + 1]]

    def log_table(self, f: int) -> np.ndarray:
        shape = self.states[self.scope(f)]
        return self.values[self.table[f] : self.table[f] + shape.prod()].reshape(shape)

    def with_own_terms(self) -> "FactorGraph":
        """With a copy of `unary` that no two variables share."""
        return replace(self, prior=offsets(self.states)[:-1], unary=self.unary[ranges(self.prior, self.states)])


def table_sizes(states: np.ndarray, first: np.ndarray, variable: np.ndarray) -> np.ndarray:
    """As floats, which cannot wrap."""
    sizes, filled = np.ones(len(first) - 1), np.diff(first) > 0
    with np.errstate(over="ignore"):
        sizes[filled] = np.multiply.reduceat(states[variable].astype(float), first[:-1][filled])
    return sizes


def unconnected(states: np.ndarray) -> FactorGraph:
    none, count = np.zeros(0, np.int64), len(states)
    zeros = np.zeros(count, np.int64), np.zeros(states.max())
    return FactorGraph(states.astype(np.int64), count, *zeros, np.zeros(1, np.int64), none, none, np.zeros(0))


def with_pairs(graph: FactorGraph, pairs: np.ndarray, log_table: np.ndarray) -> FactorGraph:
    """With the same table on each of `pairs`, in place of any factors."""
    top, count = float(log_table.max()), len(pairs)
    joined = replace(graph, first=2 * np.arange(count + 1), variable=pairs.reshape(-1), table=np.zeros(count, np.int64))
    return replace(joined, values=(log_table - top).reshape(-1), constant=graph.constant + top * count)


def with_tables(graph: FactorGraph, degrees: np.ndarray, variable: np.ndarray, values: np.ndarray) -> FactorGraph:
    """With more factors, whose scopes and log tables are laid end to end. Those on under two variables are absorbed."""
    first = offsets(degrees)
    sizes = table_sizes(graph.states, first, variable).astype(np.int64)
    table = offsets(sizes)[:-1]
    tops = np.maximum.reduceat(values, table)
    if np.isneginf(tops).any():
        scope = variable[first[np.argmin(tops)] : first[np.argmin(tops) + 1]].tolist()
        raise InputError(f"the evidence is impossible, or the model is: a factor has no state left for {scope}")
    values, graph = values - np.repeat(tops, sizes), graph.with_own_terms()
    lone, kept = degrees == 1, degrees > 1
    places = ranges(graph.prior[variable[first[:-1][lone]]], sizes[lone])
    np.add.at(graph.unary, places, values[np.repeat(lone, sizes)])
    return replace(
        graph,
        first=np.append(graph.first, graph.first[-1] + np.cumsum(degrees[kept])),
        variable=np.append(graph.variable, variable[np.repeat(kept, degrees)]),
        table=np.append(graph.table, len(graph.values) + offsets(sizes[kept])[:-1]),
        values=np.append(graph.values, values[np.repeat(kept, sizes)]),
        constant=graph.constant + float(tops.sum()),
    )


def flattened(factors: Sequence[Factor]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The degrees, scopes and tables that `with_tables` takes."""
    degrees = np.array([len(scope) for scope, _ in factors], np.int64)
    variable = np.array([v for scope, _ in factors for v in scope], np.int64)
    return degrees, variable, np.concatenate([np.zeros(0), *(np.ravel(table) for _, table in factors)])


def _keeping(graph: FactorGraph, kept: np.ndarray) -> FactorGraph:
    first = offsets(np.diff(graph.first)[kept])
    return replace(graph, first=first, variable=graph.variable[kept[graph.factor]], table=graph.table[kept])


def clamped(graph: FactorGraph, known: np.ndarray) -> FactorGraph:
    """With every state but `known[v]` made impossible, wherever that is not -1."""
    if (known < 0).all():
        return graph
    graph = graph.with_own_terms()
    wanted = np.repeat(known, graph.states)
    graph.unary[(wanted >= 0) & (wanted != ranges(np.zeros_like(known), graph.states))] = -np.inf
    return graph


def conditioned(graph: FactorGraph) -> FactorGraph:
    """With each variable that has one possible state cut out of its factors, which opens the cycles through it."""
    if np.isfinite(graph.unary).all() and graph.states.min() > 1:
        return graph
    graph = graph.with_own_terms()
    possible = np.isfinite(graph.unary)
    state = np.add.reduceat(possible * ranges(0 * graph.states, graph.states), graph.prior)
    known = np.where(np.add.reduceat(possible, graph.prior) == 1, state, -1)
    touched = np.bincount(graph.factor, known[graph.variable] >= 0, len(graph.table)) > 0
    factors = []
    for f in np.flatnonzero(touched).tolist():
        given = known[graph.scope(f)]
        part = graph.log_table(f)[tuple(slice(None) if state < 0 else state for state in given)]
        factors.append((graph.scope(f)[given < 0].tolist(), part))
    return replace(with_tables(_keeping(graph, ~touched), *flattened(factors)), least_width=0) if factors else graph


def tabulated(graph: FactorGraph) -> FactorGraph:
    """Parity checks as tables on at most three bits, by way of new variables that carry the running sum."""
    scopes, count = [], len(graph.states)
    for f in range(len(graph.table)):
        bits = graph.scope(f).tolist()
        while len(bits) > 3:
            scopes.append([bits.pop(), bits.pop(), count])
            bits.append(count)
            count += 1
        scopes.append(bits)
    tables = [np.where(np.indices((2,) * degree).sum(axis=0) % 2, -np.inf, 0.0) for degree in range(4)]
    bare = _keeping(with_hidden(graph, np.full(count - len(graph.states), 2)), np.zeros(len(graph.table), bool))
    return with_tables(replace(bare, kind="table"), *flattened([(scope, tables[len(scope)]) for scope in scopes]))


def with_hidden(graph: FactorGraph, states: np.ndarray) -> FactorGraph:
    """With more variables, which have no terms of their own."""
    return replace(
        graph,
        states=np.append(graph.states, states).astype(np.int64),
        prior=np.append(graph.prior, np.full(len(states), len(graph.unary))),
        unary=np.append(graph.unary, np.zeros(int(np.max(states, initial=0)))),
    )
