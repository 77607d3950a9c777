"""Figures of where a model or an inference is least sure, and of how many cases converged."""

import numpy as np
from matplotlib.axes import Axes

from hdscale.inference.figures.answer_plots import find_likeliest_states
from hdscale.reporting.figures.chart_elements import draw_vertical_line
from hdscale.reporting.figures.colours import BLUE, RED
from hdscale.reporting.figures.names import choose_names
from hdscale.reporting.figures.plots import Chart, Ranking
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_count
from hdscale.reporting.figures.thinning import MAX_TABLE_ROWS, pick_largest


def build_least_certain(request: FigureRequest) -> Ranking | None:
    """The variables of a single case whose likeliest state is least likely. A grid shows that as an image instead."""
    fit = request.fit
    if "marginal" not in fit or "row" in fit.dims or fit.attrs["family"] == "grid":
        return None
    states, probabilities = find_likeliest_states(fit["marginal"])
    # A variable that is certain but for rounding is left out.
    variables = pick_largest(1 - 1e-9 - probabilities)
    if not len(variables):
        return None
    sure_count = (probabilities > 0.95).sum()
    return Ranking(
        title="Least certain variables",
        caption=f"Of {format_count(len(states), 'variable')}, {sure_count:,} have a state over 95% likely.",
        name_heading="Variable",
        names=choose_names(request.attributes_of("variable").iloc[variables]).short,
        value_heading="Probability",
        values=probabilities[variables],
        extra_columns={"Likeliest state": states[variables]},
    )


def build_iteration_counts(request: FigureRequest) -> Chart | None:
    """A histogram of the iterations that the cases of a batch took."""
    fit = request.fit
    if "row_iterations" not in fit:
        return None
    iterations = fit["row_iterations"].values
    has_converged = fit["row_converged"].values
    bin_width = 1 + iterations.max() // 60
    bins = np.arange(0, iterations.max() + 1 + bin_width, bin_width) - 0.5

    def draw_data(ax: Axes) -> None:
        groups = [iterations[has_converged], iterations[~has_converged]]
        ax.hist(groups, bins.tolist(), stacked=True, color=[BLUE, RED], label=["converged", "did not"])
        if not has_converged.all():
            draw_vertical_line(ax, fit.attrs["max_iter"], "limit")

    return Chart(
        title="Convergence",
        caption=f"Of {format_count(len(iterations), 'case')}, {has_converged.sum():,} converged.",
        x_label="Iterations",
        y_label="Cases",
        draw_data=draw_data,
        has_integer_x=True,
    )


def build_least_predictable(request: FigureRequest) -> Ranking:
    """The nodes with the lowest pseudo-likelihood, among those that have any values."""
    log_likelihoods = request.fit["log_likelihood"].values
    counts = request.fit["count"].values
    nodes = np.lexsort((log_likelihoods, counts == 0))[: min(MAX_TABLE_ROWS, np.count_nonzero(counts))]
    return Ranking(
        title="Least predictable nodes",
        caption="The mean log likelihood of a node's values, given the rest of each row. Lower is harder to predict.",
        name_heading="Node",
        names=choose_names(request.attributes_of("variable").iloc[nodes]).short,
        value_heading="Log likelihood",
        values=log_likelihoods[nodes],
        extra_columns={"Values": counts[nodes]},
    )
