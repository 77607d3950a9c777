"""A graph's edges and nodes in order of strength, and how they vary with the sample, the penalty and time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hdscale.reporting.figures.charts import MOST_ROWS, curve, log_x, mark, spaced, top
from hdscale.reporting.figures.colours import BLUE, PALE, PALETTE
from hdscale.reporting.figures.content import Chart, Ranking, legend
from hdscale.reporting.figures.subject import Subject
from hdscale.reporting.figures.text import counted, number, readable

_DASHES = ("-", "--", "-.", ":")


def strongest(subject: Subject) -> Ranking | None:
    graph, fit = subject.graph, subject.fit
    if "difference" in fit and graph.layers:
        return _differences(subject)
    if not len(at := top(np.abs(graph.weight))):
        return None
    caption = f"The strongest {len(at)} of {counted(np.count_nonzero(graph.weight), 'edge')}."
    caption += " A weight is a partial correlation." * (fit.attrs.get("family") == "gaussian")
    extra: dict[str, Any] = {}
    ranges = None
    if "frequency" in fit:
        extra["Chosen"] = [f"{share:.0%}" for share in fit["frequency"].values[at]]
        caption += " \u201cChosen\u201d is the share of resamples that found the edge."
    if "weight_low" in fit:
        ranges = np.column_stack([fit["weight_low"].values[at], fit["weight_high"].values[at]])
        caption += " The thin line spans 95% of the bootstrap samples."
    measure, names = "Mean weight" if graph.layers else "Weight", graph.edge_names(graph.ends[:, at])
    return Ranking("Strongest edges", caption, "Edge", names, measure, graph.weight[at], extra, ranges)


def _differences(subject: Subject) -> Ranking | None:
    graph, fit = subject.graph, subject.fit
    if not len(at := top(np.abs(change := fit["difference"].values))):
        return None
    first, second = graph.layers
    extra: dict[str, Any] = {f"In {name}": weights[at] for name, weights in graph.layers.items()}
    extra["Adjusted p"] = fit["p_adjusted"].values[at]
    clear = int((fit["p_adjusted"].values <= 0.05).sum())
    caption = (
        f"The weight in group {second} less that in group {first}. Of {counted(len(change), 'edge')}, "
        f"{clear or 'none'} changed by more than chance would explain (adjusted p at most 0.05)."
    )
    return Ranking("Largest changes", caption, "Edge", graph.edge_names(graph.ends[:, at]), "Change", change[at], extra)


def hubs(subject: Subject) -> Ranking | None:
    graph = subject.graph
    at = np.lexsort((-graph.strength, -graph.degree))[: min(MOST_ROWS, np.count_nonzero(graph.degree))]
    if not len(at):
        return None
    when = f", counting those of every {subject.fit['weight'].dims[1]}" if graph.layers else ""
    caption = (
        f"The mean node has {graph.degree.mean():.2g} neighbours{when}"
        f". A hub has over two standard deviations more: {graph.hub.sum():,} of the {len(graph.hub):,} nodes. "
        "Strength is the sum of a node's absolute weights."
    )
    extra: dict[str, Any] = {"Strength": graph.strength[at], "Hub": graph.hub[at]}
    names = [graph.names.short[node] for node in at]
    return Ranking("Best-connected nodes", caption, "Node", names, "Neighbours", graph.degree[at], extra)


def stability(subject: Subject) -> Chart | None:
    fit = subject.fit
    if not fit.sizes.get("candidate"):
        return None
    # Rounded, so that a share at the threshold falls on its upper side.
    cuts, halves = np.linspace(0, 1, 21), "stability" in fit.attrs
    every, kept = (
        np.histogram((fit[name].values + 1e-9).clip(0, 1), cuts)[0] for name in ("candidate_frequency", "frequency")
    )
    draws = counted(fit.attrs["stability" if halves else "bootstrap"], "half-sample" if halves else "bootstrap sample")

    def marks(ax: Axes) -> None:
        ax.bar(100 * cuts[:-1], kept, 4.6, align="edge", color=BLUE, label="edges of the graph")
        ax.bar(100 * cuts[:-1], (every - kept).clip(0), 4.6, kept, align="edge", color=PALE, label="other pairs")
        if halves:
            mark(ax, "threshold", x=100 * fit.attrs["stability_threshold"])
        if every.max() > 20 * max(kept.max(), 1):
            ax.set_yscale("symlog", linthresh=1)

    caption = f"How often each pair was chosen in {draws}. Edges at the right do not depend on the luck of the sample."
    return Chart("Stability", caption, "Resamples that chose the pair (%)", "Pairs", marks)


def path(subject: Subject) -> Chart | None:
    fit, graph = subject.fit, subject.graph
    if not fit.sizes.get("path_edge"):
        return None
    ends, penalty, values = graph.ends_of("path_"), fit["path_penalty"].values, fit["path_weight"].values
    _, first, pair = np.unique(ends[0] * len(graph.nodes) + ends[1], return_index=True, return_inverse=True)
    drawn = top(np.bincount(pair, np.abs(values)), 100)
    line = np.full(len(first), -1)
    line[drawn] = np.arange(len(drawn))
    weights, own = np.zeros((len(drawn), len(penalty))), line[pair] >= 0
    weights[line[pair[own]], fit["path_step"].values[own]] = values[own]

    def marks(ax: Axes) -> None:
        _lines(ax, penalty, weights, graph.edge_names(ends[:, first[drawn[:4]]]))
        log_x(ax, penalty)
        ax.invert_xaxis()

    sizes = fit["path_edges"].values
    caption = f"As the penalty falls the graph grows from {sizes[0]:,} to {counted(sizes[-1], 'edge')}, a line each."
    caption += f" The strongest {len(drawn)} are drawn." * (len(drawn) < len(first))
    return Chart("The path", caption, "Penalty", "Weight", marks)


def _lines(ax: Axes, x: np.ndarray, weights: np.ndarray, names: list[str]) -> None:
    """The first lines in colour under these names, and the rest in grey."""
    if len(weights) > len(names):
        ax.plot(x, weights[len(names) :].T, color=PALE, linewidth=0.7)
    styles = zip(weights[: len(names)], PALETTE, _DASHES * 2, strict=False)
    lines = [
        ax.plot(x, own, color=colour, linestyle=dashes, marker="o" * (len(x) == 1))[0] for own, colour, dashes in styles
    ]
    names = [readable(name, 30) for name in names]
    legend(ax, lines, names, loc="lower center", bbox_to_anchor=(0.45, 1), ncols=2, fontsize=8, columnspacing=1)


def stars(subject: Subject) -> Chart | None:
    if "stars_penalty" not in (fit := subject.fit):
        return None
    penalty = fit["stars_penalty"].values

    def marks(ax: Axes) -> None:
        curve(ax, penalty, 100 * fit["stars_instability"].values)
        mark(ax, "chosen", x=float(fit["penalty"].max()))
        log_x(ax, penalty)
        ax.invert_xaxis()

    caption = "StARS takes the least penalty before subsamples disagree on 5% of pairs."
    return Chart("Choice of the penalty", caption, "Penalty", "Disagreement (% of pairs)", marks)


def changes(subject: Subject) -> Chart | None:
    fit, graph = subject.fit, subject.graph
    if "time" not in fit["weight"].dims or not fit.sizes["edge"]:
        return None
    times, weights = _in_order(subject, "weight")
    at = top(np.ptp(weights, axis=1) + 1e-9 * np.abs(weights).max(axis=1), 40)
    caption = f"The {counted(len(at), 'edge')} whose weight varies most. Near the ends, fewer samples find fewer edges."

    def marks(ax: Axes) -> None:
        _lines(ax, times, weights[at], graph.edge_names(graph.ends[:, at[:4]]))

    return Chart("Edges over time", caption, "Time", "Weight", marks)


def sizes(subject: Subject) -> Chart | None:
    if "time" not in subject.fit["weight"].dims:
        return None
    times, counts = _in_order(subject, "edges")
    unit = " days" * (times.dtype.kind == "M")
    bandwidth = number(subject.fit.attrs["bandwidth"])
    caption = f"Each graph weights the samples around its time, with a bandwidth of {bandwidth}{unit}."

    def marks(ax: Axes) -> None:
        curve(ax, times, counts)
        ax.set_ylim(0)

    return Chart("Size over time", caption, "Time", "Edges", marks)


def _in_order(subject: Subject, name: str) -> tuple[np.ndarray, np.ndarray]:
    times = subject.fit["time"].values
    order = np.argsort(times)[spaced(len(times), 200)]
    return times[order], subject.fit[name].values[..., order]
