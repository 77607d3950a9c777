"""Samples from four simple models, each beside the graph recovered from them."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.experiments import charts, models
from hdscale.experiments.fits import edge_numbers, weight_matrix
from hdscale.experiments.trials import Trials
from hdscale.graph.api import select_graph

TRIALS = 100, 4
_NODES, _SHOWN = 12, 40
# Each model's graph, its degree and its edges' weight.
_ISING = {"independent": ("independent", 1, 0.0), "cycle": ("cycle", 2, 0.6), "cliques": ("clique", 3, 0.35)}
_MODELS = (*_ISING, "infection")
# The chance that the hub is ill; that one of its contacts is, if so; and that anyone is otherwise.
_HUB, _CAUGHT, _BACKGROUND, _CONTACTS = 0.4, 0.7, 0.15, 7


def draw_samples(generator: np.random.Generator, model: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Samples of -1 and +1, and the ends of the true edges."""
    if model in _ISING:
        graph, degree, weight = _ISING[model]
        ends = models.edges_of(graph, _NODES, degree, generator)
        return models.Truth("ising", _NODES, ends, np.full(ends.shape[1], weight)).draw(generator, size), ends
    ends, chance = models.edges_of("star", _CONTACTS + 1, _CONTACTS, generator), np.full((size, _NODES), _BACKGROUND)
    chance[:, 0] = ill = generator.random(size) < _HUB
    chance[np.ix_(ill, ends[1])] = _CAUGHT
    return np.where(generator.random(chance.shape) < chance, 1, -1).astype(np.int8), ends


def _pattern_trials(generator: np.random.Generator, case: tuple[str, list[int]]) -> dict[str, Any]:
    model, sizes = case
    samples, ends = draw_samples(generator, model, sizes[-1])
    fits, pairs = [select_graph(samples[:size]) for size in sizes], ends[0] * _NODES + ends[1]
    return {
        "missed": [len(np.setdiff1d(pairs, edge_numbers(fit))) for fit in fits],
        "false": [len(np.setdiff1d(edge_numbers(fit), pairs)) for fit in fits],
        "weight": weight_matrix(fits[-1]),
        "certified": [fit.attrs["certified"] for fit in fits],
        "sample": samples[:_SHOWN],
    }


def run(trials: Trials, quick: bool) -> xr.Dataset:
    sizes = [30, 1000] if quick else [25 * 2**step for step in range(6)]
    measured = trials.run(_pattern_trials, [(model, sizes) for model in _MODELS], per_task=4)
    variables: dict[str, Any] = {name: (("model", "trial", "samples"), measured[name]) for name in ("missed", "false")}
    variables["weight"] = (("model", "node", "other"), measured["weight"][:, 0])
    variables["sample"] = (("model", "row", "node"), measured["sample"][:, 0])
    summary = [f"Graphs on {_NODES} nodes from {sizes[-1]:,} samples, with select_graph's defaults:"]
    for model, missed, false in zip(_MODELS, measured["missed"][..., -1], measured["false"][..., -1], strict=True):
        summary.append(
            f"  {model}: exactly right in {(missed + false == 0).sum()} of {trials.count} trials; on average "
            f"{missed.mean():.2f} edges missed and {false.mean():.2f} false."
        )
    return xr.Dataset(variables, {"model": list(_MODELS), "samples": sizes}, {"summary": summary})


def _positions(model: str) -> dict[int, tuple[float, float]]:
    """On a circle; but each clique on one of its own, and the hub in the middle."""
    nodes = np.arange(_NODES)
    places = {
        "cliques": np.exp(2j * np.pi * (nodes // 4) / 3) + 0.7 * 1j ** (nodes + 0.5),
        "infection": np.exp(2j * np.pi * (nodes - 1) / (_NODES - 1)) * (nodes > 0),
    }.get(model, np.exp(2j * np.pi * nodes / _NODES))
    return {node: (place.imag, place.real) for node, place in enumerate(places)}


def draw(result: xr.Dataset) -> Figure:
    figure, axes = charts.panels(4, 3, 11, 9.6, width_ratios=(1.5, 1, 1))
    for (samples, graph, errors), model in zip(axes, _MODELS, strict=True):
        own = result.sel(model=model)
        samples.imshow(own["sample"].T, "Greys", vmin=-1.15, vmax=1.3, interpolation="nearest", aspect=1.5)
        samples.set(xticks=[], yticks=[0, 4, 8], ylabel=f"{model}\nnode")
        charts.network(graph, own["weight"].values, np.arange(_NODES), ["node"] * _NODES, positions=_positions(model))
        for at, name in enumerate(("missed", "false")):
            charts.curve(errors, own["samples"], own[name], at, name)
        charts.logarithmic(errors, "x")
    titles = (f"The first {_SHOWN} samples", f"The graph from {result['samples'].values[-1]:,}", "Wrong edges")
    for ax, title in zip(axes[0], titles, strict=True):
        ax.set_title(title)
    axes[0, 2].legend(frameon=False, loc="upper right")
    axes[-1, 2].set_xlabel("samples n")
    return figure
