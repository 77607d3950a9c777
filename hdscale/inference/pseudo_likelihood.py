"""The pseudo-likelihood of an Ising or Gaussian model: the log probability of each value given the rest of its row.

It scores a model on new data, and it fits an Ising model's fields. A missing neighbour counts as its node's mean.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.runtime import Runtime
from hdscale.inference.batch import match_by_column
from hdscale.inference.blockwise import hash_evidence, make_blocks, split_cases
from hdscale.inference.families import family_of
from hdscale.inference.gaussian import GaussianParameters
from hdscale.inference.likelihoods import SpinLikelihood, spins_of
from hdscale.inference.models import couplings_of
from hdscale.inference.result import PSEUDO_LIKELIHOOD
from hdscale.store.blocks import Block
from hdscale.store.datasets import build_result
from hdscale.store.fingerprint import format_fingerprint
from hdscale.store.matrix import Matrix

# A ridge penalty keeps the field of a node finite when its neighbours predict it without fail.
_RIDGE = 0.01
_FIELD_TOLERANCE = 1e-7
_MAX_NEWTON_STEPS = 100
# The temporary arrays that are made from a block take about this much memory for each of its values.
_WORK_BYTES_PER_VALUE = 48


class _IsingParameters(NamedTuple):
    """An Ising model's arrays, in a form that can be sent to workers."""

    levels: SpinLikelihood
    couplings: scipy.sparse.csr_array
    mean: np.ndarray
    field: np.ndarray

    @classmethod
    def from_model(cls, model: xr.Dataset) -> _IsingParameters:
        mean = model["mean"].values if "mean" in model else np.zeros(model.sizes["variable"])
        return cls(spins_of(model), couplings_of(model), mean, model["field"].values)

    def compute_local_fields(self, spins: np.ndarray) -> np.ndarray:
        """Each node's field plus its neighbours' influence, which is half the log odds that its spin is +1."""
        return self.field + np.where(spins, spins, self.mean) @ self.couplings


def score_pseudo_likelihood(model: xr.Dataset, matrix: Matrix, runtime: Runtime) -> xr.Dataset:
    """Find the mean log probability, or log density, of each node's observed values."""
    if family_of(model).is_discrete:
        log_likelihoods = partial(_ising_log_likelihoods, _IsingParameters.from_model(model))
    else:
        log_likelihoods = partial(_gaussian_log_likelihoods, GaussianParameters.from_model(model))
    blocks = _read_blocks(model, matrix, runtime, keep_in_memory=False)
    total, count, data_hash = blocks.sum(_sum_by_node, None, log_likelihoods)
    if not count.any():
        raise InputError("every value of the data is missing, so there is nothing to score")
    return build_result(
        PSEUDO_LIKELIHOOD,
        {"log_likelihood": total / np.maximum(count, 1), "count": count},
        {str(name): coord.variable for name, coord in model.coords.items()},
        fingerprint=format_fingerprint(data_hash),
        notes=matrix.notes,
        attributes={
            "pseudo_likelihood": total.sum() / count.sum(),
            "observed": count.sum(),
            "converged": True,
            "certified": True,
            "family": model.attrs["family"],
            "model": model.attrs["fingerprint"],
        },
    )


def _ising_log_likelihoods(ising: _IsingParameters, values: np.ndarray) -> np.ndarray:
    spins = ising.levels.to_spins(values)
    return np.where(spins, -np.logaddexp(0, -2 * spins * ising.compute_local_fields(spins)), np.nan)


def _gaussian_log_likelihoods(gaussian: GaussianParameters, values: np.ndarray) -> np.ndarray:
    z = gaussian.standardise(values)
    return -((z - np.nan_to_num(z) @ gaussian.partial_correlations) ** 2 + np.log(2 * np.pi * gaussian.spread**2)) / 2


def _sum_by_node(
    block: Block, _: None, log_likelihoods: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, int]:
    terms = log_likelihoods(block.values)
    return np.nansum(terms, axis=0), (~np.isnan(terms)).sum(axis=0), hash_evidence(block, None)


def fit_fields_to_data(model: xr.Dataset, matrix: Matrix, runtime: Runtime) -> np.ndarray:
    """Find the fields that maximise an Ising model's pseudo-likelihood, with its couplings held fixed.

    Each field enters only its own node's terms, so Newton's method runs on all of them side by side.
    """
    blocks = _read_blocks(model, matrix, runtime, keep_in_memory=True)
    ising = _IsingParameters.from_model(model)
    max_step = np.ones_like(ising.field)
    step = np.zeros_like(ising.field)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient, curvature = blocks.sum(_sum_field_derivatives, None, ising)
        newton_step = (gradient - _RIDGE * ising.field) / (curvature + _RIDGE)
        # Each change of direction halves the longest step allowed, so that no field can oscillate for ever.
        max_step = np.where(newton_step * step < 0, max_step / 2, max_step)
        step = newton_step.clip(-max_step, max_step)
        ising = ising._replace(field=ising.field + step)
        if abs(step).max() < _FIELD_TOLERANCE:
            break
    return ising.field


def _sum_field_derivatives(block: Block, _: None, ising: _IsingParameters) -> np.ndarray:
    """The log pseudo-likelihood's first derivative in each field, and minus its second."""
    spins = ising.levels.to_spins(block.values)
    expected = np.tanh(ising.compute_local_fields(spins))
    is_observed = spins != 0
    return np.array([((spins - expected) * is_observed).sum(axis=0), ((1 - expected**2) * is_observed).sum(axis=0)])


def _read_blocks(model: xr.Dataset, matrix: Matrix, runtime: Runtime, *, keep_in_memory: bool) -> Blocks:
    batch = match_by_column(model, matrix, is_single=False)
    nodes = model.sizes["variable"]
    slices = split_cases(batch, runtime, _WORK_BYTES_PER_VALUE * nodes)
    return make_blocks(batch, runtime, slices, cache_bytes=4 * batch.count * nodes if keep_in_memory else 0)
