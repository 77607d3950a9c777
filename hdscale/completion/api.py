"""Fitting a completion."""

from typing import Any

import xarray as xr

from hdscale.completion.fit import METHODS, VALIDATIONS, Completion, Options, default_max_rank, default_tol
from hdscale.errors import InputError, check_choice, check_count, check_number, number_or_auto
from hdscale.execution.executor import Runtime
from hdscale.execution.running import restarting
from hdscale.jobs import Size, as_result, finish, job
from hdscale.store.entries import observed_entries
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix


@restarting
def complete(
    data: Any,
    *,
    penalty: str | float = "auto",
    weighting: float = 0.5,
    offsets: bool = True,
    offset_penalty: float = 3.0,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    method: str = "factors",
    validation: str = "random",
    warm_start: Any = None,
    out: Any = None,
    memory_limit: Size = None,
    seed: int = 0,
    **reading: Any,
) -> xr.Dataset:
    """Fill in a matrix from some of its entries, by the nuclear norm.

    Minimises `sum_observed (Y - mean - offsets - M)^2 / 2 + penalty * |Dr M Dc|_nuclear`, plus
    `offset_penalty * |offsets|^2 / 2`, where `Dr` is the diagonal of
    `(row count / mean row count)^(weighting / 2)` and `Dc` likewise.

    Args:
        data: A long table, a sparse array whose stored entries are the observed ones, or a dense one with NaN.
        penalty: A number in the data's units, or "auto" to choose it on held-out entries.
        offsets: Without them there is no centring either.
        max_rank: By default 256 for up to 500,000 entries, and 64 beyond.
        tol: The relative duality gap to reach: by default 1e-4 for up to 20,000 entries, and 5e-3 beyond.
        max_iter: The most sweeps (by default 1,000) or proximal steps (20,000).
        method: "factors", or "proximal" for the textbook iteration, which is far slower.
        validation: Hold out a "random" tenth of the entries, or the "latest".
        warm_start: An earlier model to begin from, matched by id.
        reading: The options on the manual's page on input. With `repeats="all"`, each observation of a repeated
            pair is a term of the loss, so the pair weighs as often as it was seen.
    """
    check_choice("method", method, METHODS)
    check_choice("validation", validation, VALIDATIONS)
    chosen = number_or_auto("penalty", penalty)
    weighting, offset_penalty = (
        check_number("weighting", weighting, zero=True, most=1),
        check_number("offset_penalty", offset_penalty),
    )
    max_iter = (1000 if method == "factors" else 20_000) if max_iter is None else check_count("max_iter", max_iter)
    max_rank, tol = (
        max_rank if max_rank is None else check_count("max_rank", max_rank),
        tol if tol is None else check_number("tol", tol),
    )
    start, seed = (
        None if warm_start is None else as_result(warm_start, "completion"),
        check_count("seed", seed, least=0),
    )
    with job("complete", data, out, memory_limit, reading) as (matrix, runtime):
        observed = as_observed(matrix, runtime, reading.get("absent"))
        max_rank, tol = max_rank or default_max_rank(observed.entries), tol or default_tol(observed.entries)
        options = Options(
            chosen, weighting, bool(offsets), offset_penalty, max_rank, tol, max_iter, method, validation, seed
        )
        completion = Completion(observed, runtime, options, start)
        fit = completion.result(completion.solve())
        # Writing needs the memory that the solver had.
        del completion, observed
        runtime.local.return_freed_memory()
        return finish(fit, out)


def as_observed(matrix: Matrix, runtime: Runtime, absent: str | None) -> SparseMatrix:
    """The observed entries. In a full table that is mostly zeros, `absent` must say whether those are ratings."""
    if isinstance(matrix, DenseMatrix):
        observed = observed_entries(matrix, runtime.local)
        if observed.entries < matrix.shape[0] * matrix.shape[1] or absent == "zero":
            return observed
        nonzero = observed_entries(matrix, runtime.local, zeros=False)
        if absent is None and 2 * nonzero.entries < observed.entries:
            raise InputError(
                f"the table has no missing value and {1 - nonzero.entries / observed.entries:.0%} of it is 0. "
                "Does 0 mean unrated? "
                "If so say --absent missing; if the zeros are real values, say --absent zero"
            )
        return nonzero if absent else observed
    if matrix.absent == "zero":
        raise InputError(
            "this is not a ratings matrix: a pair with no entry counts as zero (as for clicks or counts), so "
            "nothing is missing; "
            "if such pairs are unrated, say --absent missing"
        )
    return matrix
