"""Sum-product for parity checks, in float32, with the flooding schedule: each sweep updates every check at once.

A belief or a message is one number, the log ratio `log(P(0) / P(1))`. Cases need very different numbers of sweeps, so a
lane takes the next case as soon as its own has finished.

The work array holds each bit's evidence, the old and the new beliefs, the message from the check on each edge, and
temporary values for one check. The factor graph is laid out as `messages` explains.
"""

import numpy as np

from hdscale.inference.kernels.loopy import Sweeps
from hdscale.inference.kernels.messages import ERROR, IMPOSSIBLE, STATISTIC_COUNT, SWEEPS, VALUE, Answers, Cases, Layout
from hdscale.jit.compiling import helper, kernel
from hdscale.jit.exp_log import exp, log
from hdscale.jit.pointers import PerCase, Pointer, as_pointer, lane_numbers, with_pointers
from hdscale.jit.vectors import LANES, any_lane, get_lane, maximum, splat, where

# A check clips finite log ratios to this size, so that only hard evidence gives a probability of zero.
_MAX_INCOMING = 40.0
# Beyond this size a belief's probability is 1 in float32, so its changes are ignored.
_SATURATED = 18.0
# Finite evidence is clipped to this size, so that it and its sums stay finite in float32.
_MAX_EVIDENCE = 1e30
# In place of a case's number, for a lane that has none.
_IDLE = -1


def buffer_size(bits: int, edges: int, degree: int) -> int:
    """Return the length of the work array for a code whose largest check has `degree` bits."""
    return 3 * bits + edges + 4 * degree


@kernel
def propagate_parity(
    layout_arrays: Layout, sweep_arrays: Sweeps, case_arrays: Cases, answer_arrays: Answers, buffer: np.ndarray
) -> None:
    """Decode each case if `answers.width` is 1, or find its marginals if that is 2. `buffer` is the work array.

    Decoding stops when the likelier value of each bit gives a codeword, and its error is the number of unsatisfied
    checks. For marginals the error is the largest change of a belief, and must come within the tolerance.
    """
    layout = with_pointers(layout_arrays)
    sweeps = with_pointers(sweep_arrays)
    cases = with_pointers(case_arrays)
    answers = with_pointers(answer_arrays)
    work = as_pointer(buffer)
    bits = layout.variable_count
    is_decoding = answers.width == 1
    case_in_lane = np.full(LANES, _IDLE)
    # Log scores are computed relative to that of the bits that the evidence alone prefers.
    base_score = np.zeros(LANES)
    for i in range(len(buffer)):
        work[i] = splat(work, 0)
    old, new = bits, 2 * bits
    sweeps_done = splat(work, 0)
    next_case = busy_lanes = 0
    while busy_lanes or next_case < cases.case_count:
        for lane in range(LANES):
            if case_in_lane[lane] < 0 and next_case < cases.case_count:
                base_score[lane] = _load_case(layout, cases, next_case, buffer, lane, old)
                case_in_lane[lane] = next_case
                sweeps_done = where(lane_numbers(work) == lane, 0, sweeps_done)
                next_case += 1
                busy_lanes += 1
        _sweep_checks(layout, work, old, new, sweeps_done == 0, sweeps.damping)
        sweeps_done += 1
        error = _count_unsatisfied(layout, work, new) if is_decoding else _largest_change(work, old, new, bits)
        tol = 0 if is_decoding else sweeps.tol
        # A case within the tolerance is treated as one that has reached the limit.
        has_finished = where(error > tol, sweeps_done, sweeps.max_sweeps) > sweeps.max_sweeps - 1
        log_partition = splat(work, 0)
        needs_log_partition = not is_decoding
        for lane in range(LANES):
            case = case_in_lane[lane]
            if case >= 0 and any_lane(has_finished & (lane_numbers(work) == lane)):
                if needs_log_partition:
                    log_partition = _bethe_log_partition(layout, sweeps, work, new)
                    needs_log_partition = False
                relative_score = _write_answer(layout, buffer, lane, new, answers, case)
                row = case * STATISTIC_COUNT
                answers.statistics[row + VALUE] = base_score[lane] + get_lane(log_partition, lane) + relative_score
                answers.statistics[row + ERROR] = get_lane(error, lane)
                answers.statistics[row + SWEEPS] = get_lane(sweeps_done, lane)
                case_in_lane[lane] = _IDLE
                busy_lanes -= 1
        old, new = new, old


