"""The graph of `latent_graph`: from a table to its correlations, then the penalties, and then a labelled result."""

from dataclasses import asdict

import numpy as np
import xarray as xr

from hdscale.errors import InputError, quote_some, warn
from hdscale.execution.runtime import Runtime
from hdscale.graph.coding import ColumnCoding
from hdscale.graph.correlation import Correlations, compute_correlations
from hdscale.graph.covariance_input import read_covariance
from hdscale.graph.edges import order_by_strength
from hdscale.graph.latent_solver import Estimate, LatentSolver, Penalties
from hdscale.graph.neighborhoods import NOT_ESTIMABLE, OK, STATUS_NAMES
from hdscale.graph.nodes import make_node_coords
from hdscale.graph.normal_scores import to_normal_scores
from hdscale.graph.options import LatentGraphOptions
from hdscale.graph.result import LATENT_GRAPH
from hdscale.graph.standardised_data import measure_table
from hdscale.linalg.thin_matrices import RandomVectors, choose_signs, thin_svd
from hdscale.store.datasets import build_result
from hdscale.store.labels import hash_labels, to_plain_values
from hdscale.store.matrix import Matrix

# Each step factorises a dense p x p matrix, and about ten of them are held.
_MOST_NODES = 10_000
# The most steps of each rough fit that helps to choose the penalties.
_MOST_ROUGH_STEPS = 50
# A factor is taken to be spurious if it vanishes when the latent penalty is multiplied by this.
_SPURIOUS_FACTOR_RATIO = 1.4
# The latent penalty biases a covariance by about itself times the two nodes' overlap in the space of the factors. An
# entry of S is weak unless it is this many times that bias.
_WEAK_EDGE_RATIO = 2.0


def fit_latent_graph(matrix: Matrix, runtime: Runtime, options: LatentGraphOptions) -> xr.Dataset:
    """Fit the columns that vary. Any others stay in the result, as nodes with no edges."""
    matrix, correlations = _read_correlations(matrix, runtime, options)
    coding = correlations.coding
    labels = to_plain_values(matrix.columns.index)
    notes = [*matrix.notes, *coding.notes]
    nodes = np.flatnonzero(coding.is_estimable)
    if len(nodes) < 2:
        raise InputError(f"a graph needs at least 2 columns that vary, not {len(nodes)}")
    if len(nodes) < len(labels):
        constant = labels[~coding.is_estimable]
        notes.append(f"{len(constant):,} node(s) not estimable, being constant or nearly: {quote_some(constant, 20)}")
        warn(notes[-1])

    node_keys = hash_labels(matrix.columns.index)[nodes]
    solver = LatentSolver(
        correlations.values[np.ix_(nodes, nodes)],
        RandomVectors(node_keys, options.seed),
        runtime.local,
        runtime.checkpoint.slot_for(correlations.fingerprint, node_keys, correlations.n_samples, options),
    )
    penalties = _choose_penalties(solver, correlations, options)
    gap, _ = solver.solve(penalties, options.tol, options.max_iter)

    # The factors' shrinkage leaves a faint dense remainder in S, which the automatic penalty does not report as edges.
    weak_level = _WEAK_EDGE_RATIO * penalties.latent if options.penalty == "auto" else 0.0
    arrays = _describe_estimate(solver.estimate, labels, coding, weak_level)
    arrays["history_objective"] = np.array(solver.history)
    attributes = {
        "penalty": penalties.edge,
        "latent_penalty": penalties.latent,
        "objective": solver.estimate.objective,
        "gap": gap,
        "converged": gap <= options.tol,
        "certified": gap <= options.tol,
        "family": coding.family,
        "n_samples": correlations.n_samples,
        "missing": coding.n_missing,
    }
    return build_result(
        LATENT_GRAPH,
        arrays,
        make_node_coords(matrix, arrays),
        fingerprint=correlations.fingerprint,
        notes=notes,
        attributes=asdict(options) | attributes,
    )


def _read_correlations(matrix: Matrix, runtime: Runtime, options: LatentGraphOptions) -> tuple[Matrix, Correlations]:
    """Return the matrix after any transform, and its correlations."""
    rows, width = matrix.shape
    if width > _MOST_NODES:
        raise InputError(
            f"latent_graph takes up to {_MOST_NODES:,} nodes, not {width:,}; select_graph has no such limit"
        )
    runtime.local.budget.require(96 * width**2, f"a latent graph on {width:,} nodes")
    correlations = read_covariance(matrix, runtime, options.n_samples, needs_rows=options.transform != "none")
    if correlations is not None:
        return matrix, correlations
    if options.transform == "rank":
        matrix = to_normal_scores(matrix, runtime)
    table = measure_table(matrix, runtime, "gaussian")
    return matrix, Correlations(compute_correlations(table.blocks, table.coding), rows, table.coding, table.fingerprint)


