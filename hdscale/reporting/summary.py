"""A few plain lines on a matrix or a result: what was read, what was found, and whether it converged."""

import numpy as np
import xarray as xr

from hdscale.graph import summary as graph_summary
from hdscale.inference import summary as inference_summary

_FIGURES = {"gap": "duality gap", "kkt": "KKT residual", "residual": "relative residual"}


def summarise(item: xr.Dataset | xr.DataArray) -> list[str]:
    if isinstance(item, xr.DataArray):
        read, *found = _matrix(item)
    elif item.attrs["kind"] == "truth":
        read, found = f"The truth behind simulated data: {', '.join(map(str, item.data_vars))}.", []
    elif item.attrs["kind"] in ("experiment", "power"):
        read, *found = item.attrs["summary"]
    elif item.attrs["kind"] in inference_summary.KINDS:
        read, *found = inference_summary.KINDS[item.attrs["kind"]](item)
    else:
        kinds = {"completion": _completion, "decomposition": _decomposition, "svd": _svd, "pca": _pca}
        read, *found = (graph_summary.KINDS | kinds)[item.attrs["kind"]](item)
        found.append(verdict(item))
    lines = [read, *(f"  {note}" for note in item.attrs["notes"]), *found]
    # Labels come from users' files, and must not steer the terminal.
    return ["".join(char if char.isprintable() else " " for char in line) for line in lines]


def verdict(fit: xr.Dataset) -> str:
    attrs = fit.attrs
    if attrs["kind"] == "inference":
        return inference_summary.verdict(fit)
    figure = next(f"{name} {attrs[key]:.1e}" for key, name in _FIGURES.items() if key in attrs)
    if "trained_rows" in attrs:
        return f"Before rows were folded in, the model had a {figure}."
    if attrs["certified"]:
        refitted = " Then refitted without shrinkage." if attrs.get("refit") and "gap" in attrs else ""
        return f"Converged and certified optimal: {figure}, tolerance {attrs['tol']:g}.{refitted}"
    if attrs["converged"]:
        capped = f"Converged at the rank cap of {attrs['max_rank']}, so not certified optimal"
        return f"{capped}: {figure}. A higher --max-rank would close it."
    return f"Did not converge: {figure}, tolerance {attrs['tol']:g}. Raise --max-iter or --tol."


def _matrix(matrix: xr.DataArray) -> list[str]:
    attrs, shape = matrix.attrs, " x ".join(f"{size:,}" for size in matrix.shape)
    if "absent" in attrs:
        count = f"{attrs['entries']:,}" if "entries" in attrs else f"at most {attrs['entries_at_most']:,}"
        lines = [f"Sparse matrix of {shape} with {count} entries; an absent entry is {attrs['absent']}."]
    else:
        missing = f"; {attrs['missing_code']} is missing" if "missing_code" in attrs else ""
        lines = [f"Dense {matrix.dtype} matrix of {shape}{missing}."]
    for dim in (dim for dim in matrix.dims if dim in matrix.coords):
        lines.append(f"{dim}: {', '.join(map(str, matrix[dim][:4].to_index()))}{', ...' * (matrix.sizes[dim] > 4)}")
    return lines


def _shape(fit: xr.Dataset) -> str:
    return f"{fit.sizes['row']:,} x {fit.sizes['column']:,} matrix"


def _furthest(fit: xr.Dataset, dim: str, flagged: np.ndarray | None) -> list[str]:
    score = fit[f"{dim}_score"].values
    worst = np.argsort(-score, kind="stable")[: min(5, (score > 0 if flagged is None else flagged).sum())]
    names = ", ".join(map(str, fit[dim][worst].to_index()))
    if flagged is None:
        return [f"The {dim}s furthest from the low-rank part: {names}."] * bool(names)
    return [f"{flagged.sum():,} {dim}s are outlying" + f", led by {names}" * bool(names) + "."]


def _completion(fit: xr.Dataset) -> list[str]:
    attrs, sizes = fit.attrs, fit.sizes
    lines = [
        f"Read {sizes['entry']:,} entries of a {_shape(fit)}, from {attrs['low']:g} to {attrs['high']:g}.",
        f"Found rank {sizes['component']} at penalty {attrs['penalty']:.4g}, in {sizes['iteration']} iterations.",
    ]
    if "validation_rmse" in attrs:
        baseline = "offsets alone" if attrs["offsets"] else "no model"
        lines.append(
            f"On {attrs['held_out']:,} held-out entries ({attrs['validation']} split) the RMSE was "
            f"{attrs['validation_rmse']:.4g}, against {attrs['baseline_rmse']:.4g} with {baseline}; "
            "then all entries were fitted."
        )
        if (cold := attrs.get("held_out_cold", 0) / attrs["held_out"]) > 0.2:
            lines.append(f"  {cold:.0%} of those are in a row or column with no other entry, where no model can gain")
    if "sparsity" in attrs:
        dim = "column" if attrs["sparsity"] == "columns" else "row"
        lines += _furthest(fit, dim, None if attrs["sparsity"] == "entries" else fit[f"{dim}_flagged"].values)
        lines += ["The model was refitted without them."] * attrs["refitted"]
    return lines


def _decomposition(fit: xr.Dataset) -> list[str]:
    attrs, sizes = fit.attrs, fit.sizes
    missing = sizes["row"] * sizes["column"] - attrs["observed"]
    how = "exact program, weight" if attrs["exact"] else f"penalty {attrs['penalty']:.4g}, sparse penalty"
    how += f" {attrs['sparse_penalty']:.4g}"
    how += f", noise estimated at {attrs['noise']:.3g}" if "noise" in attrs else ""
    passes = "with the components given" if "applied" in attrs else f"in {sizes['iteration']} passes"
    dim = "column" if attrs["sparsity"] == "columns" else "row"
    return [
        f"Read a {_shape(fit)}" + (f" with {missing:,} values missing." if missing else "."),
        f"Found rank {sizes['component']} plus {sizes['entry']:,} sparse entries "
        f"({sizes['entry'] / max(attrs['observed'], 1):.1%}), {passes} ({how}).",
        *_furthest(fit, dim, None if attrs["sparsity"] == "entries" else fit[f"{dim}_score"].values > 0),
    ]


def _pca(fit: xr.Dataset) -> list[str]:
    shares = ", ".join(f"{share:.1%}" for share in fit["explained_variance_ratio"].values[:6])
    found = f"Found {fit.sizes['component']} components" + f", explaining {shares} of the variance" * bool(shares)
    return [f"Read a {_shape(fit)}.", f"{found}.", *_furthest(fit, "row", fit["outlier"].values)]


def _svd(fit: xr.Dataset) -> list[str]:
    s = fit["s"].values
    found = f"Found {len(s)} singular values, from {s[0]:.6g} down to {s[-1]:.6g}, in {fit.sizes['iteration']} passes."
    return [f"Read a {_shape(fit)}.", found]
