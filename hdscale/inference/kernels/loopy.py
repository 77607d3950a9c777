"""Approximate inference on a graph with cycles: loopy sum-product, and tree-reweighted max-product.

Both sweep over the graph forwards and backwards in turn. A case that has finished is left unchanged while those in the
other lanes go on, so its answer does not depend on them. `messages` explains the arrays and the notation.
"""

from typing import NamedTuple

import numpy as np

from hdscale.inference.kernels.messages import (
    CONVERGED,
    ERROR,
    IMPOSSIBLE,
    LOWEST,
    STATISTIC_COUNT,
    SWEEPS,
    VALUE,
    Answers,
    Cases,
    Layout,
    argmax_over_states,
    count_states,
    load_evidence,
    log_sum_exp,
    max_over_states,
    max_product_message,
    remove_message,
    sum_product_message,
    write_marginals,
)
from hdscale.jit.compiling import helper, kernel
from hdscale.jit.pointers import PerCase, Pointer, as_pointer, scatter, with_pointers
from hdscale.jit.vectors import any_lane, maximum, splat, where

# The bits of `Sweeps.position`: the edge's factor also has a variable with a lower number, or with a higher one.
HAS_EARLIER, HAS_LATER = 1, 2
# Around a cycle of hard constraints a log message falls for ever, so changes below this level are ignored.
_NEGLIGIBLE = -50.0
# A possible state's log message stays above this, since only a hard constraint may rule a state out, not an overflow.
_LOWEST_MESSAGE = -1e9
# Sum-product updates a factor if one of its variables has changed since a given sweep. These two stand in for that
# sweep when every factor is to be updated, and when the case has finished.
_EVERY_FACTOR, _NO_FACTOR = -np.inf, np.inf
# Max-product decodes an assignment and checks its progress after each round of this many sweeps there and back.
_SWEEPS_PER_ROUND = 4
# Its bound has stalled if a round lowers it by less than this share of the tolerance and this share squared of the gap.
_STALL_SHARE = 0.05
# From then on, each round moves the weights this much further towards those of plain max-product.
_BLEND_STEP = 1 / 16
# A blend above 1 marks a case that has finished.
_FINISHED = 2


class Sweeps(NamedTuple):
    """When to stop sweeping, and the edges of each variable."""

    # The largest number of sweeps.
    max_sweeps: int
    tol: float
    # The share of the old log message that an update keeps.
    damping: float
    # The edges of v are `edges[edge_start[v]:edge_start[v + 1]]`.
    edge_start: np.ndarray
    edges: np.ndarray
    # For each edge, its factor, and where its variable comes among that factor's: HAS_EARLIER, HAS_LATER or both.
    edge_factor: np.ndarray
    position: np.ndarray


@kernel
def loopy_marginals(
    layout_arrays: Layout, sweep_arrays: Sweeps, case_arrays: Cases, answer_arrays: Answers, buffer: np.ndarray
) -> None:
    """Run damped sum-product, one factor at a time, until no log message would change by more than the tolerance.

    Most of a large graph converges early, so a factor is skipped while none of its variables changes. Only a sweep that
    updates every factor can finish a case. The work array `buffer` ends with the sweep in which each variable last
    changed.
    """
    layout = with_pointers(layout_arrays)
    sweeps = with_pointers(sweep_arrays)
    cases = with_pointers(case_arrays)
    answers = with_pointers(answer_arrays)
    work = as_pointer(buffer)
    last_changed = len(buffer) - layout.variable_count
    cases_at_once = buffer.size // len(buffer)
    for first_case in range(0, cases.case_count, cases_at_once):
        case = load_evidence(layout, cases, first_case, work)
        for message in range(layout.belief_start[layout.variable_count], layout.temporary_start):
            work[message] = splat(work, 0)
        for v in range(layout.variable_count):
            work[last_changed + v] = splat(work, 0)
        residual = splat(work, np.inf)
        sweeps_done = splat(work, 0)
        since = splat(work, _EVERY_FACTOR)
        for sweep in range(sweeps.max_sweeps):
            is_active = since < _NO_FACTOR
            if not any_lane(is_active):
                break
            change = splat(work, 0)
            for step in range(layout.factor_count):
                f = layout.factor_count - 1 - step if sweep % 2 else step
                latest = splat(work, 0)
                for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
                    latest = maximum(latest, work[last_changed + layout.edge_variable[edge]])
                is_due = since <= latest
                if any_lane(is_due):
                    factor_change = where(is_due, _update_factor(layout, work, f, sweeps.damping, is_due), 0)
                    change = maximum(change, factor_change)
                    for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
                        mark = last_changed + layout.edge_variable[edge]
                        work[mark] = where(factor_change > sweeps.tol, sweep, work[mark])
            # Every factor is updated after a sweep that changed nothing, to confirm that, and in the last sweep
            # allowed, so that the residual covers them all.
            next_since = splat(work, _EVERY_FACTOR if sweep + 2 == sweeps.max_sweeps else sweep)
            next_since = where(change > sweeps.tol, next_since, _EVERY_FACTOR)
            has_converged = (change <= sweeps.tol) & (since < 0)
            since = where(is_active, where(has_converged, _NO_FACTOR, next_since), since)
            residual = where(is_active, change, residual)
            sweeps_done = where(is_active, sweeps_done + 1, sweeps_done)
        scatter(answers.statistics, case * STATISTIC_COUNT, VALUE, _bethe_log_partition(layout, sweeps, work))
        scatter(answers.statistics, case * STATISTIC_COUNT, ERROR, residual)
        scatter(answers.statistics, case * STATISTIC_COUNT, SWEEPS, sweeps_done)
        write_marginals(layout, work, case, splat(work, layout.model_variable_count), answers)


