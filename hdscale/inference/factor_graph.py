"""The factor graph that every discrete model becomes, and the operations that build and simplify it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hdscale.errors import InputError
from hdscale.linalg.segments import concatenate_ranges, segment_offsets

# A factor's variables, which are its scope, and its table.
type Factor = tuple[Sequence[int], np.ndarray]
# A table's shape, and for each of its variables the axes that the variable stands for.
type Axes = tuple[tuple[int, ...], tuple[tuple[int, ...], ...]]


@dataclass(frozen=True, kw_only=True)
class FactorGraph:
    """The distribution `log p(x) = constant + the variables' unary terms + the factors' terms - log Z`.

    An edge joins a factor to one of its variables. Every potential is a logarithm.

    Attributes
    ----------
    states
        The number of states of each variable.
    model_variable_count
        The number of the model's own variables, which come first. Any others were added for the computation.
    unary, unary_start
        Variable v's unary term begins at `unary[unary_start[v]]`. Variables may share one.
    edge_variable, first_edge
        Factor f has the edges `first_edge[f]:first_edge[f + 1]`, and each edge leads to `edge_variable[edge]`.
    log_tables, table_start
        Factor f's table, which has no entry above 0, begins at `log_tables[table_start[f]]`. Factors may share one.
    constant
        What was taken out of the tables to bring their largest entries to 0.
    kind
        It is "truncated_linear" if every table is `-min(slope * |i - j|, cap)`, "parity" if every factor
        requires an even sum and has no table, and otherwise "table".
    min_treewidth
        A lower bound on the width of any elimination order.
    axes
        The `Axes` of each factor of a junction tree, in which an added variable stands for several axes of a table.
    """

    states: np.ndarray
    model_variable_count: int
    unary: np.ndarray
    unary_start: np.ndarray
    edge_variable: np.ndarray
    first_edge: np.ndarray
    log_tables: np.ndarray
    table_start: np.ndarray
    constant: float = 0.0
    kind: Literal["table", "truncated_linear", "parity"] = "table"
    min_treewidth: int = 0
    axes: tuple[Axes, ...] = ()

    @property
    def factor_count(self) -> int:
        return len(self.table_start)

    @property
    def edge_factor(self) -> np.ndarray:
        """The factor of each edge."""
        return np.repeat(np.arange(self.factor_count), np.diff(self.first_edge))

    def scope_of(self, factor: int) -> np.ndarray:
        """The factor's variables."""
        return self.edge_variable[self.first_edge[factor] : self.first_edge[factor + 1]]

    def log_table_of(self, factor: int) -> np.ndarray:
        """The factor's table, with an axis for each of its variables."""
        shape = self.states[self.scope_of(factor)]
        return self.log_tables[self.table_start[factor] : self.table_start[factor] + shape.prod()].reshape(shape)


def count_table_entries(states: np.ndarray, first: np.ndarray, variable: np.ndarray) -> np.ndarray:
    """Count the entries of each factor's table, in floats so that a huge count cannot wrap round."""
    sizes = np.ones(len(first) - 1)
    has_variables = np.diff(first) > 0
    with np.errstate(over="ignore"):
        sizes[has_variables] = np.multiply.reduceat(states[variable].astype(float), first[:-1][has_variables])
    return sizes


def make_unconnected_graph(states: np.ndarray) -> FactorGraph:
    """Make a graph of variables with these numbers of states, and no factors."""
    return FactorGraph(
        states=states.astype(np.int64),
        model_variable_count=len(states),
        unary=np.zeros(states.max()),
        unary_start=np.zeros(len(states), np.int64),
        edge_variable=np.zeros(0, np.int64),
        first_edge=np.zeros(1, np.int64),
        log_tables=np.zeros(0),
        table_start=np.zeros(0, np.int64),
    )


def set_pair_factors(graph: FactorGraph, pairs: np.ndarray, log_table: np.ndarray) -> FactorGraph:
    """Replace the graph's factors by one on each of these pairs of variables, all with the same table."""
    largest = float(log_table.max())
    return replace(
        graph,
        edge_variable=pairs.reshape(-1),
        first_edge=2 * np.arange(len(pairs) + 1),
        log_tables=(log_table - largest).reshape(-1),
        table_start=np.zeros(len(pairs), np.int64),
        constant=graph.constant + largest * len(pairs),
    )


