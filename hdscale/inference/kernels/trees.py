"""Exact belief propagation on a forest: one sweep up from the leaves to the roots, and one back down.

A graph with cycles gets here as its junction tree. `messages` explains the arrays and the notation.
"""

from typing import NamedTuple

import numpy as np

from hdscale.inference.kernels.messages import (
    GENERAL_TABLE,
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
def _use_beliefs_as_messages(layout: Layout, f: int) -> None:
    """Until a child has heard from its parent factor, its belief is its message to that factor."""
    for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
        layout.incoming[edge - layout.first_edge[f]] = layout.belief_start[layout.edge_variable[edge]]


@helper
def _is_within_case(layout: Layout, f: int, length: PerCase) -> PerCase:
    """Return whether a case is long enough to include a factor. Only chains, whose pairs are in order, can be short."""
    last_variable = layout.edge_variable[layout.first_edge[f] + 1] if layout.factor_type[f] != GENERAL_TABLE else -1
    return length > last_variable


@kernel
def tree_marginals(
    layout_arrays: Layout, forest_arrays: Forest, case_arrays: Cases, answer_arrays: Answers, buffer: np.ndarray
) -> None:
    """Find each case's marginals and log partition function by sum-product. `buffer` is the work array."""
    layout = with_pointers(layout_arrays)
    forest = with_pointers(forest_arrays)
    cases = with_pointers(case_arrays)
    answers = with_pointers(answer_arrays)
    work = as_pointer(buffer)
    cases_at_once = buffer.size // len(buffer)
    for first_case in range(0, cases.case_count, cases_at_once):
        case = load_evidence(layout, cases, first_case, work)
        length = gather(cases.length, case, 0)
        log_partition = splat(work, 0)
        for step in range(layout.factor_count - 1, -1, -1):
            f, upward = forest.order[step], forest.upward[step]
            _use_beliefs_as_messages(layout, f)
            is_included = _is_within_case(layout, f, length)
            parent = layout.belief_start[layout.edge_variable[upward]]
            message = layout.message_start[upward]
            log_partition += where(is_included, sum_product_message(layout, work, f, upward, message), 0)
            for i in range(count_states(layout, upward)):
                work[parent + i] += where(is_included, work[message + i], 0)
        for tree in range(forest.tree_count):
            v = forest.roots[tree]
            log_partition += log_sum_exp(
                work,
                layout.belief_start[v],
                layout.belief_start[v + 1] - layout.belief_start[v],
                layout.temporary_start,
            )
        for step in range(layout.factor_count):
            _send_to_children(layout, work, forest.order[step], forest.upward[step])
        write_marginals(layout, work, case, length, answers)
        scatter(answers.statistics, case * STATISTIC_COUNT, VALUE, log_partition)


@helper
def _send_to_children(layout: Layout, work: Pointer, f: int, upward: int) -> None:
    """Complete the beliefs of a factor's children, given the complete belief of its parent."""
    parent = layout.belief_start[layout.edge_variable[upward]]
    cavity = layout.temporary_start
    message = layout.temporary_start + layout.max_states
    for i in range(count_states(layout, upward)):
        work[cavity + i] = remove_message(work[parent + i], work[layout.message_start[upward] + i])
    _use_beliefs_as_messages(layout, f)
    layout.incoming[upward - layout.first_edge[f]] = cavity
    if layout.factor_type[f] == GENERAL_TABLE:
        # No edge is skipped, so the joint table is the factor's belief, and each child's belief is a marginal of it.
        build_joint(layout, work, f, layout.first_edge[f + 1])
    for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
        child = layout.belief_start[layout.edge_variable[edge]]
        if edge != upward and layout.factor_type[f] == GENERAL_TABLE:
            marginalise_joint(layout, work, f, edge, child)
        elif edge != upward:
            sum_product_message(layout, work, f, edge, message)
            for i in range(count_states(layout, edge)):
                work[child + i] += work[message + i]


@kernel
def tree_map(
    layout_arrays: Layout, forest_arrays: Forest, case_arrays: Cases, answer_arrays: Answers, buffer: np.ndarray
) -> None:
    """Find each case's most probable assignment and its log score, by max-product and backtracking (Viterbi).

    On the way down, each variable's chosen state overwrites the first entry of its belief.
    """
    layout = with_pointers(layout_arrays)
    forest = with_pointers(forest_arrays)
    cases = with_pointers(case_arrays)
    answers = with_pointers(answer_arrays)
    work = as_pointer(buffer)
    cases_at_once = buffer.size // len(buffer)
    for first_case in range(0, cases.case_count, cases_at_once):
        case = load_evidence(layout, cases, first_case, work)
        length = gather(cases.length, case, 0)
        log_score = splat(work, 0)
        for step in range(layout.factor_count - 1, -1, -1):
            f, upward = forest.order[step], forest.upward[step]
            _use_beliefs_as_messages(layout, f)
            max_product_message(layout, work, f, upward, layout.temporary_start)
            is_included = _is_within_case(layout, f, length)
            parent = layout.belief_start[layout.edge_variable[upward]]
            for i in range(count_states(layout, upward)):
                work[parent + i] += where(is_included, work[layout.temporary_start + i], 0)
        for tree in range(forest.tree_count):
            root = layout.belief_start[forest.roots[tree]]
            states = layout.belief_start[forest.roots[tree] + 1] - root
            log_score += where(length > 0, max_over_states(work, root, states), 0)
            work[root] = argmax_over_states(work, root, states)
        for step in range(layout.factor_count):
            if layout.factor_type[forest.order[step]] == GENERAL_TABLE:
                _backtrack_table(layout, work, forest.order[step], forest.upward[step])
            else:
                _backtrack_matrix(layout, work, forest.order[step], forest.upward[step])
        for v in range(layout.model_variable_count):
            scatter(
                answers.values,
                case * layout.model_variable_count,
                v,
                where(length > v, work[layout.belief_start[v]], -1),
            )
        scatter(answers.statistics, case * STATISTIC_COUNT, VALUE, log_score)


@helper
def _backtrack_matrix(layout: Layout, work: Pointer, f: int, upward: int) -> None:
    """Choose the best state of a matrix factor's child, given the state chosen for its parent."""
    _, parent_stride, child_states, child_stride = orient_matrix(layout, f, upward)
    row = work[layout.belief_start[layout.edge_variable[upward]]] * parent_stride
    downward = 2 * layout.first_edge[f] + 1 - upward
    child = layout.belief_start[layout.edge_variable[downward]]
    best = splat(work, IMPOSSIBLE)
    best_state = splat(work, 0)
    for i in range(child_states):
        score = work[child + i] + gather(layout.log_tables, row, layout.table_start[f] + i * child_stride)
        best_state = where(score > best, i, best_state)
        best = maximum(best, score)
    work[child] = best_state


@helper
def _backtrack_table(layout: Layout, work: Pointer, f: int, upward: int) -> None:
    """Choose the states of a factor's children from the best joint entry that agrees with its parent's state."""
    _use_beliefs_as_messages(layout, f)
    build_joint(layout, work, f, upward)
    parent_state = work[layout.belief_start[layout.edge_variable[upward]]]
    block_size = layout.block_size[f]
    parent_map = layout.map_start[upward]
    best = splat(work, IMPOSSIBLE)
    best_block = best_entry = splat(work, 0)
    for b in range(layout.table_size[f] // block_size):
        for i in range(block_size):
            agrees = parent_state == layout.state_maps[parent_map + block_size + b] + layout.state_maps[parent_map + i]
            score = where(agrees, work[layout.joint_start + b * block_size + i], IMPOSSIBLE)
            best_block = where(score > best, b, best_block)
            best_entry = where(score > best, i, best_entry)
            best = maximum(best, score)
    for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
        from_block = gather(layout.state_maps, best_block, layout.map_start[edge] + block_size)
        from_entry = gather(layout.state_maps, best_entry, layout.map_start[edge])
        work[layout.belief_start[layout.edge_variable[edge]]] = from_block + from_entry
