"""Sum-product on parity checks, all of them at once in each sweep (flooding), in float32.

A belief or message is one number, log P(0) / P(1). Frames need very different numbers of sweeps, so a lane takes the
next frame as soon as its own is done.
"""

from typing import Any

import numpy as np

from hdscale.inference.kernels.lanes import exp, fill, lane, lane_numbers, lanes, larger, log, pointers, some, where
from hdscale.inference.kernels.loopy import Sweeps
from hdscale.inference.kernels.messages import ERROR, FIGURES, NEVER, SWEEPS, VALUE, Answers, Cases, Layout
from hdscale.jit.compiling import helper, kernel
from hdscale.jit.vectors import LANES

# A check hears no finite log ratio as larger than this, so that only hard evidence gives a probability of zero.
_SUREST = 40.0
# Changes in a belief beyond this no longer change its probability.
_SETTLED = 18.0
# Finite evidence stays finite in float32, sums included.
_LARGEST = 1e30


def buffer_size(bits: int, edges: int, degree: int) -> int:
    """The evidence and two generations of beliefs, the messages, and four numbers for each bit of one check."""
    return 3 * bits + edges + 4 * degree


@kernel
def flood(layout: Layout, sweeps: Sweeps, batch: Cases, answers: Answers, buffer: np.ndarray) -> None:
    """With `answers.width` 1, stop when the likelier bits form a codeword; with 2, when the beliefs have settled.

    The error is the number of broken checks in the first case, and the largest change of a belief in the second.
    """
    g, plan, cases, out, work = pointers(layout), pointers(sweeps), pointers(batch), pointers(answers), lanes(buffer)
    bits, decoding = g.variables, out.width == 1
    held, base = np.full(LANES, -1), np.zeros(LANES)
    for i in range(len(buffer)):
        work[i] = fill(work, 0)
    old, new, waiting, done, busy = bits, 2 * bits, 0, fill(work, 0), 0
    while busy or waiting < cases.cases:
        for at in range(LANES):
            if held[at] < 0 and waiting < cases.cases:
                held[at], base[at] = waiting, _enter(g, cases, waiting, buffer, at, old)
                waiting, busy, done = waiting + 1, busy + 1, where(lane_numbers(work) == at, 0, done)
        _sweep(g, work, old, new, done == 0, plan.damping)
        done += 1
        error = _broken_checks(g, work, new) if decoding else _change(work, old, new, bits)
        finished = where(error > (0 if decoding else plan.tol), done, plan.most) > plan.most - 1
        estimate, estimated = fill(work, 0), decoding
        for at in range(LANES):
            if held[at] >= 0 and some(finished & (lane_numbers(work) == at)):
                if not estimated:
                    estimate, estimated = _bethe(g, plan, work, new), True
                figures = held[at] * FIGURES
                out.figures[figures + VALUE] = base[at] + lane(estimate, at) + _leave(g, buffer, at, new, out, held[at])
                out.figures[figures + ERROR], out.figures[figures + SWEEPS] = lane(error, at), lane(done, at)
                held[at], busy = -1, busy - 1
        old, new = new, old


@helper
def _enter(g: Any, cases: Any, case: int, buffer: np.ndarray, at: int, beliefs: int) -> float:
    """Put a frame's evidence in a lane, and return the log score of its likelier bits."""
    total = 0.0
    for v in range(np.uint64(g.variables)):
        place = cases.line[case * g.variables + np.int64(v)]
        zero, one = cases.lookup[place] + g.unary[g.prior[v]], cases.lookup[place + 1] + g.unary[g.prior[v] + 1]
        ratio = zero - one
        ratio = min(max(ratio, -_LARGEST), _LARGEST) if abs(ratio) < np.inf else ratio
        buffer[v, at] = buffer[np.uint64(beliefs) + v, at] = ratio
        total += max(zero, one)
    return total


@helper
def _leave(g: Any, buffer: np.ndarray, at: int, beliefs: int, out: Any, case: int) -> float:
    """Write a lane's answer, and return what it scores less than the likelier bits: nothing, for marginals."""
    total, first = 0.0, case * g.variables * out.width
    for v in range(g.variables):
        belief, given = buffer[np.uint64(beliefs + v), at], buffer[np.uint64(v), at]
        if out.width == 1:
            out.values[first + v] = belief < 0
            total += min(-given if belief < 0 else given, 0)
        else:
            odds = exp(-abs(np.float64(belief)))
            likely, unlikely = 1 / (1 + odds), odds / (1 + odds)
            out.values[first + 2 * v] = unlikely if belief < 0 else likely
            out.values[first + 2 * v + 1] = likely if belief < 0 else unlikely
        # Certain of both states.
        total = total if belief == belief else NEVER
    return total


