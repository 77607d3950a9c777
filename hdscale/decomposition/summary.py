"""The lines that summarise a decomposition, a robust PCA or a partial SVD: what was read, and what was found."""

import xarray as xr

from hdscale.decomposition.result import DECOMPOSITION, PCA, SVD
from hdscale.reporting.summary import Summary, describe_furthest, describe_optimality, describe_shape


def _describe_decomposition(fit: xr.Dataset) -> list[str]:
    read = f"Read a {describe_shape(fit)}"
    missing = fit.sizes["row"] * fit.sizes["column"] - fit.attrs["observed"]
    if missing:
        read += f" with {missing:,} values missing"
    outliers = fit.sizes["entry"]
    share = outliers / max(fit.attrs["observed"], 1)
    method = "with the components given" if "applied" in fit.attrs else f"in {fit.sizes['iteration']} passes"
    found = (
        f"Found rank {fit.sizes['component']} plus {outliers:,} sparse entries ({share:.1%}), {method} "
        f"({_describe_penalties(fit)})."
    )
    dim = "column" if fit.attrs["sparsity"] == "columns" else "row"
    is_outlying = None if fit.attrs["sparsity"] == "entries" else fit[f"{dim}_score"].values > 0
    return [f"{read}.", found, *describe_furthest(fit, dim, is_outlying)]


def _describe_penalties(fit: xr.Dataset) -> str:
    attrs = fit.attrs
    if attrs["exact"]:
        return f"exact program, weight {attrs['sparse_penalty']:.4g}"
    text = f"penalty {attrs['penalty']:.4g}, sparse penalty {attrs['sparse_penalty']:.4g}"
    if "noise" in attrs:
        text += f", noise estimated at {attrs['noise']:.3g}"
    return text


def _describe_pca(fit: xr.Dataset) -> list[str]:
    found = f"Found {fit.sizes['component']} components"
    if fit.sizes["component"]:
        shares = ", ".join(f"{share:.1%}" for share in fit["explained_variance_ratio"].values[:6])
        found += f", explaining {shares} of the variance"
    return [f"Read a {describe_shape(fit)}.", f"{found}.", *describe_furthest(fit, "row", fit["outlier"].values)]


def _describe_svd(fit: xr.Dataset) -> list[str]:
    s = fit["s"].values
    found = f"Found {len(s)} singular values, from {s[0]:.6g} down to {s[-1]:.6g}, in {fit.sizes['iteration']} passes."
    return [f"Read a {describe_shape(fit)}.", found]


def _describe_gap(fit: xr.Dataset) -> str:
    verdict = describe_optimality(fit, "duality gap", "gap")
    if fit.attrs["certified"] and fit.attrs["refit"]:
        verdict += " Then refitted without shrinkage."
    return verdict


def _describe_residual(fit: xr.Dataset) -> str:
    return describe_optimality(fit, "relative residual", "residual")


def _describe_split_convergence(fit: xr.Dataset) -> str:
    """`apply_background` solves a regression for each row, and so has no duality gap."""
    return _describe_residual(fit) if "applied" in fit.attrs else _describe_gap(fit)


SUMMARIES = {
    DECOMPOSITION: Summary(_describe_decomposition, _describe_split_convergence),
    PCA: Summary(_describe_pca, _describe_gap),
    SVD: Summary(_describe_svd, _describe_residual),
}
