"""Random low-rank factors, and dense matrices that add noise and outliers to their product."""

import numpy as np

from hdscale.declarations.shared import Size
from hdscale.execution.budget import require_memory
from hdscale.simulate.options import LowRankSparseOptions
from hdscale.simulate.output import Outputs, Simulation, deliver_truth, draw_dense_matrix


def require_factor_memory(
    shape: tuple[int, int], rank: int, memory_limit: Size | None, *, row_bytes: int, column_bytes: int
) -> None:
    """Refuse factors that would not fit beside the bytes that the caller needs for each row and each column."""
    rows, columns = shape
    size = rows * (4 * rank + row_bytes) + columns * (8 * rank + column_bytes)
    require_memory(memory_limit, size, f"simulating {rows:,} x {columns:,} at rank {rank}")


def draw_factors(
    generator: np.random.Generator, shape: tuple[int, int], spectrum: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian factors whose product has entries of variance 1, and singular values about in proportion to these."""
    left, right = (generator.standard_normal((size, len(spectrum)), np.float32) for size in shape)
    return left, right * (spectrum / np.linalg.norm(spectrum)).astype(np.float32)


def simulate_low_rank_sparse(options: LowRankSparseOptions, outputs: Outputs, memory_limit: Size | None) -> Simulation:
    """Draw the factors and choose any corrupted rows or columns, then draw the matrix block by block."""
    shape = (options.rows, options.columns)
    require_factor_memory(shape, options.rank, memory_limit, row_bytes=10, column_bytes=10)
    generator = np.random.default_rng(options.seed)
    left, right = draw_factors(generator, shape, np.geomspace(1, 1 / options.condition, options.rank))
    is_bad_row = _choose_share(generator, options.rows, options.outliers if options.sparsity == "rows" else 0)
    is_bad_column = _choose_share(generator, options.columns, options.outliers if options.sparsity == "columns" else 0)

    def draw_rows(rows: slice) -> np.ndarray:
        block_generator = np.random.default_rng([options.seed, 1, rows.start])
        block = left[rows] @ right.T
        if options.sparsity == "entries":
            is_corrupted = block_generator.random(block.shape, np.float32) < options.outliers
        else:
            is_corrupted = is_bad_row[rows, None] | is_bad_column
        block[is_corrupted] += block_generator.uniform(-options.size, options.size, int(is_corrupted.sum()))
        if options.noise:
            block += options.noise * block_generator.standard_normal(block.shape, np.float32)
        return block

    data = draw_dense_matrix(draw_rows, shape, np.float32, out=outputs.data, memory_limit=memory_limit)
    truth = {"left": left, "right": right, "row_outlier": is_bad_row, "column_outlier": is_bad_column}
    return Simulation(data, deliver_truth(truth, outputs.truth, noise=options.noise))


def _choose_share(generator: np.random.Generator, count: int, share: float) -> np.ndarray:
    return generator.permutation(count) < round(share * count)