def _choose_penalties(solver: LatentSolver, correlations: Correlations, options: LatentGraphOptions) -> Penalties:
    coding, n_samples = correlations.coding, correlations.n_samples
    n_observed = coding.n_observed[coding.is_estimable]
    # With gaps, a pair of columns has fewer rows than the table.
    rows_per_pair = n_samples * (n_observed.mean() / n_samples) ** 2
    max_iter = min(options.max_iter, _MOST_ROUGH_STEPS)
    penalties = _set_above_noise(options, p=len(n_observed), n=rows_per_pair, variance=1.0)
    if "auto" in (options.penalty, options.latent_penalty):
        # Noise in the correlations scales with the variance that the hidden factors leave, which a rough fit shows.
        _, variance = solver.solve(penalties, 1e-2, max_iter)
        upper_quartile = float(np.quantile(variance, 0.75))
        penalties = _set_above_noise(options, p=len(n_observed), n=rows_per_pair, variance=upper_quartile)
    if options.latent_penalty == "auto":
        penalties = _raise_past_spurious_factors(solver, penalties, max_iter)
    return penalties


def _set_above_noise(options: LatentGraphOptions, *, p: int, n: float, variance: float) -> Penalties:
    """Fill in the penalties that are "auto".

    That of the edges is just above the noise's largest entry. The latent one is above the spectral norm of the noise
    plus that of the edges' shrinkage.
    """
    edge, latent = options.penalty, options.latent_penalty
    if isinstance(edge, str):
        edge = float(2.3 * variance * np.sqrt(np.log(max(p, 10)) / n))
    if isinstance(latent, str):
        noise_norm = variance * (2 * np.sqrt(p / n) + p / n)
        latent = float(min(1.6 * noise_norm + 3 * edge, 0.6 * p * edge))
    return Penalties(edge, latent)


def _raise_past_spurious_factors(solver: LatentSolver, penalties: Penalties, max_iter: int) -> Penalties:
    """The edges' shrinkage can itself pass for a factor, but it is one that a slightly higher penalty removes."""
    solver.solve(penalties, 1e-3, max_iter)
    n_factors = solver.n_factors
    if not n_factors:
        return penalties
    raised = penalties._replace(latent=_SPURIOUS_FACTOR_RATIO * penalties.latent)
    solver.solve(raised, 1e-3, max_iter)
    return raised if solver.n_factors < n_factors else penalties


def _describe_estimate(
    estimate: Estimate, labels: np.ndarray, coding: ColumnCoding, weak_level: float
) -> dict[str, np.ndarray]:
    """Return the result's variables. The estimate covers only the estimable nodes, and `labels` covers them all."""
    nodes = np.flatnonzero(coding.is_estimable)
    sparse = estimate.sparse
    root_diagonal = np.sqrt(np.diag(sparse))
    low, high = np.nonzero(np.triu(sparse, 1))
    weight = -sparse[low, high] / root_diagonal[low] / root_diagonal[high]
    order = order_by_strength(weight)
    low, high, weight = low[order], high[order], weight[order]
    entries = {
        "source": labels[nodes[low]],
        "target": labels[nodes[high]],
        "weight": weight,
        "precision": sparse[low, high],
    }

    directions, lengths = thin_svd(estimate.loadings)[:2]
    overlap = np.abs(np.einsum("ij,ij->i", directions[low], directions[high]))
    is_edge = np.abs(weight) > weak_level * overlap * root_diagonal[low] * root_diagonal[high]
    loadings = np.zeros((len(labels), len(lengths)))
    loadings[nodes] = directions * lengths * choose_signs(directions)
    diagonal = np.ones(len(labels))
    diagonal[nodes] = root_diagonal**2
    return {
        **{name: values[is_edge] for name, values in entries.items()},
        **{f"weak_{name}": values[~is_edge] for name, values in entries.items()},
        "diagonal": diagonal,
        "mean": coding.center,
        "scale": coding.scale,
        "status": STATUS_NAMES[np.where(coding.is_estimable, OK, NOT_ESTIMABLE)],
        "degree": np.bincount(nodes[np.append(low[is_edge], high[is_edge])], minlength=len(labels)),
        "loadings": loadings,
    }
