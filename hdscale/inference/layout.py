"""Converts a factor graph to the flat arrays that the kernels read, and finds the order in which they visit it."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.sparse

from hdscale.inference.factor_graph import Axes, FactorGraph, count_table_entries
from hdscale.inference.kernels.loopy import HAS_EARLIER, HAS_LATER, Sweeps
from hdscale.inference.kernels.messages import GENERAL_TABLE, MATRIX, PARITY_CHECK, TRUNCATED_LINEAR, Layout
from hdscale.inference.kernels.trees import Forest
from hdscale.jit.exp_log import EXP_CUTOFF
from hdscale.linalg.segments import segment_offsets

# A block of a table is as many of its last axes as have at most this many entries together, and at least one axis.
_MAX_BLOCK_SIZE = 256
# For each kind of graph, the type of its factors that are not general tables.
_FACTOR_TYPES = {"table": MATRIX, "truncated_linear": TRUNCATED_LINEAR, "parity": PARITY_CHECK}


def as_forest(graph: FactorGraph) -> Forest | None:
    """Order the factors breadth first from the lowest variable of each tree, or return None if there is a cycle."""
    variables, factors, edges = len(graph.states), len(graph.table_start), len(graph.edge_variable)
    nodes = variables + factors
    if edges >= nodes:
        return None
    # A chain's edges lead to the variables 0, 1, 1, 2, 2, 3, ..., and it is in order already.
    if (
        factors == variables - 1
        and edges == 2 * factors
        and (graph.edge_variable == np.arange(1, edges + 1) // 2).all()
    ):
        return Forest(
            tree_count=1, roots=np.zeros(1, np.int64), order=np.arange(factors), upward=graph.first_edge[:-1].copy()
        )
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    def adjacency(left: np.ndarray, right: np.ndarray) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((np.ones(len(left)), (left, right)), shape=(nodes + 1, nodes + 1))

    # The factors are numbered after the variables. One extra node, joined to every root, lets one search cover all.
    factor_node = graph.edge_factor + variables
    extra_node = nodes
    _, component = connected_components(adjacency(graph.edge_variable, factor_node), directed=False)
    _, roots = np.unique(component[:variables], return_index=True)
    if edges != nodes - len(roots):
        return None
    joined = adjacency(np.append(graph.edge_variable, roots), np.append(factor_node, np.full(len(roots), extra_node)))
    visited, parent = breadth_first_order(joined, extra_node, directed=False)
    order = visited[(visited >= variables) & (visited < nodes)].astype(np.int64) - variables
    parent_edges = np.flatnonzero(parent[factor_node] == graph.edge_variable)
    return Forest(tree_count=len(roots), roots=roots, order=order, upward=parent_edges[order])


def as_sweeps(graph: FactorGraph, max_sweeps: int, tol: float, damping: float) -> Sweeps:
    """Return the schedule for at most `max_sweeps` sweeps over a graph that may have cycles."""
    edge_factor = graph.edge_factor
    lowest = np.minimum.reduceat(graph.edge_variable, graph.first_edge[:-1])[edge_factor]
    highest = np.maximum.reduceat(graph.edge_variable, graph.first_edge[:-1])[edge_factor]
    position = np.where(graph.edge_variable > lowest, HAS_EARLIER, 0) | np.where(
        graph.edge_variable < highest, HAS_LATER, 0
    )
    return Sweeps(
        max_sweeps,
        tol,
        damping,
        edge_start=segment_offsets(np.bincount(graph.edge_variable, minlength=len(graph.states))),
        edges=np.argsort(graph.edge_variable, kind="stable"),
        edge_factor=edge_factor,
        position=position,
    )


def lay_out(graph: FactorGraph, stored: np.ndarray, *, cyclic: bool, summing: bool) -> tuple[Layout, int]:
    """Return the graph's layout, and the length of the work array for one case.

    A message is kept for each edge in `stored`. `cyclic` says that the loopy kernels will run, which need more working
    space, and `summing` that the task is sum-product.
    """
    belief_start = segment_offsets(graph.states)
    max_states = int(graph.states.max())
    edge_states = graph.states[graph.edge_variable]
    message_bounds = belief_start[-1] + segment_offsets(edge_states[stored])
    message_start = np.zeros(len(graph.edge_variable), np.int64)
    message_start[stored] = message_bounds[:-1]
    temporary_start = int(message_bounds[-1])
    if cyclic:
        incoming_size = int(np.add.reduceat(edge_states, graph.first_edge[:-1]).max(initial=0))
        joint_start = temporary_start + 3 * max_states + incoming_size
    else:
        joint_start = temporary_start + 2 * max_states
    tables = _index_tables(graph)
    is_general = tables.factor_type == GENERAL_TABLE
    needs_exponentials = summing and not is_general.all()
    layout = Layout(
        variable_count=len(graph.states),
        model_variable_count=graph.model_variable_count,
        factor_count=len(graph.table_start),
        belief_start=belief_start,
        unary_start=graph.unary_start,
        unary=graph.unary,
        first_edge=graph.first_edge,
        edge_variable=graph.edge_variable,
        factor_type=tables.factor_type,
        table_start=graph.table_start,
        table_size=tables.table_size,
        block_size=tables.block_size,
        map_start=tables.map_start,
        state_maps=tables.state_maps,
        log_tables=graph.log_tables,
        exp_tables=_exp_with_cutoff(graph.log_tables) if needs_exponentials else np.zeros(0),
        message_start=message_start,
        temporary_start=temporary_start,
        max_states=max_states,
        joint_start=joint_start,
        incoming=np.zeros(np.diff(graph.first_edge).max(initial=1), np.int64),
    )
    # The joint table is followed by one sum for each state, and in the loopy kernels by two numbers for each variable.
    size = joint_start + int(tables.table_size[is_general].max(initial=0)) + max_states
    if cyclic:
        size += 2 * len(graph.states)
    return layout, size


def _exp_with_cutoff(values: np.ndarray) -> np.ndarray:
    return np.exp(np.where(values > EXP_CUTOFF[64], values, -np.inf))


class _TableIndex(NamedTuple):
    """The fields of `Layout` that say how to read the tables."""

    factor_type: np.ndarray
    table_size: np.ndarray
    block_size: np.ndarray
    map_start: np.ndarray
    state_maps: np.ndarray


def _index_tables(graph: FactorGraph) -> _TableIndex:
    """Cut each general table into blocks and build its state maps. Tables with the same axes share their maps."""
    factors = len(graph.table_start)
    factor_type = np.full(factors, _FACTOR_TYPES[graph.kind], np.int8)
    block_size = np.zeros(factors, np.int64)
    map_start = np.zeros_like(graph.edge_variable)
    maps = [np.zeros(0, np.int64)]
    if graph.kind == "parity":
        return _TableIndex(
            factor_type,
            table_size=np.zeros(factors, np.int64),
            block_size=block_size,
            map_start=map_start,
            state_maps=maps[0],
        )
    if graph.axes:
        table_size = np.zeros(factors)
        general_factors = list(range(factors))
    else:
        table_size = count_table_entries(graph.states, graph.first_edge, graph.edge_variable)
        general_factors = np.flatnonzero(np.diff(graph.first_edge) > 2).tolist()
    factor_type[general_factors] = GENERAL_TABLE
    edge_states = graph.states[graph.edge_variable]
    shared: dict[Axes, tuple[int, list[int]]] = {}
    maps_length = 0
    for f in general_factors:
        edges = slice(graph.first_edge[f], graph.first_edge[f + 1])
        axes = graph.axes[f] if graph.axes else _one_axis_each(edge_states[edges])
        shape, variable_axes = axes
        if axes not in shared:
            block_axis = _first_block_axis(shape)
            starts = []
            for spanned in variable_axes:
                starts.append(maps_length)
                maps.append(_build_state_map(shape, spanned, block_axis))
                maps_length += len(maps[-1])
            shared[axes] = math.prod(shape[block_axis:]), starts
        table_size[f] = math.prod(shape)
        block_size[f], map_start[edges] = shared[axes]
    return _TableIndex(factor_type, table_size.astype(np.int64), block_size, map_start, np.concatenate(maps))


def _one_axis_each(states: np.ndarray) -> Axes:
    return tuple(states.tolist()), tuple((axis,) for axis in range(len(states)))


def _first_block_axis(shape: tuple[int, ...]) -> int:
    return next((axis for axis in range(len(shape)) if math.prod(shape[axis:]) <= _MAX_BLOCK_SIZE), len(shape) - 1)


def _build_state_map(shape: tuple[int, ...], spanned: tuple[int, ...], block_axis: int) -> np.ndarray:
    """Return what each entry of a block, and then each block, adds to the state of the variable on axes `spanned`."""
    strides = {axis: math.prod(shape[later] for later in spanned[k + 1 :]) for k, axis in enumerate(spanned)}
    steps = [np.arange(size) * strides.get(axis, 0) for axis, size in enumerate(shape)]
    within_block = reduce(np.add.outer, steps[block_axis:], np.zeros((), np.int64))
    between_blocks = reduce(np.add.outer, steps[:block_axis], np.zeros((), np.int64))
    return np.concatenate([np.ravel(within_block), np.ravel(between_blocks)])