@helper
def _compute_cavities(layout: Layout, work: Pointer, f: int) -> None:
    """Compute the message from each of a factor's variables to the factor, and point `layout.incoming` at them."""
    cavity = layout.temporary_start + layout.max_states
    for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
        layout.incoming[edge - layout.first_edge[f]] = cavity
        belief = layout.belief_start[layout.edge_variable[edge]]
        message = layout.message_start[edge]
        for i in range(count_states(layout, edge)):
            work[cavity + i] = remove_message(work[belief + i], work[message + i])
        cavity += count_states(layout, edge)


@helper
def _update_factor(layout: Layout, work: Pointer, f: int, damping: float, is_due: PerCase) -> PerCase:
    """Send all of a factor's messages in the cases where it is due, and return their largest change before damping."""
    _compute_cavities(layout, work, f)
    change = splat(work, 0)
    proposal = layout.temporary_start
    for edge in range(layout.first_edge[f], layout.first_edge[f + 1]):
        sum_product_message(layout, work, f, edge, proposal)
        belief = layout.belief_start[layout.edge_variable[edge]]
        message = layout.message_start[edge]
        cavity = layout.incoming[edge - layout.first_edge[f]]
        peak = maximum(max_over_states(work, proposal, count_states(layout, edge)), LOWEST)
        for i in range(count_states(layout, edge)):
            old, new = work[message + i], work[proposal + i] - peak
            step = where(work[cavity + i] > IMPOSSIBLE, maximum(new, _NEGLIGIBLE) - maximum(old, _NEGLIGIBLE), 0)
            change = maximum(change, maximum(step, 0 - step))
            damped = maximum(damping * maximum(old, LOWEST) + (1 - damping) * new, _LOWEST_MESSAGE)
            new = where(new > IMPOSSIBLE, damped, IMPOSSIBLE)
            work[message + i] = where(is_due, new, old)
            work[belief + i] = where(is_due, work[cavity + i] + new, work[belief + i])
    return change


@helper
def _bethe_log_partition(layout: Layout, sweeps: Sweeps, work: Pointer) -> PerCase:
    """Return the Bethe estimate of the log partition function, or minus infinity if a variable has no possible state.

    It is the sum of the log normalisers of the factors' beliefs, plus those of the variables' times (1 - degree).
    """
    total = splat(work, 0)
    is_possible = splat(work, 1)
    for f in range(layout.factor_count):
        edge = layout.first_edge[f]
        _compute_cavities(layout, work, f)
        total += sum_product_message(layout, work, f, edge, layout.temporary_start)
        for i in range(count_states(layout, edge)):
            work[layout.temporary_start + i] += work[layout.incoming[0] + i]
        total += log_sum_exp(work, layout.temporary_start, count_states(layout, edge), layout.temporary_start)
    for v in range(layout.variable_count):
        normaliser = log_sum_exp(
            work, layout.belief_start[v], layout.belief_start[v + 1] - layout.belief_start[v], layout.temporary_start
        )
        degree = sweeps.edge_start[v + 1] - sweeps.edge_start[v]
        total += normaliser * (1 - degree)
        is_possible = where(normaliser > IMPOSSIBLE, is_possible, 0)
    return where(is_possible > 0, total, IMPOSSIBLE)


