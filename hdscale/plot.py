"""Results as matplotlib figures. Nothing here uses pyplot."""

from typing import Any

from matplotlib.axes import Axes

from hdscale.api.job import as_result
from hdscale.reporting.figures import drawing
from hdscale.reporting.figures.subject import Subject


def network(
    fit: Any, ax: Axes | None = None, *, colour_by: str | None = None, positions: Any = None, labels: bool = True
) -> Any:
    """The graph with its nodes' names, on `ax` or on a new figure; returns the figure.

    Args:
        colour_by: A node attribute, or "community".
        positions: `{node: (x, y)}`, in place of the computed layout.
        labels: Whether to write the names.
    """
    scene = drawing.network(Subject(as_result(fit), colour_by=colour_by, positions=positions or {}, labels=labels))
    if ax is None:
        return scene.figure()
    scene.draw(ax)
    return ax.figure
