"""One hidden cause of otherwise independent nodes, which `latent_graph` finds and `select_graph` takes for edges.

With `x = b z + noise`, where z and the noise are standard normal, the precision matrix is `S - L`. Its sparse part S is
the identity, and its low-rank part L is `b b' / (1 + b' b)`.
"""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.declarations.results import Variable
from hdscale.experiments import charts
from hdscale.experiments.curves import fit_line
from hdscale.experiments.theory.experiment import Experiment
from hdscale.experiments.trials import Findings, Measurements, Trials, measure
from hdscale.graph.api import latent_graph, select_graph

_NODES = 20
_PARTS = ("sparse", "low rank")
_ESTIMATORS = ("select_graph", "latent_graph")

_VARIABLES = {
    "error": Variable("samples trial part", "The relative Frobenius error of `latent_graph`'s S and L."),
    "edges": Variable("samples trial estimator", "The number of edges found. The true graph has none."),
    "factors": Variable("samples trial", "The number of hidden factors that `latent_graph` found."),
    "parts": Variable("part row column", "The fitted S and L of the first trial at the largest size."),
    "precision": Variable("row column", "The inverse of that trial's sample covariance matrix."),
}


def _read_parts(fit: xr.Dataset) -> np.ndarray:
    """The fitted S and L in the data's units. S includes the entries that are too weak to be reported as edges."""
    upper = np.zeros((_NODES, _NODES))
    for prefix in ("", "weak_"):
        upper[fit[f"{prefix}source"].values, fit[f"{prefix}target"].values] = fit[f"{prefix}precision"].values
    sparse = upper + upper.T + np.diag(fit["diagonal"].values)
    loadings = fit["loadings"].values
    scale = fit["scale"].values
    return np.array([sparse, loadings @ loadings.T]) / np.outer(scale, scale)


def _run_trial(generator: np.random.Generator, size: int) -> Measurements:
    effects = np.linspace(0.5, 1, _NODES) * np.where(np.arange(_NODES) % 10 < 5, 1, -1)
    samples = generator.standard_normal((size, 1)) * effects + generator.standard_normal((size, _NODES))
    true_parts = np.array([np.eye(_NODES), np.outer(effects, effects) / (1 + effects @ effects)])
    plain = select_graph(samples)
    latent = latent_graph(samples)
    parts = _read_parts(latent)
    return measure(
        [plain, latent],
        error=np.linalg.norm(parts - true_parts, axis=(1, 2)) / np.linalg.norm(true_parts, axis=(1, 2)),
        edges=[plain.sizes["edge"], latent.sizes["edge"]],
        factors=latent.sizes["factor"],
        parts=parts,
        precision=np.linalg.inv(np.cov(samples.T)),
    )


def _run(trials: Trials, quick: bool) -> Findings:
    sizes = [500, 8000] if quick else [125 * 2**step for step in range(9)]
    measured = trials.run(_run_trial, sizes, per_task=5)
    example = {name: measured[name][-1, 0] for name in ("parts", "precision")}
    is_right = (measured["factors"] == 1) & (measured["edges"][..., 1] == 0)
    plain_edges, latent_edges = measured["edges"][-1].mean(axis=0)
    errors = measured["error"].mean(axis=1)
    exponents = [fit_line(np.log(sizes), np.log(error))[0] for error in errors.T]
    summary = [
        f"One hidden cause of {_NODES} otherwise independent nodes, at n = {sizes[0]:,} to {sizes[-1]:,}:",
        f"  latent_graph found one factor and no edge in {is_right.sum()} of {is_right.size} trials.",
        f"  At the largest n it had {latent_edges:.1f} edges on average, and select_graph {plain_edges:.1f}.",
        f"  The relative errors of S and L fell as n^{exponents[0]:.2f} and n^{exponents[1]:.2f}, "
        f"to {errors[-1, 0]:.3f} and {errors[-1, 1]:.3f}.",
    ]
    return Findings(
        variables=measured | example,
        axes={"samples": sizes, "part": _PARTS, "estimator": _ESTIMATORS},
        summary=summary,
    )


def _draw(result: xr.Dataset) -> Figure:
    figure = Figure((10, 6.8), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False)[:, 0]
    sparse, low_rank = result["parts"].values
    pictures = {
        f"sample precision, n = {result['samples'].values[-1]:,}": result["precision"].values,
        "fitted S": sparse,
        "fitted -L": -low_rank,
    }
    picture_axes = top.subplots(1, 3)
    for ax, (title, values) in zip(picture_axes, pictures.items(), strict=True):
        image = charts.plot_heat_map(ax, values, title, limit=0.12)
    top.colorbar(image, ax=picture_axes, shrink=0.8, extend="max")

    error_ax, edge_ax = bottom.subplots(1, 2)
    sizes = result["samples"]
    for index, label in enumerate(("S", "L")):
        charts.plot_means(error_ax, sizes, result["error"].isel(part=index), style=2 + index, label=label)
    for index, label in enumerate(_ESTIMATORS):
        charts.plot_means(edge_ax, sizes, result["edges"].isel(estimator=index), style=1 - index, label=label)
    charts.set_log_scale(error_ax, "xy")
    charts.set_log_scale(edge_ax, "x")
    for ax, label in ((error_ax, "relative Frobenius error"), (edge_ax, "edges; the true graph has none")):
        ax.set(xlabel="samples n", ylabel=label)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)
    return figure


EXPERIMENT: Experiment = Experiment(run=_run, draw=_draw, variables=_VARIABLES, trials=25, quick_trials=3)
