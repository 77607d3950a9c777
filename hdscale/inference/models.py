"""Models as Datasets, which are saved like any result, and the factor graph that a discrete model unrolls into.

A chain or a grid need not have a size. It is then unrolled to the size of its evidence.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.checkpoint import hash_values
from hdscale.inference.factor_graph import (
    FactorGraph,
    add_table_factors,
    count_table_entries,
    make_unconnected_graph,
    set_pair_factors,
)
from hdscale.inference.families import CHAIN, CODE, GRID, ISING, TABLES, Family, family_of
from hdscale.inference.likelihoods import log_of
from hdscale.inference.result import MODEL
from hdscale.linalg.segments import segment_offsets
from hdscale.store.datasets import build_result

# Every variable's marginal is padded to the largest number of states.
_MAX_STATES = 2**16
# A table has an axis for each of its variables, and NumPy limits the number of axes.
_MAX_DEGREE = 32

type Shape = tuple[int, ...]


def make_model(
    family: Family,
    arrays: Mapping[str, np.ndarray],
    notes: Sequence[str] = (),
    **attributes: int | Sequence[int] | None,
) -> xr.Dataset:
    """Label a model's arrays. Its fingerprint is a hash of its parameters."""
    return build_result(
        MODEL,
        arrays,
        {},
        fingerprint=hash_values(family.name, dict(arrays), attributes)[:16],
        notes=notes,
        attributes={"family": family.name, **attributes},
    )


def make_table_model(states: np.ndarray, degrees: np.ndarray, scopes: np.ndarray, potentials: np.ndarray) -> xr.Dataset:
    """Make a model from its factors' variables (`scopes`) and their flattened tables, each laid end to end."""
    check_scopes(states, degrees, scopes)
    is_invalid = ~(np.isfinite(potentials) & (potentials >= 0))
    if is_invalid.any():
        entry = np.argmax(is_invalid)
        table_ends = np.cumsum(count_table_entries(states, segment_offsets(degrees), scopes))
        raise InputError(
            f"factor {np.searchsorted(table_ends, entry, 'right')} has the entry {potentials[entry]:g}; entries must "
            "be finite and not negative, so give potentials and not their logarithms"
        )
    arrays = {"states": states, "degree": degrees, "scope": scopes, "potential": potentials}
    return make_model(TABLES, arrays, shape=[len(states)])


def make_code_model(
    bits: int, degrees: np.ndarray, scopes: np.ndarray, channel: Mapping[str, np.ndarray]
) -> xr.Dataset:
    """Make a code from the bits of each check (`scopes`), laid end to end. Checks on no bits are dropped."""
    checks = {"degree": degrees[degrees > 0].astype(np.int64), "scope": scopes.astype(np.int64)}
    return make_model(CODE, {**checks, **channel}, shape=[bits], states=2)


def make_coupled_model(
    family: Family,
    source: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    node_arrays: Mapping[str, np.ndarray],
    notes: Sequence[str] = (),
) -> xr.Dataset:
    """Make an Ising or Gaussian model. `source` and `target` give each edge's nodes by position."""
    arrays = {"source": source.astype(np.int64), "target": target.astype(np.int64), "weight": weight.astype(float)}
    arrays |= {name: np.asarray(values, float) for name, values in node_arrays.items()}
    nodes = len(next(iter(node_arrays.values())))
    return make_model(family, arrays, notes, shape=[nodes], states=2 if family.is_discrete else None)


def check_scopes(states: np.ndarray, degrees: np.ndarray, scopes: np.ndarray) -> None:
    """Check that the variables and tables are within the limits, and that each factor has distinct, known variables."""
    if not len(states):
        raise InputError("a model needs at least one variable")
    is_invalid = (states < 1) | (states > _MAX_STATES)
    if is_invalid.any():
        variable = np.argmax(is_invalid)
        raise InputError(
            f"variable {variable} has {states[variable]} states; a variable may have from 1 to {_MAX_STATES:,}"
        )
    if degrees.max(initial=0) > _MAX_DEGREE:
        raise InputError(
            f"factor {degrees.argmax()} has {degrees.max()} variables; a table may have up to {_MAX_DEGREE}"
        )
    factor_of_edge = np.repeat(np.arange(len(degrees)), degrees)
    is_unknown = (scopes < 0) | (scopes >= len(states))
    if is_unknown.any():
        edge = np.argmax(is_unknown)
        raise InputError(
            f"factor {factor_of_edge[edge]} names variable {scopes[edge]}, but the variables are numbered from 0 to "
            f"{len(states) - 1}"
        )
    edge_keys = np.sort(factor_of_edge * len(states) + scopes)
    repeated = edge_keys[1:][edge_keys[1:] == edge_keys[:-1]]
    if len(repeated):
        factor, variable = divmod(repeated[0], len(states))
        raise InputError(f"factor {factor} names variable {variable} twice")


