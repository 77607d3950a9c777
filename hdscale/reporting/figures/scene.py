"""Named points, perhaps joined by edges: a network or a map. Units are pixels at full size, with y downwards."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hdscale.reporting.figures.colours import GREY, INK, PALE, Colouring
from hdscale.reporting.figures.content import Content, legend
from hdscale.reporting.figures.labelling import FONT, place
from hdscale.reporting.figures.names import Names
from hdscale.reporting.figures.text import plain, readable, width

WIDTH = 960.0
POSITIVE, NEGATIVE = GREY, "#882255"
_PIXELS_PER_INCH = 100
_POINTS = 72 / _PIXELS_PER_INCH
_MARKERS = {"circle": ("o", 2.0), "square": ("s", 1.8), "triangle": ("^", 2.2)}
# The sizes at which the page can show a scene, each with the names that fit.
_ZOOMS = (0.33, 0.47, 0.68, 1.0, 1.5, 2.25, 3.4)
_NAMED = 110


class Edges(NamedTuple):
    """Weights of the pairs in `ends` (2 x edges), with 0 for no edge; `signs` say what + and - mean.

    Those that are `compared` share one scale of widths.
    """

    weight: np.ndarray
    signs: tuple[str, str] = ("positive", "negative")
    compared: bool = False


@dataclass(frozen=True)
class Scene(Content):
    """The first of `colourings` and of `edges` is shown. `axes` names the two that cross at `origin`.

    Larger points are named first. With a `priority`, as for points that were not moved apart, only the highest are.
    """

    view = "scene"
    xy: np.ndarray
    height: float
    radius: np.ndarray
    names: Names
    facts: list[list[str]]
    colourings: dict[str, Colouring]
    ends: np.ndarray = field(default_factory=lambda: np.empty((2, 0), int))
    edges: dict[str, Edges] = field(default_factory=lambda: {"": Edges(np.empty(0))})
    origin: tuple[float, float] | None = None
    axes: tuple[str, str] = ("", "")
    priority: np.ndarray | None = None
    partial: bool = False
    labelled: bool = True

    @property
    def canvas(self) -> np.ndarray:
        return np.array([WIDTH, self.height])

    def at_zoom(self, zoom: float) -> tuple[float, np.ndarray]:
        """The factor on the radii, and the names' offsets."""
        swell = min(zoom**0.7, 1.5)
        order = np.argsort(-(self.radius if self.priority is None else self.priority), kind="stable")
        order = order if self.priority is None else order[: int(_NAMED * max(zoom, 0.6) ** 2)]
        reserved = self._axis_names(zoom)
        return swell, place(self.xy * zoom, self.radius * swell, self.names.short, self.canvas * zoom, order, reserved)

    def _axis_names(self, zoom: float) -> np.ndarray:
        if self.origin is None:
            return np.empty((0, 2))
        x, y = zoom * np.array(self.origin)
        return np.array([(WIDTH * zoom - 28, y - 9), (min(x + 30, WIDTH * zoom - 28), 9)])

    def strokes(self, edges: Edges) -> tuple[np.ndarray, np.ndarray]:
        """Widths and opacities, fainter when there are many."""
        weight, peers = edges.weight, [own for own in self.edges.values() if own.compared == edges.compared]
        every = np.abs(np.concatenate([own.weight for own in peers]))
        share = np.minimum(np.abs(weight) / (np.quantile(every[every > 0], 0.98) if every.any() else 1), 1)
        ink = np.clip(20 / np.sqrt(np.count_nonzero(weight) or 1), 0.4, 1)
        return (0.6 + 3 * share) * ink, (0.4 + 0.55 * share) * np.sqrt(ink)

    def figure(self, titled: bool = True) -> Figure:
        above, below = 36.0 * titled, 16 + 22 * np.ceil(len(self._key()[1]) / self._key_columns(1))
        total = self.height + above + below
        figure = Figure((WIDTH / _PIXELS_PER_INCH, total / _PIXELS_PER_INCH))
        figure.set_layout_engine("none")
        self.draw(figure.add_axes((0, below / total, 1, self.height / total)))
        if titled:
            figure.suptitle(self.title, y=1 - 10 / total, **plain([self.title]))
        return figure

    def draw(self, ax: Axes) -> None:
        """Names are placed for the size that the axes have now."""
        zoom = float((np.array(ax.bbox.size) / ax.figure.dpi * _PIXELS_PER_INCH / self.canvas).min())
        swell, offsets = self.at_zoom(zoom)
        ax.set(xlim=(0, WIDTH), ylim=(self.height, 0), aspect="equal")
        ax.set_axis_off()
        self._draw_lines(ax, zoom, swell)
        groups, member = next(iter(self.colourings.values()))
        for at, group in enumerate(groups):
            (marker, size), own = _MARKERS[group.shape], member == at
            area = (size * swell * _POINTS * self.radius[own]) ** 2
            x, y = self.xy[own].T
            ax.scatter(x, y, area, group.colour, marker=marker, edgecolors="white", linewidths=0.5, zorder=3)
        style = {"fontsize": FONT * _POINTS, "color": INK, "ha": "center", "va": "center", **plain(self.names.short)}
        style["bbox"] = {"boxstyle": "round,pad=0.05", "facecolor": "white", "alpha": 0.7, "linewidth": 0}
        for at in np.flatnonzero(~np.isnan(offsets[:, 0]) & self.labelled).tolist():
            offset = offsets[at] * (_POINTS, -_POINTS)
            ax.annotate(self.names.short[at], self.xy[at], offset, textcoords="offset points", **style)
        if (key := self._key())[0]:
            legend(ax, *key, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=self._key_columns(zoom))

    def _draw_lines(self, ax: Axes, zoom: float, swell: float) -> None:
        edges = next(iter(self.edges.values()))
        weight, (widths, opacity) = edges.weight, self.strokes(edges)
        for own, colour, dashes in ((weight > 0, POSITIVE, "solid"), (weight < 0, NEGATIVE, (0, (3, 2)))):
            if own.any():
                style = {"colors": to_rgba_array(colour, opacity[own]), "linewidths": widths[own] * swell * _POINTS}
                ax.add_collection(LineCollection(self.xy[self.ends.T[own]], linestyles=[dashes], **style))
        if self.origin:
            ax.axvline(self.origin[0], color=PALE, linewidth=0.8, zorder=1)
            ax.axhline(self.origin[1], color=PALE, linewidth=0.8, zorder=1)
            for name, (x, y) in zip(self.axes, self._axis_names(zoom) / zoom, strict=True):
                ax.text(x, y, name, ha="center", va="center", color=GREY, fontsize=FONT * _POINTS)

    def _key(self) -> tuple[list[Line2D], list[str]]:
        (title, (groups, _)), edges = next(iter(self.colourings.items())), next(iter(self.edges.values()))
        groups = groups if len(groups) > 1 else []
        handles = [Line2D([], [], color=group.colour, marker=_MARKERS[group.shape][0], ls="") for group in groups]
        # A number or a letter says little without the attribute's name.
        terse = all(len(group.name) < 3 or not group.name[0].isalpha() for group in groups[:-1])
        names = [f"{readable(title, 30)} {group.name}" if terse else group.name for group in groups]
        if (edges.weight < 0).any():
            handles += [Line2D([], [], color=POSITIVE), Line2D([], [], color=NEGATIVE, dashes=(3, 2))]
            names += edges.signs
        return handles, names

    def _key_columns(self, zoom: float) -> int:
        return max(1, int(WIDTH * zoom / (12.5 * max(map(width, self._key()[1]), default=0) + 62)))

    def for_script(self) -> dict[str, Any]:
        """Everything that the page's script draws."""
        levels = [(zoom, *self.at_zoom(zoom)) for zoom in _ZOOMS]
        return {
            "size": self.canvas.tolist(),
            "font": FONT,
            "xy": self.xy.round(1).tolist(),
            "radius": self.radius.round(1).tolist(),
            "short": self.names.short,
            "full": self.names.full,
            "facts": self.facts,
            "colourings": [(readable(name), own.groups, own.member.tolist()) for name, own in self.colourings.items()],
            "ends": self.ends.T.tolist(),
            "edges": [(name, edges.signs, self._edge_rows(edges)) for name, edges in self.edges.items()],
            "inks": (POSITIVE, NEGATIVE),
            "levels": [
                (
                    zoom,
                    swell,
                    [None if np.isnan(x) else (x, y) for x, y in offsets.round(1).tolist()],
                    self._axis_names(zoom).tolist(),
                )
                for zoom, swell, offsets in levels
            ],
            "origin": self.origin,
            "axes": self.axes,
            "partial": self.partial,
        }

    def _edge_rows(self, edges: Edges) -> list[tuple[int, float, float, float]]:
        weight, (widths, opacity) = edges.weight, (values.round(2).tolist() for values in self.strokes(edges))
        return [(at, float(f"{weight[at]:.3g}"), widths[at], opacity[at]) for at in np.flatnonzero(weight).tolist()]


def fitted(
    xy: np.ndarray, margin: np.ndarray, heights: tuple[float, float], stretch: float
) -> tuple[np.ndarray, float]:
    """Points moved onto a canvas whose height suits them, one axis stretched at most so much more; and that height."""
    low, extent = xy.min(axis=0), np.ptp(xy, axis=0)
    size = np.maximum(extent, 1e-9 * extent.max() or 1)
    height = float(np.clip((WIDTH - 2 * margin[0]) * size[1] / size[0] + 2 * margin[1], *heights).round())
    scale = ((WIDTH, height) - 2 * margin) / size
    return (xy - low - extent / 2) * np.minimum(scale, stretch * scale.min()) + (WIDTH / 2, height / 2), height