@kernel
def loopy_map(
    layout_arrays: Layout, sweep_arrays: Sweeps, case_arrays: Cases, answer_arrays: Answers, buffer: np.ndarray
) -> None:
    """Seek the most probable assignment by sequential tree-reweighted max-product (Kolmogorov's TRW-S).

    Here the message kept for an edge goes from the variable to the factor. A variable's belief and its messages always
    add up to its own potential, and the beliefs' maxima add up to an upper bound on the best score.

    A case finishes when its best assignment is within the tolerance of that bound, relative to the assignment's energy,
    which is how far its score is below the sum of every term's own maximum. If the bound stalls before then, `blend`
    moves the weights in steps from those of TRW-S (0) to those of plain max-product (1), which gives no bound but finds
    better assignments on frustrated graphs.

    A case has converged if it finished or its bound stalled within the limit on sweeps. The work array `buffer` ends
    with two assignments, the latest and the best.
    """
    layout = with_pointers(layout_arrays)
    sweeps = with_pointers(sweep_arrays)
    cases = with_pointers(case_arrays)
    answers = with_pointers(answer_arrays)
    work = as_pointer(buffer)
    latest_states = len(buffer) - 2 * layout.variable_count
    best_states = len(buffer) - layout.variable_count
    cases_at_once = buffer.size // len(buffer)
    for first_case in range(0, cases.case_count, cases_at_once):
        case = load_evidence(layout, cases, first_case, work)
        for message in range(layout.belief_start[layout.variable_count], layout.temporary_start):
            work[message] = splat(work, 0)
        first_bound = bound = _upper_bound(layout, work)
        # Adding this to the energy keeps rounding error from counting as a gap when the energy is zero.
        energy_floor = 1e-12 * maximum(maximum(first_bound, 0 - first_bound), 1) / sweeps.tol
        best_score = splat(work, IMPOSSIBLE)
        gap = splat(work, 1)
        sweeps_done = splat(work, 0)
        blend = splat(work, 0)
        sweep = 0
        while sweep < sweeps.max_sweeps and any_lane(blend <= 1):
            is_active = blend <= 1
            for _ in range(min(_SWEEPS_PER_ROUND, sweeps.max_sweeps - sweep)):
                for behind in range(HAS_EARLIER, HAS_LATER + 1):
                    _reweighted_sweep(layout, sweeps, work, behind, where(is_active, blend, 0))
                sweep += 1
            sweeps_done = where(is_active, sweep, sweeps_done)

            score = _decode_assignment(layout, sweeps, work, latest_states)
            is_best = is_active & (best_score <= score)
            for v in range(layout.variable_count):
                work[best_states + v] = where(is_best, work[latest_states + v], work[best_states + v])
            best_score = where(is_best, score, best_score)

            previous_bound = bound
            bound = where(blend == 0, _upper_bound(layout, work), bound)
            energy = first_bound - best_score + energy_floor
            gap = where(best_score > IMPOSSIBLE, maximum((bound - best_score) / energy, 0), 1)

            share_of_tol = _STALL_SHARE * sweeps.tol * (first_bound - bound + energy_floor)
            share_of_gap = _STALL_SHARE**2 * (bound - best_score)
            is_falling = previous_bound - bound > where(share_of_gap < share_of_tol, share_of_gap, share_of_tol)
            blend = where(is_falling & (blend == 0), blend, blend + _BLEND_STEP)
            blend = where((gap > sweeps.tol) & (bound > IMPOSSIBLE), blend, _FINISHED)
        for v in range(layout.model_variable_count):
            scatter(answers.values, case * layout.model_variable_count, v, work[best_states + v])
        # Only the bound can prove the evidence impossible. An assignment that breaks a constraint scores LOWEST.
        log_score = where(bound > IMPOSSIBLE, maximum(best_score, LOWEST), IMPOSSIBLE)
        scatter(answers.statistics, case * STATISTIC_COUNT, VALUE, log_score)
        scatter(answers.statistics, case * STATISTIC_COUNT, ERROR, gap)
        scatter(answers.statistics, case * STATISTIC_COUNT, SWEEPS, sweeps_done)
        scatter(answers.statistics, case * STATISTIC_COUNT, CONVERGED, where(blend == 0, splat(work, 0), 1))


@helper
def _upper_bound(layout: Layout, work: Pointer) -> PerCase:
    total = splat(work, 0)
    for v in range(layout.variable_count):
        total += max_over_states(work, layout.belief_start[v], layout.belief_start[v + 1] - layout.belief_start[v])
    return total


