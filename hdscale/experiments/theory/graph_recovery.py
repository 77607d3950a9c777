"""The chance of recovering an Ising graph exactly, against the sample size and against the theory's rescalings of it.

A graph has p nodes, degree d and a weakest edge of weight theta_min, and there are n samples.
"""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.declarations.results import Variable
from hdscale.experiments import charts
from hdscale.experiments.fits import weight_matrix
from hdscale.experiments.theory.experiment import Experiment
from hdscale.experiments.theory.rescaling import RESCALING_VARIABLES, describe_crossings, measure_crossings, plot_series
from hdscale.experiments.trials import Findings, Measurements, Trials, measure
from hdscale.experiments.true_graphs import TrueGraph
from hdscale.graph.api import select_graph
from hdscale.simulate.graphs import make_edges

# The largest of the p^2 / 2 gradients of pure noise is about 2 sqrt(log p / n), so a constant of 2 lets false edges in.
PENALTY_CONSTANT = 2.5
# A node's field has this standard deviation, if its d neighbours are independent and their edges weigh this / sqrt(d).
_FIELD_SCALE = 0.5
_FIXED_WEIGHT = 0.25
_LEVEL = 0.5
# Each series' rescaled sample size, and the least and the most of it that are tried.
_SERIES = {
    "Stars": ("n / (d log p)", 28, 90),
    "Grids": ("n / (d log p)", 48, 110),
    "Stars with one weak edge": ("n theta_min^2 / log p", 4, 24),
    "Stars with a fixed weight": ("n / (d log p)", 8, 42),
}

_VARIABLES = RESCALING_VARIABLES | {
    "exact": Variable("series curve trial size", "Whether the fit had every true edge with its sign, and no other."),
    "graph": Variable("series curve", "The shape of the graph."),
    "nodes": Variable("series curve", "The number of nodes p."),
    "degree": Variable("series curve", "The largest degree d."),
    "weight": Variable("series curve", "The size of the edges' weights."),
    "weakest": Variable("series curve", "The size of the weakest edge's weight, theta_min."),
    "unit": Variable("series curve", "What the sample size is divided by to rescale it."),
    "label": Variable("series curve", "The curve's name in the figure."),
}


class Model(NamedTuple):
    """An Ising model. Every edge has a random sign and the size `weight`, except one of the size `weakest`."""

    graph: str
    nodes: int
    degree: int
    weight: float
    weakest: float

    @property
    def label(self) -> str:
        return f"weakest {self.weakest}" if self.weakest < self.weight else f"p = {self.nodes}, d = {self.degree}"


def _list_models(node_counts: tuple[int, ...], weak_weights: tuple[float, ...]) -> list[Model]:
    """The models of each series in turn. A star has one hub, whose leaves are a tenth of the nodes."""

    def scale_weights(graph: str, nodes: int, degree: int) -> Model:
        weight = _FIELD_SCALE / degree**0.5
        return Model(graph, nodes, degree, weight, weight)

    stars = [(nodes, math.ceil(nodes / 10)) for nodes in node_counts]
    return [
        *(scale_weights("star", nodes, degree) for nodes, degree in stars),
        *(scale_weights("grid", nodes, 4) for nodes in node_counts),
        *(Model("star", *stars[0], _FIXED_WEIGHT, weakest) for weakest in weak_weights),
        *(Model("star", nodes, degree, _FIXED_WEIGHT, _FIXED_WEIGHT) for nodes, degree in stars),
    ]


def _run_trial(generator: np.random.Generator, case: tuple[Model, list[int]]) -> Measurements:
    """Draw the largest sample, and fit its first rows at each size."""
    model, sizes = case
    joined_nodes = model.degree + 1 if model.graph == "star" else model.nodes
    ends = make_edges(model.graph, joined_nodes, model.degree, generator)
    edges = ends.shape[1]
    weights = np.append(model.weakest, np.full(edges - 1, model.weight)) * generator.choice([-1, 1], edges)
    truth = TrueGraph("ising", model.nodes, ends, weights)
    samples = truth.draw_samples(generator, sizes[-1])
    fits = [select_graph(samples[:size], penalty="theory", theory_constant=PENALTY_CONSTANT) for size in sizes]
    true_signs = np.sign(truth.couplings.toarray())
    return measure(fits, exact=[np.array_equal(np.sign(weight_matrix(fit)), true_signs) for fit in fits])


def _run(trials: Trials, quick: bool) -> Findings:
    models = _list_models((25, 64), (0.06, 0.12)) if quick else _list_models((64, 100, 225), (0.05, 0.08, 0.12))
    settings = {
        name: np.reshape([getattr(model, name) for model in models], (len(_SERIES), -1))
        for name in (*Model._fields, "label")
    }
    has_weak_edge = settings["weakest"] < settings["weight"]
    unit = np.log(settings["nodes"]) * np.where(has_weak_edge, settings["weakest"] ** -2, settings["degree"])
    rescalings, least, most = zip(*_SERIES.values(), strict=True)
    rescaled_sizes = np.geomspace(least, most, 4 if quick else 9).T
    sizes = (unit[..., None] * rescaled_sizes[:, None]).round().astype(int)

    cases = list(zip(models, sizes.reshape(len(models), -1).tolist(), strict=True))
    exact = trials.run(_run_trial, cases, per_task=2)["exact"].reshape(*unit.shape, trials.count, -1)
    crossings = measure_crossings(exact, sizes, unit, level=_LEVEL, is_rising=True, seed=trials.seed)
    heading = f"Ising graphs at the penalty {PENALTY_CONSTANT} sqrt(log p / n). Half the trials are exactly right at:"
    return Findings(
        variables={"exact": exact, **crossings},
        axes={"series": list(_SERIES)},
        settings={**settings, "rescaling": rescalings, "unit": unit, "samples": sizes},
        attributes={"level": _LEVEL, "theory_constant": PENALTY_CONSTANT},
        summary=[heading, *describe_crossings(crossings, _SERIES, rescalings)],
    )


def _draw(result: xr.Dataset) -> Figure:
    figure, axes = charts.make_panels(2, 4, size=(13, 7), sharey=True)
    for index, (raw, rescaled) in enumerate(axes.T):
        plot_series(raw, rescaled, result.isel(series=index), "exact")
        charts.set_log_scale(raw, "x")
        rescaled.legend(*raw.get_legend_handles_labels(), frameon=False, loc="lower right", fontsize=9, handlelength=1)
    for ax in axes[:, 0]:
        ax.set_ylabel("chance of exact recovery")
    return figure


EXPERIMENT: Experiment = Experiment(run=_run, draw=_draw, variables=_VARIABLES, trials=100, quick_trials=10)
