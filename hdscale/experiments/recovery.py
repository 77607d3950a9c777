"""The chance of recovering an Ising graph exactly, against the sample size and against the theory's rescalings."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.experiments import charts, models
from hdscale.experiments.curves import crossing_lines, with_crossings
from hdscale.experiments.fits import weight_matrix
from hdscale.experiments.trials import Trials
from hdscale.graph.api import select_graph

TRIALS = 100, 10
# The largest of the p^2 / 2 gradients of pure noise is about 2 sqrt(log p / n), so a constant of 2 lets false edges in.
PENALTY_CONSTANT = 2.5
# A node's field has this standard deviation, if its d neighbours are independent and their edges weigh this / sqrt(d).
FIELD = 0.5
_FIXED_WEIGHT, _LEVEL = 0.25, 0.5
# Each series' rescaling, and the range of it that is tried.
_SERIES = {
    "Stars": ("n / (d log p)", 28, 90),
    "Grids": ("n / (d log p)", 48, 110),
    "Stars with one weak edge": ("n theta_min^2 / log p", 4, 24),
    "Stars with a fixed weight": ("n / (d log p)", 8, 42),
}


class Model(NamedTuple):
    """Every edge has a random sign and the size `weight`, but for one of the size `weakest`."""

    graph: str
    nodes: int
    degree: int
    weight: float
    weakest: float


def _models(sizes: tuple[int, ...], weak: tuple[float, ...]) -> Iterator[Model]:
    """Series after series. A star is one hub with a tenth of the nodes as its leaves; the rest have no edge."""
    stars = [(nodes, -(-nodes // 10)) for nodes in sizes]
    for graph, shapes in (("star", stars), ("grid", [(nodes, 4) for nodes in sizes])):
        yield from (Model(graph, nodes, degree, *[FIELD / degree**0.5] * 2) for nodes, degree in shapes)
    yield from (Model("star", *stars[0], _FIXED_WEIGHT, weakest) for weakest in weak)
    yield from (Model("star", *star, _FIXED_WEIGHT, _FIXED_WEIGHT) for star in stars)


def _recovery_trials(generator: np.random.Generator, case: tuple[Model, list[int]]) -> dict[str, Any]:
    """One draw serves every size, by its first rows."""
    (graph, nodes, degree, weight, weakest), sizes = case
    ends = models.edges_of(graph, degree + 1 if graph == "star" else nodes, degree, generator)
    weights = np.append(weakest, np.full(ends.shape[1] - 1, weight)) * generator.choice([-1, 1], ends.shape[1])
    truth = models.Truth("ising", nodes, ends, weights)
    samples = truth.draw(generator, sizes[-1])
    fits = [select_graph(samples[:size], penalty="theory", theory_constant=PENALTY_CONSTANT) for size in sizes]
    signs = np.sign(truth.couplings.toarray())
    return {
        "exact": [np.array_equal(np.sign(weight_matrix(fit)), signs) for fit in fits],
        "certified": [fit.attrs["certified"] for fit in fits],
    }


def run(trials: Trials, quick: bool) -> xr.Dataset:
    chosen = list(_models((25, 64), (0.06, 0.12)) if quick else _models((64, 100, 225), (0.05, 0.08, 0.12)))
    dims, (rescalings, least, most) = ("series", "curve"), zip(*_SERIES.values(), strict=True)
    table = {name: np.reshape([model[at] for model in chosen], (4, -1)) for at, name in enumerate(Model._fields)}
    weak = table["weakest"] < table["weight"]
    unit = np.log(table["nodes"]) * np.where(weak, table["weakest"] ** -2, table["degree"])
    sizes = (unit[..., None] * np.geomspace(least, most, 4 if quick else 9).T[:, None]).round().astype(int)
    cases = list(zip(chosen, sizes.reshape(len(chosen), -1).tolist(), strict=True))
    exact = trials.run(_recovery_trials, cases, per_task=2)["exact"].reshape(*unit.shape, trials.count, -1)
    coords: dict[str, Any] = {name: (dims, values) for name, values in table.items()}
    coords |= {"series": list(_SERIES), "rescaling": ("series", list(rescalings)), "unit": (dims, unit)}
    coords |= {"samples": ((*dims, "size"), sizes), "label": (dims, np.reshape(list(map(_label, chosen)), unit.shape))}
    found = xr.Dataset({"exact": ((*dims, "trial", "size"), exact)}, coords)
    found = with_crossings(found, "exact", _LEVEL, rising=True, seed=trials.seed)
    lead = f"Ising graphs at the penalty {PENALTY_CONSTANT} sqrt(log p / n). Half the trials are exactly right at:"
    return found.assign_attrs(theory_constant=PENALTY_CONSTANT, summary=[lead, *crossing_lines(found)])


def _label(model: Model) -> str:
    return f"weakest {model.weakest}" if model.weakest < model.weight else f"p = {model.nodes}, d = {model.degree}"


def draw(result: xr.Dataset) -> Figure:
    figure, axes = charts.panels(2, 4, 13, 7, sharey=True)
    for at, (raw, rescaled) in enumerate(axes.T):
        series = result.isel(series=at)
        charts.collapse(raw, rescaled, series, "exact")
        charts.logarithmic(raw, "x")
        raw.set_title(series["series"].item())
        rescaled.legend(*raw.get_legend_handles_labels(), frameon=False, loc="lower right", fontsize=9, handlelength=1)
    for ax in axes[:, 0]:
        ax.set_ylabel("chance of exact recovery")
    return figure
