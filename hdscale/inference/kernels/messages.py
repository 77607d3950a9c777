"""The arrays that describe a factor graph to the kernels, and the message from one factor to one of its variables.

Potentials, beliefs and messages are logarithms, with minus infinity for an impossible state. Beliefs and messages live
in the work array `work`, as one number for each state of a variable, and are passed around as their offsets in it.
Throughout, `v` is a variable, `f` is a factor, and an `edge` joins a factor to one of its variables.
"""

from typing import NamedTuple

import numpy as np

from hdscale.jit.compiling import helper
from hdscale.jit.exp_log import EXP_CUTOFF, exp, log
from hdscale.jit.pointers import PerCase, Pointer, gather, lane_numbers, scatter
from hdscale.jit.vectors import any_lane, maximum, splat, where

IMPOSSIBLE = -np.inf
# Subtracted in place of minus infinity, so that an impossible state stays impossible and does not become NaN.
LOWEST = -1e300
# A sum of exponentials above this has lost nothing that matters to the cutoff of `exp`.
_SMALLEST_ACCURATE_SUM = float(np.exp(EXP_CUTOFF[64] + 50))
# The values of `Layout.factor_type`: a table on any number of variables, any matrix on two variables, the matrix
# `-min(slope * |i - j|, cap)`, and a parity check, which has no table.
GENERAL_TABLE, MATRIX, TRUNCATED_LINEAR, PARITY_CHECK = range(4)
# The columns of `Answers.statistics`: the log partition function or log score, the residual or gap, the number of
# sweeps, and 1 if the case converged. Only loopy max-product writes the last, since its gap alone does not tell.
VALUE, ERROR, SWEEPS, CONVERGED = range(4)
# The number of those columns.
STATISTIC_COUNT = 4


class Layout(NamedTuple):
    """A factor graph as flat arrays, and the offsets in the work array of all that is computed on it.

    The work array holds the beliefs, then the messages that are kept, then temporary values, then one joint table.

    A general table is read in blocks. In entry `b * block_size[f] + i`, the variable of an edge has the state
    `state_maps[m + i] + state_maps[m + block_size[f] + b]`, where `m = map_start[edge]`. This keeps the maps short, and
    lets one variable of a junction tree stand for several axes of a table.
    """

    variable_count: int
    # The model's own variables come first, and take evidence and give answers. The rest are auxiliary.
    model_variable_count: int
    factor_count: int
    # The belief of v is `work[belief_start[v]:belief_start[v + 1]]`, and its own log potential begins at
    # `unary[unary_start[v]]`.
    belief_start: np.ndarray
    unary_start: np.ndarray
    unary: np.ndarray
    # The edges of f are `range(first_edge[f], first_edge[f + 1])`, and each leads to `edge_variable[edge]`.
    first_edge: np.ndarray
    edge_variable: np.ndarray
    factor_type: np.ndarray
    # The table of f is the `table_size[f]` entries from `log_tables[table_start[f]]` on.
    table_start: np.ndarray
    table_size: np.ndarray
    # Only general tables use these three.
    block_size: np.ndarray
    map_start: np.ndarray
    state_maps: np.ndarray
    log_tables: np.ndarray
    # The exponentials of `log_tables`. Only sum-product on matrices needs them.
    exp_tables: np.ndarray
    # The offset of the message that is kept for each edge.
    message_start: np.ndarray
    # The offset of the temporary values, which are laid out in steps of `max_states`.
    temporary_start: int
    max_states: int
    # The offset of the joint table, which is one factor's table plus its incoming messages.
    joint_start: int
    # Before a factor sends a message, the caller sets `incoming[k]` to the offset of its k-th variable's message.
    incoming: np.ndarray


class Cases(NamedTuple):
    """The evidence of some cases.

    In case c, the log likelihoods of the states of variable v begin at `log_likelihoods[likelihood_start[c, v]]`. A
    case of a chain model may be shorter than the chain, and has only its first `length[c]` variables.
    """

    case_count: int
    likelihood_start: np.ndarray
    log_likelihoods: np.ndarray
    length: np.ndarray


