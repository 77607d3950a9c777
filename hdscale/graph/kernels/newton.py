"""Proximal Newton steps along a path of penalties, for many small problems at once.

The data are never touched here. Each call consumes one evaluation of every unfinished problem and
says what the next pass over the data must compute, so the problems can share that pass.
"""

import numpy as np

from hdscale.graph.kernels.regression import GRADIENT, HESSIAN, SKIP
from hdscale.jit.compiling import helper, kernel
from hdscale.linalg.kernels.cholesky import factorise, substitute

# Columns of `track`, a problem's memory between calls.
OBJECTIVE, LAST_KKT, STEPS, TRACK_SIZE = 0, 1, 2, 3
# What float32 evaluation can resolve of a loss of order one.
_NOISE = 2e-6


@helper
def _violation(slope: float, coef: float, threshold: float) -> float:
    if coef == 0:
        return max(abs(slope) - threshold, 0.0)
    return abs(slope + (threshold if coef > 0 else -threshold))


@helper
def _penalty(coef: np.ndarray, factor: np.ndarray, penalty: float, ridge: float) -> float:
    value = 0.0
    for a in range(1, len(coef)):
        if coef[a] != 0:
            value += penalty * factor[a] * abs(coef[a]) + 0.5 * ridge * coef[a] ** 2
    return value


@helper
def _update_curvature(hessian: np.ndarray, step: np.ndarray, change: np.ndarray, pushed: np.ndarray) -> None:
    """The BFGS update, which keeps a Hessian from an earlier point useful."""
    count = len(step)
    expected = seen = 0.0
    for a in range(count):
        value = 0.0
        for b in range(count):
            value += hessian[a, b] * step[b]
        pushed[a] = value
        expected += value * step[a]
        seen += change[a] * step[a]
    # Below this the change in the gradient is mostly rounding.
    if expected > 1e-9 and 0.2 * expected < seen < 5 * expected:
        for a in range(count):
            for b in range(count):
                hessian[a, b] += change[a] * change[b] / seen - pushed[a] * pushed[b] / expected


@helper
def _move(hessian: np.ndarray, slope: np.ndarray, coef: np.ndarray, a: int, value: float) -> None:
    change = value - coef[a]
    coef[a] = value
    for b in range(len(coef)):
        slope[b] += change * hessian[a, b]


@helper
def _minimise_model(
    hessian: np.ndarray, slope: np.ndarray, coef: np.ndarray, threshold: np.ndarray, tol: float, system: np.ndarray
) -> None:
    """Minimise the quadratic model plus the l1 term, keeping `slope` equal to the model's gradient.

    Coordinate descent finds the signs. On correlated columns it then crawls, so every few sweeps the
    active coefficients jump to their joint minimum, or as far towards it as their signs allow.
    """
    count = len(coef)
    active, step = np.empty(count, np.int64), np.empty(count)
    for sweep in range(1, 400):
        worst = 0.0
        for a in range(count):
            off = _violation(slope[a], coef[a], threshold[a])
            if off > 0.1 * tol:
                worst = max(worst, off)
                curvature = hessian[a, a] + 1e-9
                target = coef[a] * curvature - slope[a]
                shrunk = max(abs(target) - threshold[a], 0.0) / curvature
                _move(hessian, slope, coef, a, shrunk if target > 0 else -shrunk)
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
        if factorise(system, size):
            substitute(system, step, size)
            length, blocked = 1.0, -1
            for i in range(size):
                a = active[i]
                if threshold[a] > 0 and coef[a] * (coef[a] + length * step[i]) < 0:
                    length, blocked = -coef[a] / step[i], i
            for i in range(size):
                _move(hessian, slope, coef, active[i], 0.0 if i == blocked else coef[active[i]] + length * step[i])


