"""Turning a result of `select_graph` into a model, which is one joint distribution.

The graph was fitted by a regression for each node. Each of its weights is the mean of two coefficients, and some
coefficients are dropped, so the regressions' intercepts do not suit the weights, and an Ising model's fields must be
fitted again. For the same reason a Gaussian model's precision matrix may not be positive definite.
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.declarations.shared import Result
from hdscale.errors import InputError, quote_some, warn
from hdscale.execution.runtime import Runtime
from hdscale.inference.families import GAUSSIAN, ISING, family_of
from hdscale.inference.gaussian import MAX_PARTIAL_CORRELATION_EIGENVALUE
from hdscale.inference.ising_fields import fit_fields_to_means
from hdscale.inference.models import couplings_of, make_coupled_model
from hdscale.inference.pseudo_likelihood import fit_fields_to_data
from hdscale.inference.result import MODEL
from hdscale.jobs import as_result
from hdscale.store.matrix import Matrix

# Names that results use. A node's attribute with such a name, as a senator's `state` has, gets the prefix `variable_`.
_RESERVED_NAMES = ("state", "states", "row", "evidence", "marginal", "assignment", "log_likelihood", "count")
# The arrays that an Ising model takes unchanged from its graph.
_ISING_NODE_ARRAYS = ("mean", "negative_level", "positive_level")


def as_model(source: Result) -> xr.Dataset:
    """Return a model, given a model or a fitted graph, in memory or in a store."""
    result = as_result(source, *_CONVERTERS)
    return _CONVERTERS[result.attrs["kind"]](result)


def fit_joint_to_means(graph: xr.Dataset) -> xr.Dataset:
    """Make the graph's model. In an Ising model, each node gets the mean that it had in the data."""
    model = _convert_graph(graph)
    if family_of(model) is not ISING:
        return model
    notes = []
    is_nearly_constant = (graph["status"] == "not estimable") & (graph["negative_level"] < graph["positive_level"])
    if is_nearly_constant.any():
        nodes = quote_some(graph["node"].values[is_nearly_constant])
        notes.append(
            f"the graph does not record which value is the rare one of {nodes}, so both count as equally likely; give "
            "joint_model the data to learn that"
        )
        warn(notes[0])
    fields = fit_fields_to_means(couplings_of(model), model["mean"].values, intercepts=model["field"].values)
    return _replace_fields(model, fields, notes)


def fit_joint_to_data(graph: xr.Dataset, matrix: Matrix, runtime: Runtime) -> xr.Dataset:
    """Make the graph's model. An Ising model gets the fields that maximise the pseudo-likelihood of the data."""
    model = _convert_graph(graph)
    if family_of(model) is not ISING:
        return model
    return _replace_fields(model, fit_fields_to_data(model, matrix, runtime))


# How each kind of result becomes a model.
_CONVERTERS: dict[str, Callable[[xr.Dataset], xr.Dataset]] = {
    MODEL.name: lambda model: model,
    "graph": fit_joint_to_means,
}


def _convert_graph(graph: xr.Dataset) -> xr.Dataset:
    """Make a model with the graph's weights and labels. An Ising model's fields are still the intercepts."""
    family_name, transform = graph.attrs["family"], graph.attrs["transform"]
    if family_name not in (ISING.name, GAUSSIAN.name) or transform != "none":
        raise InputError(
            "only an Ising graph, or a Gaussian one without a transform, is a joint model of its data; this one has "
            f"family {family_name!r} and transform {transform!r}"
        )
    source, target = (graph.indexes["node"].get_indexer(graph[end].values) for end in ("source", "target"))
    convert = _convert_ising if family_name == ISING.name else _convert_gaussian
    model = convert(graph, source, target)
    taken = (*_RESERVED_NAMES, *model.variables, *model.dims)
    new_names = {"node": "variable"} | {name: f"variable_{name}" for name in taken}
    labels = {name: ("variable", coord.values) for name, coord in graph.coords.items() if coord.dims == ("node",)}
    return model.assign_coords({new_names.get(str(name), name): coord for name, coord in labels.items()})


def _convert_ising(graph: xr.Dataset, source: np.ndarray, target: np.ndarray) -> xr.Dataset:
    node_arrays = {"field": graph["intercept"].values} | {name: graph[name].values for name in _ISING_NODE_ARRAYS}
    return make_coupled_model(ISING, source, target, graph["weight"].values, node_arrays)


def _convert_gaussian(graph: xr.Dataset, source: np.ndarray, target: np.ndarray) -> xr.Dataset:
    is_estimable = graph["status"].values != "not estimable"
    spread = graph["scale"].values * np.sqrt(np.where(is_estimable, graph["residual_variance"].values.clip(1e-12), 1))
    weight, notes = _shrink_until_definite(source, target, graph["weight"].values.astype(float), graph.sizes["node"])
    return make_coupled_model(GAUSSIAN, source, target, weight, {"mean": graph["mean"].values, "spread": spread}, notes)


def _shrink_until_definite(
    source: np.ndarray, target: np.ndarray, weight: np.ndarray, nodes: int
) -> tuple[np.ndarray, list[str]]:
    """Return the partial correlations W, scaled down if `I - W` is not positive definite, and a note if they were."""
    from scipy.sparse.linalg import eigsh

    upper = scipy.sparse.csr_array((weight, (source, target)), shape=(nodes, nodes))
    start = np.random.default_rng(0).normal(size=nodes)
    largest = eigsh(upper + upper.T, 1, which="LA", v0=start, tol=1e-9)[0][0] if weight.any() else 0.0
    if largest < 1 - 1e-6:
        return weight, []
    note = (
        f"the fitted precision matrix is not positive definite (its scaled form has the eigenvalue {1 - largest:.3g}), "
        f"so the partial correlations were multiplied by {MAX_PARTIAL_CORRELATION_EIGENVALUE / largest:.4g}"
    )
    warn(note)
    return weight * MAX_PARTIAL_CORRELATION_EIGENVALUE / largest, [note]


def _replace_fields(model: xr.Dataset, fields: np.ndarray, notes: Sequence[str] = ()) -> xr.Dataset:
    """Make the Ising model afresh with these fields, so that its fingerprint covers them."""
    node_arrays = {"field": fields} | {name: model[name].values for name in _ISING_NODE_ARRAYS}
    source, target, weight = (model[name].values for name in ("source", "target", "weight"))
    return make_coupled_model(ISING, source, target, weight, node_arrays, notes).assign_coords(model.coords)
