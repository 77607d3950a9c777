"""Samples from Ising and Gaussian models on standard graphs."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError, check_choice, check_count, check_number
from hdscale.execution.budget import require_memory
from hdscale.execution.executor import allotted_cpus
from hdscale.execution.running import running
from hdscale.inference.fitted import as_joint
from hdscale.simulate.output import Simulation, deliver, dense_rows
from hdscale.simulate.spins import as_ising, sampler
from hdscale.store.labels import axis
from hdscale.store.ownership import check_target
from hdscale.store.views import matrix_behind

GRAPHS = ("chain", "cycle", "grid", "star", "random", "clique", "independent")


def edges_of(graph: str, nodes: int, degree: int, generator: np.random.Generator) -> np.ndarray:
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
    graph: str, samples: int, nodes: int, degree: int, weight: float, mixed_signs: bool, seed: int, memory_limit: Any
) -> tuple[Any, xr.Dataset]:
    check_choice("graph", graph, GRAPHS)
    for name, value in (("samples", samples), ("nodes", nodes), ("degree", degree)):
        check_count(name, value)
    edges = {"random": nodes * degree // 2, "clique": nodes * degree // 2, "grid": 2 * nodes}.get(graph, nodes)
    require_memory(memory_limit, 128 * edges, f"a graph of {edges:,} edges")
    generator = np.random.default_rng(check_count("seed", seed, least=0))
    source, target = edges_of(graph, nodes, degree, generator)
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
    model: Any = None,
    sweeps: int | None = None,
    out: Any = None,
    memory_limit: Any = None,
    seed: int = 0,
) -> Simulation:
    """Samples of -1 and +1 from `P(x) ~ exp(sum over edges of weight * x_s * x_t)`.

    They are exact if the graph has no cycles. Otherwise each comes from its own Gibbs chain of `sweeps`: 60, or 500
    for a `model`. That is a fitted graph or any Ising model, with its fields, and replaces the graph's options.
    `degree` is the mean degree of a random graph, and the degree of each star's hub or each clique's members.
    """
    couplings, truth = _model(graph, samples, nodes, degree, weight, mixed_signs, seed, memory_limit)
    fields, labels = np.zeros(nodes), None
    if model is not None:
        model = as_joint(model)
        (couplings, fields), labels = as_ising(model), model.indexes.get("variable")
        upper, names = scipy.sparse.triu(couplings).tocoo(), np.arange(len(fields)) if labels is None else labels.values
        edges = {"source": names[upper.row], "target": names[upper.col], "weight": upper.data}
        truth = xr.Dataset({name: ("edge", values) for name, values in edges.items()} | {"field": ("node", fields)})
    usual = 60 if model is None else 500
    draw = sampler(couplings, fields, usual if sweeps is None else check_count("sweeps", sweeps))

    def make(rows: slice) -> np.ndarray:
        return draw(np.random.default_rng([seed, rows.start]), rows.stop - rows.start).T

    return Simulation(_labelled(make, samples, len(fields), labels, out, memory_limit), truth)


def _labelled(make: Any, samples: int, nodes: int, labels: Any, out: Any, memory_limit: Any) -> xr.DataArray:
    if out is not None:
        check_target(out, matrix=True)
    data = dense_rows(make, (samples, nodes), np.int8, out if labels is None else None, memory_limit)
    if labels is None:
        return data
    matrix = matrix_behind(data)
    assert matrix
    with running(memory_limit) as runtime:
        return deliver(replace(matrix, columns=axis(labels)), out, runtime.local.budget)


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

    couplings, truth = _model(graph, samples, nodes, degree, weight, mixed_signs, seed, memory_limit)
    # A task makes at least sixteen samples, and holds five arrays of them.
    tasks = min(allotted_cpus(), -(-samples // 16))
    require_memory(memory_limit, 16 * 5 * 4 * nodes * tasks, f"Gaussian samples of {nodes:,} nodes")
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
