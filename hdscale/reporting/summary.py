"""A few plain lines on a matrix or a result: what was read, what was found, and whether it converged."""

import numpy as np
import xarray as xr

_RULES = {
    "auto": "chosen for each node by half-refitted EBIC",
    "ebic": "chosen for each node by EBIC",
    "cv": "chosen for each node by cross-validation",
    "stars": "chosen by StARS",
    "theory": "set by the theory's rate",
}


def summarise(item: xr.Dataset | xr.DataArray) -> list[str]:
    if isinstance(item, xr.DataArray):
        read, *found = _matrix(item)
    elif item.attrs["kind"] == "truth":
        read, found = f"The truth behind simulated data: {', '.join(map(str, item.data_vars))}.", []
    else:
        read, *found = {"completion": _completion, "decomposition": _decomposition, "svd": _svd}.get(
            item.attrs["kind"], _graph
        )(item)
        found.append(verdict(item))
    lines = [read, *(f"  {note}" for note in item.attrs["notes"]), *found]
    # Labels come from users' files, and must not steer the terminal.
    return ["".join(char if char.isprintable() else " " for char in line) for line in lines]


def verdict(fit: xr.Dataset) -> str:
    attrs = fit.attrs
    key = next(key for key in ("gap", "kkt", "residual") if key in attrs)
    figure = {"gap": "duality gap", "kkt": "KKT residual", "residual": "relative residual"}[key] + f" {attrs[key]:.1e}"
    if "trained_rows" in attrs:
        return f"Before rows were folded in, the model had a {figure}."
    if attrs["certified"]:
        refitted = " Then refitted without shrinkage." if attrs.get("refit") else ""
        return f"Converged and certified optimal: {figure}, tolerance {attrs['tol']:g}.{refitted}"
    if attrs["converged"]:
        return f"Converged at the rank cap of {attrs['max_rank']}, so not certified optimal: {figure}. A higher --max-rank would close it."
    return f"Did not converge: {figure}, tolerance {attrs['tol']:g}. Raise --max-iter or --tol."


def _matrix(matrix: xr.DataArray) -> list[str]:
    attrs, shape = matrix.attrs, " x ".join(f"{size:,}" for size in matrix.shape)
    if "absent" in attrs:
        read = f"Sparse matrix of {shape} with {attrs['entries']:,} entries; an absent entry is {attrs['absent']}."
    else:
        read = f"Dense {matrix.dtype} matrix of {shape}" + (
            f"; {attrs['missing_code']} is missing." if "missing_code" in attrs else "."
        )
    labelled = [dim for dim in matrix.dims if dim in matrix.coords]
    return [
        read,
        *(
            f"{dim}: {', '.join(map(str, matrix[dim].values[:4]))}{', ...' * (matrix.sizes[dim] > 4)}"
            for dim in labelled
        ),
    ]


def _edge_names(fit: xr.Dataset, count: int) -> list[str]:
    labels = fit.indexes["node"]
    names = fit["name"].values if "name" in fit.coords else labels
    ends = (labels.get_indexer(fit[end].values[:count]) for end in ("source", "target"))
    return [f"{names[a] or labels[a]} - {names[b] or labels[b]}" for a, b in zip(*ends, strict=True)]


