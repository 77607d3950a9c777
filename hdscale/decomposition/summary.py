"""A few lines on what a decomposition read and found."""

import xarray as xr

from hdscale.decomposition.result import DECOMPOSITION, PCA, SVD
from hdscale.reporting.summary import Summary, describe_furthest, describe_shape


def _decomposition(fit: xr.Dataset) -> list[str]:
    attrs, sizes = fit.attrs, fit.sizes
    missing = sizes["row"] * sizes["column"] - attrs["observed"]
    how = "exact program, weight" if attrs["exact"] else f"penalty {attrs['penalty']:.4g}, sparse penalty"
    how += f" {attrs['sparse_penalty']:.4g}"
    how += f", noise estimated at {attrs['noise']:.3g}" if "noise" in attrs else ""
    passes = "with the components given" if "applied" in attrs else f"in {sizes['iteration']} passes"
    dim = "column" if attrs["sparsity"] == "columns" else "row"
    return [
        f"Read a {describe_shape(fit)}" + (f" with {missing:,} values missing." if missing else "."),
        f"Found rank {sizes['component']} plus {sizes['entry']:,} sparse entries "
        f"({sizes['entry'] / max(attrs['observed'], 1):.1%}), {passes} ({how}).",
        *describe_furthest(fit, dim, None if attrs["sparsity"] == "entries" else fit[f"{dim}_score"].values > 0),
    ]


def _pca(fit: xr.Dataset) -> list[str]:
    shares = ", ".join(f"{share:.1%}" for share in fit["explained_variance_ratio"].values[:6])
    found = f"Found {fit.sizes['component']} components" + f", explaining {shares} of the variance" * bool(shares)
    return [f"Read a {describe_shape(fit)}.", f"{found}.", *describe_furthest(fit, "row", fit["outlier"].values)]


def _svd(fit: xr.Dataset) -> list[str]:
    s = fit["s"].values
    found = f"Found {len(s)} singular values, from {s[0]:.6g} down to {s[-1]:.6g}, in {fit.sizes['iteration']} passes."
    return [f"Read a {describe_shape(fit)}.", found]


SUMMARIES = {DECOMPOSITION: Summary(_decomposition), PCA: Summary(_pca), SVD: Summary(_svd)}
