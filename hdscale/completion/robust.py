"""Robust collaborative filtering: completion's objective with a sparse part, which marks manipulated rows or
columns.
"""

from dataclasses import replace

import numpy as np
import xarray as xr

from hdscale.completion.fit import Completion, Options
from hdscale.completion.folding import RowSolver, in_blocks
from hdscale.errors import InputError
from hdscale.execution.executor import Runtime
from hdscale.linalg.factorization.factors import Factors
from hdscale.store.entries import restricted
from hdscale.store.matrix import SparseMatrix
from hdscale.store.results import lazy

# The penalty that predicts best lets the factors absorb much of a fake's noise, so the search uses a higher one.
_CAUTION = 4
# A group's score is drawn towards the typical one as if by this many entries, so that a few bad ones do not condemn it.
_PRIOR_COUNT = 20
# Robust standard deviations above the typical residual at which a group is flagged, and an entry.
_GROUP_CUTOFF, _ENTRY_CUTOFF = 2.0, 3.0
# A group's errors, count and score, and the copies that taking their medians makes.
_GROUP_BYTES = 64


def fit_robust(
    matrix: SparseMatrix, runtime: Runtime, options: Options, sparsity: str, sparse_penalty: float | None, refit: bool
) -> xr.Dataset:
    """A group's sparse part costs `sparse_penalty * sqrt(count) * norm`: it has one if its RMS residual passes that."""
    dim = "column" if sparsity == "columns" else "row"
    groups = matrix.shape[dim == "column"]
    runtime.local.budget.reserve(_GROUP_BYTES * groups, f"scoring {groups:,} {dim}s")
    search = Completion(matrix, runtime, options, flipped=dim == "column", purpose=(sparsity, sparse_penalty, refit))
    factors, penalty, counts = search.solver.factors, search.penalty, np.diff(search.setup.matrix.indptr)
    search.penalty *= _CAUTION if options.penalty is None and refit else 1
    automatic, rated = sparse_penalty is None, np.maximum(counts, 1) * search.gain**2
    if sparse_penalty is None:
        search.solve()
        sparse_penalty = _cutoff(np.sqrt(search.solver.make(Factors.row_errors)[0] / rated)[counts > 0], sparsity)
    factors.sparse_penalty, factors.grouped = sparse_penalty * search.gain, sparsity != "entries"
    outcome = search.solve()
    fitted, left_out = search.solver.make(Factors.row_errors) / rated
    typical = np.median(left_out[counts > 0])
    score = np.sqrt((counts * left_out + _PRIOR_COUNT * typical) / (counts + _PRIOR_COUNT))
    flagged = score > _cutoff(score[counts > 0], sparsity) if automatic else np.sqrt(fitted) > sparse_penalty
    flagged &= factors.grouped
    fit = search.result(outcome)
    # The refit needs the memory of the search's state.
    del search, factors, counts, rated, fitted, left_out
    if refit and flagged.any():
        fit = _without(fit, matrix, runtime, replace(options, penalty=penalty), dim, flagged)
    fit = fit.assign({f"{dim}_score": (dim, score), f"{dim}_flagged": (dim, flagged)})
    return fit.assign_attrs(sparsity=sparsity, sparse_penalty=sparse_penalty, refitted=bool(refit and flagged.any()))


def _cutoff(errors: np.ndarray, sparsity: str) -> float:
    typical = float(np.median(errors))
    if sparsity == "entries":
        return max(_ENTRY_CUTOFF * typical, 1e-12)
    return max(typical + _GROUP_CUTOFF * 1.4826 * float(np.median(np.abs(errors - typical))), 1.05 * typical, 1e-12)


def _without(
    robust: xr.Dataset, matrix: SparseMatrix, runtime: Runtime, options: Options, dim: str, flagged: np.ndarray
) -> xr.Dataset:
    """The plain completion of the other groups.

    Flagged rows are then folded in, so they are served but sway nothing.
    """
    if flagged.sum() == (robust[f"{dim}_count"] > 0).sum():
        raise InputError(f"every {dim} is flagged; raise sparse_penalty")
    for budget in (runtime.budget, runtime.local.budget):
        budget.kept = budget.reserved = 0
    runtime.local.return_freed_memory()
    completion = Completion(restricted(matrix, runtime.local, **{f"{dim}s": ~flagged}), runtime, options, robust)
    fit = completion.result(completion.solve())
    if dim == "row":
        solver = RowSolver(fit)
        for rows, block in in_blocks(matrix):
            own = flagged[rows]
            block = block.select(own[block.rows])
            block = block._replace(indptr=np.append(block.indptr[:-1][own], block.indptr[-1]))
            fit["u"].values[rows][own], fit["row_offset"].values[rows][own] = solver.solve(block)
        fit = fit.drop_dims("entry").assign(seen=("entry", lazy(matrix.indices)), row_count=robust["row_count"])
    search = {f"robust_{name}": robust.attrs[name] for name in ("penalty", "objective", "gap")}
    verdict = {name: fit.attrs[name] and robust.attrs[name] for name in ("converged", "certified")}
    return fit.assign_attrs(search | verdict | {"fingerprint": robust.attrs["fingerprint"]})
