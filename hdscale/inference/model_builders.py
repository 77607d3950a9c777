"""A model of each family, built from the parameters that a user gives."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
from numpy.typing import ArrayLike

from hdscale.declarations.values import Count
from hdscale.errors import InputError
from hdscale.inference.factor_graph import flatten_factors
from hdscale.inference.families import CHAIN, CODE, GRID, ISING, family_of
from hdscale.inference.models import make_code_model, make_coupled_model, make_model, make_table_model
from hdscale.inference.options import ChannelOptions, GridOptions
from hdscale.inference.parameters import (
    DenseOrSparse,
    check_distributions,
    check_finite,
    check_numbers,
    check_sparse,
    check_state_by_feature,
    repeat_if_scalar,
)
from hdscale.store.labels import make_axis

# A binary feature's probability is kept this far from 0 and 1, so that its logarithm can be multiplied by zero.
_MIN_PROBABILITY = 1e-15
_MAX_GRID_STATES = 2**12


def build_from_tables(
    states: Sequence[int], factors: Sequence[tuple[Sequence[int], ArrayLike]] | Mapping[tuple[int, ...], ArrayLike]
) -> xr.Dataset:
    """Build a model from each variable's number of states, and each factor's variables and table."""
    if np.ndim(states) != 1:
        raise InputError(f"states must list each variable's number of states, such as [2, 2, 3], not {states!r}")
    counts = [Count().check("a variable's number of states", count) for count in states]
    if not isinstance(factors, Iterable):
        raise InputError(f"factors must list pairs of variables and a table, such as [([0], [1, 2])], not {factors!r}")
    pairs = factors.items() if isinstance(factors, Mapping) else factors
    checked = [_check_factor(number, factor, counts) for number, factor in enumerate(pairs)]
    return make_table_model(np.array(counts, np.int64), *flatten_factors(checked))


def _check_factor(number: int, factor: object, states: Sequence[int]) -> tuple[list[int], np.ndarray]:
    if not isinstance(factor, tuple | list) or len(factor) != 2:
        raise InputError(f"factor {number} must be a pair: its variables' numbers, and its table")
    variables, table = factor
    from_zero = Count(at_least=0)
    scope = [from_zero.check(f"a variable of factor {number}", v) for v in np.atleast_1d(variables).tolist()]
    # A variable that does not exist is reported when the model is made.
    shape = [states[v] if v < len(states) else None for v in scope]
    return scope, check_numbers(f"the table of factor {number}", table, shape)


def build_chain(
    transition: ArrayLike,
    *,
    start: ArrayLike | None,
    emission: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    means: ArrayLike | None = None,
    variances: ArrayLike | None = None,
    length: int | None = None,
    notes: Sequence[str] = (),
) -> xr.Dataset:
    """Build a hidden Markov chain, with at most one sort of emission."""
    states = len(check_numbers("transition", transition, (None, None)))
    arrays = {
        "start": np.full(states, 1 / states) if start is None else check_distributions("start", start, (states,)),
        "transition": check_distributions("transition", transition, (states, states)),
    }
    sorts_given = sum(parameter is not None for parameter in (emission, probabilities, means))
    if sorts_given > 1 or (means is None) != (variances is None):
        raise InputError("give only one of emission, probabilities, and means with variances")
    if emission is not None:
        arrays["emission"] = check_distributions("emission", emission, (states, None))
    if probabilities is not None:
        arrays["probabilities"] = _check_binary_features(probabilities, states)
    if means is not None and variances is not None:
        arrays |= _check_gaussian_features(means, variances, states)
    return make_model(CHAIN, arrays, notes, states=states, shape=None if length is None else [length])


def _check_binary_features(values: ArrayLike, states: int) -> np.ndarray:
    probabilities = check_state_by_feature("probabilities", values, states)
    low, high = probabilities.min(), probabilities.max()
    if low < 0 or high > 1:
        raise InputError(f"probabilities must lie between 0 and 1, not from {low:g} to {high:g}")
    return probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)


def _check_gaussian_features(means: ArrayLike, variances: ArrayLike, states: int) -> dict[str, np.ndarray]:
    means = check_state_by_feature("means", means, states)
    variances = check_state_by_feature("variances", repeat_if_scalar(variances, states), states)
    if variances.shape[1] not in (1, means.shape[1]) or variances.min() <= 0:
        raise InputError("variances must be above 0: one for all, one for each state, or one for each of the means")
    return {"means": means, "variances": np.broadcast_to(variances, means.shape).copy()}


def _channel_emissions(levels: np.ndarray, channel: ChannelOptions) -> dict[str, np.ndarray]:
    """The arrays that say how states with these levels look after the channel."""
    states = len(levels)
    if channel.flip is not None:
        return {"emission": np.where(np.eye(states, dtype=bool), 1 - channel.flip, channel.flip / (states - 1))}
    if channel.noise is not None:
        return _check_gaussian_features(levels, channel.noise**2, states)
    return {}


def build_grid(options: GridOptions, *, pairwise: ArrayLike | None, levels: ArrayLike | None) -> xr.Dataset:
    """Build a grid whose neighbours cost `pairwise`, or else a truncated linear function of their difference."""
    states = options.states or _count_grid_states(pairwise, levels)
    if not 2 <= states <= _MAX_GRID_STATES:
        raise InputError(f"a grid may have from 2 to {_MAX_GRID_STATES:,} states, not {states:,}")
    if pairwise is None:
        steps = np.arange(states)
        pairwise = options.smoothness * np.minimum(abs(steps[:, None] - steps), options.truncation)
    costs = check_numbers("pairwise", pairwise, (states, states))
    if not np.isfinite(costs.min()):
        raise InputError(f"the least of the pairwise costs must be finite, not {costs.min()}")
    if levels is not None and options.noise is None:
        raise InputError("levels are the states' values before noise is added, so give noise too")
    levels = np.arange(states) if levels is None else check_finite("levels", levels, (states,))
    arrays = {"pairwise": costs} | _channel_emissions(levels, options)
    return make_model(GRID, arrays, states=states, shape=options.shape)


def _count_grid_states(pairwise: ArrayLike | None, levels: ArrayLike | None) -> int:
    if pairwise is not None:
        return len(np.atleast_1d(pairwise))
    return 2 if levels is None else int(np.size(levels))


def build_code(checks: DenseOrSparse | xr.Dataset, channel: ChannelOptions) -> xr.Dataset:
    """Build a code from a matrix with a row for each check, or from the checks of another code."""
    emissions = _channel_emissions(np.array([1.0, -1.0]), channel)
    if isinstance(checks, xr.Dataset):
        if family_of(checks) is not CODE:
            raise InputError(f"expected parity checks, not {family_of(checks).description}")
        return make_code_model(checks.attrs["shape"][0], checks["degree"].values, checks["scope"].values, emissions)
    matrix = check_sparse("checks", checks)
    if (matrix.data != 1).any():
        raise InputError(f"a parity-check matrix holds only 0 and 1, not {matrix.data[matrix.data != 1][0]:g}")
    return make_code_model(matrix.shape[1], np.diff(matrix.indptr), matrix.indices, emissions)


def build_ising(couplings: DenseOrSparse, fields: ArrayLike) -> xr.Dataset:
    """Build an Ising model on the spins -1 and +1. The columns of a DataFrame of couplings name its variables."""
    matrix = check_sparse("couplings", couplings)
    nodes = matrix.shape[0]
    is_finite_square = matrix.shape == (nodes, nodes) and np.isfinite(matrix.data).all()
    if not is_finite_square or matrix.diagonal().any() or abs(matrix - matrix.T).max() > 1e-6 * abs(matrix).max():
        raise InputError("couplings must be a finite symmetric matrix with a zero diagonal; each edge is in it twice")
    upper = scipy.sparse.triu(matrix).tocoo()
    node_arrays = {
        "field": check_finite("fields", repeat_if_scalar(fields, nodes), (nodes,)),
        "negative_level": -np.ones(nodes),
        "positive_level": np.ones(nodes),
    }
    model = make_coupled_model(ISING, upper.row, upper.col, upper.data, node_arrays)
    if isinstance(couplings, pd.DataFrame):
        return model.assign_coords(variable=make_axis(couplings.columns).index.values)
    return model