@kernel
def advance(
    start: np.ndarray,
    square: np.ndarray,
    factor: np.ndarray,
    shift: np.ndarray,
    mass: np.ndarray,
    quadratic: np.ndarray,
    penalties: np.ndarray,
    length: np.ndarray,
    ridge: np.ndarray,
    tol: float,
    max_steps: int,
    loss: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    coef: np.ndarray,
    base: np.ndarray,
    base_gradient: np.ndarray,
    track: np.ndarray,
    wanted: np.ndarray,
    reached: np.ndarray,
    points: np.ndarray,
    losses: np.ndarray,
    kkts: np.ndarray,
) -> int:
    """Move each problem towards `penalties[b, reached[b]]`, and return how many need another pass.

    `loss`, `gradient` and fresh Hessians arrive as sums over weights totalling `mass`, and leave as zeros.
    A solved point is recorded in `points`, `losses` and `kkts`. The KKT residual is that of the uncentred
    predictors, whose gradient is larger by `shift` times the intercept's.
    """
    widest = 1
    for b in range(len(wanted)):
        widest = max(widest, start[b + 1] - start[b])
    system, vectors = np.empty((widest, widest)), np.empty((4, widest))
    unfinished = 0
    for b in range(len(wanted)):
        if wanted[b] == SKIP:
            continue
        slots, count = slice(start[b], start[b + 1]), start[b + 1] - start[b]
        x, x0, g, g0, weight = coef[slots], base[slots], gradient[slots], base_gradient[slots], factor[slots]
        h = hessian[square[b] : square[b + 1]].reshape((count, count))
        step, change, pushed, threshold = vectors[0][:count], vectors[1][:count], vectors[2][:count], vectors[3][:count]
        value, fresh, k = loss[b] / mass[b], wanted[b] == HESSIAN, reached[b]
        for a in range(count):
            g[a] = g[a] / mass[b] + (ridge[b] * x[a] if a else 0.0)
            step[a], change[a] = x[a] - x0[a], g[a] - g0[a]
            for c in range(a + 1 if fresh else 0):
                h[a, c] = h[c, a] = h[a, c] / mass[b] + (ridge[b] if 0 < a == c else 0.0)
        track[b, STEPS] += 1
        objective = value + _penalty(x, weight, penalties[b, k], ridge[b])
        if objective > track[b, OBJECTIVE] + _NOISE * (1 + objective) and track[b, STEPS] < max_steps:
            for a in range(count):
                x[a] = x0[a] + 0.25 * step[a]
            wanted[b] = HESSIAN
        else:
            if not fresh and not quadratic[b]:
                _update_curvature(h, step, change, pushed)
            kkt = 0.0
            while k < length[b]:
                kkt = 0.0
                for a in range(count):
                    threshold[a] = penalties[b, k] * weight[a] if weight[a] < np.inf else np.inf
                    kkt = max(kkt, _violation(g[a] + shift[start[b] + a] * g[0], x[a], threshold[a]))
                if kkt > tol and track[b, STEPS] < max_steps:
                    break
                for a in range(count):
                    points[k, start[b] + a] = x[a]
                losses[b, k], kkts[b, k] = value, kkt
                track[b, STEPS], track[b, LAST_KKT] = 1, np.inf
                k += 1
            reached[b], wanted[b] = k, SKIP
            if k < length[b]:
                track[b, OBJECTIVE] = value + _penalty(x, weight, penalties[b, k], ridge[b])
                for a in range(count):
                    x0[a], g0[a] = x[a], g[a]
                _minimise_model(h, g, x, threshold, max(0.1 * tol, 1e-3 * kkt), system)
                # A new Hessian costs about count / 12 gradients, so the wider the problem the longer it must last.
                slow = kkt > track[b, LAST_KKT] * min(0.15 + count / 200, 0.6) and not fresh
                wanted[b] = HESSIAN if slow and not quadratic[b] else GRADIENT
                track[b, LAST_KKT] = kkt
        loss[b] = 0
        for a in range(count):
            g[a] = 0
            for c in range(count if wanted[b] == HESSIAN else 0):
                h[a, c] = 0
        unfinished += wanted[b] != SKIP
    return unfinished
