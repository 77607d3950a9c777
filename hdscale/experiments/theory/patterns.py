"""Binary samples from four simple models, each beside the graph that is recovered from them."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.declarations.results import Variable
from hdscale.experiments import charts
from hdscale.experiments.fits import edge_numbers, weight_matrix
from hdscale.experiments.theory.experiment import Experiment
from hdscale.experiments.trials import Findings, Measurements, Trials, measure
from hdscale.experiments.true_graphs import TrueGraph
from hdscale.graph.api import select_graph
from hdscale.simulate.graphs import make_edges

_NODES = 12
_SAMPLES_SHOWN = 40
# Each Ising model's graph, its degree and its edges' weight.
_ISING_MODELS = {"independent": ("independent", 1, 0.0), "cycle": ("cycle", 2, 0.6), "cliques": ("clique", 3, 0.35)}
_MODELS = (*_ISING_MODELS, "infection")
# In the infection model, node 0 is a hub whose illness raises the chance that its contacts are ill.
_CONTACTS = 7
_HUB_CHANCE = 0.4
_EXPOSED_CHANCE = 0.7
_BACKGROUND_CHANCE = 0.15

_VARIABLES = {
    "missed": Variable("model trial samples", "The number of true edges that the fit lacks."),
    "false": Variable("model trial samples", "The number of the fit's edges that are not true."),
    "weight": Variable("model node other", "The fitted edge weights of the first trial at the largest size."),
    "sample": Variable("model row node", "That trial's first samples."),
}


def _draw_samples(generator: np.random.Generator, model: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Samples of -1 and +1, and the ends of the true edges."""
    if model in _ISING_MODELS:
        graph, degree, weight = _ISING_MODELS[model]
        ends = make_edges(graph, _NODES, degree, generator)
        return TrueGraph("ising", _NODES, ends, np.full(ends.shape[1], weight)).draw_samples(generator, size), ends
    ends = make_edges("star", _CONTACTS + 1, _CONTACTS, generator)
    is_hub_ill = generator.random(size) < _HUB_CHANCE
    chance = np.full((size, _NODES), _BACKGROUND_CHANCE)
    chance[:, 0] = is_hub_ill
    chance[np.ix_(is_hub_ill, ends[1])] = _EXPOSED_CHANCE
    return np.where(generator.random(chance.shape) < chance, 1, -1).astype(np.int8), ends


def _run_trial(generator: np.random.Generator, case: tuple[str, list[int]]) -> Measurements:
    model, sizes = case
    samples, ends = _draw_samples(generator, model, sizes[-1])
    true_edges = set(ends[0] * _NODES + ends[1])
    fits = [select_graph(samples[:size]) for size in sizes]
    found_edges = [set(edge_numbers(fit)) for fit in fits]
    return measure(
        fits,
        missed=[len(true_edges - found) for found in found_edges],
        false=[len(found - true_edges) for found in found_edges],
        weight=weight_matrix(fits[-1]),
        sample=samples[:_SAMPLES_SHOWN],
    )


def _run(trials: Trials, quick: bool) -> Findings:
    sizes = [30, 1000] if quick else [25 * 2**step for step in range(6)]
    measured = trials.run(_run_trial, [(model, sizes) for model in _MODELS], per_task=4)
    example = {name: measured[name][:, 0] for name in ("weight", "sample")}
    summary = [f"Graphs on {_NODES} nodes from {sizes[-1]:,} samples, with select_graph's defaults:"]
    for model, missed, false in zip(_MODELS, measured["missed"][..., -1], measured["false"][..., -1], strict=True):
        summary.append(
            f"  {model}: exactly right in {(missed + false == 0).sum()} of {trials.count} trials; on average "
            f"{missed.mean():.2f} edges missed and {false.mean():.2f} false."
        )
    return Findings(variables=measured | example, axes={"model": _MODELS, "samples": sizes}, summary=summary)


def _place_nodes(model: str) -> dict[int, tuple[float, float]]:
    """Put the nodes on a circle, except that each clique has a circle of its own and the hub is in the middle."""
    nodes = np.arange(_NODES)
    if model == "cliques":
        points = np.exp(2j * np.pi * (nodes // 4) / 3) + 0.7 * 1j ** (nodes + 0.5)
    elif model == "infection":
        points = np.where(nodes == 0, 0, np.exp(2j * np.pi * (nodes - 1) / (_NODES - 1)))
    else:
        points = np.exp(2j * np.pi * nodes / _NODES)
    return {node: (point.imag, point.real) for node, point in enumerate(points)}


def _draw(result: xr.Dataset) -> Figure:
    figure, axes = charts.make_panels(4, 3, size=(11, 9.6), width_ratios=(1.5, 1, 1))
    for (sample_ax, graph_ax, error_ax), model in zip(axes, _MODELS, strict=True):
        measured = result.sel(model=model)
        sample_ax.imshow(measured["sample"].T, "Greys", vmin=-1.15, vmax=1.3, interpolation="nearest", aspect=1.5)
        sample_ax.set(xticks=[], yticks=[0, 4, 8], ylabel=f"{model}\nnode")
        weights = measured["weight"].values
        charts.plot_network(graph_ax, weights, np.arange(_NODES), ["node"] * _NODES, positions=_place_nodes(model))
        for style, name in enumerate(("missed", "false")):
            charts.plot_means(error_ax, measured["samples"], measured[name], style=style, label=name)
        charts.set_log_scale(error_ax, "x")
    titles = (f"The first {_SAMPLES_SHOWN} samples", f"The graph from {result['samples'].values[-1]:,}", "Wrong edges")
    for ax, title in zip(axes[0], titles, strict=True):
        ax.set_title(title)
    axes[0, 2].legend(frameon=False, loc="upper right")
    axes[-1, 2].set_xlabel("samples n")
    return figure


EXPERIMENT: Experiment = Experiment(run=_run, draw=_draw, variables=_VARIABLES, trials=100, quick_trials=4)
