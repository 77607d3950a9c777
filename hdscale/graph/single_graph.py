"""The graph of `select_graph`, with its regressions and, on request, its path and the confidence in its edges."""

from dataclasses import replace

import numpy as np
import xarray as xr

from hdscale.graph.edges import Edges, order_by_strength, symmetrise
from hdscale.graph.graph_job import GraphJob
from hdscale.graph.neighborhoods import NOT_ESTIMABLE, PATH_LIMIT, STATUS_NAMES, NodeFits
from hdscale.graph.options import SelectGraphOptions
from hdscale.graph.resampling import ResampledGraphs, fit_bootstrap_samples, fit_half_samples
from hdscale.graph.result import GRAPH

type Arrays = dict[str, np.ndarray]


def fit_single_graph(job: GraphJob, options: SelectGraphOptions) -> xr.Dataset:
    """Fit all the rows, and then any path and resamples. Of several penalties, the least gives the graph."""
    fits = job.fitter.fit_all_rows(job.solver_options)
    job.warn_of_nodes(
        fits.status == NOT_ESTIMABLE, "not estimable, being constant or having a value seen only once or twice"
    )
    job.warn_of_nodes(
        fits.status == PATH_LIMIT, "ended their paths at the limit on neighbours, a quarter of their samples"
    )
    last_step = fits.n_steps - 1
    edges = symmetrise(fits, options.rule, last_step)
    arrays = _list_coefficients(job, fits, last_step) | _describe_regressions(job, fits, last_step)
    attributes = {"kkt": fits.kkt.max()}
    has_converged = fits.has_converged

    # With no `path`, the penalties that were given are the path, if there are several.
    if options.path:
        fits = _fit_path(job, options.path)
        has_converged &= fits.has_converged
    if fits.n_steps > 1:
        arrays |= _describe_path(job, fits, options.rule)

    resample_options = job.solver_options.with_last_penalty()
    halves = bootstrap = None
    if options.stability:
        halves = fit_half_samples(job.fitter, resample_options, options.stability)
        edges = _select_stable_edges(halves, edges, options.stability_threshold)
        attributes["false_edge_bound"] = halves.false_edge_bound(options.stability_threshold)
        has_converged &= halves.has_converged
    if options.bootstrap:
        bootstrap = fit_bootstrap_samples(job.fitter, resample_options, options.bootstrap)
        has_converged &= bootstrap.has_converged

    order = order_by_strength(edges.weight)
    pairs = edges.pair[order]
    edge_arrays = {"weight": edges.weight[order], "sign_conflict": edges.has_sign_conflict[order]}
    if bootstrap:
        edge_arrays["weight_low"], edge_arrays["weight_high"] = bootstrap.weight_quantiles(pairs, (0.025, 0.975))
    resamples = halves or bootstrap
    if resamples:
        edge_arrays |= {"frequency": resamples.frequency(pairs), "resamples": resamples.count_resamples(pairs)}
        arrays |= _list_candidates(job, resamples)
    n_nodes = len(job.labels)
    arrays["degree"] = np.bincount(np.concatenate(np.divmod(pairs, n_nodes)), minlength=n_nodes)
    arrays = job.label_pairs(pairs) | edge_arrays | arrays
    return job.build_result(GRAPH, arrays, coords={}, attributes=attributes, has_converged=has_converged)


def _fit_path(job: GraphJob, n_steps: int) -> NodeFits:
    """Fit common penalties from the empty graph down to `sqrt(log p / n)`, or at least to half of the first."""
    largest = job.fitter.find_largest_penalty(job.solver_options)
    penalties = np.geomspace(largest, min(job.theory_rate, largest / 2), n_steps)
    return job.fitter.fit_all_rows(replace(job.solver_options, penalty=tuple(penalties.tolist())))


def _select_stable_edges(halves: ResampledGraphs, from_all_rows: Edges, threshold: float) -> Edges:
    """Keep the pairs that are chosen often enough. One that the fit on all rows lacks gets its mean weight."""
    pairs = halves.chosen_pairs()
    pairs = pairs[halves.frequency(pairs) >= threshold]
    weight = np.where(np.isin(pairs, from_all_rows.pair), from_all_rows.weights_of(pairs), halves.mean_weight(pairs))
    return Edges(pairs, weight, np.isin(pairs, from_all_rows.pair[from_all_rows.has_sign_conflict]))


def _list_candidates(job: GraphJob, resamples: ResampledGraphs) -> Arrays:
    pairs = resamples.chosen_pairs()
    return job.label_pairs(pairs, "candidate_") | {"candidate_frequency": resamples.frequency(pairs)}


def _list_coefficients(job: GraphJob, fits: NodeFits, step: int) -> Arrays:
    terms = np.flatnonzero(fits.step == step)
    terms = terms[np.lexsort((fits.neighbor[terms], fits.node[terms]))]
    return {
        "coef_node": job.labels[fits.node[terms]],
        "coef_neighbor": job.labels[fits.neighbor[terms]],
        "coef": fits.coef[terms],
    }


def _describe_regressions(job: GraphJob, fits: NodeFits, step: int) -> Arrays:
    coding = job.fitter.data.coding
    return {
        "intercept": fits.intercept[:, step],
        "penalty": fits.penalty[:, step],
        "n_samples": np.where(coding.is_estimable, np.rint(fits.n_observed), coding.n_observed).astype(np.int64),
        "kkt": fits.kkt[:, step],
        "status": STATUS_NAMES[fits.status],
        "binary": coding.is_binary,
        "positive_level": np.where(coding.is_binary, coding.high, 0),
        "negative_level": np.where(coding.is_binary, coding.low, 0),
        "mean": np.where(coding.is_binary, fits.center, coding.center + coding.scale * fits.center),
        "scale": np.where(coding.is_binary, 1, coding.scale * fits.scale),
        "residual_variance": fits.residual_variance[:, step],
    }


def _describe_path(job: GraphJob, fits: NodeFits, rule: str) -> Arrays:
    graphs = [symmetrise(fits, rule, step) for step in range(fits.n_steps)]
    n_edges = np.array([len(graph.pair) for graph in graphs])
    terms = np.lexsort((fits.neighbor, fits.node, fits.step))
    return {
        # A node that is not estimable has a penalty of zero.
        "path_penalty": fits.penalty.max(axis=0),
        "path_edges": n_edges,
        "path_kkt": fits.kkt.max(axis=0),
        "path_intercept": fits.intercept,
        "path_step": np.repeat(np.arange(fits.n_steps), n_edges),
        **job.label_pairs(np.concatenate([graph.pair for graph in graphs]), "path_"),
        "path_weight": np.concatenate([graph.weight for graph in graphs]),
        "path_coef_node": job.labels[fits.node[terms]],
        "path_coef_neighbor": job.labels[fits.neighbor[terms]],
        "path_coef": fits.coef[terms],
        "path_coef_step": fits.step[terms],
    }
