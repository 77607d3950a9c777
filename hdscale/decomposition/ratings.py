"""The decomposition of sparse ratings, which is a matrix completion with a sparse part."""

import xarray as xr

from hdscale.completion.fit import Options as RatingOptions
from hdscale.completion.fit import default_max_rank, default_tol
from hdscale.completion.robust import fit_robust
from hdscale.decomposition.options import DecomposeOptions
from hdscale.errors import InputError
from hdscale.execution.executor import Runtime
from hdscale.store.matrix import SparseMatrix


def decompose_ratings(matrix: SparseMatrix, runtime: Runtime, options: DecomposeOptions) -> xr.Dataset:
    """Fit a completion that is robust to manipulated rows, columns or entries."""
    if options.exact or options.spikiness:
        raise InputError("exact and spikiness need a dense table, not sparse ratings")
    max_rank = options.max_rank or default_max_rank(matrix.entries)
    limits = max_rank, options.tol or default_tol(matrix.entries), options.max_iter
    rated = RatingOptions(options.given_penalty, 0.5, True, 3.0, *limits, "factors", "random", options.seed)
    return fit_robust(
        matrix, runtime, rated, options.sparsity, options.given_sparse_penalty, options.refit is not False
    )