def shape_of(model: xr.Dataset) -> Shape | None:
    """How the variables are arranged, or None if that is left to the evidence."""
    return tuple(model.attrs["shape"]) if "shape" in model.attrs else None


def states_of(model: xr.Dataset) -> np.ndarray | int:
    """The number of states of each variable, or one number for them all."""
    return model["states"].values if "states" in model else model.attrs["states"]


def labels_of(model: xr.Dataset, shape: Shape) -> pd.Index:
    """The variables' names, or their numbers if they have none."""
    return model.indexes["variable"] if "variable" in model.indexes else pd.RangeIndex(math.prod(shape))


def couplings_of(model: xr.Dataset) -> scipy.sparse.csr_array:
    """The weights of an Ising or Gaussian model, as a symmetric matrix."""
    nodes = model.sizes["variable"]
    ends = model["source"].values, model["target"].values
    upper = scipy.sparse.csr_array((model["weight"].values, ends), shape=(nodes, nodes))
    return (upper + upper.T).tocsr()


def unroll(model: xr.Dataset, shape: Shape) -> FactorGraph:
    """Write a discrete model out as a factor graph, with its variables arranged in `shape`."""
    graph = make_unconnected_graph(np.broadcast_to(states_of(model), math.prod(shape)))
    return _FACTOR_ADDERS[family_of(model)](model, graph, shape)


def _add_tables(model: xr.Dataset, graph: FactorGraph, _: Shape) -> FactorGraph:
    return add_table_factors(graph, model["degree"].values, model["scope"].values, log_of(model["potential"].values))


def _add_parity_checks(model: xr.Dataset, graph: FactorGraph, _: Shape) -> FactorGraph:
    degrees = model["degree"].values
    return replace(
        graph,
        first_edge=segment_offsets(degrees),
        edge_variable=model["scope"].values,
        table_start=np.zeros_like(degrees),
        kind="parity",
    )


def _add_transitions(model: xr.Dataset, graph: FactorGraph, shape: Shape) -> FactorGraph:
    steps = np.arange(shape[0])
    log_transition = log_of(model["transition"].values)
    # `set_pair_factors` would move the table's maximum into the graph's constant once for every step, which is wrong
    # for a sequence that ends early. So it is given zeros, and the table is put in afterwards at its own scale.
    graph = set_pair_factors(graph, np.column_stack([steps[:-1], steps[1:]]), np.zeros_like(log_transition))
    return replace(
        graph,
        log_tables=log_transition.reshape(-1),
        unary=np.append(graph.unary, log_of(model["start"].values)),
        unary_start=np.where(steps == 0, len(graph.unary), 0),
    )


def _add_neighbour_costs(model: xr.Dataset, graph: FactorGraph, shape: Shape) -> FactorGraph:
    costs = model["pairwise"].values
    pixel = np.arange(math.prod(shape)).reshape(shape)
    neighbours = (pixel[:, :-1], pixel[:, 1:]), (pixel[:-1], pixel[1:])
    pairs = np.vstack([np.column_stack([first.ravel(), second.ravel()]) for first, second in neighbours])
    graph = set_pair_factors(graph, pairs[np.argsort(pairs[:, 0], kind="stable")], -costs)
    return replace(graph, kind="truncated_linear" if _is_truncated_linear(costs) else "table", min_treewidth=min(shape))


def _is_truncated_linear(costs: np.ndarray) -> bool:
    """Whether the costs are `min(slope * |i - j|, cap)` on over two states, for which messages take linear time."""
    slope, cap = costs[0, 1], costs[0, -1]
    distance = abs(np.arange(len(costs))[:, None] - np.arange(len(costs)))
    return len(costs) > 2 and 0 <= slope < np.inf and bool((costs == np.minimum(slope * distance, cap)).all())


def _add_couplings(model: xr.Dataset, graph: FactorGraph, _: Shape) -> FactorGraph:
    spin = np.array([-1.0, 1.0])
    weight = model["weight"].values
    graph = replace(
        graph,
        unary_start=2 * np.arange(graph.model_variable_count),
        unary=np.outer(model["field"].values, spin).ravel(),
    )
    pairs = np.column_stack([model["source"].values, model["target"].values]).ravel()
    return add_table_factors(graph, np.full(len(weight), 2), pairs, np.outer(weight, np.outer(spin, spin)).ravel())


_FACTOR_ADDERS = {
    TABLES: _add_tables,
    CODE: _add_parity_checks,
    CHAIN: _add_transitions,
    GRID: _add_neighbour_costs,
    ISING: _add_couplings,
}
