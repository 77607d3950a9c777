"""Figures of how far a graph can be trusted: how it varies with the sample and the penalty, and its convergence."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from hdscale.graph.figures.edge_curves import draw_edge_curves
from hdscale.graph.figures.edges import build_edges
from hdscale.reporting.figures.chart_elements import draw_curve, draw_vertical_line, use_penalty_x
from hdscale.reporting.figures.colours import BLUE, PALE_GREY
from hdscale.reporting.figures.convergence import chart_errors
from hdscale.reporting.figures.plots import Chart, Ranking
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_count
from hdscale.reporting.figures.thinning import pick_largest

_MAX_PATH_CURVES = 100


def build_edges_with_resampling(request: FigureRequest) -> Ranking | None:
    """The strongest edges, with how often resamples chose each and its bootstrap interval, if the fit has those."""
    fit = request.fit

    def add_resampling(ranking: Ranking, edges: np.ndarray) -> Ranking:
        if "frequency" in fit:
            ranking = replace(
                ranking,
                extra_columns={"Chosen": [f"{share:.0%}" for share in fit["frequency"].values[edges]]},
                caption=f"{ranking.caption} \u201cChosen\u201d is the share of resamples that found the edge.",
            )
        if "weight_low" in fit:
            ranking = replace(
                ranking,
                intervals=np.column_stack([fit["weight_low"].values[edges], fit["weight_high"].values[edges]]),
                caption=f"{ranking.caption} The thin line spans 95% of the bootstrap samples.",
            )
        return ranking

    return build_edges(request, extend=add_resampling)


def build_stability(request: FigureRequest) -> Chart | None:
    """A histogram of how often the resamples chose each pair of nodes."""
    fit = request.fit
    if not fit.sizes.get("candidate"):
        return None
    bins = np.linspace(0, 1, 21)

    def count_in_bins(shares: np.ndarray) -> np.ndarray:
        # The nudge makes a share that equals the threshold fall on its upper side.
        return np.histogram((shares + 1e-9).clip(0, 1), bins)[0]

    pair_counts = count_in_bins(fit["candidate_frequency"].values)
    edge_counts = count_in_bins(fit["frequency"].values)
    other_counts = (pair_counts - edge_counts).clip(0)
    has_subsamples = "stability" in fit.attrs

    def draw_data(ax: Axes) -> None:
        percentages = 100 * bins[:-1]
        ax.bar(percentages, edge_counts, 4.6, align="edge", color=BLUE, label="edges of the graph")
        ax.bar(percentages, other_counts, 4.6, bottom=edge_counts, align="edge", color=PALE_GREY, label="other pairs")
        if has_subsamples:
            draw_vertical_line(ax, 100 * fit.attrs["stability_threshold"], "threshold")
        if pair_counts.max() > 20 * max(edge_counts.max(), 1):
            ax.set_yscale("symlog", linthresh=1)

    if has_subsamples:
        resamples = format_count(fit.attrs["stability"], "half-sample")
    else:
        resamples = format_count(fit.attrs["bootstrap"], "bootstrap sample")
    return Chart(
        title="Stability",
        caption=(
            f"How often each pair was chosen in {resamples}. "
            "Edges at the right do not depend on the luck of the sample."
        ),
        x_label="Resamples that chose the pair (%)",
        y_label="Pairs",
        draw_data=draw_data,
    )


def build_path(request: FigureRequest) -> Chart | None:
    """The edges' weights as the penalty falls."""
    fit = request.fit
    if not fit.sizes.get("path_edge"):
        return None
    # The result has a record for each edge at each step. Gather the records of each of the strongest pairs in a row.
    network = request.network
    ends = network.locate_ends(fit["path_source"], fit["path_target"])
    penalties = fit["path_penalty"].values
    weights = fit["path_weight"].values
    _, first_record, pair_of = np.unique(ends[0] * len(network.nodes) + ends[1], return_index=True, return_inverse=True)
    shown_pairs = pick_largest(np.bincount(pair_of, np.abs(weights)), _MAX_PATH_CURVES)
    row_of_pair = np.full(len(first_record), -1)
    row_of_pair[shown_pairs] = np.arange(len(shown_pairs))
    rows = row_of_pair[pair_of]
    is_shown = rows >= 0
    curves = np.zeros((len(shown_pairs), len(penalties)))
    curves[rows[is_shown], fit["path_step"].values[is_shown]] = weights[is_shown]

    def draw_data(ax: Axes) -> None:
        draw_edge_curves(ax, penalties, curves, network, ends[:, first_record[shown_pairs]])
        use_penalty_x(ax, penalties)

    sizes = fit["path_edges"].values
    caption = (
        f"As the penalty falls the graph grows from {sizes[0]:,} to {format_count(sizes[-1], 'edge')}, a line each."
    )
    if len(shown_pairs) < len(first_record):
        caption += f" The strongest {len(shown_pairs)} are drawn."
    return Chart(title="The path", caption=caption, x_label="Penalty", y_label="Weight", draw_data=draw_data)


def build_stars(request: FigureRequest) -> Chart | None:
    """The instability by which StARS chose the penalty."""
    fit = request.fit
    if "stars_penalty" not in fit:
        return None
    penalties = fit["stars_penalty"].values

    def draw_data(ax: Axes) -> None:
        draw_curve(ax, penalties, 100 * fit["stars_instability"].values)
        draw_vertical_line(ax, float(fit["penalty"].max()), "chosen")
        use_penalty_x(ax, penalties)

    return Chart(
        title="Choice of the penalty",
        caption="StARS takes the least penalty before subsamples disagree on 5% of pairs.",
        x_label="Penalty",
        y_label="Disagreement (% of pairs)",
        draw_data=draw_data,
    )


def build_kkt_residuals(request: FigureRequest) -> Chart | None:
    """How far each node's regression is from optimal."""
    fit = request.fit
    if "kkt" not in fit:
        return None
    residuals = np.sort(fit["kkt"].values[fit["status"].values != "not estimable"])[::-1]
    if not len(residuals):
        return None
    failures = int((residuals > fit.attrs["tol"]).sum())
    outcome = f"{failures:,} did not get there" if failures else "all got there"
    return chart_errors(
        residuals,
        tol=fit.attrs["tol"],
        x_label="Regressions, the worst first",
        y_label="KKT residual",
        caption=(
            "Each node's regression is solved on its own, and is optimal when its KKT residual is under the tolerance. "
            f"Of {format_count(len(residuals), 'regression')}, {outcome}."
        ),
    )
