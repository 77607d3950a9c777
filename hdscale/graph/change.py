"""How a graph changes: along time, by kernel weights, and between two groups, by a permutation test."""

from typing import Any

import numpy as np
import xarray as xr

from hdscale.graph.edges import Edges, symmetrise, weights_of
from hdscale.graph.neighborhoods import NOT_CONVERGED, NOT_ESTIMABLE, STATUS, Regressions
from hdscale.graph.resampling import resample
from hdscale.graph.study import Study, strongest_first
from hdscale.graph.weighting import Group, Recipe, Window


def _several(
    study: Study, recipes: list[Recipe], dim: str, stage: str
) -> tuple[np.ndarray, np.ndarray, dict[str, Any], dict[str, Any]]:
    """The pairs that are an edge under some recipe, their weights under each, and the nodes' variables and figures."""
    fits: list[Regressions] = list(study.tasks.fit(recipes, study.settings, stage))
    graphs = [symmetrise(fit, study.options.rule) for fit in fits]
    pairs = np.unique(np.concatenate([graph.pair for graph in graphs]))
    status = np.column_stack([fit.status for fit in fits])
    study.warn_of((status == NOT_ESTIMABLE).any(axis=1), f"not estimable for some {dim}")
    nodes = {name: np.hstack([getattr(fit, name) for fit in fits]) for name in ("penalty", "kkt")}
    nodes |= {"status": np.array(STATUS, object)[status], "n_samples": np.column_stack([fit.effective for fit in fits])}
    variables: dict[str, Any] = {name: (("node", dim), values) for name, values in nodes.items()}
    variables["edges"] = (dim, [len(graph.pair) for graph in graphs])
    figures = {"converged": not (status == NOT_CONVERGED).any(), "kkt": nodes["kkt"].max()}
    return pairs, np.column_stack([weights_of(graph, pairs) for graph in graphs]), variables, figures


def over_time(study: Study, at: np.ndarray, labels: np.ndarray, bandwidth: float) -> xr.Dataset:
    """`at` is in the covariate's units, and `labels` are the same times as the user has them."""
    pairs, weights, variables, figures = _several(
        study, [Window(float(time), bandwidth) for time in at], "time", "times"
    )
    order = strongest_first(np.abs(weights).max(axis=1, initial=0))
    edges = study.ends(pairs[order]) | {"weight": (("edge", "time"), weights[order])}
    return study.result("graph over time", edges | variables, {"time": labels}, figures | {"bandwidth": bandwidth})


def difference(study: Study, names: np.ndarray, permutations: int) -> xr.Dataset:
    pairs, weights, variables, figures = _several(study, [Group(0, 0), Group(1, 0)], "group", "groups")
    change = weights[:, 1] - weights[:, 0]
    observed = np.abs(change).max(initial=0), abs(np.diff(np.abs(weights).sum(axis=0))[0])
    recipes = [Group(group, draw) for draw in range(1, permutations + 1) for group in (0, 1)]
    shuffled = resample(study.tasks, recipes, study.settings, study.options.rule, "permutations")[0]
    # Ties count against the observed difference, also those that rounding would break.
    level, exceeded, largest, strength = np.abs(change) - 1e-6, np.ones(len(pairs)), [], []
    for first, second in zip(shuffled.graphs[::2], shuffled.graphs[1::2], strict=True):
        exceeded += np.abs(_change(first, second, pairs)) >= level
        largest.append(np.abs(_change(first, second, np.union1d(first.pair, second.pair))).max(initial=0))
        strength.append(abs(np.abs(second.weight).sum() - np.abs(first.weight).sum()))

    def p_value(null: list[float], value: Any) -> Any:
        return (1 + len(null) - np.searchsorted(np.sort(null), value - 1e-6)) / (1 + permutations)

    order = strongest_first(change)
    along = {
        "difference": change,
        "p_value": exceeded / (1 + permutations),
        "p_adjusted": p_value(largest, np.abs(change)),
    }
    edges = study.ends(pairs[order]) | {"weight": (("edge", "group"), weights[order])}
    edges |= {name: ("edge", values[order]) for name, values in along.items()}
    figures |= {"converged": figures["converged"] and shuffled.converged, "permutations": permutations}
    figures |= {"p_structure": p_value(largest, observed[0]), "p_strength": p_value(strength, observed[1])}
    return study.result("graph difference", edges | variables, {"group": names}, figures)


def _change(first: Edges, second: Edges, pairs: np.ndarray) -> np.ndarray:
    return weights_of(second, pairs) - weights_of(first, pairs)
