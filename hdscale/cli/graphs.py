"""Commands that fit graphs."""

from typing import Any

import click

from hdscale.cli import options
from hdscale.cli.options import number_or_word, option
from hdscale.cli.running import fit

_samples = option("--n-samples", int, "If DATA is a correlation matrix, the samples behind it.")
_columns = options.combine(
    option("--transform", ("none", "rank"), "Replace continuous columns by normal scores. [none]"),
    option("--nodes", "FILE", "Table of node attributes to join."),
)
_fitting = options.combine(
    option("--family", "NAME", "The nodes' loss: ising, gaussian, mixed or auto. [auto]"),
    option(
        "--penalty",
        "VALUE",
        "A number, several with commas, or auto, ebic, cv, stars or theory. [auto]",
        callback=number_or_word,
    ),
    option("--rule", ("and", "or"), "Whether an edge needs both regressions or either. [and]"),
    option("--gamma", float, "EBIC's weight on the number of nodes. [0.25]"),
    option("--theory-constant", float, "The c of c * sqrt(log p / n). [2]"),
    option("--refit", bool, "Fit the chosen neighbours again with no penalty."),
    option("--weights", "NAME", "Column of sample weights."),
    option("--required", "FILE", "Pairs of nodes that must be edges."),
    option("--forbidden", "FILE", "Pairs of nodes that must not be edges."),
    option("--penalty-factors", "FILE", "Pairs of nodes, each with a multiple of the penalty."),
    _columns,
    option("--tol", float, "KKT residual to reach. [1e-5]"),
    option("--max-iter", int, "Most Newton steps for each penalty. [100]"),
    options.running,
    options.reading,
    options.votes,
)


@click.command()
@options.data
@option("--path", int, "Also fit a path of this many penalties.")
@option("--stability", int, "Keep only edges that are stable over this many half-samples.")
@option("--stability-threshold", float, "Share of the half-samples that must find an edge. [0.8]")
@option("--bootstrap", int, "Give each edge a 95% range from this many bootstrap samples.")
@_samples
@_fitting
def graph(data: tuple[str, ...], **given: Any) -> None:
    """Find which columns depend on which."""
    fit("select_graph", options.sources(data), **given)


@click.command()
@options.data
@option("--time", "NAME", "Column of the rows' times. [their dates, else their positions]")
@option("--at", "COUNT_OR_TIMES", "How many times to fit at, or the times with commas. [10]")
@option("--bandwidth", float, "Standard deviation of the kernel, in the times' units or in days.")
@_fitting
def graph_over_time(data: tuple[str, ...], at: str | None, **given: Any) -> None:
    """Fit a graph at each of several times."""
    fit(
        "graph_over_time",
        options.sources(data),
        at=at and (int(at) if at.isdigit() else at.strip(",").split(",")),
        **given,
    )


@click.command()
@options.data
@option("--groups", "NAME", "Column that puts each row in one of two groups.", required=True)
@option("--permutations", int, "Number of shuffles of the groups. [200]")
@_fitting
def compare_graphs(data: tuple[str, ...], **given: Any) -> None:
    """Test how two groups' graphs differ."""
    fit("compare_graphs", options.sources(data), **given)


@click.command()
@options.data
@option("--penalty", "VALUE", "Weight of the edges' l1 norm, or auto. [auto]", callback=number_or_word)
@option("--latent-penalty", "VALUE", "Weight of the hidden part's trace, or auto. [auto]", callback=number_or_word)
@option("--tol", float, "Duality gap to reach, for each node. [1e-5]")
@option("--max-iter", int, "Most steps. [2000]")
@options.combine(_samples, _columns, options.running, options.reading)
def latent_graph(data: tuple[str, ...], **given: Any) -> None:
    """Fit a Gaussian graph with hidden common causes."""
    fit("latent_graph", options.sources(data), **given)


COMMANDS = (graph, latent_graph, graph_over_time, compare_graphs)