class Answers(NamedTuple):
    """The arrays that a kernel fills in.

    `values` holds marginals with the shape (case, variable, `width`), or assignments with the shape (case, variable).
    `statistics` has the shape (case, `STATISTIC_COUNT`).
    """

    values: np.ndarray
    width: int
    statistics: np.ndarray


@helper
def load_evidence(layout: Layout, cases: Cases, first_case: int, work: Pointer) -> PerCase:
    """Set each belief to its variable's potential plus its evidence, and return the number of the case in each lane.

    Lanes beyond the last case repeat it.
    """
    case = lane_numbers(work) + first_case
    case = where(case < cases.case_count, case, cases.case_count - 1)
    row = case * layout.model_variable_count
    for v in range(layout.model_variable_count):
        likelihoods = gather(cases.likelihood_start, row, v)
        belief = layout.belief_start[v]
        unary = layout.unary_start[v]
        for i in range(layout.belief_start[v + 1] - belief):
            work[belief + i] = gather(cases.log_likelihoods, likelihoods, i) + layout.unary[unary + i]
    for i in range(layout.belief_start[layout.model_variable_count], layout.belief_start[layout.variable_count]):
        work[i] = splat(work, 0)
    return case


@helper
def write_marginals(layout: Layout, work: Pointer, case: PerCase, length: PerCase, answers: Answers) -> None:
    """Normalise the beliefs and write them to the answers. Variables from `length` on get zeros."""
    row = case * (layout.model_variable_count * answers.width)
    weights = layout.temporary_start
    for v in range(layout.model_variable_count):
        states = layout.belief_start[v + 1] - layout.belief_start[v]
        _, total = _exponentiate(work, layout.belief_start[v], states, weights)
        scale = where(length > v, 1 / total, 0)
        for i in range(states):
            scatter(answers.values, row, v * answers.width + i, work[weights + i] * scale)


