"""Draws from an Ising model: exact if its graph has no cycles, and otherwise by Gibbs sampling."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError
from hdscale.inference.graph import unconnected, with_pairs
from hdscale.inference.kernels.sampling import gibbs_sweeps, tree_draws
from hdscale.inference.layout import as_forest
from hdscale.inference.models import shape_of, unroll

# Given a generator and a number of samples, their spins as nodes by samples.
Sampler = Callable[[np.random.Generator, int], np.ndarray]


def sampler(couplings: scipy.sparse.csr_array, fields: np.ndarray, sweeps: int) -> Sampler:
    upper = scipy.sparse.triu(couplings).tocoo()
    ends = np.column_stack([upper.row, upper.col]).astype(np.int64)
    forest = as_forest(with_pairs(unconnected(np.full(len(fields), 2)), ends, np.zeros((2, 2))))
    if forest is None:
        return partial(_gibbs, couplings, fields, sweeps)
    # A root hangs from itself, by an edge of no weight.
    nodes, parents = (np.append(forest.roots, ends.ravel()[edges]) for edges in (forest.upward ^ 1, forest.upward))
    return partial(_ancestral, nodes, parents, np.append(np.zeros(forest.trees), upper.data[forest.order]), fields)


def _gibbs(
    couplings: scipy.sparse.csr_array, fields: np.ndarray, sweeps: int, generator: np.random.Generator, count: int
) -> np.ndarray:
    spins = 2 * generator.integers(2, size=(len(fields), count), dtype=np.int8) - 1
    seed = int(generator.integers(2**62))
    gibbs_sweeps(couplings.indptr, couplings.indices, couplings.data, spins, sweeps, seed, fields)
    return spins


def _ancestral(
    nodes: np.ndarray,
    parents: np.ndarray,
    weights: np.ndarray,
    fields: np.ndarray,
    generator: np.random.Generator,
    count: int,
) -> np.ndarray:
    spins = np.ones((len(fields), count), np.int8)
    tree_draws(nodes, parents, weights, fields.copy(), spins, int(generator.integers(2**62)))
    return spins


def as_ising(model: xr.Dataset) -> tuple[scipy.sparse.csr_array, np.ndarray]:
    """The couplings and fields of any model of binary variables whose factors are on pairs and hold no zeros."""
    shape, family = shape_of(model), model.attrs["family"]
    graph = unroll(model, shape) if shape and family not in ("gaussian", "code") and "evidence" not in model else None
    paired = graph and (graph.states == 2).all() and (np.diff(graph.first) == 2).all()
    if not (graph and paired and np.isfinite(graph.values).all() and np.isfinite(graph.unary).all()):
        raise InputError(
            "an Ising model has a size, two states for each variable, factors on pairs, no zeros and no evidence; "
            f"this model of the family {family!r} does not"
        )
    entries, (left, right) = graph.values[graph.table[:, None] + np.arange(4)], graph.variable.reshape(-1, 2).T
    fields = (graph.unary[graph.prior + 1] - graph.unary[graph.prior]) / 2
    np.add.at(fields, left, entries @ [-1, -1, 1, 1] / 4)
    np.add.at(fields, right, entries @ [-1, 1, -1, 1] / 4)
    one_way = scipy.sparse.csr_array((entries @ [1, -1, -1, 1] / 4, (left, right)), shape=(graph.visible,) * 2)
    return (one_way + one_way.T).tocsr(), fields
