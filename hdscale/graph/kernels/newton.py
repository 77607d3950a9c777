"""Proximal Newton steps along a path of penalties, for a batch of small regressions at once.

A step minimises a quadratic model of the loss plus the l1 penalty, and is shortened if the objective then rises. The
data are never read here. Each call takes one evaluation of every unfinished regression, and says what the next pass
over the data must compute, so that all the regressions can share that pass.
"""

from typing import NamedTuple

import numpy as np

from hdscale.graph.kernels.regression import GRADIENT, HESSIAN, NOTHING, Evaluation
from hdscale.jit.compiling import helper, kernel
from hdscale.linalg.kernels.cholesky import factorise_cholesky, solve_cholesky

# The least change in a loss of order one that float32 evaluation can resolve.
_LOSS_RESOLUTION = 2e-6


class RegressionProblems(NamedTuple):
    """The data that define the regressions of a batch.

    Regression b has the terms `start[b]:start[b + 1]`, and its Hessian begins at `hessian_start[b]`. Its objective is
    `loss / total_weight[b] + penalty * sum(penalty_factor * |coef|) + ridge[b] / 2 * |coef|^2`, for each penalty of
    `penalties[b, :length[b]]` in turn. The intercept is not penalised.

    The KKT residual is measured on the predictors as they are reported. Their gradient is larger than that of the
    centred predictors by `reported_mean` times the intercept's.
    """

    start: np.ndarray
    hessian_start: np.ndarray
    penalty_factor: np.ndarray
    reported_mean: np.ndarray
    total_weight: np.ndarray
    is_quadratic: np.ndarray
    penalties: np.ndarray
    length: np.ndarray
    ridge: np.ndarray


class NewtonState(NamedTuple):
    """What is carried from one call of `take_steps` to the next.

    `coef` is the point to evaluate next, and `needs` says what to compute there. The `base_` arrays describe the point
    from which the step to it was taken. `path_step` is the position of each regression's current penalty in its path,
    and `iterations` counts its evaluations at that penalty.
    """

    coef: np.ndarray
    needs: np.ndarray
    base_coef: np.ndarray
    base_gradient: np.ndarray
    base_objective: np.ndarray
    base_kkt: np.ndarray
    path_step: np.ndarray
    iterations: np.ndarray


class BatchSolution(NamedTuple):
    """`coef[k]` holds every term's coefficient at the k-th penalty. `loss` and `kkt` are regressions by penalties."""

    coef: np.ndarray
    loss: np.ndarray
    kkt: np.ndarray


def initial_state(coef: np.ndarray, regressions: int) -> NewtonState:
    """The state of a batch that starts from these coefficients, and has not been evaluated yet."""
    return NewtonState(
        coef=coef.copy(),
        needs=np.full(regressions, HESSIAN, np.int8),
        base_coef=coef.copy(),
        base_gradient=np.zeros(len(coef)),
        base_objective=np.full(regressions, np.inf),
        base_kkt=np.full(regressions, np.inf),
        path_step=np.zeros(regressions, np.int64),
        iterations=np.zeros(regressions, np.int64),
    )


@helper
def _kkt_violation(slope: float, coef: float, threshold: float) -> float:
    if coef == 0:
        return max(abs(slope) - threshold, 0.0)
    return abs(slope + (threshold if coef > 0 else -threshold))


@helper
def _penalty_value(coef: np.ndarray, penalty_factor: np.ndarray, penalty: float, ridge: float) -> float:
    value = 0.0
    for a in range(1, len(coef)):
        if coef[a] != 0:
            value += penalty * penalty_factor[a] * abs(coef[a]) + 0.5 * ridge * coef[a] ** 2
    return value


@helper
def _update_bfgs(hessian: np.ndarray, step: np.ndarray, change: np.ndarray, predicted_change: np.ndarray) -> None:
    """Correct a Hessian from an earlier point by the `change` in the gradient over a `step`."""
    count = len(step)
    predicted_curvature = curvature = 0.0
    for a in range(count):
        value = 0.0
        for b in range(count):
            value += hessian[a, b] * step[b]
        predicted_change[a] = value
        predicted_curvature += value * step[a]
        curvature += change[a] * step[a]
    # Over a tiny step, the change in the gradient is mostly rounding.
    if predicted_curvature > 1e-9 and 0.2 * predicted_curvature < curvature < 5 * predicted_curvature:
        for a in range(count):
            for b in range(count):
                hessian[a, b] += (
                    change[a] * change[b] / curvature - predicted_change[a] * predicted_change[b] / predicted_curvature
                )


@helper
def _set_coefficient(hessian: np.ndarray, slope: np.ndarray, coef: np.ndarray, a: int, value: float) -> None:
    change = value - coef[a]
    coef[a] = value
    for b in range(len(coef)):
        slope[b] += change * hessian[a, b]


