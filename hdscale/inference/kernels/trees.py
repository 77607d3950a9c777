"""Exact message passing on a forest: one sweep from the leaves to the roots, and one back."""

from typing import Any, NamedTuple

import numpy as np

from hdscale.inference.kernels.lanes import fill, gather, lanes, larger, pointers, scatter, where
from hdscale.inference.kernels.messages import (
    FIGURES,
    NEVER,
    VALUE,
    Answers,
    Cases,
    Layout,
    best_state,
    enter,
    join,
    leave_marginals,
    log_sum,
    matrix_of,
    max_message,
    peak,
    project_sum,
    states_of,
    sum_message,
    without,
)
from hdscale.jit.compiling import helper, kernel


class Forest(NamedTuple):
    """The factors in an order that leads away from the `roots`, and the edge by which each one is reached."""

    trees: int
    roots: np.ndarray
    order: np.ndarray
    upward: np.ndarray


@helper
def _read_beliefs(g: Any, f: int) -> None:
    for edge in range(g.first[f], g.first[f + 1]):
        g.source[edge - g.first[f]] = g.start[g.variable[edge]]


@helper
def _present(g: Any, f: int, length: Any) -> Any:
    """Whether a case reaches as far as a factor. Only chains, whose pairs are in order, are ever cut short."""
    return length > (g.variable[g.first[f] + 1] if g.block[f] <= 0 else -1)


@kernel
def tree_marginals(layout: Layout, forest: Forest, batch: Cases, answers: Answers, buffer: np.ndarray) -> None:
    g, tree, cases, out, work = pointers(layout), pointers(forest), pointers(batch), pointers(answers), lanes(buffer)
    for first in range(0, cases.cases, buffer.size // len(buffer)):
        numbers = enter(g, cases, first, work)
        length, total = gather(cases.length, numbers, 0), fill(work, 0)
        for step in range(g.factors - 1, -1, -1):
            f, edge = tree.order[step], tree.upward[step]
            _read_beliefs(g, f)
            present, belief, message = _present(g, f, length), g.start[g.variable[edge]], g.slot[edge]
            total += where(present, sum_message(g, work, f, edge, message), 0)
            for i in range(states_of(g, edge)):
                work[belief + i] += where(present, work[message + i], 0)
        for at in range(tree.trees):
            v = tree.roots[at]
            total += log_sum(work, g.start[v], g.start[v + 1] - g.start[v], g.spare)
        for step in range(g.factors):
            _send_down(g, work, tree.order[step], tree.upward[step])
        leave_marginals(g, work, numbers, length, out)
        scatter(out.figures, numbers * FIGURES, VALUE, total)


@helper
def _send_down(g: Any, work: Any, f: int, upward: int) -> None:
    """Complete the beliefs of a factor's children from that of its parent."""
    parent, cavity, message = g.start[g.variable[upward]], g.spare, g.spare + g.room
    for i in range(states_of(g, upward)):
        work[cavity + i] = without(work[parent + i], work[g.slot[upward] + i])
    _read_beliefs(g, f)
    g.source[upward - g.first[f]] = cavity
    if g.block[f] > 0:
        join(g, work, f, g.first[f + 1])
    for edge in range(g.first[f], g.first[f + 1]):
        belief = g.start[g.variable[edge]]
        if edge != upward and g.block[f] > 0:
            project_sum(g, work, f, edge, belief)
        elif edge != upward:
            sum_message(g, work, f, edge, message)
            for i in range(states_of(g, edge)):
                work[belief + i] += work[message + i]


@kernel
def tree_map(layout: Layout, forest: Forest, batch: Cases, answers: Answers, buffer: np.ndarray) -> None:
    """On the way back, each variable's chosen state takes the place of its belief's first entry."""
    g, tree, cases, out, work = pointers(layout), pointers(forest), pointers(batch), pointers(answers), lanes(buffer)
    for first in range(0, cases.cases, buffer.size // len(buffer)):
        numbers = enter(g, cases, first, work)
        length, total = gather(cases.length, numbers, 0), fill(work, 0)
        for step in range(g.factors - 1, -1, -1):
            f, edge = tree.order[step], tree.upward[step]
            _read_beliefs(g, f)
            max_message(g, work, f, edge, g.spare)
            present, belief = _present(g, f, length), g.start[g.variable[edge]]
            for i in range(states_of(g, edge)):
                work[belief + i] += where(present, work[g.spare + i], 0)
        for at in range(tree.trees):
            belief, count = g.start[tree.roots[at]], g.start[tree.roots[at] + 1] - g.start[tree.roots[at]]
            total += where(length > 0, peak(work, belief, count), 0)
            work[belief] = best_state(work, belief, count)
        for step in range(g.factors):
            if g.block[tree.order[step]] > 0:
                _choose_in_table(g, work, tree.order[step], tree.upward[step])
            else:
                _choose_in_pair(g, work, tree.order[step], tree.upward[step])
        for v in range(g.visible):
            scatter(out.values, numbers * g.visible, v, where(length > v, work[g.start[v]], -1))
        scatter(out.figures, numbers * FIGURES, VALUE, total)


@helper
def _choose_in_pair(g: Any, work: Any, f: int, upward: int) -> None:
    _, stride, count, step = matrix_of(g, f, upward)
    rows, child = work[g.start[g.variable[upward]]] * stride, g.start[g.variable[2 * g.first[f] + 1 - upward]]
    best, state = fill(work, NEVER), fill(work, 0)
    for i in range(count):
        score = work[child + i] + gather(g.values, rows, g.table[f] + i * step)
        best, state = larger(best, score), where(score > best, i, state)
    work[child] = state


@helper
def _choose_in_table(g: Any, work: Any, f: int, upward: int) -> None:
    _read_beliefs(g, f)
    join(g, work, f, upward)
    given, block, view = work[g.start[g.variable[upward]]], g.block[f], g.mapping[upward]
    best, high, low = fill(work, NEVER), fill(work, 0), fill(work, 0)
    for h in range(g.size[f] // block):
        for i in range(block):
            score = where(given == g.maps[view + block + h] + g.maps[view + i], work[g.scratch + h * block + i], NEVER)
            best, high, low = larger(best, score), where(score > best, h, high), where(score > best, i, low)
    for edge in range(g.first[f], g.first[f + 1]):
        state = gather(g.maps, high, g.mapping[edge] + block) + gather(g.maps, low, g.mapping[edge])
        work[g.start[g.variable[edge]]] = state
