"""Among all the factors and offsets that predict the same entries, those with the least penalty.

The loss is flat in these directions, so sweeps alone would crawl along them. The balanced factors also have diagonal
Gram matrices, which makes the Hessian's diagonal a good preconditioner.
"""

from typing import NamedTuple

import numpy as np

from hdscale.linalg.factorization.passes import RowMoments
from hdscale.linalg.thin_matrices import balance_factors


class Balancing(NamedTuple):
    """The new column side, and the change that the rows must make to match (see `passes.PassInputs`).

    `right_rotation` takes anything in the old basis of V to the new one.
    """

    v: np.ndarray
    column_offset: np.ndarray
    rotation: np.ndarray
    offset_shift: np.ndarray
    right_rotation: np.ndarray


def find_balancing(
    moments: RowMoments, v: np.ndarray, column_offset: np.ndarray, column_weights: np.ndarray, ratio: float | None
) -> Balancing:
    """`ratio` is the factors' penalty over the offsets', or None if there are no offsets."""
    columns, rank = v.shape
    dtype = v.dtype
    # The new U is `[U, 1] @ left`, and the new V is `[V, 1] @ right`, before both are rotated.
    extended = np.hstack([v, np.ones((columns, 1), dtype)])
    left = np.eye(rank + 1, rank)
    right = np.eye(rank + 1, rank)
    left_gram = moments.weighted[:-1, :-1]
    right_gram = weighted_gram(extended, column_weights)
    offset_shift = np.zeros(rank + 1)
    if ratio is not None:
        # Adding a vector t to every row of V changes nothing if the row offsets lose `U t`. Nor does moving a constant
        # from the row offsets to the column offsets. The best t and constant solve a least-squares problem.
        system = moments.plain[:-1, :-1].copy()
        system[np.diag_indices(rank + 1)] += np.append(np.full(rank, ratio * right_gram[-1, -1]), columns)
        target = moments.plain[:-1, -1] - np.append(ratio * right_gram[:-1, -1], column_offset.sum())
        shift = np.linalg.solve(system, target)
        right[-1] = shift[:-1]
        offset_shift = -shift
        column_offset = column_offset + shift[-1]
        # Likewise a vector t is added to every row of U, while the column offsets lose `V t`.
        shifted_v = v + shift[:-1].astype(dtype)
        system = (shifted_v.T @ shifted_v).astype(float) + ratio * left_gram[-1, -1] * np.eye(rank)
        left[-1] = np.linalg.solve(system, column_offset.astype(dtype) @ shifted_v - ratio * left_gram[:-1, -1])
        column_offset = column_offset - shifted_v @ left[-1].astype(dtype)
    cutoff = 10 * float(np.finfo(dtype).eps)
    to_left, _, to_right = balance_factors(left.T @ left_gram @ left, right.T @ right_gram @ right, cutoff)
    balanced_v = extended @ (right @ to_right).astype(dtype)
    return Balancing(balanced_v, column_offset, left @ to_left, offset_shift, to_right.astype(dtype))


def weighted_gram(factors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`factors' diag(weights) factors`, multiplied in the factors' own precision."""
    scaled = factors * np.sqrt(weights[:, None]).astype(factors.dtype)
    return (scaled.T @ scaled).astype(float)
