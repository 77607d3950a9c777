"""The figures of a report, as matplotlib figures.

Each function takes a result or its path, draws on `ax` or else on a new figure, and returns the figure. They follow the
user's matplotlib style, and none of them touches pyplot.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Unpack

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Size
from hdscale.readers.options import Reading
from hdscale.reporting.options import FigureOptions
from hdscale.results import options as declared
from hdscale.results.drawing import ExtraInputs, build_plot, list_figures
from hdscale.results.options import Drawable


@public(declared.PLOT_AVAILABLE)
def available(fit: Drawable) -> list[str]:
    """List the figures that a result has the numbers for.

    Examples
    --------
    >>> import hdscale
    >>> graph = hdscale.simulate.gaussian(10, 6, graph="chain").truth
    >>> hdscale.plot.available(graph)
    ['network', 'edges', 'hubs']
    """
    return list_figures(fit)


@public(declared.PLOT_FIGURE)
def figure(
    fit: Drawable,
    name: str | None = None,
    ax: Axes | None = None,
    *,
    colour_by: str | None = None,
    names: Data | None = None,
    around: Hashable | Sequence[Hashable] | None = None,
    at: Hashable | None = None,
    positions: Mapping[Hashable, Sequence[float]] | None = None,
    labels: bool = True,
    data: Data | None = None,
    memory_limit: Size | None = None,
    **reading: Unpack[Reading],
) -> Figure:
    """Draw any of a result's figures by its name. One that is made of images makes its own axes, and takes no `ax`.

    Examples
    --------
    >>> import hdscale
    >>> graph = hdscale.simulate.gaussian(10, 6, graph="chain").truth
    >>> hdscale.plot.figure(graph, "hubs").get_suptitle()
    'Best-connected nodes'
    """
    options = FigureOptions.from_arguments(locals())
    plot = build_plot(
        fit, name, options, ExtraInputs(names=names, data=data, memory_limit=memory_limit, reading=reading)
    )
    if ax is None:
        return plot.make_figure()
    plot.draw(ax)
    # The axes may be in a subfigure, whose own `figure` is the whole one.
    return ax.figure.figure


@public(declared.PLOT_NETWORK)
def network(
    fit: Drawable,
    ax: Axes | None = None,
    *,
    colour_by: str | None = None,
    names: Data | None = None,
    around: Hashable | Sequence[Hashable] | None = None,
    at: Hashable | None = None,
    positions: Mapping[Hashable, Sequence[float]] | None = None,
    labels: bool = True,
    encoding: str = "utf-8",
) -> Figure:
    """Draw a graph with its nodes' names, coloured by an attribute or by community.

    Examples
    --------
    >>> import hdscale
    >>> graph = hdscale.simulate.gaussian(10, 4, graph="chain").truth
    >>> figure = hdscale.plot.network(graph, positions={0: (0, 0), 1: (0, 1), 2: (1, 1), 3: (1, 0)})
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['0', '1', '2', '3']
    """
    return figure(
        fit,
        "network",
        ax,
        colour_by=colour_by,
        names=names,
        around=around,
        at=at,
        positions=positions,
        labels=labels,
        encoding=encoding,
    )


@public(declared.PLOT_EDGES)
def edges(fit: Drawable, ax: Axes | None = None, *, names: Data | None = None, encoding: str = "utf-8") -> Figure:
    """Draw a graph's strongest edges as bars, or the largest changes between two groups.

    Examples
    --------
    >>> import hdscale
    >>> graph = hdscale.simulate.gaussian(10, 6, graph="chain").truth
    >>> len(hdscale.plot.edges(graph).axes[0].patches)
    5
    """
    return figure(fit, "edges", ax, names=names, encoding=encoding)


@public(declared.PLOT_HUBS)
def hubs(fit: Drawable, ax: Axes | None = None, *, names: Data | None = None, encoding: str = "utf-8") -> Figure:
    """Draw a graph's best-connected nodes, with a bar for each one's number of neighbours.

    Examples
    --------
    >>> import hdscale
    >>> graph = hdscale.simulate.gaussian(10, 6, graph="chain").truth
    >>> [int(bar.get_width()) for bar in hdscale.plot.hubs(graph).axes[0].patches]
    [2, 2, 2, 2, 1, 1]
    """
    return figure(fit, "hubs", ax, names=names, encoding=encoding)


@public(declared.PLOT_STABILITY)
def stability(fit: Drawable, ax: Axes | None = None) -> Figure:
    """Draw how often resamples chose each pair of nodes, for a graph fitted with `stability` or `bootstrap`.

    Examples
    --------
    >>> import hdscale
    >>> data = hdscale.simulate.gaussian(300, 6, graph="chain", weight=0.4).data
    >>> fit = hdscale.select_graph(data, stability=4)
    >>> hdscale.plot.stability(fit).axes[0].get_xlabel()
    'Resamples that chose the pair (%)'
    """
    return figure(fit, "stability", ax)


@public(declared.PLOT_PATH)
def path(fit: Drawable, ax: Axes | None = None, *, names: Data | None = None, encoding: str = "utf-8") -> Figure:
    """Draw the edges' weights as the penalty falls, for a graph fitted with `path`.

    Examples
    --------
    >>> import hdscale
    >>> data = hdscale.simulate.gaussian(300, 6, graph="chain", weight=0.4).data
    >>> fit = hdscale.select_graph(data, path=4)
    >>> hdscale.plot.path(fit).axes[0].get_xlabel()
    'Penalty'
    """
    return figure(fit, "path", ax, names=names, encoding=encoding)


@public(declared.PLOT_CHANGES)
def changes(fit: Drawable, ax: Axes | None = None, *, names: Data | None = None, encoding: str = "utf-8") -> Figure:
    """Draw the edges whose weights vary most in a graph over time.

    Examples
    --------
    >>> import hdscale
    >>> data = hdscale.simulate.gaussian(300, 6, graph="chain", weight=0.4).data
    >>> fit = hdscale.graph_over_time(data, at=3)
    >>> hdscale.plot.changes(fit).get_suptitle()
    'Edges over time'
    """
    return figure(fit, "changes", ax, names=names, encoding=encoding)


@public(declared.PLOT_FACTOR_MAP)
def factor_map(
    fit: Drawable,
    ax: Axes | None = None,
    *,
    colour_by: str | None = None,
    labels: bool = True,
    names: Data | None = None,
    encoding: str = "utf-8",
) -> Figure:
    """Draw points on a model's first two factors, so that those which behave alike lie together.

    The points are a completion's or an SVD's columns, a robust PCA's rows, or a latent graph's nodes.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> fit = hdscale.partial_svd(np.diag([4.0, 3.0, 2.0, 1.0]), 3)
    >>> hdscale.plot.factor_map(fit).get_suptitle()
    'Map of the 4 columns'
    """
    return figure(fit, "map", ax, colour_by=colour_by, labels=labels, names=names, encoding=encoding)


@public(declared.PLOT_VALIDATION)
def validation(fit: Drawable, ax: Axes | None = None) -> Figure:
    """Draw the held-out error against the penalty, for a completion whose penalty was chosen automatically.

    Examples
    --------
    >>> import hdscale
    >>> fit = hdscale.complete(hdscale.simulate.ratings(60, 20, 600, rank=2).data)
    >>> hdscale.plot.validation(fit).axes[0].get_ylabel()
    'Held-out RMSE'
    """
    return figure(fit, "validation", ax)


@public(declared.PLOT_SPECTRUM)
def spectrum(fit: Drawable, ax: Axes | None = None) -> Figure:
    """Draw the sizes of a model's components: singular values, eigenvalues or shares of the variance.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> fit = hdscale.partial_svd(np.diag([4.0, 3.0, 2.0, 1.0]), 3)
    >>> [round(bar.get_height()) for bar in hdscale.plot.spectrum(fit).axes[0].patches]
    [4, 3, 2]
    """
    return figure(fit, "spectrum", ax)


@public(declared.PLOT_OUTLIERS)
def outliers(fit: Drawable, ax: Axes | None = None, *, names: Data | None = None, encoding: str = "utf-8") -> Figure:
    """Draw the rows or columns that are furthest from the low-rank part, with a bar for each one's score.

    Examples
    --------
    >>> import hdscale
    >>> data = hdscale.simulate.low_rank_sparse(60, 20, rank=2, noise=0.1).data
    >>> hdscale.plot.outliers(hdscale.decompose(data)).get_suptitle()
    'Most outlying rows'
    """
    return figure(fit, "outliers", ax, names=names, encoding=encoding)


@public(declared.PLOT_CONVERGENCE)
def convergence(fit: Drawable, ax: Axes | None = None) -> Figure:
    """Draw the duality gap or the residual along the iterations; for a graph, each node's KKT residual.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> fit = hdscale.partial_svd(np.diag([4.0, 3.0, 2.0, 1.0]), 3)
    >>> hdscale.plot.convergence(fit).axes[0].get_ylabel()
    'Residual'
    """
    return figure(fit, "convergence", ax)


@public(declared.PLOT_PARTS)
def parts(
    fit: Drawable, data: Data | None = None, *, memory_limit: Size | None = None, **reading: Unpack[Reading]
) -> Figure:
    """Draw a decomposition's low-rank and sparse parts, beside the data if those are given and else beside their sum.

    Examples
    --------
    >>> import hdscale
    >>> data = hdscale.simulate.low_rank_sparse(60, 20, rank=2, noise=0.1).data
    >>> figure = hdscale.plot.parts(hdscale.decompose(data), data)
    >>> [ax.get_title() for ax in figure.axes[:3]]
    ['Original', 'Low rank', 'Sparse']
    """
    # Passed on to `figure`, a keyword such as `names` would be taken for a drawing option, and not refused.
    extras = ExtraInputs(data=data, memory_limit=memory_limit, reading=reading)
    return build_plot(fit, "parts", FigureOptions(), extras).make_figure()
