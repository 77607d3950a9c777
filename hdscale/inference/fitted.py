"""A fitted graph as one joint distribution, and how well that predicts each node from the rest.

Each node's intercept was fitted beside its own regression. The graph's weights are the means of two regressions, and
some are dropped, so the intercepts must be fitted again. Throughout, a missing neighbour counts as its node's mean.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError, listing, warn
from hdscale.execution.blocks import Blocks
from hdscale.execution.executor import Runtime
from hdscale.inference.batches import blocks_of, cut, hash_block
from hdscale.inference.constructors import pairwise_model
from hdscale.inference.evidence import labelled_batch
from hdscale.inference.fields import matching_fields
from hdscale.inference.gaussian import standardised
from hdscale.inference.models import couplings_of
from hdscale.inference.sensors import Levels
from hdscale.store.blocks import Block
from hdscale.store.fingerprint import fingerprint
from hdscale.store.locations import is_place
from hdscale.store.matrix import Matrix
from hdscale.store.results import make_result, read_result

# Keeps the field of a node finite if its neighbours predict it without fail.
_RIDGE = 0.01
_TOLERANCE, _MOST_STEPS = 1e-7, 100
# Where the partial correlations' largest eigenvalue is put when it is too large for any Gaussian.
_RADIUS = 0.99
# Names in results that a node's attribute, such as a senator's state, must not take.
_TAKEN = ("state", "states", "row", "evidence", "marginal", "assignment", "log_likelihood", "count")


def as_joint(given: Any) -> xr.Dataset:
    """A model, or a fitted graph as one, from a Dataset or a store."""
    item = read_result(given) if is_place(given) else given
    kind = item.attrs.get("kind") if isinstance(item, xr.Dataset) else None
    if kind not in ("model", "graph"):
        raise InputError(
            f"expected a model or a fitted graph, not {f'a {kind} result' if kind else type(item).__name__}"
        )
    return _joint_alone(item) if kind == "graph" else item


def _unrefitted(fit: xr.Dataset) -> xr.Dataset:
    family, nodes = fit.attrs["family"], fit.indexes["node"]
    if family not in ("ising", "gaussian") or fit.attrs["transform"] != "none":
        raise InputError(
            "only an Ising graph, or a Gaussian one without a transform, is a joint model of its data; this one has "
            f"family {family!r} and transform {fit.attrs['transform']!r}"
        )
    source, target = (nodes.get_indexer(fit[end].values) for end in ("source", "target"))
    weight, mean = fit["weight"].values.astype(float), fit["mean"].values.astype(float)
    usable = fit["status"].values != "not estimable"
    if family == "gaussian":
        spread = fit["scale"].values * np.sqrt(np.where(usable, fit["residual_variance"].values.clip(1e-12), 1))
        weight, notes = _definite(source, target, weight, len(nodes))
        model = pairwise_model(family, source, target, weight, {"mean": mean, "spread": spread}, notes)
    else:
        own = {"field": fit["intercept"].values, "mean": mean}
        own |= {name: fit[name].values for name in ("negative_level", "positive_level")}
        model = pairwise_model(family, source, target, weight, own)
    labels = {name: ("variable", coord.values) for name, coord in fit.coords.items() if coord.dims == ("node",)}
    renamed = {"node": "variable"} | {name: f"variable_{name}" for name in (*_TAKEN, *model.variables, *model.dims)}
    return model.assign_coords({renamed.get(str(name), name): coord for name, coord in labels.items()})


def _definite(source: np.ndarray, target: np.ndarray, weight: np.ndarray, nodes: int) -> tuple[np.ndarray, list[str]]:
    """The precision matrix is `I - W` up to scale, so it is positive definite if W's eigenvalues are under 1."""
    from scipy.sparse.linalg import eigsh

    upper = scipy.sparse.csr_array((weight, (source, target)), shape=(nodes, nodes))
    start = np.random.default_rng(0).normal(size=nodes)
    largest = eigsh(upper + upper.T, 1, which="LA", v0=start, tol=1e-9)[0][0] if weight.any() else 0.0
    if largest < 1 - 1e-6:
        return weight, []
    note = (
        f"the fitted precision matrix is not positive definite (its scaled form has the eigenvalue {1 - largest:.3g}), "
        f"so the partial correlations were multiplied by {_RADIUS / largest:.4g}"
    )
    warn(note)
    return weight * _RADIUS / largest, [note]


def _blocks(model: xr.Dataset, matrix: Matrix, runtime: Runtime, hold: bool) -> Blocks:
    batch = labelled_batch(model, matrix, single=False)
    cuts = cut(batch, runtime, 48 * batch.shape[0])
    return blocks_of(batch, runtime, cuts, hold * 4 * batch.count * batch.shape[0])