@helper
def _load_case(layout: Layout, cases: Cases, case: int, buffer: np.ndarray, lane: int, beliefs: int) -> float:
    """Put a case's evidence and first beliefs in a lane, and return the log score of the bits that it prefers."""
    score = 0.0
    # Unsigned indices spare Numba's test for negative ones.
    for v in range(np.uint64(layout.variable_count)):
        likelihood = cases.likelihood_start[case * layout.variable_count + np.int64(v)]
        zero = cases.log_likelihoods[likelihood] + layout.unary[layout.unary_start[v]]
        one = cases.log_likelihoods[likelihood + 1] + layout.unary[layout.unary_start[v] + 1]
        ratio = zero - one
        ratio = min(max(ratio, -_MAX_EVIDENCE), _MAX_EVIDENCE) if abs(ratio) < np.inf else ratio
        buffer[v, lane] = buffer[np.uint64(beliefs) + v, lane] = ratio
        score += max(zero, one)
    return score


@helper
def _write_answer(layout: Layout, buffer: np.ndarray, lane: int, beliefs: int, answers: Answers, case: int) -> float:
    """Write a lane's bits and return their relative log score, or write its marginals and return 0."""
    score = 0.0
    row = case * layout.variable_count * answers.width
    for v in range(layout.variable_count):
        belief = buffer[np.uint64(beliefs + v), lane]
        evidence = buffer[np.uint64(v), lane]
        if answers.width == 1:
            answers.values[row + v] = belief < 0
            score += min(-evidence if belief < 0 else evidence, 0)
        else:
            odds = exp(-abs(np.float64(belief)))
            likely, unlikely = 1 / (1 + odds), odds / (1 + odds)
            answers.values[row + 2 * v] = unlikely if belief < 0 else likely
            answers.values[row + 2 * v + 1] = likely if belief < 0 else unlikely
        # A belief is NaN, and so unequal to itself, if both values of the bit have been ruled out.
        score = score if belief == belief else IMPOSSIBLE
    return score


@helper
def _to_probabilities(ratio: PerCase) -> tuple[PerCase, PerCase]:
    """Return P(0) and P(1) for a log ratio."""
    size = maximum(ratio, 0 - ratio)
    odds = where(size < np.inf, exp(maximum(0 - size, -_MAX_INCOMING)), 0)
    likely = 1 / (1 + odds)
    return where(ratio < 0, odds * likely, likely), where(ratio < 0, likely, odds * likely)


@helper
def _remove_message(belief: PerCase, message: PerCase) -> PerCase:
    """Subtract a check's message from a belief. A bit that the message made certain stays certain."""
    return where(maximum(message, 0 - message) < np.inf, belief - message, belief)


