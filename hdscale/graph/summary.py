"""What was read and found, for each kind of graph."""

import xarray as xr

from hdscale.graph.result import GRAPH, GRAPH_DIFFERENCE, GRAPH_OVER_TIME, LATENT_GRAPH
from hdscale.reporting.summary import Summary

_RULES = {
    "auto": "chosen for each node by half-refitted EBIC",
    "ebic": "chosen for each node by EBIC",
    "cv": "chosen for each node by cross-validation",
    "stars": "chosen by StARS",
    "theory": "set by the theory's rate",
}


def _read(fit: xr.Dataset) -> str:
    attrs = fit.attrs
    some = (fit["status"] == "not estimable").any()
    missing = (
        f", {attrs['missing']:,} values missing{' in the estimable ones' * bool(some)}" if attrs["missing"] else ""
    )
    return f"Read {attrs['n_samples']:,} samples of {fit.sizes['node']:,} nodes ({attrs['family']}{missing})."


def _how(fit: xr.Dataset) -> str:
    return f"{fit.attrs['rule'].upper()} rule, penalty {_RULES.get(fit.attrs['penalty'], fit.attrs['penalty'])}"


def _leading(fit: xr.Dataset, variable: str) -> list[str]:
    labels = fit["node"].to_index()
    names = fit["name"].values if "name" in fit.coords else labels
    ends = (labels.get_indexer(fit[end].values[:3]) for end in ("source", "target"))
    edges = zip(fit[variable].values, *ends, strict=False)
    return [f"  {value:+.3f}  {names[a] or labels[a]} - {names[b] or labels[b]}" for value, a, b in edges]


def _found(fit: xr.Dataset, how: str) -> list[str]:
    edges = fit.sizes["edge"]
    return [f"Found {edges:,} edges ({how})" + ("; the strongest:" if edges else "."), *_leading(fit, "weight")]


def _graph(fit: xr.Dataset) -> list[str]:
    attrs, edges = fit.attrs, fit.sizes["edge"]
    lines = [_read(fit), *_found(fit, _how(fit))]
    if edges < fit.sizes["node"] / 10:
        chosen = isinstance(attrs["penalty"], str)
        cause = "the columns look independent at this sample size" if chosen else "little outweighs this penalty"
        if (seen := fit["n_samples"].values.mean() / attrs["n_samples"]) < 0.2:
            cause = f"{1 - seen:.0%} of the values are missing, so few rows have any two columns"
        lines.append(f"The graph is {'nearly ' * bool(edges)}empty because {cause}.")
    if conflicts := int(fit["sign_conflict"].sum()):
        lines.append(f"{conflicts:,} edges have two regressions of opposite sign; see sign_conflict.")
    if "stability" in attrs:
        lines.append(
            f"These edges were chosen in at least {attrs['stability_threshold']:.0%} of {attrs['stability']} "
            f"subsamples; at most {attrs['false_edge_bound']:.3g} are expected to be false."
        )
    if "bootstrap" in attrs:
        clear = int((fit["weight_low"] * fit["weight_high"] > 0).sum())
        lines.append(f"Over {attrs['bootstrap']} bootstrap samples, {clear:,} edges have a 95% range clear of zero.")
    return lines


def _over_time(fit: xr.Dataset) -> list[str]:
    fit = fit if "time" in fit.dims else fit.expand_dims("time")
    times = fit.sizes["time"]
    counts = ", ".join(map(str, fit["edges"].values.ravel()[:20])) + ", ..." * (times > 20)
    first, last = (
        f"{time:%Y-%m-%d}" if hasattr(time, "year") else f"{time:.6g}" for time in fit.indexes["time"][[0, -1]]
    )
    return [_read(fit), f"Found graphs at {times} times from {first} to {last} ({_how(fit)}), with {counts} edges."]


def _difference(fit: xr.Dataset) -> list[str]:
    attrs, groups = fit.attrs, zip(fit["group"].values, fit["edges"].values, strict=True)
    changes = zip(_leading(fit, "difference"), fit["p_adjusted"].values, strict=False)
    return [
        _read(fit),
        f"Found {' and '.join(f'{size:,} edges for {group}' for group, size in groups)} ({_how(fit)}).",
        f"Over {attrs['permutations']} permutations: p = {attrs['p_structure']:.3g} for the largest change, "
        f"p = {attrs['p_strength']:.3g} for total strength.",
        *(f"{line} (adjusted p = {p:.3g})" for line, p in changes),
    ]


def _latent(fit: xr.Dataset) -> list[str]:
    hidden = f"Found {fit.sizes['factor']} hidden factor(s) (latent penalty {fit.attrs['latent_penalty']:.3g})."
    return [_read(fit), hidden, *_found(fit, f"penalty {fit.attrs['penalty']:.3g}")]


SUMMARIES = {
    GRAPH: Summary(_graph),
    GRAPH_OVER_TIME: Summary(_over_time),
    GRAPH_DIFFERENCE: Summary(_difference),
    LATENT_GRAPH: Summary(_latent),
}
