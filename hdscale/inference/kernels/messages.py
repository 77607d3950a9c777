"""What a factor tells one of its variables, by the factor's type, and how cases enter and leave the work array.

Everything is a logarithm, with minus infinity for impossible. Vectors over a variable's states are named by their
offsets in `work`. Before a message is made, `g.source[k]` holds the offset of what the factor's variable k tells it.
"""

from typing import Any, NamedTuple

import numpy as np

from hdscale.inference.kernels.lanes import FLOOR, exp, fill, gather, lane_numbers, larger, log, scatter, some, where
from hdscale.jit.compiling import helper

NEVER = -np.inf
# Subtracted in place of minus infinity, so that what is impossible stays so and does not become NaN.
LOWEST = -1e300
# A sum above this has lost nothing that matters to `exp`'s floor.
_TRUSTED = float(np.exp(FLOOR[64] + 50))
# In place of a table's block: a matrix, and a matrix `-min(slope * |i - j|, cap)`.
PAIR, RAMP = 0, -1
# The columns of `Answers.figures`: the log partition function or log score, the residual or gap, and the sweeps.
VALUE, ERROR, SWEEPS, FIGURES = 0, 1, 2, 3


class Layout(NamedTuple):
    """A factor graph in flat arrays. Of its `variables`, the first `visible` take evidence and give answers.

    Variable v has the states `start[v]:start[v + 1]`, and its own log potential at `unary[prior[v]]`. Factor f has
    the edges `first[f]:first[f + 1]`, which lead to `variable[edge]`, and `size[f]` entries at `values[table[f]]`.
    Entry `h * block[f] + i` of a table is the state `maps[m + i] + maps[m + block[f] + h]` of an edge's variable, where
    m is `mapping[edge]`, so that a variable may stand for several of the table's axes. `linear` is `exp(values)`.

    In `work`, beliefs come first, then each edge's message at `slot[edge]`, then three vectors of `room` from `spare`
    on, and last whatever a factor needs, at `scratch`.
    """

    variables: int
    visible: int
    factors: int
    start: np.ndarray
    prior: np.ndarray
    unary: np.ndarray
    first: np.ndarray
    variable: np.ndarray
    table: np.ndarray
    size: np.ndarray
    block: np.ndarray
    mapping: np.ndarray
    maps: np.ndarray
    values: np.ndarray
    linear: np.ndarray
    slot: np.ndarray
    spare: int
    room: int
    scratch: int
    source: np.ndarray


class Cases(NamedTuple):
    """Case c adds the log likelihoods at `lookup[line[c, v]]` to variable v, and has only `length[c]` variables."""

    cases: int
    line: np.ndarray
    lookup: np.ndarray
    length: np.ndarray


class Answers(NamedTuple):
    """`values` holds marginals (case, variable, `width` states) or assignments (case, variable)."""

    values: np.ndarray
    width: int
    figures: np.ndarray


@helper
def enter(g: Any, cases: Any, first: int, work: Any) -> Any:
    """Set the beliefs to the evidence of the cases from `first` on, and return their numbers; the last may repeat."""
    numbers = lane_numbers(work) + first
    numbers = where(numbers < cases.cases, numbers, cases.cases - 1)
    rows = numbers * g.visible
    for v in range(g.visible):
        places, at, prior = gather(cases.line, rows, v), g.start[v], g.prior[v]
        for i in range(g.start[v + 1] - at):
            work[at + i] = gather(cases.lookup, places, i) + g.unary[prior + i]
    for i in range(g.start[g.visible], g.start[g.variables]):
        work[i] = fill(work, 0)
    return numbers


@helper
def leave_marginals(g: Any, work: Any, numbers: Any, length: Any, answers: Any) -> None:
    rows, spare = numbers * (g.visible * answers.width), g.spare
    for v in range(g.visible):
        at, count = g.start[v], g.start[v + 1] - g.start[v]
        scale = where(length > v, 1 / exponentiate(work, at, count, spare)[1], 0)
        for i in range(count):
            scatter(answers.values, rows, v * answers.width + i, work[spare + i] * scale)


