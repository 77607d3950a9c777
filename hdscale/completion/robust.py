"""Completion with a sparse part, which marks manipulated rows, columns or entries. `decompose` uses it for ratings.

A group is a row, or a column if the sparsity is by columns. Its sparse part costs
`sparse_penalty * sqrt(count) * norm`, so it has one exactly when its root mean square residual is above that penalty.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from hdscale.completion.fit import CompletionProblem, fit_completion
from hdscale.completion.fold_in import RowSolver, iterate_small_blocks
from hdscale.completion.options import CompletionOptions
from hdscale.completion.result import COMPLETION
from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.linalg.factorization.iterate import Iterate
from hdscale.linalg.robust_scale import DEVIATION_PER_MAD
from hdscale.store.external_sort import select_entries
from hdscale.store.matrix import SparseMatrix
from hdscale.store.results import to_numpy_or_dask

# The penalty that predicts best lets the factors absorb a manipulated row, so the screen uses a multiple of it.
_SCREENING_MULTIPLE = 4
# A group's score is drawn towards the typical one as if by this many entries, so that a few bad ones do not flag it.
_PRIOR_COUNT = 20
# A group is flagged this many robust standard deviations above the median score.
_GROUP_CUTOFF = 2.0
# An entry is an outlier at this multiple of the typical residual.
_ENTRY_CUTOFF = 3.0
# A group's errors, count and score, and the copies that taking their medians makes.
_BYTES_PER_GROUP = 64


class _Screening(NamedTuple):
    """The fit with the sparse part. `plain_penalty` is the penalty for a fit without one."""

    fit: xr.Dataset
    score: np.ndarray
    is_flagged: np.ndarray
    plain_penalty: float
    sparse_penalty: float


def fit_robust_completion(
    matrix: SparseMatrix,
    runtime: Runtime,
    options: CompletionOptions,
    *,
    sparsity: str,
    sparse_penalty: float | str,
    refit: bool,
) -> xr.Dataset:
    """Score each group and flag the outlying ones. With `refit`, the model is then fitted again without them."""
    dim = "column" if sparsity == "columns" else "row"
    groups = matrix.shape[1] if dim == "column" else matrix.shape[0]
    runtime.local.budget.reserve(_BYTES_PER_GROUP * groups, f"scoring {groups:,} {dim}s")
    screening = _screen(matrix, runtime, options, sparsity, sparse_penalty, refit)
    fit = screening.fit
    is_refitted = bool(refit and screening.is_flagged.any())
    if is_refitted:
        fit = _refit_without_flagged(screening, matrix, runtime, options, dim)
    fit = fit.assign(COMPLETION.label({f"{dim}_score": screening.score, f"{dim}_flagged": screening.is_flagged}))
    return fit.assign_attrs(sparsity=sparsity, sparse_penalty=screening.sparse_penalty, refitted=is_refitted)


def _screen(
    matrix: SparseMatrix,
    runtime: Runtime,
    options: CompletionOptions,
    sparsity: str,
    sparse_penalty: float | str,
    refit: bool,
) -> _Screening:
    # The solver's groups are always its rows.
    problem = CompletionProblem(
        matrix, runtime, options, transpose=sparsity == "columns", checkpoint_key=(sparsity, sparse_penalty, refit)
    )
    plain_penalty = problem.penalty
    if options.penalty == "auto" and refit:
        problem.penalty *= _SCREENING_MULTIPLE
    counts = np.diff(problem.setup.matrix.indptr)
    has_entries = counts > 0
    # Dividing a group's sum of squares by this gives their mean, in the data's units.
    divisor = np.maximum(counts, 1) * problem.gain**2
    if sparse_penalty == "auto":
        problem.solve()
        plain_rms = np.sqrt(problem.solver.apply(Iterate.sum_row_errors)[0] / divisor)
        outlier_threshold = _outlier_cutoff(plain_rms[has_entries], sparsity)
        del plain_rms
    else:
        outlier_threshold = float(sparse_penalty)

    problem.solver.iterate.set_sparse_part(outlier_threshold * problem.gain, by_rows=sparsity != "entries")
    outcome = problem.solve()
    fitted_error, left_out_error = problem.solver.apply(Iterate.sum_row_errors) / divisor
    typical_error = np.median(left_out_error[has_entries])
    score = np.sqrt((counts * left_out_error + _PRIOR_COUNT * typical_error) / (counts + _PRIOR_COUNT))
    if sparsity == "entries":
        is_flagged = np.zeros(len(score), bool)
    elif sparse_penalty == "auto":
        is_flagged = score > _outlier_cutoff(score[has_entries], sparsity)
    else:
        is_flagged = np.sqrt(fitted_error) > outlier_threshold
    return _Screening(problem.build_result(outcome), score, is_flagged, plain_penalty, outlier_threshold)


def _outlier_cutoff(rms_errors: np.ndarray, sparsity: str) -> float:
    typical = float(np.median(rms_errors))
    if sparsity == "entries":
        return max(_ENTRY_CUTOFF * typical, 1e-12)
    spread = float(np.median(np.abs(rms_errors - typical)))
    return max(typical + _GROUP_CUTOFF * DEVIATION_PER_MAD * spread, 1.05 * typical, 1e-12)


def _refit_without_flagged(
    screening: _Screening, matrix: SparseMatrix, runtime: Runtime, options: CompletionOptions, dim: str
) -> xr.Dataset:
    """The plain completion of the other groups. Flagged rows are then folded in, so they affect no other row."""
    robust, is_flagged = screening.fit, screening.is_flagged
    if is_flagged.sum() == (robust[f"{dim}_count"] > 0).sum():
        raise InputError(f"every {dim} is flagged; raise sparse_penalty")
    # The screening's solver is gone, and this fit needs its memory.
    runtime.budget.release_all()
    runtime.local.budget.release_all()
    runtime.local.return_freed_memory()
    # The limits stay those for all the entries, although there are fewer now.
    plain_options = replace(
        options, penalty=screening.plain_penalty, max_rank=robust.attrs["max_rank"], tol=robust.attrs["tol"]
    )
    if dim == "row":
        others = select_entries(matrix, runtime.local, rows=~is_flagged)
    else:
        others = select_entries(matrix, runtime.local, columns=~is_flagged)
    fit = fit_completion(others, runtime, plain_options, robust)
    del others
    if dim == "row":
        _fold_in_flagged_rows(fit, matrix, is_flagged)
        all_entries = COMPLETION.label({"seen": to_numpy_or_dask(matrix.indices)})
        fit = fit.drop_dims("entry").assign({**all_entries, "row_count": robust["row_count"]})
    attributes = {f"robust_{name}": robust.attrs[name] for name in ("penalty", "objective", "gap")}
    attributes |= {name: fit.attrs[name] and robust.attrs[name] for name in ("converged", "certified")}
    return fit.assign_attrs(attributes, fingerprint=robust.attrs["fingerprint"])


def _fold_in_flagged_rows(fit: xr.Dataset, matrix: SparseMatrix, is_flagged: np.ndarray) -> None:
    """Solve for these rows' factors and offsets, and put them into the fit's own arrays."""
    solver = RowSolver(fit)
    for span, block in iterate_small_blocks(matrix):
        chosen = is_flagged[span]
        block = block.select(chosen[block.rows])
        block = block._replace(indptr=np.append(block.indptr[:-1][chosen], block.indptr[-1]))
        fit["u"].values[span][chosen], fit["row_offset"].values[span][chosen] = solver.solve(block)
