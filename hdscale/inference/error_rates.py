"""Counting where the inferred states differ from the true ones."""

from dataclasses import replace

import numpy as np
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.inference.batch import Batch, match_by_column
from hdscale.inference.blockwise import split_cases
from hdscale.inference.families import family_of
from hdscale.inference.likelihoods import SpinLikelihood, check_symbols
from hdscale.inference.models import states_of
from hdscale.inference.result import INFERENCE
from hdscale.store.matrix import Matrix


def add_error_rates(result: xr.Dataset, model: xr.Dataset, batch: Batch, truth: Matrix, runtime: Runtime) -> xr.Dataset:
    """Add the shares of the variables, and of the cases, in which the likeliest state is not the true one.

    Variables whose true state is missing are not counted.
    """
    variables = result.sizes["variable"]
    true_cases = _match_truth(model, batch, truth, variables)
    answer = result["marginal" if "marginal" in result else "assignment"].variable
    if batch.is_single:
        answer = answer.set_dims(("row", *answer.dims))
    errors = np.zeros(batch.count, np.int64)
    compared = np.zeros(batch.count, np.int64)
    for cases in split_cases(true_cases, runtime.local, 8 * variables * (4 + result.sizes.get("state", 0))):
        true_states = _load_states(model, true_cases, cases)
        inferred = answer[cases].compute(scheduler="synchronous").values
        if "state" in answer.dims:
            inferred = inferred.argmax(axis=2)
        is_known = true_states >= 0
        errors[cases] = ((inferred != true_states) & is_known).sum(axis=1)
        compared[cases] = is_known.sum(axis=1)
    if not compared.any():
        raise InputError("every value of the truth is missing, so there is nothing to count errors against")
    if not batch.is_single:
        result = result.assign(INFERENCE.label({"row_errors": errors}))
    return result.assign_attrs(
        error_rate=float(errors.sum() / compared.sum()), case_error_rate=float((errors[compared > 0] > 0).mean())
    )


def _match_truth(model: xr.Dataset, batch: Batch, truth: Matrix, variables: int) -> Batch:
    if family_of(model).has_couplings:
        true_cases = match_by_column(model, truth, is_single=batch.is_single)
    else:
        true_cases = replace(batch, matrix=truth, columns=None)
    cells = truth.shape[0] * (truth.shape[1] if true_cases.columns is None else variables)
    if cells != batch.count * variables or true_cases.count != batch.count:
        raise InputError(
            f"the truth has the shape {truth.shape}, but there are {batch.count:,} case(s) of {variables:,} variables"
        )
    return true_cases


def _load_states(model: xr.Dataset, true_cases: Batch, cases: slice) -> np.ndarray:
    """Load the true states, with -1 for missing. For an Ising model they are given as the nodes' values."""
    block = true_cases.make_loader(cases)()
    if isinstance(true_cases.likelihood, SpinLikelihood):
        state_of_spin = np.array([0, -1, 1])
        return state_of_spin[true_cases.likelihood.to_spins(block) + 1]
    return check_symbols(block, states_of(model))