@helper
def _reweighted_sweep(layout: Layout, sweeps: Sweeps, work: Pointer, behind: int, blend: PerCase) -> None:
    """Visit the variables forwards if `behind` is HAS_EARLIER, or backwards if it is HAS_LATER.

    Each variable absorbs the max-marginal of every factor that has a variable behind it in the sweep. It then sends an
    equal share of its belief to every factor that has a variable ahead.
    """
    temporary = layout.temporary_start
    for step in range(layout.variable_count):
        v = step if behind == HAS_EARLIER else layout.variable_count - 1 - step
        belief = layout.belief_start[v]
        states = layout.belief_start[v + 1] - belief
        factors_behind = factors_ahead = 0
        for k in range(sweeps.edge_start[v], sweeps.edge_start[v + 1]):
            edge = sweeps.edges[k]
            factors_ahead += sweeps.position[edge] != behind
            if sweeps.position[edge] & behind:
                factors_behind += 1
                f = sweeps.edge_factor[edge]
                message = layout.message_start[edge]
                for other in range(layout.first_edge[f], layout.first_edge[f + 1]):
                    layout.incoming[other - layout.first_edge[f]] = layout.message_start[other]
                max_product_message(layout, work, f, edge, temporary)
                for i in range(states):
                    work[belief + i] += work[temporary + i] + work[message + i]
                    work[message + i] = where(work[belief + i] > IMPOSSIBLE, 0 - work[temporary + i], IMPOSSIBLE)
        share = blend + (1 - blend) / max(factors_behind, factors_ahead, 1)
        peak = maximum(max_over_states(work, belief, states), LOWEST)
        for i in range(states):
            work[temporary + i] = (work[belief + i] - peak) * share
            work[belief + i] = remove_message(work[belief + i], work[temporary + i] * factors_ahead)
        for k in range(sweeps.edge_start[v], sweeps.edge_start[v + 1]):
            edge = sweeps.edges[k]
            message = layout.message_start[edge]
            is_ahead = sweeps.position[edge] != behind
            if is_ahead:
                for i in range(states):
                    work[message + i] += work[temporary + i]


@helper
def _decode_assignment(layout: Layout, sweeps: Sweeps, work: Pointer, chosen: int) -> PerCase:
    """Give each variable in turn its best state given those before it, write it to `chosen`, and return the score."""
    score = splat(work, 0)
    conditional = layout.temporary_start
    # A state is chosen by its `preference`. Its `contribution` to the score is the variable's own potential plus the
    # factors in which it comes last, so that each factor counts once.
    preference = layout.temporary_start + layout.max_states
    contribution = layout.temporary_start + 2 * layout.max_states
    for v in range(layout.variable_count):
        belief = layout.belief_start[v]
        states = layout.belief_start[v + 1] - belief
        for i in range(states):
            work[preference + i] = work[contribution + i] = work[belief + i]
        for k in range(sweeps.edge_start[v], sweeps.edge_start[v + 1]):
            edge = sweeps.edges[k]
            position = sweeps.position[edge]
            message = layout.message_start[edge]
            if position & HAS_EARLIER:
                _conditional_message(layout, work, sweeps.edge_factor[edge], edge, chosen)
            is_last = position == HAS_EARLIER
            for i in range(states):
                work[contribution + i] += work[message + i] + work[conditional + i] if is_last else work[message + i]
                if position & HAS_EARLIER:
                    work[preference + i] += work[message + i] + work[conditional + i]
        state = work[chosen + v] = argmax_over_states(work, preference, states)
        for i in range(states):
            score += where(state == i, work[contribution + i], 0)
    return score


@helper
def _conditional_message(layout: Layout, work: Pointer, f: int, edge: int, chosen: int) -> None:
    """Write the max-product message along `edge` at `temporary_start`, with earlier variables fixed as `chosen`."""
    indicator = layout.temporary_start + 3 * layout.max_states
    for other in range(layout.first_edge[f], layout.first_edge[f + 1]):
        layout.incoming[other - layout.first_edge[f]] = layout.message_start[other]
        if layout.edge_variable[other] < layout.edge_variable[edge]:
            layout.incoming[other - layout.first_edge[f]] = indicator
            for i in range(count_states(layout, other)):
                work[indicator + i] = where(work[chosen + layout.edge_variable[other]] == i, splat(work, 0), IMPOSSIBLE)
            indicator += count_states(layout, other)
    max_product_message(layout, work, f, edge, layout.temporary_start)
