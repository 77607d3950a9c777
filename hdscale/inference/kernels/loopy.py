"""Message passing on a graph with cycles, in sweeps that go forwards and backwards in turn.

A case that has finished is held still while the others in its pack go on, so its answer does not depend on them.
"""

from typing import Any, NamedTuple

import numpy as np

from hdscale.inference.kernels.lanes import fill, lanes, larger, pointers, scatter, some, where
from hdscale.inference.kernels.messages import (
    ERROR,
    FIGURES,
    LOWEST,
    NEVER,
    SWEEPS,
    VALUE,
    Answers,
    Cases,
    Layout,
    best_state,
    enter,
    leave_marginals,
    log_sum,
    max_message,
    peak,
    states_of,
    sum_message,
    without,
)
from hdscale.jit.compiling import helper, kernel

# Around a cycle of hard constraints a message falls for ever; below this its changes do not count.
_NEGLIGIBLE = -50.0
# Max-product chooses an assignment, and judges its progress, after this many sweeps there and back.
_ROUND = 4
# Its bound has stalled if a round lowers it by under this share of the tolerance, and its square of the gap.
_STALLED = 0.05
# From then on, each round dares this much more.
_DARING = 1 / 16


class Sweeps(NamedTuple):
    """Variable v has the edges `edges[around[v]:around[v + 1]]`, and an edge belongs to `factor[edge]`.

    An edge's `rank` is 1 if its variable is not the factor's lowest, plus 2 if it is not the highest.
    """

    most: int
    tol: float
    damping: float
    around: np.ndarray
    edges: np.ndarray
    factor: np.ndarray
    rank: np.ndarray