@helper
def _sweep_checks(layout: Layout, work: Pointer, old: int, new: int, is_first_sweep: PerCase, damping: float) -> None:
    """Compute every check's messages from the `old` beliefs, and add them to the evidence to give the `new` beliefs.

    A check's message to a bit is the log ratio of the chances that its other bits have even and odd parity. Both
    chances are carried, because their difference, which the tanh rule uses, would round the smaller one away.
    """
    messages = 3 * layout.variable_count
    temporary = messages + layout.first_edge[layout.factor_count]
    for v in range(layout.variable_count):
        work[new + v] = work[v]
    for f in range(layout.factor_count):
        first = layout.first_edge[f]
        degree = layout.first_edge[f + 1] - first
        # Going forwards, save each bit's probabilities and those of the parity of the bits before it.
        even, odd = splat(work, 1), splat(work, 0)
        for k in range(degree):
            message = where(is_first_sweep, 0, work[messages + first + k])
            zero, one = _to_probabilities(_remove_message(work[old + layout.edge_variable[first + k]], message))
            saved = temporary + 4 * k
            work[saved], work[saved + 1], work[saved + 2], work[saved + 3] = zero, one, even, odd
            even, odd = even * zero + odd * one, even * one + odd * zero
        # Going backwards, combine the parity of the bits before each bit with that of the bits after it.
        even, odd = splat(work, 1), splat(work, 0)
        for k in range(degree - 1, -1, -1):
            saved = temporary + 4 * k
            others_even = even * work[saved + 2] + odd * work[saved + 3]
            others_odd = even * work[saved + 3] + odd * work[saved + 2]
            message = where(others_odd > 0, log(others_even / others_odd), np.inf)
            if damping:
                message = where(is_first_sweep, 0, work[messages + first + k]) * damping + message * (1 - damping)
            work[messages + first + k] = message
            work[new + layout.edge_variable[first + k]] += message
            even, odd = even * work[saved] + odd * work[saved + 1], even * work[saved + 1] + odd * work[saved]


@helper
def _count_unsatisfied(layout: Layout, work: Pointer, beliefs: int) -> PerCase:
    unsatisfied = splat(work, 0)
    for f in range(layout.factor_count):
        parity = splat(work, 0)
        for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
            parity = where(work[beliefs + layout.edge_variable[edge]] < 0, 1 - parity, parity)
        unsatisfied += parity
    return unsatisfied


@helper
def _largest_change(work: Pointer, old: int, new: int, bits: int) -> PerCase:
    """Return the largest change of a belief, with each clipped on both sides to the size `_SATURATED`."""
    change = splat(work, 0)
    for v in range(bits):
        before, after = maximum(work[old + v], -_SATURATED), maximum(work[new + v], -_SATURATED)
        step = maximum(0 - before, -_SATURATED) - maximum(0 - after, -_SATURATED)
        change = maximum(change, maximum(step, 0 - step))
    return change


@helper
def _expected_log(p0: PerCase, p1: PerCase, q0: PerCase, q1: PerCase) -> PerCase:
    """Return `p0 * log(q0) + p1 * log(q1)`, leaving out a term whose q is zero."""
    return where(q0 > 0, p0 * log(q0), 0) + where(q1 > 0, p1 * log(q1), 0)


@helper
def _bethe_log_partition(layout: Layout, sweeps: Sweeps, work: Pointer, beliefs: int) -> PerCase:
    """Return the Bethe estimate of the log partition function, less the log score of the bits the evidence prefers.

    It is the expected log score, plus the entropies of the checks' beliefs, plus those of the bits' times (1 - degree).
    """
    total = splat(work, 0)
    messages = 3 * layout.variable_count
    for v in range(layout.variable_count):
        zero, one = _to_probabilities(work[beliefs + v])
        against_evidence = where(work[v] < 0, zero, one)
        total -= where(against_evidence > 1e-15, against_evidence * maximum(work[v], 0 - work[v]), 0)
        total += _expected_log(zero, one, zero, one) * (sweeps.edge_start[v + 1] - sweeps.edge_start[v] - 1)
    for f in range(layout.factor_count):
        even, odd = splat(work, 1), splat(work, 0)
        for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
            belief = work[beliefs + layout.edge_variable[edge]]
            zero, one = _to_probabilities(_remove_message(belief, work[messages + edge]))
            belief_zero, belief_one = _to_probabilities(belief)
            total -= _expected_log(belief_zero, belief_one, zero, one)
            even, odd = even * zero + odd * one, even * one + odd * zero
        total += log(even)
    return total
