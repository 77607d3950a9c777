"""Models as Datasets, which are saved like any result, and the factor graph that each family unrolls into.

A chain or a grid need not have a size: the evidence then gives it one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.checkpoint import digest
from hdscale.inference.graph import FactorGraph, table_sizes, unconnected, with_pairs, with_tables
from hdscale.inference.sensors import log_of
from hdscale.linalg.runs import offsets
from hdscale.store.results import make_result

# A marginal is padded to the most states of any variable, and NumPy has only so many axes.
MOST_STATES, MOST_AXES = 2**16, 32


def make_model(family: str, variables: Mapping[str, Any], notes: Sequence[str] = (), **attributes: Any) -> xr.Dataset:
    arrays = {name: np.asarray(values) for name, (_, values) in variables.items()}
    plain = {name: array.tolist() if array.dtype == object else array for name, array in arrays.items()}
    return make_result(
        "model", variables, {}, digest(family, plain, attributes)[:16], notes, {"family": family} | attributes
    )


def table_model(states: np.ndarray, degrees: np.ndarray, scopes: np.ndarray, potentials: np.ndarray) -> xr.Dataset:
    """The factors' variables, and their tables with the last variable changing fastest, are laid end to end."""
    check_scopes(states, degrees, scopes)
    if (wrong := ~(np.isfinite(potentials) & (potentials >= 0))).any():
        ends = np.cumsum(table_sizes(states, offsets(degrees), scopes))
        at = np.argmax(wrong)
        raise InputError(
            f"factor {np.searchsorted(ends, at, 'right')} has the entry {potentials[at]:g}; entries are finite and "
            "not negative, so give potentials and not their logarithms"
        )
    variables = {"states": ("variable", states), "degree": ("factor", degrees), "scope": ("edge", scopes)}
    return make_model("tables", variables | {"potential": ("entry", potentials)}, shape=[len(states)])


def parity_model(bits: int, degrees: np.ndarray, scopes: np.ndarray, channel: Mapping[str, Any]) -> xr.Dataset:
    variables = {
        "degree": ("factor", degrees[degrees > 0].astype(np.int64)),
        "scope": ("edge", scopes.astype(np.int64)),
    }
    return make_model("code", variables | dict(channel), shape=[bits], states=2)


def check_scopes(states: np.ndarray, degrees: np.ndarray, scopes: np.ndarray) -> None:
    if not len(states):
        raise InputError("a model needs at least one variable")
    if (wrong := (states < 1) | (states > MOST_STATES)).any():
        raise InputError(
            f"variable {np.argmax(wrong)} has {states[wrong][0]} states; a variable may have from 1 to {MOST_STATES:,}"
        )
    if degrees.max(initial=0) > MOST_AXES:
        raise InputError(f"factor {degrees.argmax()} has {degrees.max()} variables; a table may have up to {MOST_AXES}")
    factor = np.repeat(np.arange(len(degrees)), degrees)
    if (wrong := (scopes < 0) | (scopes >= len(states))).any():
        raise InputError(
            f"factor {factor[wrong][0]} names variable {scopes[wrong][0]}, but the variables are numbered from 0 to "
            f"{len(states) - 1}"
        )
    pairs = np.sort(factor * len(states) + scopes)
    if len(twice := pairs[1:][pairs[1:] == pairs[:-1]]):
        raise InputError("factor {} names variable {} twice".format(*divmod(twice[0], len(states))))


def shape_of(model: xr.Dataset) -> tuple[int, ...] | None:
    """How the variables are arranged, unless that is left to the evidence."""
    return tuple(model.attrs["shape"]) if "shape" in model.attrs else None


def states_of(model: xr.Dataset) -> np.ndarray | int:
    return model["states"].values if "states" in model else model.attrs["states"]


def labels_of(model: xr.Dataset, shape: tuple[int, ...]) -> pd.Index:
    return model.indexes["variable"] if "variable" in model.indexes else pd.RangeIndex(math.prod(shape))


def couplings_of(model: xr.Dataset) -> scipy.sparse.csr_array:
    """The weights of an Ising or Gaussian model, as a symmetric matrix."""
    ends, nodes = (model["source"].values, model["target"].values), model.sizes["variable"]
    upper = scipy.sparse.csr_array((model["weight"].values, ends), shape=(nodes, nodes))
    return (upper + upper.T).tocsr()


def unroll(model: xr.Dataset, shape: tuple[int, ...]) -> FactorGraph:
    graph = unconnected(np.broadcast_to(states_of(model), math.prod(shape)))
    return _FAMILIES[model.attrs["family"]](model, graph, shape)


def _tables(model: xr.Dataset, graph: FactorGraph, _: tuple[int, ...]) -> FactorGraph:
    return with_tables(graph, model["degree"].values, model["scope"].values, log_of(model["potential"].values))


def _code(model: xr.Dataset, graph: FactorGraph, _: tuple[int, ...]) -> FactorGraph:
    degrees = model["degree"].values
    return replace(graph, first=offsets(degrees), variable=model["scope"].values, table=0 * degrees, kind="parity")


def _chain(model: xr.Dataset, graph: FactorGraph, shape: tuple[int, ...]) -> FactorGraph:
    # A case that ends early must not pay for the factors beyond its end, so the table keeps its own scale.
    steps, table = np.arange(shape[0]), log_of(model["transition"].values)
    graph = with_pairs(graph, np.column_stack([steps[:-1], steps[1:]]), np.zeros_like(table))
    unary = np.append(graph.unary, log_of(model["start"].values))
    return replace(graph, values=table.reshape(-1), unary=unary, prior=np.where(steps == 0, len(graph.unary), 0))


def _grid(model: xr.Dataset, graph: FactorGraph, shape: tuple[int, ...]) -> FactorGraph:
    pixel, costs = np.arange(math.prod(shape)).reshape(shape), model["pairwise"].values
    ends = (pixel[:, :-1], pixel[:, 1:]), (pixel[:-1], pixel[1:])
    pairs = np.vstack([np.column_stack([left.ravel(), right.ravel()]) for left, right in ends])
    graph = with_pairs(graph, pairs[np.argsort(pairs[:, 0], kind="stable")], -costs)
    distance = abs(np.arange(len(costs))[:, None] - np.arange(len(costs)))
    ramp = (
        len(costs) > 2
        and 0 <= costs[0, 1] < np.inf
        and (costs == np.minimum(costs[0, 1] * distance, costs[0, -1])).all()
    )
    return replace(graph, kind="ramp" if ramp else "table", least_width=min(shape))


def _ising(model: xr.Dataset, graph: FactorGraph, _: tuple[int, ...]) -> FactorGraph:
    weight, spin = model["weight"].values, np.array([-1.0, 1.0])
    graph = replace(graph, prior=2 * np.arange(graph.visible), unary=np.outer(model["field"].values, spin).ravel())
    pairs = np.column_stack([model["source"].values, model["target"].values]).ravel()
    return with_tables(graph, np.full(len(weight), 2), pairs, np.outer(weight, np.outer(spin, spin)).ravel())


_FAMILIES = {"tables": _tables, "code": _code, "chain": _chain, "grid": _grid, "ising": _ising}
