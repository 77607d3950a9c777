"""The set-up that the three low-rank solvers share: the partial SVD, completion and decomposition.

Each solver passes over blocks of rows. The row factors stay with their blocks, while the column factors are sent to
every task and are updated by the driver (the process that runs the solver's loop). A solver is therefore cheapest on a
tall matrix, and may choose to work on the transpose. Each goes through the same steps:

1. `SolverSetup` orients the matrix.
2. `reserve_memory` refuses a job that cannot fit, before any work is done.
3. `read_blocks` cuts the matrix into blocks, and in one pass summarises it, fingerprints it and names its checkpoint.
4. `orient_factors` and `label_axes` turn the answer back to the data's orientation and give it the data's labels.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from hdscale.execution.blocks import Blocks
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.runtime import Runtime
from hdscale.linalg.segments import cut_rows
from hdscale.linalg.thin_matrices import choose_signs
from hdscale.store.blocks import Block, make_row_blocks
from hdscale.store.external_sort import transpose_sparse
from hdscale.store.fingerprint import format_fingerprint, hash_axes, hash_block, hash_label_order
from hdscale.store.matrix import Csr, DenseMatrix, Matrix, SparseMatrix
from hdscale.store.results import make_axis_coords
from hdscale.store.scratch_arrays import FileArray


class LabelHashes(NamedTuple):
    """A hash of the label of each of the solver's rows and columns."""

    rows: np.ndarray
    columns: np.ndarray

    def hash_block(self, rows: slice, values: np.ndarray | Csr) -> int:
        """The share of the fingerprint that comes from the `values` of these rows."""
        return hash_block(values, self.rows[rows], self.columns)


class FirstPass(NamedTuple):
    """What the first pass over the blocks found.

    `totals` is the sum of the blocks' summaries. `checkpoint` belongs to these data with their labels in this order,
    and a solver narrows it to its own options with `slot_for`. `column_hashes` are for `RandomVectors`.
    """

    blocks: Blocks
    totals: Any
    fingerprint: str
    checkpoint: Checkpoint
    column_hashes: np.ndarray


class SolverSetup[MatrixType: (DenseMatrix, SparseMatrix, Matrix)]:
    """The `data` as the user gave them, and the `matrix` that the solver works on, which may be their transpose."""

    def __init__(self, data: MatrixType, runtime: Runtime, *, transpose: bool) -> None:
        self.data: MatrixType = data
        self.runtime = runtime
        self.is_transposed = transpose
        self.matrix: MatrixType = cast(MatrixType, _transpose(data, runtime)) if transpose else data

    def reserve_memory(
        self, purpose: str, remedy: str, *, driver_bytes: int, task_bytes: int, optional_bytes: int = 0
    ) -> bool:
        """Reserve the arrays that cannot be cut into blocks, or raise an error that gives the purpose and the remedy.

        The driver also gets `optional_bytes` if they are spare. Returns whether it did.
        """
        budget = self.runtime.local.budget
        budget.reserve(driver_bytes, purpose, remedy)
        has_optional = optional_bytes > 0 and budget.reserve_if_spare(optional_bytes)
        self.runtime.reserve_per_task(task_bytes, purpose, remedy)
        return has_optional

    def read_blocks(self, summarise: Callable[[Block], Any], *, row_bytes: int) -> FirstPass:
        """Cut the matrix into blocks for tasks that need `row_bytes` for each row, and make the first pass."""
        blocks = make_row_blocks(self.matrix, self.runtime, row_bytes)
        return self.make_first_pass(blocks, self.hash_labels(), summarise)

    def hash_labels(self) -> LabelHashes:
        """Hash the labels in such a way that the fingerprint does not depend on the orientation."""
        return LabelHashes(*hash_axes(self.matrix, self.is_transposed))

    def make_first_pass(
        self, blocks: Blocks, hashes: LabelHashes, summarise: Callable[..., Any], *arguments: Any
    ) -> FirstPass:
        """Add up `summarise(block, *arguments)` and the fingerprint, over blocks that have `rows` and `values`."""
        totals, hash_sum = blocks.sum(_summarise_and_hash, None, hashes, summarise, *arguments)
        data_fingerprint = format_fingerprint(hash_sum)
        checkpoint = self.runtime.checkpoint.slot_for(data_fingerprint, hash_label_order(*hashes))
        return FirstPass(blocks, totals, data_fingerprint, checkpoint, hashes.columns)

    def orient[Side](self, along_rows: Side, along_columns: Side) -> tuple[Side, Side]:
        """Swap the two if the matrix is transposed. This takes the data's sides to the solver's, and back again."""
        return (along_columns, along_rows) if self.is_transposed else (along_rows, along_columns)

    def orient_factors[Vectors: np.ndarray | FileArray](self, left: Vectors, right: Vectors) -> tuple[Vectors, Vectors]:
        """Turn the solver's singular vectors into the data's `(u, v)`. They may be in memory or in scratch files.

        Each component's sign is fixed in place, so that it does not depend on the orientation or the start.
        """
        u, v = self.orient(left, right)
        signs = choose_signs(v)
        for vectors in (u, v):
            for rows in cut_rows(vectors.shape):
                vectors[rows] *= signs
        return u, v


def label_axes(data: Matrix) -> dict[str, Any]:
    """The coordinates of a result along the dimensions "row" and "column"."""
    return make_axis_coords(data.rows, "row") | make_axis_coords(data.columns, "column")


def _transpose(data: Matrix, runtime: Runtime) -> Matrix:
    return data.T if isinstance(data, DenseMatrix) else transpose_sparse(data, runtime.local)


def _summarise_and_hash(
    block: Block, _: None, hashes: LabelHashes, summarise: Callable[..., Any], *arguments: Any
) -> tuple[Any, int]:
    return summarise(block, *arguments), hashes.hash_block(block.rows, block.values)