@helper
def _chances(ratio: Any) -> tuple[Any, Any]:
    size = larger(ratio, 0 - ratio)
    odds = where(size < np.inf, exp(larger(0 - size, -_SUREST)), 0)
    likely = 1 / (1 + odds)
    return where(ratio < 0, odds * likely, likely), where(ratio < 0, likely, odds * likely)


@helper
def _cavity(belief: Any, message: Any) -> Any:
    return where(larger(message, 0 - message) < np.inf, belief - message, belief)


@helper
def _sweep(g: Any, work: Any, old: int, new: int, fresh: Any, damping: float) -> None:
    """The chances of even and odd parity are kept apart, as their difference would lose the small one."""
    messages = 3 * g.variables
    scratch = messages + g.first[g.factors]
    for v in range(g.variables):
        work[new + v] = work[v]
    for f in range(g.factors):
        first, degree = g.first[f], g.first[f + 1] - g.first[f]
        even, odd = fill(work, 1), fill(work, 0)
        for k in range(degree):
            message = where(fresh, 0, work[messages + first + k])
            zero, one = _chances(_cavity(work[old + g.variable[first + k]], message))
            at = scratch + 4 * k
            work[at], work[at + 1], work[at + 2], work[at + 3] = zero, one, even, odd
            even, odd = even * zero + odd * one, even * one + odd * zero
        even, odd = fill(work, 1), fill(work, 0)
        for k in range(degree - 1, -1, -1):
            at = scratch + 4 * k
            zero, one = even * work[at + 2] + odd * work[at + 3], even * work[at + 3] + odd * work[at + 2]
            message = where(one > 0, log(zero / one), np.inf)
            if damping:
                message = where(fresh, 0, work[messages + first + k]) * damping + message * (1 - damping)
            work[messages + first + k] = message
            work[new + g.variable[first + k]] += message
            even, odd = even * work[at] + odd * work[at + 1], even * work[at + 1] + odd * work[at]


@helper
def _broken_checks(g: Any, work: Any, beliefs: int) -> Any:
    broken = fill(work, 0)
    for f in range(g.factors):
        odd = fill(work, 0)
        for edge in range(g.first[f], g.first[f + 1]):
            odd = where(work[beliefs + g.variable[edge]] < 0, 1 - odd, odd)
        broken += odd
    return broken


@helper
def _change(work: Any, old: int, new: int, bits: int) -> Any:
    change = fill(work, 0)
    for v in range(bits):
        before, after = larger(work[old + v], -_SETTLED), larger(work[new + v], -_SETTLED)
        step = larger(0 - before, -_SETTLED) - larger(0 - after, -_SETTLED)
        change = larger(change, larger(step, 0 - step))
    return change


@helper
def _expected_log(zero: Any, one: Any, of_zero: Any, of_one: Any) -> Any:
    return where(of_zero > 0, zero * log(of_zero), 0) + where(of_one > 0, one * log(of_one), 0)


@helper
def _bethe(g: Any, plan: Any, work: Any, beliefs: int) -> Any:
    """Bethe's estimate of the log partition function, less the log score of the likelier bits."""
    total, messages = fill(work, 0), 3 * g.variables
    for v in range(g.variables):
        zero, one = _chances(work[beliefs + v])
        against = where(work[v] < 0, zero, one)
        total -= where(against > 1e-15, against * larger(work[v], 0 - work[v]), 0)
        total += _expected_log(zero, one, zero, one) * (plan.around[v + 1] - plan.around[v] - 1)
    for f in range(g.factors):
        even, odd = fill(work, 1), fill(work, 0)
        for edge in range(g.first[f], g.first[f + 1]):
            belief = work[beliefs + g.variable[edge]]
            (zero, one), (own_zero, own_one) = _chances(_cavity(belief, work[messages + edge])), _chances(belief)
            total -= _expected_log(own_zero, own_one, zero, one)
            even, odd = even * zero + odd * one, even * one + odd * zero
        total += log(even)
    return total
