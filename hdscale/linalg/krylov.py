"""The randomized SVD: a block Krylov space of `A'A`, grown a pass at a time from any start."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdscale.jit.vectors import LANES, padded
from hdscale.linalg.bases import orthonormal
from hdscale.linalg.operators import Operator

# With this few columns it is cheaper to multiply by the identity once, which is exact.
_EXACT_COLUMNS = 96
_NORM_PASSES = 200


class Ritz(NamedTuple):
    """Estimates, from below, of the top eigenvalues of `A'A`. A true one lies within `errors` of each."""

    values: np.ndarray
    vectors: np.ndarray
    errors: np.ndarray

    @property
    def singular_values(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.values, 0))


def rounding(operator: Operator) -> float:
    """The least error that the operator's arithmetic can reach, as a share of the top eigenvalue."""
    return 8 * float(np.finfo(operator.dtype).eps)


def refine(
    operator: Operator,
    start: np.ndarray,
    *,
    width: int | None = None,
    goal: float = 0.0,
    outside: np.ndarray | None = None,
) -> Iterator[Ritz]:
    """Ever better estimates of as many pairs as `start` has columns, one for each pass; it ends when none can improve.

    A pass extends the space by the residuals of up to `width` pairs whose relative error is above `goal`, those
    that might be largest first. With `outside`, an orthonormal basis, only vectors orthogonal to it are searched.
    """
    size, watched = start.shape
    against = () if outside is None else (outside,)
    block = orthonormal(np.eye(size) if size <= max(_EXACT_COLUMNS, 2 * watched) else start, *against)
    capacity = max(block.shape[1], min(size, basis_size(watched)))
    basis, image = np.empty((2, capacity, size)).transpose(0, 2, 1)
    projected, used = np.empty((capacity, capacity)), 0
    if not block.shape[1]:
        yield Ritz(np.zeros(0), block, np.zeros(0))
    while block.shape[1]:
        new, used = slice(used, used + block.shape[1]), used + block.shape[1]
        product = operator.gram(block)
        basis[:, new], image[:, new] = block, product if outside is None else product - outside @ (outside.T @ product)
        del product, block
        projected[new, :used] = image[:, new].T @ basis[:, :used]
        values, rotation = np.linalg.eigh(projected[:used, :used])
        values, rotation = values[::-1], np.ascontiguousarray(rotation[:, ::-1])
        vectors, top = basis[:, :used] @ rotation[:, :watched], values[:watched]
        residuals = image[:, :used] @ rotation[:, :watched]
        residuals -= vectors * top
        errors = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
        yield Ritz(top, vectors, errors)

        settled = errors <= np.maximum(goal * top, rounding(operator) * top[0])
        count = min(width or watched, padded(int((~settled).sum())), size - used)
        chosen = np.lexsort((-(top + errors), settled))[:count]
        block = orthonormal(residuals[:, chosen], *against, basis[:, :used])
        del residuals
        if used + block.shape[1] > capacity:
            kept = min(capacity - block.shape[1], 2 * watched)
            for array in (basis, image):
                array[:, :kept] = array[:, :used] @ rotation[:, :kept]
            projected[:kept, :kept], used = np.diag(values[:kept]), kept


def basis_size(watched: int) -> int:
    """How many vectors, and as many images, `refine` keeps in float64."""
    return max(4 * watched, 8 * LANES)


def column_bytes(watched: int) -> int:
    """The most that `refine` allocates for each column of the operator: its space, and the vectors of one pass."""
    return 8 * (2 * basis_size(watched) + 7 * watched)


def spectral_norm(operator: Operator, start: np.ndarray, level: float, least: float) -> tuple[float, Ritz]:
    """An estimate from above of the largest singular value, for dual bounds.

    It is refined until its uncertainty is a twentieth of its excess over `level`, or `least` times `level`.
    Singular values crowd at `level` near an optimum, and the plain estimate, from below, would flatter a gap.
    """
    for _, ritz in zip(range(_NORM_PASSES), refine(operator, start, width=LANES), strict=False):
        low, high = ritz.singular_values[0], np.sqrt(max((ritz.values + ritz.errors).max(), 0))
        if high - max(low, level) <= max(0.05 * (low - level), least * level):
            break
    return float(high), ritz
