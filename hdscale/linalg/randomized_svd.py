"""The leading singular triplets of a dense or sparse matrix, to which a low-rank term may be added.

The right vectors are the leading eigenvectors of `A'A`, which `krylov` finds from a random start. One more pass
multiplies them by A, which gives the left vectors and the singular values. Products are made in float32 for as long as
that can reach the tolerance, and then in float64.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hdscale.errors import InputError
from hdscale.execution import progress
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.runtime import Runtime
from hdscale.jit.vectors import round_up_to_lanes
from hdscale.linalg.krylov import RitzPairs, relative_rounding_error, search_bytes_per_column, search_eigenpairs
from hdscale.linalg.operators import DenseTile, Operator, SparseTile, Tile, TilePlusLowRank, choose_tile_height
from hdscale.linalg.segments import cut_range
from hdscale.linalg.setup import SolverSetup
from hdscale.linalg.thin_matrices import RandomVectors
from hdscale.store.blocks import Block
from hdscale.store.matrix import Csr, DenseMatrix, Matrix

# A matrix with a row for each row of the data, and one with a row for each column.
type FactorPair = tuple[np.ndarray, np.ndarray]


class Triplets(NamedTuple):
    """Singular values and vectors, with the fingerprint of the data.

    `residual` is the larger of `|A v - s u|` and `|A' u - s v|`, over s. `history` has its maximum after each pass.
    """

    u: np.ndarray
    s: np.ndarray
    v: np.ndarray
    residual: np.ndarray
    history: list[float]
    fingerprint: str


def find_singular_triplets(
    matrix: Matrix,
    runtime: Runtime,
    k: int,
    *,
    tol: float,
    max_iter: int,
    seed: int,
    plus: FactorPair | None,
    start: FactorPair | None,
) -> Triplets:
    """Find the top `k` triplets of `matrix + plus[0] @ plus[1].T`. `start` has guesses of `u` and `v`."""
    setup = SolverSetup(matrix, runtime, transpose=_should_transpose(matrix))
    rows, columns = setup.matrix.shape
    # A few vectors beyond the k that are wanted make those converge sooner.
    width = min(round_up_to_lanes(k + max(4, k // 8)), columns)
    purpose = f"an SVD of rank {k}"
    float32_u_bytes = 4 * k * rows
    has_room_for_float64 = setup.reserve_memory(
        purpose,
        "lower k",
        # The driver holds the hashes of the rows' labels, the left vectors and the Krylov space.
        driver_bytes=8 * rows + float32_u_bytes + columns * search_bytes_per_column(width),
        optional_bytes=float32_u_bytes,
        # A task holds its sum so far, a block's product, and the sum of those.
        task_bytes=12 * columns * width,
    )
    first_pass = setup.read_blocks(_sum_squares, row_bytes=16 * width)
    dtype = _choose_first_dtype(first_pass.totals, tol)

    plus = setup.orient(*plus) if plus else None
    operator = Operator(first_pass.blocks, _make_tiles, dtype, arguments=(plus,))
    given_vectors = setup.orient(*start)[1][:, :width] if start else None
    guess = RandomVectors(first_pass.column_hashes, seed).extend_to_width(given_vectors, width)
    checkpoint = first_pass.checkpoint.slot_for(k, tol, plus, guess)
    # Only the best vectors so far are saved. They are a small part of the Krylov space, and nearly as good a start.
    guess, history = checkpoint.load() or (guess, [])
    search = _Search(k, tol, max_iter, checkpoint, history[: max_iter - 1])
    ritz = search.run(operator, guess)
    if operator.dtype == np.float32 and not search.is_finished:
        operator = replace(operator, dtype=np.float64)
        ritz = search.run(operator, ritz.vectors)

    right = ritz.vectors[:, :k].astype(operator.dtype)
    if operator.dtype == np.float64 and not has_room_for_float64:
        runtime.local.budget.reserve(float32_u_bytes, f"{purpose} in float64", "lower k")
    left, s = _find_left_vectors(operator, right, rows, purpose)
    u, v = setup.orient_factors(left, right)
    # Rounding can put nearly equal values out of order.
    s = np.minimum.accumulate(s)
    return Triplets(u, s, v, _relative_residuals(ritz, k), search.history, first_pass.fingerprint)


@dataclass
class _Search:
    """The stopping rule of the Krylov search. `history` has the largest relative residual after each pass."""

    k: int
    tol: float
    max_iter: int
    checkpoint: Checkpoint
    history: list[float]

    @property
    def is_finished(self) -> bool:
        return self.history[-1] <= self.tol or len(self.history) >= self.max_iter

    def run(self, operator: Operator, guess: np.ndarray) -> RitzPairs:
        """Search until it is finished, or until the operator's precision allows no more progress."""
        last = self.k - 1
        for ritz in search_eigenpairs(operator, guess, goal=self.tol):
            self.history.append(float(_relative_residuals(ritz, self.k).max()))
            self.checkpoint.offer_value((ritz.vectors, self.history.copy()))
            progress.report_progress("SVD passes", len(self.history), detail=f"residual {self.history[-1]:.1e}")
            # The rounding of the products does not show in the residuals, so it is checked separately.
            rounding_error = relative_rounding_error(operator) * ritz.values[0]
            needs_float64 = operator.dtype == np.float32 and rounding_error > 4 * self.tol * ritz.values[last]
            if needs_float64 and ritz.errors[last] < max(0.3 * ritz.values[last], rounding_error):
                # The last value is known well enough to be sure of that, so this pass must not count as converged.
                self.history[-1] = max(self.history[-1], 2 * self.tol)
                break
            if len(self.history) >= self.max_iter or (self.history[-1] <= self.tol and not needs_float64):
                break
        return ritz


