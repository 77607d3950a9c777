"""Samplers for Ising and Gaussian graphical models, which the simulations and the experiments share."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError
from hdscale.inference.factor_graph import make_unconnected_graph, set_pair_factors
from hdscale.inference.kernels.sampling import draw_from_forest, run_gibbs_sweeps
from hdscale.inference.layout import as_forest
from hdscale.inference.models import shape_of, unroll

# Given a generator and a number of samples, this draws an array of nodes by samples.
type Sampler = Callable[[np.random.Generator, int], np.ndarray]


def make_gaussian_sampler(couplings: scipy.sparse.csr_array, lowest: float, highest: float) -> Sampler:
    """A sampler for the Gaussian whose precision matrix is `I - W`, where W is `couplings`.

    A sample is white noise times the inverse square root of `I - W`. That is expanded as a Chebyshev series in W, which
    needs only sparse products. W's eigenvalues must lie between `lowest` and `highest`, which is under 1.
    """
    centre = (highest + lowest) / 2
    radius = (highest - lowest) / 2
    # The nearer that the eigenvalues come to the singularity at 1, the more terms the series needs.
    degree = int(4 + 10 / np.sqrt(2 * (1 - highest) / (1 - centre)))
    # The series diverges outside its interval, so that is widened a little in case the bounds are estimates.
    radius = min(max(1.001 * radius, 1e-3), (radius + 1 - centre) / 2)
    series = np.polynomial.Chebyshev.interpolate(lambda x: (1 - centre - radius * x) ** -0.5, degree).coef.tolist()
    if centre:
        couplings = couplings - centre * scipy.sparse.eye_array(couplings.shape[0], format="csr")
    scaled = (couplings / radius).astype(np.float32)

    def draw(generator: np.random.Generator, count: int) -> np.ndarray:
        previous = generator.standard_normal((scaled.shape[0], count), np.float32)
        term = scaled @ previous
        total = series[0] * previous + series[1] * term
        for coefficient in series[2:]:
            previous, term = term, 2 * (scaled @ term) - previous
            total += coefficient * term
        return total

    return draw


def make_ising_sampler(couplings: scipy.sparse.csr_array, fields: np.ndarray, sweeps: int) -> Sampler:
    """A sampler of spins, -1 or +1.

    It is exact if the graph has no cycles. Otherwise each sample is the end of its own Gibbs chain of `sweeps`.
    """
    upper = scipy.sparse.triu(couplings).tocoo()
    ends = np.column_stack([upper.row, upper.col]).astype(np.int64)
    forest = as_forest(set_pair_factors(make_unconnected_graph(np.full(len(fields), 2)), ends, np.zeros((2, 2))))
    if forest is None:
        return partial(_draw_by_gibbs, couplings, fields, sweeps)
    # A root counts as its own parent, joined by an edge of no weight. Flipping the last bit gives an edge's other end.
    nodes = np.append(forest.roots, ends.ravel()[forest.upward ^ 1])
    parents = np.append(forest.roots, ends.ravel()[forest.upward])
    weights = np.append(np.zeros(forest.tree_count), upper.data[forest.order])
    return partial(_draw_from_forest, nodes, parents, weights, fields)


def _draw_by_gibbs(
    couplings: scipy.sparse.csr_array, fields: np.ndarray, sweeps: int, generator: np.random.Generator, count: int
) -> np.ndarray:
    spins = 2 * generator.integers(2, size=(len(fields), count), dtype=np.int8) - 1
    seed = int(generator.integers(2**62))
    run_gibbs_sweeps(couplings.indptr, couplings.indices, couplings.data, spins, sweeps, seed, fields)
    return spins


def _draw_from_forest(
    nodes: np.ndarray,
    parents: np.ndarray,
    weights: np.ndarray,
    fields: np.ndarray,
    generator: np.random.Generator,
    count: int,
) -> np.ndarray:
    spins = np.ones((len(fields), count), np.int8)
    draw_from_forest(nodes, parents, weights, fields.copy(), spins, int(generator.integers(2**62)))
    return spins


def read_ising_parameters(model: xr.Dataset) -> tuple[scipy.sparse.csr_array, np.ndarray]:
    """The couplings and fields of any model of binary variables whose factors are on pairs and hold no zeros."""
    family = model.attrs["family"]
    refusal = InputError(
        "an Ising model has a size, two states for each variable, factors on pairs, no zeros and no evidence; "
        f"this model of the family {family!r} does not"
    )
    shape = shape_of(model)
    if not shape or family in ("gaussian", "code") or "evidence" in model:
        raise refusal
    graph = unroll(model, shape)
    is_binary_and_pairwise = (graph.states == 2).all() and (np.diff(graph.first_edge) == 2).all()
    if not (is_binary_and_pairwise and np.isfinite(graph.log_tables).all() and np.isfinite(graph.unary).all()):
        raise refusal
    # A factor's four log values are a constant, a field on each of its two variables, and a coupling.
    log_values = graph.log_tables[graph.table_start[:, None] + np.arange(4)]
    first, second = graph.edge_variable.reshape(-1, 2).T
    fields = (graph.unary[graph.unary_start + 1] - graph.unary[graph.unary_start]) / 2
    np.add.at(fields, first, log_values @ [-1, -1, 1, 1] / 4)
    np.add.at(fields, second, log_values @ [-1, 1, -1, 1] / 4)
    one_way = scipy.sparse.csr_array(
        (log_values @ [1, -1, -1, 1] / 4, (first, second)), shape=(graph.model_variable_count,) * 2
    )
    return (one_way + one_way.T).tocsr(), fields
