"""A few lines on what each kind of graph read and found."""

import xarray as xr

from hdscale.graph.result import GRAPH, GRAPH_DIFFERENCE, GRAPH_OVER_TIME, LATENT_GRAPH
from hdscale.reporting.summary import Summary, describe_optimality

_PENALTY_PHRASES = {
    "auto": "chosen for each node by EBIC, averaged over the lasso and its refit",
    "ebic": "chosen for each node by EBIC",
    "cv": "chosen for each node by cross-validation",
    "stars": "chosen by StARS",
    "theory": "set by the theory's rate",
}
_EDGES_SHOWN = 3
_TIMES_SHOWN = 20


def _summarise_graph(fit: xr.Dataset) -> list[str]:
    attrs = fit.attrs
    lines = [_describe_data(fit), *_describe_edges(fit, _describe_method(fit))]
    if fit.sizes["edge"] < fit.sizes["node"] / 10:
        extent = "nearly empty" if fit.sizes["edge"] else "empty"
        lines.append(f"The graph is {extent} because {_explain_few_edges(fit)}.")
    conflicts = int(fit["sign_conflict"].values.sum())
    if conflicts:
        lines.append(f"{conflicts:,} edges have two regressions of opposite sign; see sign_conflict.")
    if "stability" in attrs:
        lines.append(
            f"These edges were chosen in at least {attrs['stability_threshold']:.0%} of {attrs['stability']} "
            f"subsamples; at most {attrs['false_edge_bound']:.3g} are expected to be false."
        )
    if "bootstrap" in attrs:
        clear = int((fit["weight_low"].values * fit["weight_high"].values > 0).sum())
        lines.append(f"Over {attrs['bootstrap']} bootstrap samples, {clear:,} edges have a 95% range clear of zero.")
    return lines


def _summarise_over_time(fit: xr.Dataset) -> list[str]:
    # The user may have selected a single time.
    if "time" not in fit.dims:
        fit = fit.expand_dims("time")
    n_times = fit.sizes["time"]
    counts = ", ".join(map(str, fit["edges"].values.ravel()[:_TIMES_SHOWN]))
    if n_times > _TIMES_SHOWN:
        counts += ", ..."
    first, last = (
        f"{time:%Y-%m-%d}" if hasattr(time, "year") else f"{time:.6g}" for time in fit.indexes["time"][[0, -1]]
    )
    found = f"Found graphs at {n_times} times from {first} to {last} ({_describe_method(fit)}), with {counts} edges."
    return [_describe_data(fit), found]


def _summarise_difference(fit: xr.Dataset) -> list[str]:
    attrs = fit.attrs
    groups = zip(fit["group"].values, fit["edges"].values, strict=True)
    counts = " and ".join(f"{count:,} edges for {group}" for group, count in groups)
    changes = zip(_list_first_edges(fit, "difference"), fit["p_adjusted"].values, strict=False)
    return [
        _describe_data(fit),
        f"Found {counts} ({_describe_method(fit)}).",
        f"Over {attrs['permutations']} permutations: p = {attrs['p_structure']:.3g} for the largest change, "
        f"p = {attrs['p_strength']:.3g} for total strength.",
        *(f"{line} (adjusted p = {p_value:.3g})" for line, p_value in changes),
    ]


def _summarise_latent_graph(fit: xr.Dataset) -> list[str]:
    factors = f"Found {fit.sizes['factor']} hidden factor(s) (latent penalty {fit.attrs['latent_penalty']:.3g})."
    return [_describe_data(fit), factors, *_describe_edges(fit, f"penalty {fit.attrs['penalty']:.3g}")]


def _describe_data(fit: xr.Dataset) -> str:
    attrs = fit.attrs
    details = attrs["family"]
    if attrs["missing"]:
        details += f", {attrs['missing']:,} values missing"
        if (fit["status"].values == "not estimable").any():
            details += " in the estimable ones"
    return f"Read {attrs['n_samples']:,} samples of {fit.sizes['node']:,} nodes ({details})."


def _describe_method(fit: xr.Dataset) -> str:
    penalty = fit.attrs["penalty"]
    return f"{fit.attrs['rule'].upper()} rule, penalty {_PENALTY_PHRASES.get(penalty, penalty)}"


def _describe_edges(fit: xr.Dataset, method: str) -> list[str]:
    found = f"Found {fit.sizes['edge']:,} edges ({method})"
    if not fit.sizes["edge"]:
        return [f"{found}."]
    return [f"{found}; the strongest:", *_list_first_edges(fit, "weight")]


def _list_first_edges(fit: xr.Dataset, variable: str) -> list[str]:
    labels = fit["node"].to_index()
    names = fit["name"].values if "name" in fit.coords else labels
    sources, targets = (labels.get_indexer(fit[end].values[:_EDGES_SHOWN]) for end in ("source", "target"))
    edges = zip(fit[variable].values, sources, targets, strict=False)
    return [f"  {value:+.3f}  {names[a] or labels[a]} - {names[b] or labels[b]}" for value, a, b in edges]


def _explain_few_edges(fit: xr.Dataset) -> str:
    share_observed = fit["n_samples"].values.mean() / fit.attrs["n_samples"]
    if share_observed < 0.2:
        return f"{1 - share_observed:.0%} of the values are missing, so few rows have any two columns"
    if isinstance(fit.attrs["penalty"], str):
        return "the columns look independent at this sample size"
    return "little outweighs this penalty"


def _describe_kkt(fit: xr.Dataset) -> str:
    return describe_optimality(fit, "KKT residual", "kkt")


def _describe_gap(fit: xr.Dataset) -> str:
    return describe_optimality(fit, "duality gap", "gap")


SUMMARIES = {
    GRAPH: Summary(_summarise_graph, _describe_kkt),
    GRAPH_OVER_TIME: Summary(_summarise_over_time, _describe_kkt),
    GRAPH_DIFFERENCE: Summary(_summarise_difference, _describe_kkt),
    LATENT_GRAPH: Summary(_summarise_latent_graph, _describe_gap),
}
