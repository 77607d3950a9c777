"""A Gaussian graph with hidden common causes: from a table to its correlations, and from those to a labelled result."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr

from hdscale.errors import InputError, listing, warn
from hdscale.execution.executor import Runtime
from hdscale.graph.correlation import correlations
from hdscale.graph.design import Design, surveyed
from hdscale.graph.inputs import correlation_design, given_correlations, normal_scores
from hdscale.graph.latent_solver import LatentSolver, Point
from hdscale.graph.study import node_coords, strongest_first
from hdscale.graph.survey import Coding
from hdscale.linalg.bases import RandomVectors, leading_signs, thin_svd
from hdscale.store.fingerprint import fingerprint
from hdscale.store.labels import keys, plain_values
from hdscale.store.matrix import Matrix
from hdscale.store.results import make_result

# Each step factorises a dense p x p matrix, and about ten are held.
MOST_NODES = 10_000
# The trace penalty biases a covariance by about itself times the two nodes' overlap in the factors' space.
_REMAINDER = 2.0
_MARGINAL = 1.4


@dataclass(frozen=True)
class Options:
    penalty: float | None
    latent_penalty: float | None
    transform: str
    n_samples: int | None
    tol: float
    max_iter: int
    seed: int


@dataclass(frozen=True)
class Moments:
    matrix: Matrix
    correlations: np.ndarray
    coding: Coding
    fingerprint: str


def read_moments(matrix: Matrix, runtime: Runtime, options: Options) -> Moments:
    width = matrix.shape[1]
    if width > MOST_NODES:
        raise InputError(
            f"latent_graph takes up to {MOST_NODES:,} nodes, not {width:,}; select_graph has no such limit"
        )
    runtime.local.budget.require(96 * width**2, f"a latent graph on {width:,} nodes")
    if (given := given_correlations(matrix, runtime, options.n_samples)) is not None and options.n_samples:
        if options.transform != "none":
            raise InputError(f"a {given.kind} matrix has no rows to rank; give the samples themselves")
        design: Design = correlation_design(matrix, given, options.n_samples)
        return Moments(matrix, given.correlations, design.coding, design.fingerprint)
    matrix = normal_scores(matrix, runtime) if options.transform == "rank" else matrix
    raw, _, coding, shares = surveyed(matrix, runtime, "gaussian")
    return Moments(matrix, correlations(raw, coding), coding, fingerprint(shares))


def fit_latent(moments: Moments, runtime: Runtime, options: Options) -> xr.Dataset:
    matrix, coding = moments.matrix, moments.coding
    labels, usable, notes = (
        plain_values(matrix.columns.index),
        np.flatnonzero(coding.usable),
        [*matrix.notes, *coding.notes],
    )
    if len(usable) < 2:
        raise InputError("a graph needs at least 2 columns that vary")
    if len(usable) < len(labels):
        notes.append(
            f"{len(labels) - len(usable):,} node(s) not estimable, being constant or nearly: "
            f"{listing(labels[~coding.usable], 20)}"
        )
        warn(notes[-1])
    samples = options.n_samples or matrix.shape[0]
    nodes = keys(matrix.columns.index)[usable]
    checkpoint = runtime.checkpoint.within(moments.fingerprint, nodes, samples, options)
    solver = LatentSolver(
        moments.correlations[np.ix_(usable, usable)], RandomVectors(nodes, options.seed), runtime.local, checkpoint
    )
    # With gaps, a pair has fewer rows than the table.
    pairs = samples * (coding.seen[usable].mean() / samples) ** 2
    penalties = _penalties(options, len(usable), pairs, 1.0)
    if options.penalty is None or options.latent_penalty is None:
        # Noise in the correlations scales with the variance that the hidden factors leave, which a rough fit shows.
        _, variance = solver.solve(*penalties, 1e-2, min(options.max_iter, 50))
        penalties = _penalties(options, len(usable), pairs, float(np.quantile(variance, 0.75)))
    if options.latent_penalty is None:
        penalties = penalties[0], _past_marginal_factors(solver, *penalties, min(options.max_iter, 50))
    gap, _ = solver.solve(*penalties, options.tol, options.max_iter)
    point = solver.point
    figures = {
        "penalty": penalties[0],
        "latent_penalty": penalties[1],
        "objective": point.objective,
        "gap": gap,
        "n_samples": samples,
    }
    figures |= {"converged": gap <= options.tol, "certified": gap <= options.tol, "missing": coding.missing}
    # The factors' shrinkage leaves a faint dense remainder in S, which automatic mode does not report as edges.
    bias = 0.0 if options.penalty else _REMAINDER * penalties[1]
    variables = _variables(point, labels, usable, coding, bias) | {
        "history_objective": ("iteration", np.array(solver.history))
    }
    attributes = asdict(options) | figures | {"family": "gaussian"}
    return make_result(
        "latent graph", variables, node_coords(matrix, variables), moments.fingerprint, notes, attributes
    )


def _past_marginal_factors(solver: LatentSolver, penalty: float, latent_penalty: float, max_iter: int) -> float:
    """The edges' shrinkage can itself pass for a factor, but one that a slightly higher penalty removes."""
    solver.solve(penalty, latent_penalty, 1e-3, max_iter)
    if not (factors := solver.factors):
        return latent_penalty
    solver.solve(penalty, _MARGINAL * latent_penalty, 1e-3, max_iter)
    return latent_penalty * (_MARGINAL if solver.factors < factors else 1)


def _penalties(options: Options, nodes: int, samples: float, variance: float) -> tuple[float, float]:
    """Just above the noise's largest entry; and above its spectral norm plus that of the edges' shrinkage."""
    penalty = options.penalty or 2.3 * variance * np.sqrt(np.log(max(nodes, 10)) / samples)
    noise = variance * (2 * np.sqrt(nodes / samples) + nodes / samples)
    return float(penalty), float(options.latent_penalty or min(1.6 * noise + 3 * penalty, 0.6 * nodes * penalty))


def _variables(point: Point, labels: np.ndarray, usable: np.ndarray, coding: Coding, bias: float) -> dict[str, Any]:
    low, high = np.nonzero(np.triu(point.sparse, 1))
    root = np.sqrt(np.diag(point.sparse))
    weight = -point.sparse[low, high] / root[low] / root[high]
    order = strongest_first(weight)
    low, high, vectors, sizes = low[order], high[order], *thin_svd(point.loadings)[:2]
    loadings, diagonal = np.zeros((len(labels), len(sizes))), np.ones(len(labels))
    loadings[usable], diagonal[usable] = vectors * sizes * leading_signs(vectors), root**2
    edges = {
        "source": labels[usable[low]],
        "target": labels[usable[high]],
        "weight": weight[order],
        "precision": point.sparse[low, high],
    }
    overlap = np.abs(np.einsum("ij,ij->i", vectors[low], vectors[high]))
    strong = np.abs(edges["weight"]) > bias * overlap * root[low] * root[high]
    weak = {f"weak_{name}": values[~strong] for name, values in edges.items()}
    edges, low, high = {name: values[strong] for name, values in edges.items()}, low[strong], high[strong]
    nodes = {"diagonal": diagonal, "mean": coding.center, "scale": coding.scale}
    nodes |= {"status": np.where(coding.usable, "ok", "not estimable").astype(object)}
    nodes |= {"degree": np.bincount(usable[np.append(low, high)], minlength=len(labels))}
    along = {
        name: (dim, values)
        for dim, group in (("edge", edges), ("weak", weak), ("node", nodes))
        for name, values in group.items()
    }
    return {**along, "loadings": (("node", "factor"), loadings)}