@helper
def max_over_states(work: Pointer, start: int, states: int) -> PerCase:
    """Return the largest of `work[start:start + states]`."""
    # Two running maxima halve the chain of dependent instructions.
    even, odd = work[start], work[start + states - 1]
    for i in range(states // 2):
        even, odd = maximum(even, work[start + 2 * i]), maximum(odd, work[start + 2 * i + 1])
    return maximum(even, odd)


@helper
def argmax_over_states(work: Pointer, start: int, states: int) -> PerCase:
    """Return the first state at which `work[start:start + states]` is largest."""
    best = work[start]
    best_state = splat(work, 0)
    for i in range(1, states):
        best_state = where(work[start + i] > best, i, best_state)
        best = maximum(best, work[start + i])
    return best_state


@helper
def _exponentiate(work: Pointer, start: int, states: int, out: int) -> tuple[PerCase, PerCase]:
    """Write `exp(x - max(x))` to `out` for the values x from `start` on, and return `max(x)` and the written sum."""
    peak = maximum(max_over_states(work, start, states), LOWEST)
    total = splat(work, 0)
    for i in range(states):
        value = exp(work[start + i] - peak)
        work[out + i] = value
        total += value
    return peak, total


@helper
def log_sum_exp(work: Pointer, start: int, states: int, temporary: int) -> PerCase:
    """Return `log(sum(exp(work[start:start + states])))`, overwriting as many values at `temporary`."""
    peak, total = _exponentiate(work, start, states, temporary)
    return peak + log(total)


@helper
def remove_message(belief: PerCase, message: PerCase) -> PerCase:
    """Subtract a message from a belief, which gives the *cavity*. An impossible state stays impossible."""
    return where(belief > IMPOSSIBLE, belief - message, IMPOSSIBLE)


@helper
def count_states(layout: Layout, edge: int) -> int:
    """Return the number of states of an edge's variable."""
    return layout.belief_start[layout.edge_variable[edge] + 1] - layout.belief_start[layout.edge_variable[edge]]


@helper
def orient_matrix(layout: Layout, f: int, edge: int) -> tuple[int, int, int, int]:
    """For a matrix factor, return the states and the table stride of the edge's variable, and then the other's."""
    rows, columns = count_states(layout, layout.first_edge[f]), count_states(layout, layout.first_edge[f] + 1)
    return (rows, columns, columns, 1) if edge == layout.first_edge[f] else (columns, 1, rows, columns)


@helper
def build_joint(layout: Layout, work: Pointer, f: int, skipped_edge: int) -> None:
    """Write the joint table: the factor's table plus the incoming message of every edge but `skipped_edge`."""
    block_size = layout.block_size[f]
    for i in range(layout.table_size[f]):
        work[layout.joint_start + i] = splat(work, layout.log_tables[layout.table_start[f] + i])
    for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
        state_map = layout.map_start[edge]
        blocks = layout.table_size[f] // block_size if edge != skipped_edge else 0
        for b in range(blocks):
            incoming = layout.incoming[edge - layout.first_edge[f]] + layout.state_maps[state_map + block_size + b]
            block = layout.joint_start + b * block_size
            for i in range(block_size):
                work[block + i] += work[incoming + layout.state_maps[state_map + i]]


@helper
def _maximise_joint(layout: Layout, work: Pointer, f: int, edge: int, out: int) -> None:
    """Write the joint table's largest entry for each state of the edge's variable."""
    block_size = layout.block_size[f]
    state_map = layout.map_start[edge]
    for i in range(count_states(layout, edge)):
        work[out + i] = splat(work, IMPOSSIBLE)
    for b in range(layout.table_size[f] // block_size):
        base = out + layout.state_maps[state_map + block_size + b]
        block = layout.joint_start + b * block_size
        for i in range(block_size):
            target = base + layout.state_maps[state_map + i]
            work[target] = maximum(work[target], work[block + i])


@helper
def marginalise_joint(layout: Layout, work: Pointer, f: int, edge: int, out: int) -> None:
    """Write the log-sum-exp of the joint table's entries for each state of the edge's variable.

    Each state is scaled by its own maximum, so none underflows.
    """
    block_size = layout.block_size[f]
    state_map = layout.map_start[edge]
    states = count_states(layout, edge)
    sums = layout.joint_start + layout.table_size[f]
    _maximise_joint(layout, work, f, edge, out)
    for i in range(states):
        peak = maximum(work[out + i], LOWEST)
        work[sums + i] = splat(work, 0)
        work[out + i] = peak
    for b in range(layout.table_size[f] // block_size):
        base = layout.state_maps[state_map + block_size + b]
        block = layout.joint_start + b * block_size
        for i in range(block_size):
            state = base + layout.state_maps[state_map + i]
            work[sums + state] += exp(work[block + i] - work[out + state])
    for i in range(states):
        work[out + i] += log(work[sums + i])


@helper
def sum_product_message(layout: Layout, work: Pointer, f: int, edge: int, out: int) -> PerCase:
    """Write the sum-product message along `edge`, less a normalising constant, and return that constant."""
    if layout.factor_type[f] == GENERAL_TABLE:
        build_joint(layout, work, f, edge)
        marginalise_joint(layout, work, f, edge, out)
        peak = maximum(max_over_states(work, out, count_states(layout, edge)), LOWEST)
        for i in range(count_states(layout, edge)):
            work[out + i] -= peak
        return peak
    # For a matrix the message is a matrix-vector product of exponentials.
    states, stride, other_states, other_stride = orient_matrix(layout, f, edge)
    incoming = layout.incoming[layout.first_edge[f] + 1 - edge]
    weights = layout.joint_start
    table = layout.table_start[f]
    peak, _ = _exponentiate(work, incoming, other_states, weights)
    # Four states are summed at a time, so that their additions overlap. The last state repeats to make up four.
    for j in range(0, states, 4):
        j1, j2, j3 = min(j + 1, states - 1), min(j + 2, states - 1), min(j + 3, states - 1)
        s0 = s1 = s2 = s3 = splat(work, 0)
        for i in range(other_states):
            x = work[weights + i]
            entry = table + i * other_stride
            s0 += x * layout.exp_tables[entry + j * stride]
            s1 += x * layout.exp_tables[entry + j1 * stride]
            s2 += x * layout.exp_tables[entry + j2 * stride]
            s3 += x * layout.exp_tables[entry + j3 * stride]
        work[out + j], work[out + j1], work[out + j2], work[out + j3] = s0, s1, s2, s3
    for j in range(states):
        total = work[out + j]
        work[out + j] = log(total)
        if any_lane(total < _SMALLEST_ACCURATE_SUM):
            exact = _sum_in_logs(layout.log_tables, table + j * stride, other_stride, work, incoming, other_states)
            work[out + j] = exact - peak
    return peak


@helper
def _sum_in_logs(log_tables: Pointer, row: int, stride: int, work: Pointer, incoming: int, states: int) -> PerCase:
    """Return one state's message by log-sum-exp, which is slower than the matrix product but cannot underflow."""
    peak = splat(work, IMPOSSIBLE)
    total = splat(work, 0)
    for i in range(states):
        peak = maximum(peak, work[incoming + i] + log_tables[row + i * stride])
    if any_lane(peak > IMPOSSIBLE):
        for i in range(states):
            if log_tables[row + i * stride] > IMPOSSIBLE:
                total += exp(work[incoming + i] + log_tables[row + i * stride] - peak)
    return peak + log(total)


@helper
def max_product_message(layout: Layout, work: Pointer, f: int, edge: int, out: int) -> None:
    """Write the max-product message along `edge`."""
    if layout.factor_type[f] == GENERAL_TABLE:
        build_joint(layout, work, f, edge)
        _maximise_joint(layout, work, f, edge, out)
        return
    states, stride, other_states, other_stride = orient_matrix(layout, f, edge)
    incoming = layout.incoming[layout.first_edge[f] + 1 - edge]
    table = layout.table_start[f]
    if layout.factor_type[f] == TRUNCATED_LINEAR:
        # The matrix's first row gives the log potentials of the nearest and the farthest pair of states.
        nearest, farthest = layout.log_tables[table + 1], layout.log_tables[table + states - 1]
        _distance_transform(work, incoming, states, nearest, farthest, out)
        return
    for j in range(0, states, 4):
        j1, j2, j3 = min(j + 1, states - 1), min(j + 2, states - 1), min(j + 3, states - 1)
        s0 = s1 = s2 = s3 = splat(work, IMPOSSIBLE)
        for i in range(other_states):
            x = work[incoming + i]
            entry = table + i * other_stride
            s0 = maximum(s0, x + layout.log_tables[entry + j * stride])
            s1 = maximum(s1, x + layout.log_tables[entry + j1 * stride])
            s2 = maximum(s2, x + layout.log_tables[entry + j2 * stride])
            s3 = maximum(s3, x + layout.log_tables[entry + j3 * stride])
        work[out + j], work[out + j1], work[out + j2], work[out + j3] = s0, s1, s2, s3


@helper
def _distance_transform(work: Pointer, incoming: int, states: int, slope: float, floor: float, out: int) -> None:
    """Write the max-product message of the log table `max(slope * |i - j|, floor)`, in one pass up and one down."""
    running = peak = splat(work, IMPOSSIBLE)
    for i in range(states):
        running = maximum(running + slope, work[incoming + i])
        peak = maximum(peak, work[incoming + i])
        work[out + i] = running
    for i in range(states - 1, -1, -1):
        running = maximum(running + slope, work[out + i])
        work[out + i] = maximum(running, peak + floor)
