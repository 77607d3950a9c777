"""One hidden cause makes the precision matrix the identity minus rank one, and `latent_graph` separates the two."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.experiments import charts
from hdscale.experiments.curves import straight_line
from hdscale.experiments.trials import Trials
from hdscale.graph.api import latent_graph, select_graph

TRIALS = 25, 3
_NODES = 20
_PARTS = ("sparse", "low rank")
_METHODS = ("select_graph", "latent_graph")


def _fitted_parts(fit: xr.Dataset) -> np.ndarray:
    """S and L in the data's units. S includes the entries too weak to be reported as edges."""
    upper = np.zeros((_NODES, _NODES))
    for prefix in ("", "weak_"):
        upper[fit[f"{prefix}source"].values, fit[f"{prefix}target"].values] = fit[f"{prefix}precision"].values
    loadings, scale = fit["loadings"].values, fit["scale"].values
    return np.array([upper + upper.T + np.diag(fit["diagonal"].values), loadings @ loadings.T]) / np.outer(scale, scale)


def _hidden_cause_trials(generator: np.random.Generator, size: int) -> dict[str, Any]:
    """With `x = b z + noise`, all standard normal, the precision matrix is `I - b b' / (1 + b' b)`."""
    effect = np.linspace(0.5, 1, _NODES) * np.where(np.arange(_NODES) % 10 < 5, 1, -1)
    samples = generator.standard_normal((size, 1)) * effect + generator.standard_normal((size, _NODES))
    truth = np.array([np.eye(_NODES), np.outer(effect, effect) / (1 + effect @ effect)])
    fit = latent_graph(samples)
    plain = select_graph(samples)
    parts = _fitted_parts(fit)
    return {
        "error": np.linalg.norm(parts - truth, axis=(1, 2)) / np.linalg.norm(truth, axis=(1, 2)),
        "edges": [plain.sizes["edge"], fit.sizes["edge"]],
        "factors": fit.sizes["factor"],
        "parts": parts,
        "certified": [fit.attrs["certified"], plain.attrs["certified"]],
        "precision": np.linalg.inv(np.cov(samples.T)),
    }


def run(trials: Trials, quick: bool) -> xr.Dataset:
    sizes = [500, 8000] if quick else [125 * 2**step for step in range(9)]
    measured = trials.run(_hidden_cause_trials, sizes, per_task=5)
    variables = {
        "error": (("samples", "trial", "part"), measured["error"]),
        "edges": (("samples", "trial", "estimator"), measured["edges"]),
        "factors": (("samples", "trial"), measured["factors"]),
        "parts": (("part", "row", "column"), measured["parts"][-1, 0]),
        "precision": (("row", "column"), measured["precision"][-1, 0]),
    }
    clean = (measured["factors"] == 1) & (measured["edges"][..., 1] == 0)
    errors, (plain, latent) = measured["error"].mean(axis=1), measured["edges"][-1].mean(axis=0)
    slopes = [straight_line(np.log(sizes), np.log(error))[0] for error in errors.T]
    summary = [
        f"One hidden cause of {_NODES} otherwise independent nodes, at n = {sizes[0]:,} to {sizes[-1]:,}:",
        f"  latent_graph found one factor and no edge in {clean.sum()} of {clean.size} trials.",
        f"  At the largest n it had {latent:.1f} edges on average, and select_graph {plain:.1f}.",
        f"  The relative errors of S and L fell as n^{slopes[0]:.2f} and n^{slopes[1]:.2f}, "
        f"to {errors[-1, 0]:.3f} and {errors[-1, 1]:.3f}.",
    ]
    coords = {"samples": sizes, "part": list(_PARTS), "estimator": list(_METHODS)}
    return xr.Dataset(variables, coords, {"summary": summary})


def draw(result: xr.Dataset) -> Figure:
    figure = Figure((10, 6.8), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False)[:, 0]
    pictures, (errors, edges) = top.subplots(1, 3), bottom.subplots(1, 2)
    titles = (f"sample precision, n = {result['samples'].values[-1]:,}", "fitted S", "fitted -L")
    for ax, values, title in zip(
        pictures, (result["precision"], *result["parts"] * [[[1]], [[-1]]]), titles, strict=True
    ):
        image = charts.heat_map(ax, values, title, 0.12)
    top.colorbar(image, ax=pictures, shrink=0.8, extend="max")
    for at in range(2):
        charts.curve(errors, result["samples"], result["error"].isel(part=at), 2 + at, ("S", "L")[at])
        charts.curve(edges, result["samples"], result["edges"].isel(estimator=at), 1 - at, _METHODS[at])
    for ax, label, sides in (
        (errors, "relative Frobenius error", "xy"),
        (edges, "edges; the true graph has none", "x"),
    ):
        charts.logarithmic(ax, sides)
        ax.set(xlabel="samples n", ylabel=label)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)
    return figure
