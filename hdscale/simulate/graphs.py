"""Samples from Ising and Gaussian models on standard graphs."""

from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError, check_choice, check_count, check_number
from hdscale.kernels.sampling import gibbs_sweeps
from hdscale.simulate.output import Simulation, dense_rows

GRAPHS = ("chain", "cycle", "grid", "star", "random", "clique", "independent")


def _pairs(graph: str, nodes: int, degree: int, generator: np.random.Generator) -> np.ndarray:
    every, side = np.arange(nodes), int(np.ceil(np.sqrt(nodes)))
    if graph in ("chain", "cycle"):
        ends = np.array([every, (every + 1) % nodes])[:, : nodes - (graph == "chain")]
    elif graph == "grid":
        ends = np.hstack([np.array([every, every + 1])[:, (every + 1) % side > 0], [every, every + side]])
    elif graph == "star":
        ends = np.array([every - every % (degree + 1), every])
    elif graph == "clique":
        ends = (np.array(np.triu_indices(degree + 1, 1))[:, :, None] + every[:: degree + 1]).reshape(2, -1)
    else:
        ends = generator.integers(nodes, size=(2, nodes * degree // 2 if graph == "random" else 0))
    ends = np.sort(ends, axis=0)
    return np.unique(ends[:, (ends[0] < ends[1]) & (ends[1] < nodes)], axis=1)


def _model(
    graph: str, samples: int, nodes: int, degree: int, weight: float, mixed_signs: bool, seed: int
) -> tuple[Any, xr.Dataset]:
    check_choice("graph", graph, GRAPHS)
    for name, value in (("samples", samples), ("nodes", nodes), ("degree", degree)):
        check_count(name, value)
    generator = np.random.default_rng(check_count("seed", seed, least=0))
    source, target = _pairs(graph, nodes, degree, generator)
    weights = check_number("weight", weight) * generator.choice([-1, 1] if mixed_signs else [1], len(source))
    upper = scipy.sparse.csr_array((weights, (source, target)), shape=(nodes, nodes))
    return (upper + upper.T).tocsr(), xr.Dataset(
        {"source": ("edge", source), "target": ("edge", target), "weight": ("edge", weights)}
    )


def ising(
    samples: int = 1000,
    nodes: int = 50,
    *,
    graph: str = "random",
    degree: int = 3,
    weight: float = 0.4,
    mixed_signs: bool = True,
    sweeps: int = 60,
    out: Any = None,
    memory_limit: Any = None,
    seed: int = 0,
) -> Simulation:
    """Samples of -1 and +1 from `P(x) ~ exp(sum over edges of weight * x_s * x_t)`, each from its own Gibbs chain.

    `degree` is the mean degree of a random graph, and the degree of each star's hub or each clique's members.
    """
    couplings, truth = _model(graph, samples, nodes, degree, weight, mixed_signs, seed)
    check_count("sweeps", sweeps)

    def make(rows: slice) -> np.ndarray:
        generator = np.random.default_rng([seed, rows.start])
        spins = 2 * generator.integers(2, size=(nodes, rows.stop - rows.start), dtype=np.int8) - 1
        gibbs_sweeps(couplings.indptr, couplings.indices, couplings.data, spins, sweeps, int(generator.integers(2**62)))
        return spins.T

    return Simulation(dense_rows(make, (samples, nodes), np.int8, out, memory_limit), truth)


def gaussian(
    samples: int = 1000,
    nodes: int = 50,
    *,
    graph: str = "random",
    degree: int = 3,
    weight: float = 0.2,
    mixed_signs: bool = True,
    out: Any = None,
    memory_limit: Any = None,
    seed: int = 0,
) -> Simulation:
    """Gaussian samples whose partial correlations are the edges' weights: the precision matrix is `I - W`."""
    from scipy.sparse.linalg import eigsh

    couplings, truth = _model(graph, samples, nodes, degree, weight, mixed_signs, seed)
    start = np.random.default_rng(0).normal(size=nodes)
    radius = abs(eigsh(couplings, 1, v0=start, tol=1e-4, return_eigenvectors=False)[0]) if couplings.nnz else 0.0
    if radius >= 0.99:
        raise InputError(
            f"no Gaussian has partial correlations of {weight} on this graph; keep weight under "
            f"{0.99 * weight / radius:.3g}"
        )
    # The inverse square root of I - W as a Chebyshev series in W, which needs only sparse products.
    radius, degree = max(1.001 * radius, 1e-3), int(4 + 10 / np.sqrt(2 * (1 - radius)))
    series = np.polynomial.Chebyshev.interpolate(lambda x: (1 - radius * x) ** -0.5, degree).coef.tolist()
    scaled = (couplings / radius).astype(np.float32)

    def make(rows: slice) -> np.ndarray:
        before = np.random.default_rng([seed, rows.start]).standard_normal((nodes, rows.stop - rows.start), np.float32)
        term = scaled @ before
        total = series[0] * before + series[1] * term
        for coefficient in series[2:]:
            before, term = term, 2 * (scaled @ term) - before
            total += coefficient * term
        return total.T

    return Simulation(dense_rows(make, (samples, nodes), np.float32, out, memory_limit), truth)