def add_table_factors(graph: FactorGraph, degrees: np.ndarray, scopes: np.ndarray, values: np.ndarray) -> FactorGraph:
    """Add factors whose scopes, and whose log tables (`values`), are laid end to end.

    A factor on one variable goes into that variable's unary term, and a factor on none goes into the constant.
    """
    scope_starts = segment_offsets(degrees)
    sizes = count_table_entries(graph.states, scope_starts, scopes).astype(np.int64)
    largest = np.maximum.reduceat(values, segment_offsets(sizes)[:-1])
    if np.isneginf(largest).any():
        factor = np.argmin(largest)
        scope = scopes[scope_starts[factor] : scope_starts[factor + 1]].tolist()
        raise InputError(f"the evidence is impossible, or the model is: a factor has no state left for {scope}")
    values = values - np.repeat(largest, sizes)
    graph = _copy_unary_terms(graph)
    is_unary = degrees == 1
    unary_positions = concatenate_ranges(graph.unary_start[scopes[scope_starts[:-1][is_unary]]], sizes[is_unary])
    np.add.at(graph.unary, unary_positions, values[np.repeat(is_unary, sizes)])
    is_kept = degrees > 1
    return replace(
        graph,
        edge_variable=np.append(graph.edge_variable, scopes[np.repeat(is_kept, degrees)]),
        first_edge=np.append(graph.first_edge[:-1], graph.first_edge[-1] + segment_offsets(degrees[is_kept])),
        log_tables=np.append(graph.log_tables, values[np.repeat(is_kept, sizes)]),
        table_start=np.append(graph.table_start, len(graph.log_tables) + segment_offsets(sizes[is_kept])[:-1]),
        constant=graph.constant + float(largest.sum()),
    )


def flatten_factors(factors: Sequence[Factor]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the factors' degrees, and their scopes and their tables laid end to end."""
    degrees = np.array([len(scope) for scope, _ in factors], np.int64)
    scopes = np.array([v for scope, _ in factors for v in scope], np.int64)
    return degrees, scopes, np.concatenate([np.zeros(0), *(np.ravel(table) for _, table in factors)])


def add_auxiliary_variables(graph: FactorGraph, states: np.ndarray) -> FactorGraph:
    """Add variables with these numbers of states, whose unary terms are zero."""
    return replace(
        graph,
        states=np.append(graph.states, states).astype(np.int64),
        unary=np.append(graph.unary, np.zeros(int(np.max(states, initial=0)))),
        unary_start=np.append(graph.unary_start, np.full(len(states), len(graph.unary))),
    )


def clamp_states(graph: FactorGraph, known_states: np.ndarray) -> FactorGraph:
    """Make every state of a variable impossible but its known one, wherever that is not -1."""
    if (known_states < 0).all():
        return graph
    graph = _copy_unary_terms(graph)
    known = np.repeat(known_states, graph.states)
    graph.unary[(known >= 0) & (known != _number_states(graph))] = -np.inf
    return graph


def condition_on_known_states(graph: FactorGraph) -> FactorGraph:
    """Take each variable that has only one possible state out of its factors, which breaks the cycles through it."""
    if np.isfinite(graph.unary).all() and graph.states.min() > 1:
        return graph
    graph = _copy_unary_terms(graph)
    is_possible = np.isfinite(graph.unary)
    is_known = np.add.reduceat(is_possible, graph.unary_start) == 1
    known_states = np.where(is_known, np.add.reduceat(is_possible * _number_states(graph), graph.unary_start), -1)
    is_affected = np.bincount(graph.edge_factor, is_known[graph.edge_variable], graph.factor_count) > 0
    if not is_affected.any():
        return graph
    reduced = []
    for factor in np.flatnonzero(is_affected).tolist():
        scope = graph.scope_of(factor)
        index = tuple(slice(None) if state < 0 else state for state in known_states[scope])
        reduced.append((scope[~is_known[scope]].tolist(), graph.log_table_of(factor)[index]))
    graph = add_table_factors(_select_factors(graph, ~is_affected), *flatten_factors(reduced))
    return replace(graph, min_treewidth=0)


def convert_checks_to_tables(graph: FactorGraph) -> FactorGraph:
    """Write parity checks as tables on at most three bits, by way of auxiliary bits that carry the running sum."""
    scopes = []
    next_bit = len(graph.states)
    for check in range(graph.factor_count):
        bits = graph.scope_of(check).tolist()
        while len(bits) > 3:
            scopes.append([bits.pop(), bits.pop(), next_bit])
            bits.append(next_bit)
            next_bit += 1
        scopes.append(bits)
    table_of_degree = [np.where(np.indices((2,) * degree).sum(axis=0) % 2, -np.inf, 0.0) for degree in range(4)]
    factors = [(scope, table_of_degree[len(scope)]) for scope in scopes]
    graph = add_auxiliary_variables(graph, np.full(next_bit - len(graph.states), 2))
    graph = _select_factors(graph, np.zeros(graph.factor_count, bool))
    return add_table_factors(replace(graph, kind="table"), *flatten_factors(factors))


def _copy_unary_terms(graph: FactorGraph) -> FactorGraph:
    """Give each variable a unary term of its own, in order, which can then be changed in place."""
    return replace(
        graph,
        unary_start=segment_offsets(graph.states)[:-1],
        unary=graph.unary[concatenate_ranges(graph.unary_start, graph.states)],
    )


def _number_states(graph: FactorGraph) -> np.ndarray:
    """Return 0, 1, ... for the states of the first variable, then for those of the second, and so on."""
    return concatenate_ranges(np.zeros_like(graph.states), graph.states)


def _select_factors(graph: FactorGraph, is_kept: np.ndarray) -> FactorGraph:
    first = segment_offsets(np.diff(graph.first_edge)[is_kept])
    return replace(
        graph,
        first_edge=first,
        edge_variable=graph.edge_variable[is_kept[graph.edge_factor]],
        table_start=graph.table_start[is_kept],
    )
