"""A factor graph as the flat arrays that the kernels read, with the order in which they visit it."""

import math
from functools import reduce

import numpy as np
import scipy.sparse

from hdscale.inference.graph import Axes, FactorGraph, table_sizes
from hdscale.inference.kernels.lanes import FLOOR
from hdscale.inference.kernels.loopy import Sweeps
from hdscale.inference.kernels.messages import PAIR, RAMP, Layout
from hdscale.inference.kernels.trees import Forest
from hdscale.linalg.runs import offsets

# A table's trailing axes form one block of up to this many entries.
_BLOCK = 256


def as_forest(graph: FactorGraph) -> Forest | None:
    """The order of a breadth-first walk from the lowest variable of each tree; None if there is a cycle."""
    variables, factors, edges = len(graph.states), len(graph.table), len(graph.variable)
    if edges >= variables + factors:
        return None
    if factors == variables - 1 and edges == 2 * factors and (graph.variable == np.arange(1, edges + 1) // 2).all():
        return Forest(1, np.zeros(1, np.int64), np.arange(factors), graph.first[:-1].copy())
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    def linked(left: np.ndarray, right: np.ndarray) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((np.ones(len(left)), (left, right)), shape=(top + 1, top + 1))

    top, nodes = variables + factors, graph.factor + variables
    _, component = connected_components(linked(graph.variable, nodes), directed=False)
    roots = np.unique(component[:variables], return_index=True)[1]
    if edges != top - len(roots):
        return None
    rooted = linked(np.append(graph.variable, roots), np.append(nodes, np.full(len(roots), top)))
    walk, parent = breadth_first_order(rooted, top, directed=False)
    order = walk[(walk >= variables) & (walk < top)].astype(np.int64) - variables
    return Forest(len(roots), roots, order, np.flatnonzero(parent[nodes] == graph.variable)[order])


def as_sweeps(graph: FactorGraph, most: int, tol: float, damping: float) -> Sweeps:
    factor, around = graph.factor, offsets(np.bincount(graph.variable, minlength=len(graph.states)))
    lowest, highest = (end.reduceat(graph.variable, graph.first[:-1])[factor] for end in (np.minimum, np.maximum))
    rank = (graph.variable > lowest) + 2 * (graph.variable < highest)
    return Sweeps(most, tol, damping, around, np.argsort(graph.variable, kind="stable"), factor, rank)


def lay_out(graph: FactorGraph, stored: np.ndarray, *, cyclic: bool, summing: bool) -> tuple[Layout, int]:
    """The arrays, and the size of the work array for one case, if messages are kept for the edges `stored`."""
    start, room, degrees = offsets(graph.states), int(graph.states.max()), np.diff(graph.first)
    slot, sizes = np.zeros(len(graph.variable), np.int64), graph.states[graph.variable]
    slots = start[-1] + offsets(sizes[stored])
    slot[stored], spare = slots[:-1], int(slots[-1])
    size, block, view, maps = _tables(graph)
    scratch = spare + (3 * room + int(np.add.reduceat(sizes, graph.first[:-1]).max(initial=0)) if cyclic else 2 * room)
    layout = Layout(
        len(graph.states),
        graph.visible,
        len(graph.table),
        start,
        graph.prior,
        graph.unary,
        graph.first,
        graph.variable,
        graph.table,
        size,
        block,
        view,
        maps,
        graph.values,
        _exponentials(graph.values if summing and (block <= 0).any() else np.zeros(0)),
        slot,
        spare,
        room,
        scratch,
        np.zeros(degrees.max(initial=1), np.int64),
    )
    marks = 2 * len(graph.states) * cyclic
    return layout, scratch + int(size[block > 0].max(initial=0)) + room + marks


def _exponentials(values: np.ndarray) -> np.ndarray:
    return np.exp(np.where(values > FLOOR[64], values, -np.inf))


def _tables(graph: FactorGraph) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each factor's size and block, and each edge's view into the maps, which tables of one form share."""
    block, view = np.full(len(graph.table), RAMP if graph.kind == "ramp" else PAIR), np.zeros_like(graph.variable)
    if graph.kind == "parity":
        return block, block, view, np.zeros(0, np.int64)
    size = table_sizes(graph.states, graph.first, graph.variable) if not graph.axes else np.zeros(len(block))
    known: dict[Axes, tuple[int, list[int]]] = {}
    maps, used, sizes = [np.zeros(0, np.int64)], 0, graph.states[graph.variable]
    for f in range(len(block)) if graph.axes else np.flatnonzero(np.diff(graph.first) > 2).tolist():
        edges = slice(graph.first[f], graph.first[f + 1])
        shape = graph.axes[f][0] if graph.axes else tuple(sizes[edges].tolist())
        form = graph.axes[f] if graph.axes else (shape, tuple((axis,) for axis in range(len(shape))))
        if form not in known:
            cut = next((at for at in range(len(shape)) if math.prod(shape[at:]) <= _BLOCK), len(shape) - 1)
            known[form] = math.prod(shape[cut:]), []
            for members in form[1]:
                known[form][1].append(used)
                maps.append(_state_map(shape, members, cut))
                used += len(maps[-1])
        size[f], (block[f], view[edges]) = math.prod(shape), known[form]
    return size.astype(np.int64), block, view, np.concatenate(maps)


def _state_map(shape: tuple[int, ...], members: tuple[int, ...], cut: int) -> np.ndarray:
    """What the axes from `cut` on, and then those before it, add to the state of a variable that spans `members`."""
    strides = {axis: math.prod(shape[later] for later in members[at + 1 :]) for at, axis in enumerate(members)}
    steps = [np.arange(size) * strides.get(axis, 0) for axis, size in enumerate(shape)]
    return np.concatenate(
        [np.ravel(reduce(np.add.outer, part, np.zeros((), np.int64))) for part in (steps[cut:], steps[:cut])]
    )
