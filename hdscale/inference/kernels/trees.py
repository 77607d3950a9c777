"""Exact belief propagation on a forest: one sweep up from the leaves to the roots, and one back down.

A graph with cycles gets here as its junction tree. `messages` explains the arrays and the notation.
"""

from typing import NamedTuple

import numpy as np

from hdscale.inference.kernels.messages import (
    IMPOSSIBLE,
    STATISTIC_COUNT,
    VALUE,
    Answers,
    Cases,
    Layout,
    argmax_over_states,
    build_joint,
    count_states,
    load_evidence,
    log_sum_exp,
    marginalise_joint,
    max_over_states,
    max_product_message,
    orient_matrix,
    remove_message,
    sum_product_message,
    write_marginals,
)
from hdscale.jit.compiling import helper, kernel
from hdscale.jit.pointers import PerCase, Pointer, as_pointer, gather, scatter, with_pointers
from hdscale.jit.vectors import maximum, splat, where


class Forest(NamedTuple):
    """The order in which to visit a graph that has no cycles.

    Each of the `tree_count` trees has one variable in `roots`. `order` lists the factors, each after all those between
    it and its root, and `upward[k]` is the edge from factor `order[k]` to its parent variable.
    """

    tree_count: int
    roots: np.ndarray
    order: np.ndarray
    upward: np.ndarray


@helper
def _use_beliefs_as_messages(graph: Layout, f: int) -> None:
    """Until a child has heard from its parent factor, its belief is its message to that factor."""
    for edge in range(graph.first_edge[f], graph.first_edge[f + 1]):
        graph.incoming[edge - graph.first_edge[f]] = graph.belief_start[graph.edge_variable[edge]]


@helper
def _is_within_case(graph: Layout, f: int, length: PerCase) -> PerCase:
    """Return whether a case is long enough to include a factor. Only chains, whose pairs are in order, can be short."""
    last_variable = graph.edge_variable[graph.first_edge[f] + 1] if graph.block_size[f] <= 0 else -1
    return length > last_variable


@kernel
def tree_marginals(layout: Layout, schedule: Forest, batch: Cases, output: Answers, buffer: np.ndarray) -> None:
    """Find each case's marginals and log partition function by sum-product. `buffer` is the work array."""
    graph, forest = with_pointers(layout), with_pointers(schedule)
    cases, answers = with_pointers(batch), with_pointers(output)
    work = as_pointer(buffer)
    cases_at_once = buffer.size // len(buffer)
    for first_case in range(0, cases.case_count, cases_at_once):
        case = load_evidence(graph, cases, first_case, work)
        length = gather(cases.length, case, 0)
        log_partition = splat(work, 0)
        for step in range(graph.factor_count - 1, -1, -1):
            f, upward = forest.order[step], forest.upward[step]
            _use_beliefs_as_messages(graph, f)
            is_included = _is_within_case(graph, f, length)
            parent = graph.belief_start[graph.edge_variable[upward]]
            message = graph.message_start[upward]
            log_partition += where(is_included, sum_product_message(graph, work, f, upward, message), 0)
            for i in range(count_states(graph, upward)):
                work[parent + i] += where(is_included, work[message + i], 0)
        for tree in range(forest.tree_count):
            v = forest.roots[tree]
            log_partition += log_sum_exp(
                work, graph.belief_start[v], graph.belief_start[v + 1] - graph.belief_start[v], graph.temporary
            )
        for step in range(graph.factor_count):
            _send_to_children(graph, work, forest.order[step], forest.upward[step])
        write_marginals(graph, work, case, length, answers)
        scatter(answers.statistics, case * STATISTIC_COUNT, VALUE, log_partition)


@helper
def _send_to_children(graph: Layout, work: Pointer, f: int, upward: int) -> None:
    """Complete the beliefs of a factor's children, given the complete belief of its parent."""
    parent = graph.belief_start[graph.edge_variable[upward]]
    cavity = graph.temporary
    message = graph.temporary + graph.max_states
    for i in range(count_states(graph, upward)):
        work[cavity + i] = remove_message(work[parent + i], work[graph.message_start[upward] + i])
    _use_beliefs_as_messages(graph, f)
    graph.incoming[upward - graph.first_edge[f]] = cavity
    if graph.block_size[f] > 0:
        # No edge is skipped, so the joint table is the factor's belief, and each child's belief is a marginal of it.
        build_joint(graph, work, f, graph.first_edge[f + 1])
    for edge in range(graph.first_edge[f], graph.first_edge[f + 1]):
        child = graph.belief_start[graph.edge_variable[edge]]
        if edge != upward and graph.block_size[f] > 0:
            marginalise_joint(graph, work, f, edge, child)
        elif edge != upward:
            sum_product_message(graph, work, f, edge, message)
            for i in range(count_states(graph, edge)):
                work[child + i] += work[message + i]