def _levels(model: xr.Dataset) -> Levels:
    return Levels(1, False, model["negative_level"].values, model["positive_level"].values)


def _predicted(
    levels: Levels, couplings: Any, mean: np.ndarray, field: np.ndarray, values: np.ndarray
) -> tuple[Any, Any]:
    spins = levels.spins(values)
    return spins, field + np.where(spins, spins, mean) @ couplings


def _slopes(block: Block, _: None, predict: Callable[..., Any]) -> np.ndarray:
    """The pseudo-likelihood's first derivative in each field, and minus its second."""
    spins, total = predict(block.values)
    expected, seen = np.tanh(total), spins != 0
    return np.array([((spins - expected) * seen).sum(axis=0), ((1 - expected**2) * seen).sum(axis=0)])


def _with_fields(model: xr.Dataset, field: np.ndarray, notes: list[str]) -> xr.Dataset:
    own = {"field": field} | {name: model[name].values for name in ("mean", "negative_level", "positive_level")}
    source, target, weight = (model[name].values for name in ("source", "target", "weight"))
    return pairwise_model("ising", source, target, weight, own, notes).assign_coords(model.coords)


def joint_on_data(fit: xr.Dataset, matrix: Matrix, runtime: Runtime) -> xr.Dataset:
    """With the fields that maximise the pseudo-likelihood of the data: for each, Newton steps of its own."""
    if (model := _unrefitted(fit)).attrs["family"] == "gaussian":
        return model
    blocks, field = _blocks(model, matrix, runtime, hold=True), model["field"].values
    predict = partial(_predicted, _levels(model), couplings_of(model), model["mean"].values)
    reach, last = np.ones_like(field), np.zeros_like(field)
    for _ in range(_MOST_STEPS):
        slope, curvature = blocks.sum(_slopes, None, partial(predict, field))
        step = (slope - _RIDGE * field) / (curvature + _RIDGE)
        # A step that turns back may go half as far, so no node can swing for ever.
        reach = np.where(step * last < 0, reach / 2, reach)
        last = step.clip(-reach, reach)
        field = field + last
        if abs(last).max() < _TOLERANCE:
            break
    return _with_fields(model, field, [])


def _joint_alone(fit: xr.Dataset) -> xr.Dataset:
    """With fields under which each node has the mean that it had in the data."""
    if (model := _unrefitted(fit)).attrs["family"] == "gaussian":
        return model
    notes, rare = [], (fit["status"] == "not estimable") & (fit["negative_level"] < fit["positive_level"])
    if rare.any():
        notes.append(
            f"the graph does not record which value is the rare one of {listing(fit['node'].values[rare])}, so both "
            "count as equally likely; give joint_model the data to learn that"
        )
        warn(notes[0])
    return _with_fields(model, matching_fields(couplings_of(model), model["mean"].values, model["field"].values), notes)


def _ising_terms(predict: Callable[..., Any], values: np.ndarray) -> np.ndarray:
    spins, total = predict(values)
    return np.where(spins, -np.logaddexp(0, -2 * spins * total), np.nan)


def _gaussian_terms(couplings: Any, mean: np.ndarray, spread: np.ndarray, values: np.ndarray) -> np.ndarray:
    scores = standardised(values, mean, spread)
    return -((scores - np.nan_to_num(scores) @ couplings) ** 2 + np.log(2 * np.pi * spread**2)) / 2


def _totals(block: Block, _: None, terms: Callable[..., Any]) -> tuple[np.ndarray, np.ndarray, int]:
    each = terms(block.values)
    return np.nansum(each, axis=0), (each == each).sum(axis=0), hash_block(block, None)


def score(model: xr.Dataset, matrix: Matrix, runtime: Runtime) -> xr.Dataset:
    """The mean log probability, or log density, of each observed value given the rest of its row."""
    couplings, mean = (
        couplings_of(model),
        model["mean"].values if "mean" in model else np.zeros(model.sizes["variable"]),
    )
    if model.attrs["family"] == "ising":
        terms = partial(_ising_terms, partial(_predicted, _levels(model), couplings, mean, model["field"].values))
    else:
        terms = partial(_gaussian_terms, couplings, mean, model["spread"].values)
    total, count, shares = _blocks(model, matrix, runtime, hold=False).sum(_totals, None, terms)
    if not count.any():
        raise InputError("every value is missing")
    variables = {"log_likelihood": ("variable", total / np.maximum(count, 1)), "count": ("variable", count)}
    attributes = {"pseudo_likelihood": total.sum() / count.sum(), "observed": count.sum(), "converged": True}
    attributes |= {"certified": True, "family": model.attrs["family"], "model": model.attrs["fingerprint"]}
    coords = {str(name): coord.variable for name, coord in model.coords.items()}
    return make_result("pseudo-likelihood", variables, coords, fingerprint(shares), matrix.notes, attributes)
