"""The decomposition of sparse ratings, which is a matrix completion with a sparse part."""

import xarray as xr

from hdscale.completion.options import CompletionOptions
from hdscale.completion.robust import fit_robust_completion
from hdscale.decomposition.options import DecomposeOptions
from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.store.matrix import SparseMatrix


def decompose_ratings(matrix: SparseMatrix, runtime: Runtime, options: DecomposeOptions) -> xr.Dataset:
    """Fit a completion that is robust to manipulated rows, columns or entries."""
    if options.exact or options.spikiness:
        raise InputError("exact and spikiness need a dense table, not sparse ratings")
    # The options that both have are the user's, and the rest are the defaults of `complete`.
    shared = CompletionOptions(
        penalty=options.penalty,
        max_rank=options.max_rank,
        tol=options.tol,
        max_iter=options.max_iter,
        seed=options.seed,
    )
    refit = options.refit is not False
    return fit_robust_completion(
        matrix, runtime, shared, sparsity=options.sparsity, sparse_penalty=options.sparse_penalty, refit=refit
    )