@helper
def peak(work: Any, at: int, count: int) -> Any:
    even, odd = work[at], work[at + count - 1]
    for i in range(count // 2):
        even, odd = larger(even, work[at + 2 * i]), larger(odd, work[at + 2 * i + 1])
    return larger(even, odd)


@helper
def best_state(work: Any, at: int, count: int) -> Any:
    best, state = work[at], fill(work, 0)
    for i in range(1, count):
        best, state = larger(best, work[at + i]), where(work[at + i] > best, i, state)
    return state


@helper
def exponentiate(work: Any, at: int, count: int, out: int) -> tuple[Any, Any]:
    """Write a vector's exponentials, scaled to a peak of 1, and return the peak's logarithm and their sum."""
    top, total = larger(peak(work, at, count), LOWEST), fill(work, 0)
    for i in range(count):
        value = exp(work[at + i] - top)
        work[out + i] = value
        total += value
    return top, total


@helper
def log_sum(work: Any, at: int, count: int, spare: int) -> Any:
    top, total = exponentiate(work, at, count, spare)
    return top + log(total)


@helper
def without(belief: Any, message: Any) -> Any:
    """A belief less one of its messages. A state that is impossible for any reason stays impossible."""
    return where(belief > NEVER, belief - message, NEVER)


@helper
def states_of(g: Any, edge: int) -> int:
    return g.start[g.variable[edge] + 1] - g.start[g.variable[edge]]


@helper
def matrix_of(g: Any, f: int, edge: int) -> tuple[int, int, int, int]:
    """For a pair: the states of the edge's variable and their stride in the table, then the other variable's."""
    rows, columns = states_of(g, g.first[f]), states_of(g, g.first[f] + 1)
    return (rows, columns, columns, 1) if edge == g.first[f] else (columns, 1, rows, columns)


@helper
def join(g: Any, work: Any, f: int, skipped: int) -> None:
    """Write a factor's table, plus what every edge but `skipped` tells it, to the scratch space."""
    block, joint = g.block[f], g.scratch
    for i in range(g.size[f]):
        work[joint + i] = fill(work, g.values[g.table[f] + i])
    for edge in range(g.first[f], g.first[f + 1]):
        view = g.mapping[edge]
        for h in range(g.size[f] // block if edge != skipped else 0):
            source, at = g.source[edge - g.first[f]] + g.maps[view + block + h], joint + h * block
            for i in range(block):
                work[at + i] += work[source + g.maps[view + i]]


@helper
def project_max(g: Any, work: Any, f: int, edge: int, out: int) -> None:
    """The largest joined entry for each state of an edge's variable."""
    block, view = g.block[f], g.mapping[edge]
    for i in range(states_of(g, edge)):
        work[out + i] = fill(work, NEVER)
    for h in range(g.size[f] // block):
        target, at = out + g.maps[view + block + h], g.scratch + h * block
        for i in range(block):
            work[target + g.maps[view + i]] = larger(work[target + g.maps[view + i]], work[at + i])


@helper
def project_sum(g: Any, work: Any, f: int, edge: int, out: int) -> None:
    """The sum of the joined entries for each state. Each state has its own scale, so none underflows."""
    block, view, count, sums = g.block[f], g.mapping[edge], states_of(g, edge), g.scratch + g.size[f]
    project_max(g, work, f, edge, out)
    for i in range(count):
        work[sums + i], work[out + i] = fill(work, 0), larger(work[out + i], LOWEST)
    for h in range(g.size[f] // block):
        base, at = g.maps[view + block + h], g.scratch + h * block
        for i in range(block):
            state = base + g.maps[view + i]
            work[sums + state] += exp(work[at + i] - work[out + state])
    for i in range(count):
        work[out + i] += log(work[sums + i])


@helper
def sum_message(g: Any, work: Any, f: int, edge: int, out: int) -> Any:
    """Write the sum-product message along `edge`, less a constant, and return that constant."""
    if g.block[f] > 0:
        join(g, work, f, edge)
        project_sum(g, work, f, edge, out)
        top = larger(peak(work, out, states_of(g, edge)), LOWEST)
        for i in range(states_of(g, edge)):
            work[out + i] -= top
        return top
    count, stride, others, step = matrix_of(g, f, edge)
    source, scaled, table = g.source[g.first[f] + 1 - edge], g.scratch, g.table[f]
    top, _ = exponentiate(work, source, others, scaled)
    for j in range(0, count, 4):
        j1, j2, j3 = min(j + 1, count - 1), min(j + 2, count - 1), min(j + 3, count - 1)
        s0 = s1 = s2 = s3 = fill(work, 0)
        for i in range(others):
            x, at = work[scaled + i], table + i * step
            s0, s1 = s0 + x * g.linear[at + j * stride], s1 + x * g.linear[at + j1 * stride]
            s2, s3 = s2 + x * g.linear[at + j2 * stride], s3 + x * g.linear[at + j3 * stride]
        work[out + j], work[out + j1], work[out + j2], work[out + j3] = s0, s1, s2, s3
    for j in range(count):
        total = work[out + j]
        work[out + j] = log(total)
        if some(total < _TRUSTED):
            work[out + j] = _careful_sum(g.values, table + j * stride, step, work, source, others) - top
    return top


@helper
def _careful_sum(values: Any, row: int, step: int, work: Any, source: int, count: int) -> Any:
    """One state's message in logarithms throughout, for when its scaled sum may have underflowed."""
    top, total = fill(work, NEVER), fill(work, 0)
    for i in range(count):
        top = larger(top, work[source + i] + values[row + i * step])
    for i in range(count if some(top > NEVER) else 0):
        if values[row + i * step] > NEVER:
            total += exp(work[source + i] + values[row + i * step] - top)
    return top + log(total)


@helper
def max_message(g: Any, work: Any, f: int, edge: int, out: int) -> None:
    """Write the max-product message along `edge`."""
    if g.block[f] > 0:
        join(g, work, f, edge)
        project_max(g, work, f, edge, out)
        return
    count, stride, others, step = matrix_of(g, f, edge)
    source, table = g.source[g.first[f] + 1 - edge], g.table[f]
    if g.block[f] == RAMP:
        _ramp_message(work, source, count, g.values[table + 1], g.values[table + count - 1], out)
        return
    for j in range(0, count, 4):
        j1, j2, j3 = min(j + 1, count - 1), min(j + 2, count - 1), min(j + 3, count - 1)
        s0 = s1 = s2 = s3 = fill(work, NEVER)
        for i in range(others):
            x, at = work[source + i], table + i * step
            s0, s1 = larger(s0, x + g.values[at + j * stride]), larger(s1, x + g.values[at + j1 * stride])
            s2, s3 = larger(s2, x + g.values[at + j2 * stride]), larger(s3, x + g.values[at + j3 * stride])
        work[out + j], work[out + j1], work[out + j2], work[out + j3] = s0, s1, s2, s3


@helper
def _ramp_message(work: Any, source: int, count: int, slope: float, cap: float, out: int) -> None:
    """A distance transform: linear in the states. `slope` and `cap` are the table's entries, so not positive."""
    running = top = fill(work, NEVER)
    for i in range(count):
        running, top = larger(running + slope, work[source + i]), larger(top, work[source + i])
        work[out + i] = running
    for i in range(count - 1, -1, -1):
        running = larger(running + slope, work[out + i])
        work[out + i] = larger(running, top + cap)
