"""One graph, with its regressions and, on request, its path and its edges' confidence."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from hdscale.graph import resampling
from hdscale.graph.edges import Edges, symmetrise, weights_of
from hdscale.graph.neighborhoods import NOT_CONVERGED, NOT_ESTIMABLE, PATH_LIMIT, STATUS, Regressions
from hdscale.graph.study import Study, strongest_first


def select(study: Study, *, path: int | None, stability: int, threshold: float, bootstrap: int) -> xr.Dataset:
    tasks, settings, rule = study.tasks, study.settings, study.options.rule
    fits = tasks.fit_all_rows(settings)
    last = fits.penalty.shape[1] - 1
    edges = symmetrise(fits, rule, last)
    study.warn_of(
        fits.status == NOT_ESTIMABLE, "not estimable, being constant or having a value seen only once or twice"
    )
    study.warn_of(fits.status == PATH_LIMIT, "ended their paths at the limit on neighbours, a quarter of their samples")
    variables = _regression_variables(study, fits, last)
    converged, figures = not (fits.status == NOT_CONVERGED).any(), {"kkt": fits.kkt.max()}
    if path:
        largest = tasks.largest_penalty(settings)
        grid = np.geomspace(largest, min(study.noise_level, largest / 2), path)
        fits = tasks.fit_all_rows(replace(settings, penalty=tuple(grid.tolist())))
        converged &= not (fits.status == NOT_CONVERGED).any()
    if path or last:
        variables |= _path_variables(study, fits)
    if not isinstance(settings.penalty, str):
        settings = replace(settings, penalty=settings.penalty[-1:])

    drawn, along = None, {}
    if stability:
        drawn = resampling.stability_selection(tasks, settings, rule, stability)
        edges = _stable(drawn, edges, threshold)
        figures |= {
            "stability": stability,
            "stability_threshold": threshold,
            "false_edge_bound": drawn.false_edge_bound(threshold),
        }
        converged &= drawn.converged
    if bootstrap:
        boot = resampling.bootstrap(tasks, settings, rule, bootstrap)
        along["weight_low"], along["weight_high"] = boot.quantiles(edges.pair, (0.025, 0.975))
        drawn, converged = drawn or boot, converged and boot.converged
        figures["bootstrap"] = bootstrap
    if drawn:
        along |= {"frequency": drawn.frequency(edges.pair), "resamples": drawn.trials(edges.pair)}
        candidates = drawn.pairs()
        variables |= study.ends(candidates, "candidate", "candidate_")
        variables["candidate_frequency"] = ("candidate", drawn.frequency(candidates))

    order, width = strongest_first(edges.weight), len(study.labels)
    along = {"weight": edges.weight, "sign_conflict": edges.conflict} | along
    listed = study.ends(edges.pair[order]) | {name: ("edge", values[order]) for name, values in along.items()}
    variables["degree"] = ("node", np.bincount(np.concatenate(np.divmod(edges.pair, width)), minlength=width))
    return study.result("graph", listed | variables, {}, figures | {"converged": converged})


def _stable(subsamples: resampling.Resamples, full: Edges, threshold: float) -> Edges:
    """The pairs chosen often enough, weighted as in the fit on all rows or, failing that, as on average."""
    pairs = subsamples.pairs()
    pairs = pairs[subsamples.frequency(pairs) >= threshold]
    weight = np.where(np.isin(pairs, full.pair), weights_of(full, pairs), subsamples.mean_weight(pairs))
    return Edges(pairs, weight, np.isin(pairs, full.pair[full.conflict]))


def _terms(study: Study, fits: Regressions, kept: np.ndarray, dim: str, name: str) -> dict[str, Any]:
    order = np.flatnonzero(kept)[np.lexsort((fits.neighbor[kept], fits.node[kept], fits.step[kept]))]
    columns = {
        "_node": study.labels[fits.node[order]],
        "_neighbor": study.labels[fits.neighbor[order]],
        "": fits.coef[order],
    }
    columns |= {"_step": fits.step[order]} if dim != "term" else {}
    return {name + suffix: (dim, values) for suffix, values in columns.items()}


def _regression_variables(study: Study, fits: Regressions, step: int) -> dict[str, Any]:
    coding = study.tasks.design.coding
    nodes = {
        "intercept": fits.intercept[:, step],
        "penalty": fits.penalty[:, step],
        "n_samples": np.where(coding.usable, np.rint(fits.samples), coding.seen).astype(np.int64),
        "kkt": fits.kkt[:, step],
        "status": np.array(STATUS, object)[fits.status],
        "binary": coding.binary,
        "positive_level": np.where(coding.binary, coding.high, 0),
        "negative_level": np.where(coding.binary, coding.low, 0),
        "mean": np.where(coding.binary, fits.center, coding.center + coding.scale * fits.center),
        "scale": np.where(coding.binary, 1, coding.scale * fits.scale),
        "residual_variance": fits.variance[:, step],
    }
    return _terms(study, fits, fits.step == step, "term", "coef") | {
        name: ("node", values) for name, values in nodes.items()
    }


def _path_variables(study: Study, fits: Regressions) -> dict[str, Any]:
    graphs = [symmetrise(fits, study.options.rule, step) for step in range(fits.penalty.shape[1])]
    sizes = [len(graph.pair) for graph in graphs]
    return {
        "path_penalty": ("step", fits.penalty.max(axis=0)),
        "path_edges": ("step", sizes),
        "path_kkt": ("step", fits.kkt.max(axis=0)),
        "path_intercept": (("node", "step"), fits.intercept),
        "path_step": ("path_edge", np.repeat(np.arange(len(graphs)), sizes)),
        **study.ends(np.concatenate([graph.pair for graph in graphs]), "path_edge", "path_"),
        "path_weight": ("path_edge", np.concatenate([graph.weight for graph in graphs])),
        **_terms(study, fits, np.ones(len(fits.step), bool), "path_term", "path_coef"),
    }