@helper
def _minimise_model(
    hessian: np.ndarray, slope: np.ndarray, coef: np.ndarray, threshold: np.ndarray, tol: float, system: np.ndarray
) -> None:
    """Minimise the quadratic model plus the l1 term, keeping `slope` equal to the model's gradient.

    Coordinate descent finds the signs. On correlated columns it then converges slowly, so every few sweeps a linear
    solve moves the non-zero coefficients to their joint minimum, or as far towards it as their signs allow.
    """
    count = len(coef)
    active = np.empty(count, np.int64)
    step = np.empty(count)
    for sweep in range(1, 400):
        worst = 0.0
        for a in range(count):
            violation = _kkt_violation(slope[a], coef[a], threshold[a])
            if violation > 0.1 * tol:
                worst = max(worst, violation)
                curvature = hessian[a, a] + 1e-9
                target = coef[a] * curvature - slope[a]
                shrunk = max(abs(target) - threshold[a], 0.0) / curvature
                _set_coefficient(hessian, slope, coef, a, shrunk if target > 0 else -shrunk)
        if worst <= tol:
            return
        size = 0
        for a in range(count):
            active[size] = a
            size += coef[a] != 0
        if sweep % (3 + size // 8):
            continue
        for i in range(size):
            a = active[i]
            step[i] = -slope[a] - (threshold[a] if coef[a] > 0 else -threshold[a])
            for j in range(i + 1):
                system[i, j] = hessian[a, active[j]]
            system[i, i] *= 1 + 1e-7
        if factorise_cholesky(system, size):
            solve_cholesky(system, step, size)
            length = 1.0
            first_to_vanish = -1
            for i in range(size):
                a = active[i]
                if threshold[a] > 0 and coef[a] * (coef[a] + length * step[i]) < 0:
                    length = -coef[a] / step[i]
                    first_to_vanish = i
            for i in range(size):
                value = 0.0 if i == first_to_vanish else coef[active[i]] + length * step[i]
                _set_coefficient(hessian, slope, coef, active[i], value)


@kernel
def take_steps(
    problems: RegressionProblems,
    tol: float,
    max_iter: int,
    sums: Evaluation,
    state: NewtonState,
    solution: BatchSolution,
) -> int:
    """Take one step in each unfinished regression, and return how many need another pass over the data.

    `sums` holds the evaluation at `state.coef`, and is cleared for the next one. A point whose KKT residual is within
    `tol` is recorded in `solution`, and its regression goes on to the next penalty.
    """
    start, hessian_start = problems.start, problems.hessian_start
    penalties, length, ridge = problems.penalties, problems.length, problems.ridge
    loss, gradient, hessian = sums
    coef, needs, base_coef, base_gradient, base_objective, base_kkt, path_step, iterations = state
    solved_coef, solved_loss, solved_kkt = solution
    widest = 1
    for b in range(len(needs)):
        widest = max(widest, start[b + 1] - start[b])
    system = np.empty((widest, widest))
    vectors = np.empty((4, widest))
    unfinished = 0
    for b in range(len(needs)):
        if needs[b] == NOTHING:
            continue
        # The point is x, with the gradient g and the Hessian h. The step to it began at x0, with the gradient g0.
        terms = slice(start[b], start[b + 1])
        count = start[b + 1] - start[b]
        x, x0 = coef[terms], base_coef[terms]
        g, g0 = gradient[terms], base_gradient[terms]
        h = hessian[hessian_start[b] : hessian_start[b + 1]].reshape((count, count))
        factor = problems.penalty_factor[terms]
        reported_mean = problems.reported_mean[terms]
        total_weight = problems.total_weight[b]
        is_quadratic = problems.is_quadratic[b]
        step, change = vectors[0][:count], vectors[1][:count]
        scratch = vectors[2][:count]
        threshold = vectors[3][:count]
        has_new_hessian = needs[b] == HESSIAN
        k = path_step[b]

        # Turn the sums into means, and add the ridge.
        mean_loss = loss[b] / total_weight
        for a in range(count):
            g[a] = g[a] / total_weight + (ridge[b] * x[a] if a else 0.0)
            step[a] = x[a] - x0[a]
            change[a] = g[a] - g0[a]
            for c in range(a + 1 if has_new_hessian else 0):
                h[a, c] = h[c, a] = h[a, c] / total_weight + (ridge[b] if 0 < a == c else 0.0)
        iterations[b] += 1

        objective = mean_loss + _penalty_value(x, factor, penalties[b, k], ridge[b])
        if objective > base_objective[b] + _LOSS_RESOLUTION * (1 + objective) and iterations[b] < max_iter:
            # The step was too long, so backtrack.
            for a in range(count):
                x[a] = x0[a] + 0.25 * step[a]
            needs[b] = HESSIAN
        else:
            if not has_new_hessian and not is_quadratic:
                _update_bfgs(h, step, change, scratch)
            # Record the point for every penalty at which it is optimal.
            kkt = 0.0
            while k < length[b]:
                kkt = 0.0
                for a in range(count):
                    threshold[a] = penalties[b, k] * factor[a] if factor[a] < np.inf else np.inf
                    kkt = max(kkt, _kkt_violation(g[a] + reported_mean[a] * g[0], x[a], threshold[a]))
                if kkt > tol and iterations[b] < max_iter:
                    break
                for a in range(count):
                    solved_coef[k, start[b] + a] = x[a]
                solved_loss[b, k] = mean_loss
                solved_kkt[b, k] = kkt
                iterations[b] = 1
                base_kkt[b] = np.inf
                k += 1
            path_step[b] = k
            needs[b] = NOTHING
            if k < length[b]:
                base_objective[b] = mean_loss + _penalty_value(x, factor, penalties[b, k], ridge[b])
                for a in range(count):
                    x0[a], g0[a] = x[a], g[a]
                _minimise_model(h, g, x, threshold, max(0.1 * tol, 1e-3 * kkt), system)
                # A new Hessian costs about count / 12 gradients, so the more terms there are, the longer it must last.
                is_slow = kkt > base_kkt[b] * min(0.15 + count / 200, 0.6) and not has_new_hessian
                needs[b] = HESSIAN if is_slow and not is_quadratic else GRADIENT
                base_kkt[b] = kkt

        loss[b] = 0
        for a in range(count):
            g[a] = 0
            for c in range(count if needs[b] == HESSIAN else 0):
                h[a, c] = 0
        unfinished += needs[b] != NOTHING
    return unfinished