def _graph(fit: xr.Dataset) -> list[str]:
    attrs, edges, names = fit.attrs, fit.sizes["edge"], _edge_names(fit, 3)
    missing = f", {attrs['missing']:,} values missing" if attrs["missing"] else ""
    lines = [f"Read {attrs['n_samples']:,} samples of {fit.sizes['node']:,} nodes ({attrs['family']}{missing})."]
    how = f"{attrs['rule'].upper()} rule, penalty {_RULES.get(attrs['penalty'], attrs['penalty'])}"
    if "time" in fit.dims:
        counts = ", ".join(map(str, fit["edges"].values[:20])) + ", ..." * (fit.sizes["time"] > 20)
        return [
            *lines,
            f"Found graphs at {fit.sizes['time']} times ({how}), with {counts} edges; {edges:,} pairs in all.",
        ]
    if "group" in fit.dims:
        sizes = " and ".join(
            f"{size:,} edges for {group}" for group, size in zip(fit["group"].values, fit["edges"].values, strict=True)
        )
        lines.append(f"Found {sizes} ({how}).")
        lines.append(
            f"Over {attrs['permutations']} permutations: p = {attrs['p_structure']:.3g} for the largest change, p = {attrs['p_strength']:.3g} for total strength."
        )
        changes = zip(names, fit["difference"].values, fit["p_adjusted"].values, strict=False)
        return lines + [f"  {change:+.3f}  {name} (adjusted p = {p:.3g})" for name, change, p in changes]
    lines.append(f"Found {edges:,} edges ({how})" + ("; the strongest:" if edges else "."))
    lines += [f"  {weight:+.3f}  {name}" for name, weight in zip(names, fit["weight"].values, strict=False)]
    if edges < fit.sizes["node"] / 10:
        cause = (
            "the columns look independent at this sample size"
            if isinstance(attrs["penalty"], str)
            else "few dependencies outweigh this penalty"
        )
        lines.append(f"The graph is {'nearly ' * bool(edges)}empty because {cause}.")
    if conflicts := int(fit["sign_conflict"].sum()):
        lines.append(f"{conflicts:,} edges have two regressions of opposite sign; see sign_conflict.")
    if "stability" in attrs:
        lines.append(
            f"These edges were chosen in at least {attrs['stability_threshold']:.0%} of {attrs['stability']} subsamples; "
            f"at most {attrs['false_edge_bound']:.3g} are expected to be false."
        )
    if "bootstrap" in attrs:
        clear = int((fit["weight_low"] * fit["weight_high"] > 0).sum())
        lines.append(
            f"Over {attrs['bootstrap']} bootstrap samples, {clear:,} edges have a 95% range that excludes zero."
        )
    return lines


def _completion(fit: xr.Dataset) -> list[str]:
    attrs, sizes = fit.attrs, fit.sizes
    lines = [
        f"Read {sizes['entry']:,} entries of a {sizes['row']:,} x {sizes['column']:,} matrix, from {attrs['low']:g} to {attrs['high']:g}.",
        f"Found rank {sizes['component']} at penalty {attrs['penalty']:.4g}, in {sizes['iteration']} iterations.",
    ]
    if "validation_rmse" in attrs:
        lines.append(
            f"On {attrs['held_out']:,} held-out entries ({attrs['validation']} split) the RMSE was {attrs['validation_rmse']:.4g}, "
            f"against {attrs['baseline_rmse']:.4g} with {'offsets alone' if attrs['offsets'] else 'no model'}; then all entries were fitted."
        )
    return lines


def _decomposition(fit: xr.Dataset) -> list[str]:
    attrs, sizes = fit.attrs, fit.sizes
    missing = sizes["row"] * sizes["column"] - attrs["observed"]
    program = "exact program, weight" if attrs["exact"] else f"penalty {attrs['penalty']:.4g}, sparse penalty"
    lines = [
        f"Read a {sizes['row']:,} x {sizes['column']:,} matrix"
        + (f" with {missing:,} values missing." if missing else "."),
        f"Found rank {sizes['component']} plus {sizes['entry']:,} sparse entries ({sizes['entry'] / attrs['observed']:.1%}), "
        f"in {sizes['iteration']} passes ({program} {attrs['sparse_penalty']:.4g}"
        + (f", noise estimated at {attrs['noise']:.3g})." if "noise" in attrs else ")."),
    ]
    dim = "column" if attrs["sparsity"] == "columns" else "row"
    score = fit[f"{dim}_score"].values
    worst = [str(fit[dim].values[at]) for at in np.argsort(-score, kind="stable")[:5] if score[at] > 0]
    counted = "" if attrs["sparsity"] == "entries" else f" of {(score > 0).sum():,} outlying"
    return lines + [f"The {dim}s furthest from the low-rank part{counted}: {', '.join(worst)}."] * bool(worst)


def _svd(fit: xr.Dataset) -> list[str]:
    s, sizes = fit["s"].values, fit.sizes
    return [
        f"Read a {sizes['row']:,} x {sizes['column']:,} matrix.",
        f"Found {len(s)} singular values, from {s[0]:.6g} down to {s[-1]:.6g}, in {sizes['iteration']} passes.",
    ]
