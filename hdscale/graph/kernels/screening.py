"""Which columns a regression should look at next, and proof that the others stay at zero."""

import numpy as np

from hdscale.jit.compiling import kernel

f4 = np.float32


@kernel
def certify(
    before: np.ndarray,
    after: np.ndarray,
    factor: np.ndarray,
    norm: np.ndarray,
    rows: np.ndarray,
    start: np.ndarray,
    column: np.ndarray,
    mass: np.ndarray,
    inner: np.ndarray,
    penalties: np.ndarray,
    length: np.ndarray,
    tol: float,
    excess: np.ndarray,
) -> None:
    """Bound the KKT violation outside the working set at each of a problem's `length[b]` path points.

    Full gradients are known at an earlier anchor (`before[rows[b]]`) and at the last point (`after[b]`).
    The residual of a point in between is a blend of those two residuals plus a remainder e, so by
    Cauchy-Schwarz its gradient for column t is within |e| |x_t| of the same blend of the two gradients.
    Scanning stops at the first point whose `excess` passes `tol`. `before` then receives `after`, and `after`
    the bounds at that point, which rank the columns for the next working set.
    """
    width = after.shape[1]
    limit, bound = np.empty(width, np.float32), np.empty(width, np.float32)
    for b in range(len(rows)):
        old, new = before[rows[b]], after[b]
        for t in range(width):
            limit[t] = factor[rows[b], t]
        for slot in range(start[b] + 1, start[b + 1]):
            limit[column[slot]] = np.inf
        for k in range(length[b]):
            blend = remainder = 0.0
            if k + 1 < length[b]:
                own, mixed, anchor = inner[b, k + 1, 0], inner[b, k + 1, 1], inner[b, 0, 0]
                blend = mixed / anchor if anchor > 0 else 0.0
                remainder = np.sqrt(max(own - blend * mixed, 0.0) + 1e-5 * own) / mass[b]
            penalty, over = f4(max(penalties[b, k], 1e-30)), 0
            for t in range(width):
                bound[t] = abs(new[t] + f4(blend) * (old[t] - new[t])) + f4(remainder) * norm[t]
                over += bound[t] > penalty * limit[t]
            excess[b, k] = 0
            for t in range(width if over else 0):
                excess[b, k] = max(excess[b, k], bound[t] - penalty * limit[t])
            if excess[b, k] > tol:
                break
        for t in range(width):
            old[t], new[t] = new[t], max(bound[t], abs(new[t]))


@kernel
def shortlist(
    bounds: np.ndarray,
    factor: np.ndarray,
    rows: np.ndarray,
    start: np.ndarray,
    column: np.ndarray,
    keep: np.ndarray,
    floor: np.ndarray,
    quota: np.ndarray,
    chosen: np.ndarray,
    origin: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """New working sets: the slots marked `keep`, then up to `quota` columns with the largest bound / factor.

    Only ratios above `floor` count. Writes the columns to `chosen` and the slot each came from (or -1) to
    `origin`. Returns the number of slots.
    """
    width = bounds.shape[1]
    score, ranked = np.empty(width, np.float32), np.empty(width + 1, np.int64)
    used = 0
    for b in range(len(rows)):
        first = used
        for t in range(width):
            score[t] = bounds[b, t] / max(factor[rows[b], t], f4(1e-30))
        for slot in range(start[b], start[b + 1]):
            if keep[slot]:
                chosen[used], origin[used] = column[slot], slot
                used += 1
                if slot > start[b]:
                    score[column[slot]] = 0
        size, least = 0, f4(floor[b])
        for t in range(width):
            if score[t] > least:
                at = size
                while at > 0 and score[ranked[at - 1]] < score[t]:
                    ranked[at] = ranked[at - 1]
                    at -= 1
                ranked[at] = t
                size = min(size + 1, quota[b])
                if size == quota[b]:
                    least = score[ranked[size - 1]]
        for at in range(size):
            chosen[used], origin[used] = ranked[at], -1
            used += 1
        sizes[b] = used - first
    return used
