"""The leading singular triplets of a matrix, dense or sparse, with or without a low-rank term added."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.execution import progress
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.executor import Runtime
from hdscale.jit.vectors import padded
from hdscale.linalg.bases import RandomVectors
from hdscale.linalg.krylov import Ritz, column_bytes, refine, rounding
from hdscale.linalg.operators import DensePiece, Operator, Piece, PlusLowRank, SparsePiece, tile_rows
from hdscale.linalg.setup import SolverSetup
from hdscale.store.blocks import Block
from hdscale.store.matrix import Csr, DenseMatrix, Matrix

Pair = tuple[np.ndarray, np.ndarray]


class Triplets(NamedTuple):
    """`residual` is the larger of `|A v - s u|` and `|A' u - s v|`, over s; `history` has its worst after each pass."""

    u: np.ndarray
    s: np.ndarray
    v: np.ndarray
    residual: np.ndarray
    history: list[float]
    fingerprint: str


def leading_triplets(
    matrix: Matrix,
    runtime: Runtime,
    k: int,
    *,
    tol: float,
    max_iter: int,
    seed: int,
    plus: Pair | None,
    start: Pair | None,
) -> Triplets:
    """The top k of `matrix + plus[0] @ plus[1].T`. `start` holds guesses of the left and right vectors."""
    rows, columns = matrix.shape
    # The driver's work grows with the columns. Turning a sparse matrix round costs a sort, so it must gain more.
    flip = columns > rows if isinstance(matrix, DenseMatrix) else columns > max(4 * rows, 2**16)
    setup = SolverSetup(matrix, runtime, transpose=flip)
    matrix = setup.matrix
    plus, start = plus and setup.orient(*plus), start and setup.orient(*start)
    width = min(padded(k + max(4, k // 8)), matrix.shape[1])
    budget, purpose = runtime.local.budget, f"an SVD of rank {k}"
    widening = 4 * k * matrix.shape[0]
    may_widen = setup.reserve_memory(
        purpose,
        "lower k",
        driver_bytes=matrix.shape[0] * (8 + 4 * k) + matrix.shape[1] * column_bytes(width),
        optional_bytes=widening,
        task_bytes=12 * matrix.shape[1] * width,
    )
    first_pass = setup.read_blocks(_sum_squares, row_bytes=16 * width)
    blocks, squares = first_pass.blocks, first_pass.totals
    if not np.isfinite(squares):
        raise InputError("an SVD needs every value finite; for a table with missing values use complete or decompose")

    # Squares of the values must stay well inside float32's range.
    single = tol > 1e-5 and 1e-24 < squares < 1e24
    operator = Operator(blocks, _pieces, np.float32 if single else np.float64, arguments=(plus,))
    guess = RandomVectors(first_pass.column_hashes, seed).fill(start and start[1][:, :width], width)
    # The best vectors so far are a small part of the Krylov space, and nearly as good a start.
    checkpoint = first_pass.checkpoint.within(k, tol, plus, guess)
    guess, history = checkpoint.load() or (guess, [])
    del history[max_iter - 1 :]
    ritz = _iterate(operator, guess, k, tol, max_iter, history, checkpoint)
    if single and history[-1] > tol and len(history) < max_iter:
        operator = replace(operator, dtype=np.float64)
        ritz = _iterate(operator, ritz.vectors, k, tol, max_iter, history, checkpoint)

    v = ritz.vectors[:, :k].astype(operator.dtype)
    if operator.dtype == np.float64 and not may_widen:
        budget.reserve(widening, f"{purpose} in float64", "lower k")
    u, at = np.empty((matrix.shape[0], k), operator.dtype), 0
    for part in operator.products(v):
        u[at : at + len(part)], at = part, at + len(part)
    s = np.sqrt(np.einsum("ij,ij->j", u, u, dtype=float))
    if s[-1] > 1e-7 * s[0]:
        u /= s
    else:
        blocks.release()
        budget.require(24 * u.size, f"{purpose}, which is above the matrix's rank,", "lower k")
        u, triangle = np.linalg.qr(u)
        u *= np.where(np.diag(triangle) < 0, -1, 1)
    u, v = setup.orient_factors(u, v)
    return Triplets(u, np.minimum.accumulate(s), v, _relative(ritz, k), history, first_pass.fingerprint)


def _relative(ritz: Ritz, k: int) -> np.ndarray:
    # Singular values under 1e-5 of the first are resolved only against that level.
    return ritz.errors[:k] / np.maximum(ritz.values[:k], max(1e-10 * ritz.values[0], 1e-300))


def _iterate(
    operator: Operator,
    guess: np.ndarray,
    k: int,
    tol: float,
    max_iter: int,
    history: list[float],
    checkpoint: Checkpoint,
) -> Ritz:
    for ritz in refine(operator, guess, goal=tol):
        history.append(float(_relative(ritz, k).max()))
        checkpoint.keep((ritz.vectors, history.copy()))
        progress.report("SVD passes", len(history), detail=f"residual {history[-1]:.1e}")
        # The products' own rounding does not show in the residuals, so it is checked apart.
        if operator.dtype == np.float32 and rounding(operator) * ritz.values[0] > 4 * tol * ritz.values[k - 1]:
            if ritz.errors[k - 1] < max(0.3 * ritz.values[k - 1], rounding(operator) * ritz.values[0]):
                history[-1] = max(history[-1], 2 * tol)
                break
        elif history[-1] <= tol:
            break
        if len(history) >= max_iter:
            break
    return ritz


def _sum_squares(block: Block) -> float:
    values = (block.values.data if isinstance(block.values, Csr) else block.values).reshape(-1)
    return float(np.einsum("i,i", values, values, dtype=float))


def _pieces(block: Block, _: None, dtype: Any, plus: Pair | None) -> Iterator[Piece]:
    values, first = block.values, block.rows.start
    step = block.rows.stop - first if isinstance(values, Csr) else tile_rows(values.shape[1])
    left, right = (part.astype(dtype) for part in ((plus[0][block.rows], plus[1]) if plus else np.zeros((2, 0))))
    for at in range(0, block.rows.stop - first, step):
        piece: Piece
        piece = (
            SparsePiece(values) if isinstance(values, Csr) else DensePiece(np.asarray(values[at : at + step], dtype))
        )
        yield PlusLowRank(piece, left[at : at + step], right) if plus else piece