@kernel
def tree_map(layout: Layout, schedule: Forest, batch: Cases, output: Answers, buffer: np.ndarray) -> None:
    """Find each case's most probable assignment and its log score, by max-product and backtracking (Viterbi).

    On the way down, each variable's chosen state overwrites the first entry of its belief.
    """
    graph, forest = with_pointers(layout), with_pointers(schedule)
    cases, answers = with_pointers(batch), with_pointers(output)
    work = as_pointer(buffer)
    cases_at_once = buffer.size // len(buffer)
    for first_case in range(0, cases.case_count, cases_at_once):
        case = load_evidence(graph, cases, first_case, work)
        length = gather(cases.length, case, 0)
        log_score = splat(work, 0)
        for step in range(graph.factor_count - 1, -1, -1):
            f, upward = forest.order[step], forest.upward[step]
            _use_beliefs_as_messages(graph, f)
            max_product_message(graph, work, f, upward, graph.temporary)
            is_included = _is_within_case(graph, f, length)
            parent = graph.belief_start[graph.edge_variable[upward]]
            for i in range(count_states(graph, upward)):
                work[parent + i] += where(is_included, work[graph.temporary + i], 0)
        for tree in range(forest.tree_count):
            root = graph.belief_start[forest.roots[tree]]
            states = graph.belief_start[forest.roots[tree] + 1] - root
            log_score += where(length > 0, max_over_states(work, root, states), 0)
            work[root] = argmax_over_states(work, root, states)
        for step in range(graph.factor_count):
            if graph.block_size[forest.order[step]] > 0:
                _backtrack_table(graph, work, forest.order[step], forest.upward[step])
            else:
                _backtrack_matrix(graph, work, forest.order[step], forest.upward[step])
        for v in range(graph.visible):
            scatter(answers.values, case * graph.visible, v, where(length > v, work[graph.belief_start[v]], -1))
        scatter(answers.statistics, case * STATISTIC_COUNT, VALUE, log_score)


@helper
def _backtrack_matrix(graph: Layout, work: Pointer, f: int, upward: int) -> None:
    """Choose the best state of a matrix factor's child, given the state chosen for its parent."""
    _, parent_stride, child_states, child_stride = orient_matrix(graph, f, upward)
    row = work[graph.belief_start[graph.edge_variable[upward]]] * parent_stride
    downward = 2 * graph.first_edge[f] + 1 - upward
    child = graph.belief_start[graph.edge_variable[downward]]
    best = splat(work, IMPOSSIBLE)
    best_state = splat(work, 0)
    for i in range(child_states):
        score = work[child + i] + gather(graph.log_tables, row, graph.table_start[f] + i * child_stride)
        best_state = where(score > best, i, best_state)
        best = maximum(best, score)
    work[child] = best_state


@helper
def _backtrack_table(graph: Layout, work: Pointer, f: int, upward: int) -> None:
    """Choose the states of a factor's children from the best joint entry that agrees with its parent's state."""
    _use_beliefs_as_messages(graph, f)
    build_joint(graph, work, f, upward)
    parent_state = work[graph.belief_start[graph.edge_variable[upward]]]
    block_size = graph.block_size[f]
    parent_map = graph.map_start[upward]
    best = splat(work, IMPOSSIBLE)
    best_block = best_entry = splat(work, 0)
    for b in range(graph.table_size[f] // block_size):
        for i in range(block_size):
            agrees = parent_state == graph.state_maps[parent_map + block_size + b] + graph.state_maps[parent_map + i]
            score = where(agrees, work[graph.joint + b * block_size + i], IMPOSSIBLE)
            best_block = where(score > best, b, best_block)
            best_entry = where(score > best, i, best_entry)
            best = maximum(best, score)
    for edge in range(graph.first_edge[f], graph.first_edge[f + 1]):
        from_block = gather(graph.state_maps, best_block, graph.map_start[edge] + block_size)
        from_entry = gather(graph.state_maps, best_entry, graph.map_start[edge])
        work[graph.belief_start[graph.edge_variable[edge]]] = from_block + from_entry
