"""The data of a decomposition as the solver sees them: oriented, scaled, and cut into blocks of rows."""

from typing import NamedTuple

import numpy as np

from hdscale.decomposition.kernels import huber
from hdscale.decomposition.options import DecomposeOptions
from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.runtime import Runtime
from hdscale.jit.vectors import LANES, round_up_to_lanes
from hdscale.linalg.krylov import search_bytes_per_column
from hdscale.linalg.setup import FirstPass, SolverSetup
from hdscale.store.blocks import Block
from hdscale.store.external_sort import to_dense_matrix
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix

# The driver holds about this many arrays with a row for each column of the data and a column for each component.
_BASIS_COPIES = 20


class Problem(NamedTuple):
    """What stays fixed during a fit.

    The solver works on the data times `gain`, which have a root mean square of 1. These are "the solver's units".
    """

    blocks: Blocks
    shape: tuple[int, int]
    # The numbers of values that are not missing, and that are zero.
    observed: int
    zeros: int
    gain: float
    # Whether whole rows are outliers, and not single entries. A matrix with outlying columns has been transposed.
    is_grouped: bool
    # The most that an entry of the low-rank part, or the norm of one of its rows, may be.
    spikiness_bound: float | None
    max_rank: int
    # Whether the blocks' state must wait on disk between passes.
    must_spill: bool
    # The axis along which the samples lie, if they may be the frames of a video.
    frame_axis: int | None


class Penalties(NamedTuple):
    """The weights of the nuclear norm and of the sparse part's norm, in the solver's units."""

    nuclear: float
    sparse: float

    def times(self, factor: float) -> Penalties:
        return Penalties(factor * self.nuclear, factor * self.sparse)


def make_dense(matrix: Matrix, runtime: Runtime) -> DenseMatrix:
    """A sparse matrix becomes a dense one, since the solver's residuals are dense anyway."""
    return to_dense_matrix(matrix, runtime.local) if isinstance(matrix, SparseMatrix) else matrix


def should_transpose(shape: tuple[int, int], sparsity: str) -> bool:
    """Blocks are cut along the longer axis, except that a row or column that may be an outlier must lie in one."""
    rows, columns = shape
    return columns > rows if sparsity == "entries" else sparsity == "columns"


def reserve_basis(setup: SolverSetup[DenseMatrix], max_rank: int | None) -> int:
    """Reserve memory for the arrays along the columns. Returns the rank cap, which by default is what fits."""
    rows, columns = setup.matrix.shape
    # Besides those arrays, the driver holds the left factors once.
    affordable = setup.runtime.budget.driver // (8 * (rows + _BASIS_COPIES * columns))
    max_rank = min(max_rank or max(affordable, 16), rows, columns)
    setup.reserve_memory(
        f"a low-rank part of rank {max_rank} over {columns:,} values",
        "lower --max-rank",
        # However low the rank, the basis has LANES columns, and so has the Krylov search that proves the gap.
        driver_bytes=columns * max(8 * _BASIS_COPIES * max_rank, search_bytes_per_column(LANES)),
        # A task has copies of that basis in both precisions, and adds up products of the same size.
        task_bytes=48 * LANES * columns,
    )
    return max_rank


def read_problem(
    setup: SolverSetup[DenseMatrix], options: DecomposeOptions, max_rank: int
) -> tuple[Problem, FirstPass]:
    """Cut the data into blocks, and read them once to check them and to find their scale."""
    rows, columns = setup.matrix.shape
    likely_basis_width = round_up_to_lanes(min(max_rank, 64) + 8)
    must_spill = not setup.runtime.budget.keep(40 * rows * likely_basis_width)
    first_pass = setup.read_blocks(count_values, row_bytes=48 * likely_basis_width)
    observed, zeros, sum_of_squares = first_pass.totals
    if not observed:
        raise InputError("every value is missing")
    require_finite(sum_of_squares)

    gain = np.sqrt(observed / sum_of_squares) if sum_of_squares else 1.0
    is_grouped = options.sparsity != "entries"
    bound = None
    if options.spikiness:
        bound = gain * options.spikiness / np.sqrt(rows if is_grouped else rows * columns)
    may_be_video = bool(setup.data.row_shape) or setup.data.shape[1] > setup.data.shape[0]
    problem = Problem(
        blocks=first_pass.blocks,
        shape=(rows, columns),
        observed=observed,
        zeros=zeros,
        gain=gain,
        is_grouped=is_grouped,
        spikiness_bound=bound,
        max_rank=max_rank,
        must_spill=must_spill,
        frame_axis=int(setup.is_transposed) if may_be_video else None,
    )
    return problem, first_pass


def count_values(block: Block) -> tuple[int, int, float]:
    """The numbers of observed values and of zeros in a block, and the sum of their squares."""
    return huber.count_values(block.values.reshape(-1))


def require_finite(sum_of_squares: float) -> None:
    """Refuse data whose squares do not have a finite sum."""
    if not np.isfinite(sum_of_squares):
        raise InputError("the data hold infinite values; use NaN for missing")
