"""The leading eigenpairs of `A'A`, by a block Krylov method with thick restarts.

Each pass over A multiplies a block of new orthonormal vectors by `A'A` and adds them to the search space. The best
estimates within that space are its Ritz pairs, and their residuals become the next block. A space that is full is cut
back to its best Ritz vectors. The search can begin from any vectors, so a solver can start it from its last answer.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from hdscale.jit.vectors import LANES, round_up_to_lanes
from hdscale.linalg.thin_matrices import orthonormalise

# With this few columns it is cheaper to multiply by the identity once, which gives the exact answer.
_MAX_COLUMNS_TO_SOLVE_EXACTLY = 96
_MAX_NORM_PASSES = 200


class GramOperator(Protocol):
    """What the search needs of a matrix A. `operators.Operator` is one."""

    @property
    def dtype(self) -> DTypeLike:
        """The precision in which the products are computed."""

    def gram(self, right: np.ndarray, /) -> np.ndarray:
        """Return `A.T @ A @ right`."""


class RitzPairs(NamedTuple):
    """Estimates of the leading eigenpairs of `A'A`, largest first.

    The `values` are estimates from below. `errors` are the residuals' norms: a true eigenvalue lies that near to each.
    """

    values: np.ndarray
    vectors: np.ndarray
    errors: np.ndarray

    @property
    def singular_values(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.values, 0))


def search_eigenpairs(
    operator: GramOperator,
    start: np.ndarray,
    *,
    width: int | None = None,
    goal: float = 0.0,
    outside: np.ndarray | None = None,
) -> Iterator[RitzPairs]:
    """Yield better estimates after each pass, of as many eigenpairs as `start` has columns, until none can improve.

    A pass adds up to `width` residuals to the space. It prefers pairs whose relative error is above `goal`, and among
    them those that might be largest. With `outside`, an orthonormal basis, only vectors orthogonal to it are searched.
    """
    size, wanted = start.shape
    excluded = () if outside is None else (outside,)
    is_small = size <= max(_MAX_COLUMNS_TO_SOLVE_EXACTLY, 2 * wanted)
    block = orthonormalise(np.eye(size) if is_small else start, *excluded)
    if not block.shape[1]:
        yield RitzPairs(np.zeros(0), block, np.zeros(0))
        return

    # Only the first `used` columns are in use. `image` is `A'A basis`, and `projected` is `basis' image`.
    capacity = max(block.shape[1], min(size, _space_capacity(wanted)))
    basis, image = np.empty((2, capacity, size)).transpose(0, 2, 1)
    projected = np.empty((capacity, capacity))
    used = 0
    while block.shape[1]:
        new = slice(used, used + block.shape[1])
        used = new.stop
        product = operator.gram(block)
        basis[:, new] = block
        image[:, new] = product if outside is None else product - outside @ (outside.T @ product)
        del product, block
        projected[new, :used] = image[:, new].T @ basis[:, :used]

        values, rotation = np.linalg.eigh(projected[:used, :used])
        values = values[::-1]
        rotation = np.ascontiguousarray(rotation[:, ::-1])
        leading = values[:wanted]
        vectors = basis[:, :used] @ rotation[:, :wanted]
        residuals = image[:, :used] @ rotation[:, :wanted]
        residuals -= vectors * leading
        errors = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
        yield RitzPairs(leading, vectors, errors)

        has_converged = errors <= np.maximum(goal * leading, relative_rounding_error(operator) * leading[0])
        count = min(width or wanted, round_up_to_lanes(int((~has_converged).sum())), size - used)
        chosen = np.lexsort((-(leading + errors), has_converged))[:count]
        block = orthonormalise(residuals[:, chosen], *excluded, basis[:, :used])
        del residuals
        if used + block.shape[1] > capacity:
            kept = min(capacity - block.shape[1], 2 * wanted)
            for array in (basis, image):
                array[:, :kept] = array[:, :used] @ rotation[:, :kept]
            projected[:kept, :kept] = np.diag(values[:kept])
            used = kept


def bound_spectral_norm(
    operator: GramOperator, start: np.ndarray, penalty: float, relative_error: float
) -> tuple[float, RitzPairs]:
    """Estimate the largest singular value from above, for a dual bound. The last Ritz pairs are returned too.

    Near an optimum, many singular values crowd at the `penalty`, and the usual estimate from below would
    understate the duality gap. The search ends when the uncertainty is a twentieth of the excess over `penalty`, or
    `relative_error` times `penalty`.
    """
    for ritz in islice(search_eigenpairs(operator, start, width=LANES), _MAX_NORM_PASSES):
        lower = ritz.singular_values[0]
        upper = np.sqrt(max((ritz.values + ritz.errors).max(), 0))
        if upper - max(lower, penalty) <= max(0.05 * (lower - penalty), relative_error * penalty):
            break
    return float(upper), ritz


def relative_rounding_error(operator: GramOperator) -> float:
    """The least error that the operator's precision allows, as a share of the largest eigenvalue."""
    return 8 * float(np.finfo(np.dtype(operator.dtype).name).eps)


def search_bytes_per_column(wanted: int) -> int:
    """The most that a search for `wanted` pairs allocates for each column of A: its space, and one pass's vectors."""
    return 8 * (2 * _space_capacity(wanted) + 7 * wanted)


def _space_capacity(wanted: int) -> int:
    return max(4 * wanted, 8 * LANES)
