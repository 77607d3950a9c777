"""Which columns should join a regression's working set, and the proof that all the others stay at zero.

Regressions are laid out as in regression.py. Regression b is that of the node at `position[b]` in its block, and
`penalty_factor` has a row for each node of the block and a column for each column of the data.
"""

import numpy as np

from hdscale.jit.compiling import kernel

f32 = np.float32


@kernel
def bound_violations(
    anchor_gradient: np.ndarray,
    last_gradient: np.ndarray,
    penalty_factor: np.ndarray,
    column_norm: np.ndarray,
    position: np.ndarray,
    start: np.ndarray,
    column: np.ndarray,
    total_weight: np.ndarray,
    inner_products: np.ndarray,
    penalties: np.ndarray,
    n_tried: np.ndarray,
    tol: float,
    violation: np.ndarray,
) -> None:
    """Bound the KKT violation outside the working set, at each of the `n_tried[b]` solutions of each regression.

    The gradient over all columns is known at an earlier point (`anchor_gradient[position[b]]`) and at the last solution
    (`last_gradient[b]`). The residuals of a solution in between are a blend of the residuals at those two, plus a
    remainder e. By the Cauchy-Schwarz inequality, its gradient for column t is within |e| |x_t| of the same blend of
    the two gradients. `inner_products`, from `compute_residuals`, gives the blend and |e|. Only absolute values matter,
    so both gradients may be given with their signs reversed.

    The scan stops at the first solution whose `violation` exceeds `tol`. `anchor_gradient` then receives the last
    gradient, and `last_gradient` the bounds at that solution, which rank the columns for the next working set.
    """
    width = last_gradient.shape[1]
    factor = np.empty(width, np.float32)
    bound = np.empty(width, np.float32)
    for b in range(len(position)):
        old, new = anchor_gradient[position[b]], last_gradient[b]
        for t in range(width):
            factor[t] = penalty_factor[position[b], t]
        # The Newton solver has already checked the working set.
        for term in range(start[b] + 1, start[b + 1]):
            factor[column[term]] = np.inf
        for k in range(n_tried[b]):
            blend = remainder = 0.0
            if k + 1 < n_tried[b]:
                with_itself, with_anchor = inner_products[b, k + 1, 0], inner_products[b, k + 1, 1]
                anchor_with_itself = inner_products[b, 0, 0]
                blend = with_anchor / anchor_with_itself if anchor_with_itself > 0 else 0.0
                remainder = np.sqrt(max(with_itself - blend * with_anchor, 0.0) + 1e-5 * with_itself) / total_weight[b]
            penalty = f32(max(penalties[b, k], 1e-30))
            violators = 0
            for t in range(width):
                bound[t] = abs(new[t] + f32(blend) * (old[t] - new[t])) + f32(remainder) * column_norm[t]
                violators += bound[t] > penalty * factor[t]
            violation[b, k] = 0
            if violators:
                for t in range(width):
                    violation[b, k] = max(violation[b, k], bound[t] - penalty * factor[t])
            if violation[b, k] > tol:
                break
        for t in range(width):
            old[t], new[t] = new[t], max(bound[t], abs(new[t]))


@kernel
def choose_working_sets(
    gradient_bounds: np.ndarray,
    penalty_factor: np.ndarray,
    position: np.ndarray,
    start: np.ndarray,
    column: np.ndarray,
    is_kept: np.ndarray,
    least_score: np.ndarray,
    most_added: np.ndarray,
    new_column: np.ndarray,
    old_term: np.ndarray,
    new_sizes: np.ndarray,
) -> int:
    """Give each regression its terms marked `is_kept`, and up to `most_added` columns with the highest scores.

    A column's score is the bound on its gradient divided by its penalty factor, and must exceed `least_score`. Each new
    term's column goes to `new_column`, and the term that it was before (or -1) to `old_term`. The number of terms of
    each regression goes to `new_sizes`, and their total is returned.
    """
    width = gradient_bounds.shape[1]
    score = np.empty(width, np.float32)
    ranked = np.empty(width + 1, np.int64)
    used = 0
    for b in range(len(position)):
        first = used
        for t in range(width):
            score[t] = gradient_bounds[b, t] / max(penalty_factor[position[b], t], f32(1e-30))
        for term in range(start[b], start[b + 1]):
            if is_kept[term]:
                new_column[used] = column[term]
                old_term[used] = term
                used += 1
                if term > start[b]:
                    score[column[term]] = 0
        # An insertion sort keeps the best columns so far in `ranked[:size]`.
        size = 0
        cutoff = f32(least_score[b])
        for t in range(width):
            if score[t] > cutoff:
                rank = size
                while rank > 0 and score[ranked[rank - 1]] < score[t]:
                    ranked[rank] = ranked[rank - 1]
                    rank -= 1
                ranked[rank] = t
                size = min(size + 1, most_added[b])
                if size == most_added[b]:
                    cutoff = score[ranked[size - 1]]
        for rank in range(size):
            new_column[used] = ranked[rank]
            old_term[used] = -1
            used += 1
        new_sizes[b] = used - first
    return used