@kernel
def loopy_marginals(layout: Layout, sweeps: Sweeps, batch: Cases, answers: Answers, buffer: np.ndarray) -> None:
    """Damped sum-product, one factor at a time, until no log message would change by more than the tolerance.

    Most of a large graph settles early, so a factor rests while its variables do, but only a sweep of every factor can
    end a case. The buffer ends with the sweep in which each variable last moved.
    """
    g, plan, cases, out, work = pointers(layout), pointers(sweeps), pointers(batch), pointers(answers), lanes(buffer)
    moved = len(buffer) - g.variables
    for first in range(0, cases.cases, buffer.size // len(buffer)):
        numbers = enter(g, cases, first, work)
        for i in range(g.start[g.variables], g.spare):
            work[i] = fill(work, 0)
        for v in range(g.variables):
            work[moved + v] = fill(work, 0)
        # A factor is due if one of its variables has moved in the sweep `since` or later.
        residual, done, since = fill(work, np.inf), fill(work, 0), fill(work, NEVER)
        for sweep in range(plan.most):
            active, change = since < np.inf, fill(work, 0)
            if not some(active):
                break
            for step in range(g.factors):
                f, latest = g.factors - 1 - step if sweep % 2 else step, fill(work, 0)
                for edge in range(g.first[f], g.first[f + 1]):
                    latest = larger(latest, work[moved + g.variable[edge]])
                if some(since <= latest):
                    own = where(since <= latest, _update_factor(g, work, f, plan.damping, since <= latest), 0)
                    change = larger(change, own)
                    for edge in range(g.first[f], g.first[f + 1]):
                        at = moved + g.variable[edge]
                        work[at] = where(own > plan.tol, sweep, work[at])
            # The last sweep is of every factor, so its residual holds for all.
            onward = where(change > plan.tol, fill(work, NEVER if sweep + 2 == plan.most else sweep), NEVER)
            since = where(active, where((change <= plan.tol) & (since < 0), np.inf, onward), since)
            residual, done = where(active, change, residual), where(active, done + 1, done)
        scatter(out.figures, numbers * FIGURES, VALUE, _bethe(g, plan, work))
        scatter(out.figures, numbers * FIGURES, ERROR, residual)
        scatter(out.figures, numbers * FIGURES, SWEEPS, done)
        leave_marginals(g, work, numbers, fill(work, g.visible), out)


@helper
def _read_cavities(g: Any, work: Any, f: int) -> None:
    at = g.spare + g.room
    for edge in range(g.first[f], g.first[f + 1]):
        g.source[edge - g.first[f]] = at
        belief, message = g.start[g.variable[edge]], g.slot[edge]
        for i in range(states_of(g, edge)):
            work[at + i] = without(work[belief + i], work[message + i])
        at += states_of(g, edge)


@helper
def _update_factor(g: Any, work: Any, f: int, damping: float, active: Any) -> Any:
    _read_cavities(g, work, f)
    change, fresh = fill(work, 0), g.spare
    for edge in range(g.first[f], g.first[f + 1]):
        sum_message(g, work, f, edge, fresh)
        belief, message, cavity = g.start[g.variable[edge]], g.slot[edge], g.source[edge - g.first[f]]
        top = larger(peak(work, fresh, states_of(g, edge)), LOWEST)
        for i in range(states_of(g, edge)):
            old, new = work[message + i], work[fresh + i] - top
            step = where(work[cavity + i] > NEVER, larger(new, _NEGLIGIBLE) - larger(old, _NEGLIGIBLE), 0)
            change = larger(change, larger(step, 0 - step))
            # Only hard constraints may make a state impossible, not an overflow.
            new = where(new > NEVER, larger(damping * larger(old, LOWEST) + (1 - damping) * new, -1e9), NEVER)
            work[message + i] = where(active, new, old)
            work[belief + i] = where(active, work[cavity + i] + new, work[belief + i])
    return change


@helper
def _bethe(g: Any, plan: Any, work: Any) -> Any:
    """Bethe's estimate of the log partition function; minus infinity if a variable has no state left."""
    total, possible = fill(work, 0), fill(work, 1)
    for f in range(g.factors):
        _read_cavities(g, work, f)
        total += sum_message(g, work, f, g.first[f], g.spare)
        for i in range(states_of(g, g.first[f])):
            work[g.spare + i] += work[g.source[0] + i]
        total += log_sum(work, g.spare, states_of(g, g.first[f]), g.spare)
    for v in range(g.variables):
        own = log_sum(work, g.start[v], g.start[v + 1] - g.start[v], g.spare)
        total, possible = total + own * (1 - plan.around[v + 1] + plan.around[v]), where(own > NEVER, possible, 0)
    return where(possible > 0, total, NEVER)


@kernel
def loopy_map(layout: Layout, sweeps: Sweeps, batch: Cases, answers: Answers, buffer: np.ndarray) -> None:
    """Sequential reweighted max-product (Kolmogorov), whose beliefs bound the best score from above.

    A variable's belief and its edges' messages always add up to its own potential. A case is done when its best
    assignment is within the tolerance of the bound, relative to the energy: the score's distance from the sum of every
    term's own maximum. If the bound stops falling before that, the weights rise by steps to those of plain
    max-product, which bounds nothing but finds better assignments on frustrated graphs. A case cut off by the limit
    has negative sweeps. The buffer ends with two states for each variable: the latest choice and the best.
    """
    g, plan, cases, out, work = pointers(layout), pointers(sweeps), pointers(batch), pointers(answers), lanes(buffer)
    chosen, kept = len(buffer) - 2 * g.variables, len(buffer) - g.variables
    for first in range(0, cases.cases, buffer.size // len(buffer)):
        numbers = enter(g, cases, first, work)
        for i in range(g.start[g.variables], g.spare):
            work[i] = fill(work, 0)
        ideal = bound = _bound(g, work)
        # Keeps rounding from counting as a gap when the energy is zero.
        least = 1e-12 * larger(larger(ideal, 0 - ideal), 1) / plan.tol
        best, gap, done, daring, sweep = fill(work, NEVER), fill(work, 1), fill(work, 0), fill(work, 0), 0
        while sweep < plan.most and some(daring <= 1):
            active = daring <= 1
            for _ in range(min(_ROUND, plan.most - sweep)):
                for side in range(1, 3):
                    _reweighted_sweep(g, plan, work, side, where(active, daring, 0))
                sweep += 1
            score, lower = _choose(g, plan, work, chosen), where(daring == 0, _bound(g, work), bound)
            better = active & (best <= score)
            for v in range(g.variables):
                work[kept + v] = where(better, work[chosen + v], work[kept + v])
            fall, best, bound, done = bound - lower, where(better, score, best), lower, where(active, sweep, done)
            gap = where(best > NEVER, larger((bound - best) / (ideal - best + least), 0), 1)
            slow = _STALLED * plan.tol * (ideal - bound + least)
            slow = where(_STALLED**2 * (bound - best) < slow, _STALLED**2 * (bound - best), slow)
            daring = where((fall > slow) & (daring == 0), daring, daring + _DARING)
            daring = where((gap > plan.tol) & (bound > NEVER), daring, 2)
        for v in range(g.visible):
            scatter(out.values, numbers * g.visible, v, work[kept + v])
        # An assignment that breaks a constraint does not show that none keeps them all.
        scatter(out.figures, numbers * FIGURES, VALUE, where(bound > NEVER, larger(best, LOWEST), NEVER))
        scatter(out.figures, numbers * FIGURES, ERROR, gap)
        scatter(out.figures, numbers * FIGURES, SWEEPS, where(daring == 0, 0 - done, done))


@helper
def _bound(g: Any, work: Any) -> Any:
    total = fill(work, 0)
    for v in range(g.variables):
        total += peak(work, g.start[v], g.start[v + 1] - g.start[v])
    return total


@helper
def _reweighted_sweep(g: Any, plan: Any, work: Any, behind: int, daring: Any) -> None:
    """Each variable takes all that the factors behind it hold, and hands shares of it to those ahead."""
    for step in range(g.variables):
        v = step if behind == 1 else g.variables - 1 - step
        belief, count, taken, given = g.start[v], g.start[v + 1] - g.start[v], 0, 0
        for at in range(plan.around[v], plan.around[v + 1]):
            edge = plan.edges[at]
            given += plan.rank[edge] != behind
            if plan.rank[edge] & behind:
                f, message, taken = plan.factor[edge], g.slot[edge], taken + 1
                for other in range(g.first[f], g.first[f + 1]):
                    g.source[other - g.first[f]] = g.slot[other]
                max_message(g, work, f, edge, g.spare)
                for i in range(count):
                    work[belief + i] += work[g.spare + i] + work[message + i]
                    work[message + i] = where(work[belief + i] > NEVER, 0 - work[g.spare + i], NEVER)
        share, top = daring + (1 - daring) / max(taken, given, 1), larger(peak(work, belief, count), LOWEST)
        for i in range(count):
            work[g.spare + i] = (work[belief + i] - top) * share
            work[belief + i] = without(work[belief + i], work[g.spare + i] * given)
        for at in range(plan.around[v], plan.around[v + 1]):
            message = g.slot[plan.edges[at]]
            for i in range(count if plan.rank[plan.edges[at]] != behind else 0):
                work[message + i] += work[g.spare + i]


@helper
def _choose(g: Any, plan: Any, work: Any, chosen: int) -> Any:
    """Give each variable in turn its best state given those before it, and return the assignment's score."""
    total, outlook, own = fill(work, 0), g.spare + g.room, g.spare + 2 * g.room
    for v in range(g.variables):
        belief, count = g.start[v], g.start[v + 1] - g.start[v]
        for i in range(count):
            work[outlook + i] = work[own + i] = work[belief + i]
        for at in range(plan.around[v], plan.around[v + 1]):
            edge = plan.edges[at]
            rank, message = plan.rank[edge], g.slot[edge]
            if rank & 1:
                _given_choices(g, work, plan.factor[edge], edge, chosen)
            for i in range(count):
                work[own + i] += work[message + i] + work[g.spare + i] if rank == 1 else work[message + i]
                if rank & 1:
                    work[outlook + i] += work[message + i] + work[g.spare + i]
        state = work[chosen + v] = best_state(work, outlook, count)
        for i in range(count):
            total += where(state == i, work[own + i], 0)
    return total


@helper
def _given_choices(g: Any, work: Any, f: int, edge: int, chosen: int) -> None:
    """The max-product message along `edge` with the factor's earlier variables held at their chosen states."""
    at = g.spare + 3 * g.room
    for other in range(g.first[f], g.first[f + 1]):
        g.source[other - g.first[f]] = g.slot[other]
        if g.variable[other] < g.variable[edge]:
            g.source[other - g.first[f]] = at
            for i in range(states_of(g, other)):
                work[at + i] = where(work[chosen + g.variable[other]] == i, fill(work, 0), NEVER)
            at += states_of(g, other)
    max_message(g, work, f, edge, g.spare)
