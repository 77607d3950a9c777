"""The standard graphs, and tables of samples from Ising and Gaussian models on them."""

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.declarations.shared import Size
from hdscale.errors import InputError
from hdscale.execution.budget import require_memory
from hdscale.execution.runtime import allotted_cpus
from hdscale.inference.gaussian import MAX_PARTIAL_CORRELATION_EIGENVALUE
from hdscale.simulate.options import GraphOptions
from hdscale.simulate.output import MIN_BLOCK_ROWS, Outputs, RowDrawer, Simulation, deliver_truth, draw_dense_matrix
from hdscale.simulate.samplers import Sampler, make_gaussian_sampler, make_ising_sampler, read_ising_parameters

_EDGE_BYTES = 128
# The Gaussian sampler holds five float32 arrays of its samples.
_GAUSSIAN_VALUE_BYTES = 5 * 4


def make_edges(graph: str, nodes: int, degree: int, generator: np.random.Generator) -> np.ndarray:
    """A standard graph's edges, in order, as two rows: the lower node of each and the higher one.

    Stars and cliques are repeated side by side until the nodes run out.
    """
    node = np.arange(nodes)
    if graph == "chain":
        ends = np.array([node, node + 1])
    elif graph == "cycle":
        ends = np.array([node, (node + 1) % nodes])
    elif graph == "grid":
        side = int(np.ceil(np.sqrt(nodes)))
        across = np.array([node, node + 1])[:, (node + 1) % side > 0]
        ends = np.hstack([across, [node, node + side]])
    elif graph == "star":
        hub = node - node % (degree + 1)
        ends = np.array([hub, node])
    elif graph == "clique":
        first_clique = np.array(np.triu_indices(degree + 1, 1))
        ends = (first_clique[:, :, None] + node[:: degree + 1]).reshape(2, -1)
    else:
        ends = generator.integers(nodes, size=(2, nodes * degree // 2 if graph == "random" else 0))
    ends = np.sort(ends, axis=0)
    return np.unique(ends[:, (ends[0] < ends[1]) & (ends[1] < nodes)], axis=1)


def coupling_matrix(ends: np.ndarray, weights: np.ndarray, nodes: int) -> scipy.sparse.csr_array:
    """The symmetric matrix that has each edge's weight at both of its ends."""
    upper = scipy.sparse.csr_array((weights, tuple(ends)), shape=(nodes, nodes))
    return (upper + upper.T).tocsr()


def simulate_ising(options: GraphOptions, sweeps: int, outputs: Outputs, memory_limit: Size | None) -> Simulation:
    """Draw from an Ising model with no fields on a standard graph."""
    couplings, edges = _draw_graph(options, memory_limit)
    sampler = make_ising_sampler(couplings, np.zeros(options.nodes), sweeps)
    shape = (options.samples, options.nodes)
    draw_rows = _seed_by_block(sampler, options.seed)
    data = draw_dense_matrix(draw_rows, shape, np.int8, out=outputs.data, memory_limit=memory_limit)
    return Simulation(data, deliver_truth(edges, outputs.truth))


def simulate_ising_model(
    model: xr.Dataset, options: GraphOptions, sweeps: int, outputs: Outputs, memory_limit: Size | None
) -> Simulation:
    """Draw from a given Ising model, with its fields and its labels."""
    couplings, fields = read_ising_parameters(model)
    labels = model.indexes.get("variable")
    data = draw_dense_matrix(
        _seed_by_block(make_ising_sampler(couplings, fields, sweeps), options.seed),
        (options.samples, len(fields)),
        np.int8,
        out=outputs.data,
        memory_limit=memory_limit,
        column_labels=labels,
    )
    names = np.arange(len(fields)) if labels is None else labels.to_numpy()
    upper = scipy.sparse.triu(couplings).tocoo()
    truth = {"source": names[upper.row], "target": names[upper.col], "weight": upper.data, "field": fields}
    return Simulation(data, deliver_truth(truth, outputs.truth))


def simulate_gaussian(options: GraphOptions, outputs: Outputs, memory_limit: Size | None) -> Simulation:
    """Draw from the Gaussian whose partial correlations are the weights of a standard graph."""
    couplings, edges = _draw_graph(options, memory_limit)
    tasks = min(allotted_cpus(), -(-options.samples // MIN_BLOCK_ROWS))
    task_bytes = _GAUSSIAN_VALUE_BYTES * MIN_BLOCK_ROWS * options.nodes
    require_memory(memory_limit, tasks * task_bytes, f"Gaussian samples of {options.nodes:,} nodes")
    radius = _find_spectral_radius(couplings)
    if radius >= MAX_PARTIAL_CORRELATION_EIGENVALUE:
        raise InputError(
            f"no Gaussian has partial correlations of {options.weight} on this graph; keep weight under "
            f"{MAX_PARTIAL_CORRELATION_EIGENVALUE * options.weight / radius:.3g}"
        )
    draw_rows = _seed_by_block(make_gaussian_sampler(couplings, -radius, radius), options.seed)
    shape = (options.samples, options.nodes)
    data = draw_dense_matrix(draw_rows, shape, np.float32, out=outputs.data, memory_limit=memory_limit)
    return Simulation(data, deliver_truth(edges, outputs.truth))


def _draw_graph(
    options: GraphOptions, memory_limit: Size | None
) -> tuple[scipy.sparse.csr_array, dict[str, np.ndarray]]:
    """A standard graph's matrix of couplings, and its edges as the truth lists them."""
    nodes = options.nodes
    if options.graph in ("random", "clique"):
        most_edges = nodes * options.degree // 2
    else:
        most_edges = 2 * nodes if options.graph == "grid" else nodes
    require_memory(memory_limit, _EDGE_BYTES * most_edges, f"a graph of {most_edges:,} edges")
    generator = np.random.default_rng(options.seed)
    ends = make_edges(options.graph, nodes, options.degree, generator)
    weights = options.weight * generator.choice([-1, 1] if options.mixed_signs else [1], size=len(ends[0]))
    return coupling_matrix(ends, weights, nodes), {"source": ends[0], "target": ends[1], "weight": weights}


def _find_spectral_radius(couplings: scipy.sparse.csr_array) -> float:
    from scipy.sparse.linalg import eigsh

    if not couplings.nnz:
        return 0.0
    start = np.random.default_rng(0).normal(size=couplings.shape[0])
    return abs(eigsh(couplings, 1, v0=start, tol=1e-4, return_eigenvectors=False)[0])


def _seed_by_block(sampler: Sampler, seed: int) -> RowDrawer:
    """Give each block of rows its own random numbers, so that the blocks can be drawn in any order."""
    return lambda rows: sampler(np.random.default_rng([seed, rows.start]), rows.stop - rows.start).T