def _should_transpose(matrix: Matrix) -> bool:
    rows, columns = matrix.shape
    # Transposing a sparse matrix costs a sort, so it has to gain more.
    return columns > rows if isinstance(matrix, DenseMatrix) else columns > max(4 * rows, 2**16)


def _choose_first_dtype(sum_of_squares: float, tol: float) -> DTypeLike:
    if not np.isfinite(sum_of_squares):
        raise InputError("an SVD needs every value finite; for a table with missing values use complete or decompose")
    # The squares of the values must stay well inside the range of float32.
    return np.float32 if tol > 1e-5 and 1e-24 < sum_of_squares < 1e24 else np.float64


def _find_left_vectors(operator: Operator, v: np.ndarray, rows: int, purpose: str) -> tuple[np.ndarray, np.ndarray]:
    """Return `u` and `s` such that `A v = u * s`."""
    u = np.empty((rows, v.shape[1]), operator.dtype)
    filled = 0
    for product in operator.multiply_by_blocks(v):
        u[filled : filled + len(product)] = product
        filled += len(product)
    s = np.sqrt(np.einsum("ij,ij->j", u, u, dtype=float))
    if s[-1] > 1e-7 * s[0]:
        u /= s
        return u, s
    # Beyond the matrix's rank, `A v` is only rounding error. A QR decomposition makes those columns orthonormal too.
    operator.blocks.release()
    budget = operator.blocks.runtime.local.budget
    budget.require(24 * u.size, f"{purpose}, which is above the matrix's rank,", "lower k")
    u, triangle = np.linalg.qr(u)
    u *= np.where(np.diag(triangle) < 0, -1, 1)
    return u, s


def _relative_residuals(ritz: RitzPairs, k: int) -> np.ndarray:
    # A singular value under 1e-5 of the first is resolved only relative to that size.
    return ritz.errors[:k] / np.maximum(ritz.values[:k], max(1e-10 * ritz.values[0], 1e-300))


def _sum_squares(block: Block) -> float:
    values = (block.values.data if isinstance(block.values, Csr) else block.values).reshape(-1)
    return float(np.einsum("i,i", values, values, dtype=float))


def _make_tiles(block: Block, _: None, dtype: DTypeLike, plus: FactorPair | None) -> Iterator[Tile]:
    values = block.values
    row_count = block.rows.stop - block.rows.start
    height = row_count if isinstance(values, Csr) else choose_tile_height(values.shape[1])
    if plus:
        left = plus[0][block.rows].astype(dtype)
        right = plus[1].astype(dtype)
    for rows in cut_range(row_count, height):
        tile: Tile = SparseTile(values) if isinstance(values, Csr) else DenseTile(np.asarray(values[rows], dtype))
        yield TilePlusLowRank(tile, left[rows], right) if plus else tile
