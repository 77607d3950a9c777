"""Models from their parameters, checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError, check_count, check_number
from hdscale.inference.graph import flattened
from hdscale.inference.models import make_model, parity_model, table_model

# Binary features' chances are kept this far from 0 and 1, so that their logarithms can be multiplied by zero.
_SURE = 1e-15


def numbers(name: str, values: Any, shape: Sequence[int | None]) -> np.ndarray:
    """`values` as floats in this shape, in which None is any length but 0."""
    try:
        array = np.array(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None
    array = array.reshape(-1) if len(shape) == 1 and 1 in array.shape else array
    if (
        array.ndim != len(shape)
        or not array.size
        or any(want not in (None, size) for want, size in zip(shape, array.shape, strict=True))
    ):
        raise InputError(
            f"{name} must have the shape {' x '.join(str(size or 'n') for size in shape)}, not {array.shape}"
        )
    if np.isnan(array).any():
        raise InputError(f"{name} holds NaN")
    return array


def _finite(name: str, values: Any, shape: Sequence[int | None]) -> np.ndarray:
    if np.isinf(array := numbers(name, values, shape)).any():
        raise InputError(f"{name} holds an infinite value")
    return array


def _distributions(name: str, values: Any, shape: Sequence[int | None]) -> np.ndarray:
    array = _finite(name, values, shape)
    sums = np.atleast_1d(array.sum(axis=-1))
    if array.min() < 0:
        raise InputError(f"{name} holds {array.min():g}; give probabilities, not their logarithms")
    if (wrong := abs(sums - 1) > 1e-3).any():
        which = f"row {np.argmax(wrong)} of " * (array.ndim > 1)
        raise InputError(
            f"{which}{name} adds up to {sums[wrong][0]:g}, not 1" + "; rows are the given state" * bool(which)
        )
    return array


def _by_feature(name: str, values: Any, states: int) -> np.ndarray:
    return _finite(name, np.reshape(values, (-1, 1)) if np.ndim(values) == 1 else values, (states, None))


def emissions(
    states: int, emission: Any = None, probabilities: Any = None, means: Any = None, variances: Any = None
) -> dict[str, Any]:
    """The variables that say how a state shows itself."""
    if sum(given is not None for given in (emission, probabilities, means)) > 1 or (means is None) != (
        variances is None
    ):
        raise InputError("give only one of emission, probabilities, and means with variances")
    if emission is not None:
        return {"emission": (("state", "symbol"), _distributions("emission", emission, (states, None)))}
    if probabilities is not None:
        chance = _by_feature("probabilities", probabilities, states)
        if chance.min() < 0 or chance.max() > 1:
            raise InputError(f"probabilities must lie between 0 and 1, not from {chance.min():g} to {chance.max():g}")
        return {"probabilities": (("state", "feature"), chance.clip(_SURE, 1 - _SURE))}
    if means is None:
        return {}
    center = _by_feature("means", means, states)
    spread = _by_feature("variances", np.full(states, variances) if np.ndim(variances) == 0 else variances, states)
    if spread.shape[1] not in (1, center.shape[1]) or spread.min() <= 0:
        raise InputError("variances must be above 0: one for all, one for each state, or one for each of the means")
    return {"means": (("state", "feature"), center), "variances": (("state", "feature"), spread + 0 * center)}


def _channel(levels: np.ndarray, noise: float | None, flip: float | None) -> dict[str, Any]:
    """A state is seen as its level plus Gaussian noise, or is changed to any other with the chance `flip`."""
    if noise is not None and flip is not None:
        raise InputError("give noise or flip, not both")
    if flip is not None:
        chance, same = check_number("flip", flip, zero=True, most=1), np.eye(len(levels), dtype=bool)
        return emissions(len(levels), np.where(same, 1 - chance, chance / (len(levels) - 1)))
    return {} if noise is None else emissions(len(levels), means=levels, variances=check_number("noise", noise) ** 2)


def chain(start: Any, transition: Any, length: int | None, notes: Sequence[str] = (), **shown: Any) -> xr.Dataset:
    states = len(numbers("transition", transition, (None, None)))
    variables = {
        "start": ("state", np.full(states, 1 / states) if start is None else _distributions("start", start, (states,))),
        "transition": (("state", "next_state"), _distributions("transition", transition, (states, states))),
    }
    shape = None if length is None else [check_count("length", length)]
    return make_model("chain", variables | emissions(states, **shown), notes, states=states, shape=shape)


def grid(
    states: Any, smoothness: float, truncation: float, pairwise: Any, shape: Any, levels: Any, noise: Any, flip: Any
) -> xr.Dataset:
    if states is None:
        states = len(np.atleast_1d(pairwise)) if pairwise is not None else 2 if levels is None else np.size(levels)
    if (states := check_count("states", states, least=2)) > 2**12:
        raise InputError(f"a grid may have up to {2**12:,} states, not {states:,}")
    if pairwise is None:
        steps, cap = np.arange(states), states if truncation == np.inf else check_number("truncation", truncation)
        distance = np.minimum(abs(steps[:, None] - steps), cap)
        pairwise = float(_finite("smoothness", [smoothness], (1,))[0]) * distance
    costs = numbers("pairwise", pairwise, (states, states))
    if not -np.inf < costs.min() < np.inf:
        raise InputError(f"the least of the pairwise costs must be finite, not {costs.min()}")
    if shape is not None:
        if np.shape(shape) != (2,):
            raise InputError(f"shape must be a height and a width, not {shape!r}")
        shape = [check_count("each side of shape", side) for side in shape]
    if levels is not None and noise is None:
        raise InputError("levels are what the states look like under noise, so give noise too")
    levels = np.arange(len(costs)) if levels is None else _finite("levels", levels, (len(costs),))
    variables = {"pairwise": (("state", "next_state"), costs)} | _channel(levels, noise, flip)
    return make_model("grid", variables, states=len(costs), shape=shape)


def code(checks: Any, noise: float | None, flip: float | None) -> xr.Dataset:
    """`checks` is a code already, or a matrix with a row for each check."""
    channel = _channel(np.array([1.0, -1.0]), noise, flip)
    if isinstance(checks, xr.Dataset):
        if checks.attrs["family"] != "code":
            raise InputError(f"expected parity checks, not a model of {checks.attrs['family']}")
        return parity_model(checks.attrs["shape"][0], checks["degree"].values, checks["scope"].values, channel)
    matrix = _sparse("checks", checks)
    if (matrix.data != 1).any():
        raise InputError(f"a parity-check matrix holds only 0 and 1, not {matrix.data[matrix.data != 1][0]:g}")
    return parity_model(matrix.shape[1], np.diff(matrix.indptr), matrix.indices, channel)


def _sparse(name: str, values: Any) -> scipy.sparse.csr_array:
    given = values if scipy.sparse.issparse(values) else _finite(name, values, (None, None))
    matrix = scipy.sparse.csr_array(given, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def ising(couplings: Any, fields: Any) -> xr.Dataset:
    matrix = _sparse("couplings", couplings)
    nodes = matrix.shape[0]
    square = matrix.shape == (nodes, nodes) and np.isfinite(matrix.data).all()
    if not square or matrix.diagonal().any() or abs(matrix - matrix.T).max() > 1e-6 * abs(matrix).max():
        raise InputError("couplings must be a finite symmetric matrix with a zero diagonal; each edge is in it twice")
    upper = scipy.sparse.triu(matrix).tocoo()
    field = _finite("fields", np.full(nodes, fields) if np.ndim(fields) == 0 else fields, (nodes,))
    own = {"field": field, "negative_level": -np.ones(nodes), "positive_level": np.ones(nodes)}
    return pairwise_model("ising", upper.row, upper.col, upper.data, own)


def pairwise_model(
    family: str,
    source: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    own: dict[str, Any],
    notes: Sequence[str] = (),
) -> xr.Dataset:
    """An Ising or Gaussian model. Edges name their nodes by position."""
    edges = {"source": source.astype(np.int64), "target": target.astype(np.int64), "weight": weight.astype(float)}
    variables = {name: ("edge", values) for name, values in edges.items()}
    variables |= {name: ("variable", np.asarray(values, float)) for name, values in own.items()}
    nodes = len(next(iter(own.values())))
    return make_model(family, variables, notes, shape=[nodes], states=2 if family == "ising" else None)


def tables(states: Any, factors: Sequence[tuple[Sequence[int], Any]]) -> xr.Dataset:
    if np.ndim(states) != 1:
        raise InputError(f"states must list each variable's number of states, such as [2, 2, 3], not {states!r}")
    counts = np.array([check_count("a variable's number of states", count) for count in states], np.int64)
    checked = []
    for f, factor in enumerate(factors.items() if isinstance(factors, Mapping) else factors):
        if not isinstance(factor, tuple | list) or len(factor) != 2:
            raise InputError(f"factor {f} must be a pair: its variables' numbers, and its table")
        scope, table = factor
        scope = [check_count(f"a variable of factor {f}", v, least=0) for v in np.atleast_1d(scope).tolist()]
        shape = [int(counts[v]) if v < len(counts) else None for v in scope]
        checked.append((scope, numbers(f"the table of factor {f}", table, shape)))
    return table_model(counts, *flattened(checked))
