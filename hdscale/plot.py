"""A report's figures as matplotlib figures. Nothing here touches pyplot.

Each function takes a result or its path, draws on `ax` or else on a new figure, and returns the figure.
Its keyword options are those of `hdscale.report`.
"""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hdscale.reporting.figures.catalogue import content, contents
from hdscale.results.report import opened, subject_of


def available(fit: Any) -> list[str]:
    """The names of the figures that this result has, in the order of its page."""
    with subject_of(opened(fit)) as subject:
        return [name for name, _ in contents(subject)]


def figure(fit: Any, name: str | None = None, ax: Axes | None = None, **options: Any) -> Figure:
    """Any of the figures in `available(fit)`, by default the first."""
    with subject_of(opened(fit), **options) as subject:
        made = content(subject, name)
    if ax is None:
        return made.figure()
    made.draw(ax)
    return ax.figure.figure


def network(fit: Any, ax: Axes | None = None, *, positions: Any = None, labels: bool = True, **options: Any) -> Figure:
    """A graph with its nodes' names, coloured by an attribute or by community.

    Args:
        positions: `{node: (x, y)}`, in place of the computed layout.
        labels: Whether to write the names. As many are written as fit the axes at their present size.
    """
    return figure(fit, "network", ax, positions=positions, labels=labels, **options)


def edges(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """A graph's strongest edges, or the largest changes between two groups."""
    return figure(fit, "edges", ax, **options)


def hubs(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """A graph's best-connected nodes."""
    return figure(fit, "hubs", ax, **options)


def stability(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """How often the resamples chose each pair of nodes."""
    return figure(fit, "stability", ax, **options)


def path(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """The edges' weights as the penalty falls."""
    return figure(fit, "path", ax, **options)


def changes(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """The edges whose weight varies most over time."""
    return figure(fit, "changes", ax, **options)


def factor_map(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """Items, nodes or samples on the first two factors."""
    return figure(fit, "map", ax, **options)


def validation(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """A completion's held-out error against its penalty."""
    return figure(fit, "validation", ax, **options)


def spectrum(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """The sizes of the components."""
    return figure(fit, "spectrum", ax, **options)


def outliers(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """The rows or columns furthest from the low-rank part."""
    return figure(fit, "outliers", ax, **options)


def convergence(fit: Any, ax: Axes | None = None, **options: Any) -> Figure:
    """The gap or residual along the iterations; for a graph, each node's KKT residual."""
    return figure(fit, "convergence", ax, **options)


def parts(fit: Any, data: Any = None, **options: Any) -> Figure:
    """A decomposition's low-rank and sparse parts, beside `data` if that is given and else beside their sum."""
    return figure(fit, "parts", data=data, **options)
