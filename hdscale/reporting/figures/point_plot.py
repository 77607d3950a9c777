"""The plot of named points, perhaps joined by edges: a network or a map.

Units are pixels at full size, with y downwards. matplotlib draws it for a picture, and `templates/point_plot.js` draws
it on a page, from the same positions and the same placing of the names.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hdscale.reporting.figures.chart_elements import draw_legend
from hdscale.reporting.figures.colours import GREY, PALE_GREY, TEXT_COLOUR, Colouring
from hdscale.reporting.figures.name_placement import FONT_SIZE, place_names
from hdscale.reporting.figures.names import Names
from hdscale.reporting.figures.plots import Plot
from hdscale.reporting.figures.text import format_label, literal_style, measure_width

CANVAS_WIDTH = 960.0
_POSITIVE_COLOUR = GREY
_NEGATIVE_COLOUR = "#882255"
_PIXELS_PER_INCH = 100
# matplotlib measures fonts, markers and lines in typographic points.
_PT_PER_PIXEL = 72 / _PIXELS_PER_INCH
# Each shape's marker in matplotlib, and its width in radii.
_MARKERS = {"circle": ("o", 2.0), "square": ("s", 1.8), "triangle": ("^", 2.2)}
# The sizes at which a page can show the plot. The names are placed for each.
_ZOOMS = (0.33, 0.47, 0.68, 1.0, 1.5, 2.25, 3.4)
# How many names are tried at full size, if the points have a `name_priority`.
_MAX_PRIORITY_NAMES = 110


class EdgeLayer(NamedTuple):
    """One weight for each edge, with 0 where this layer lacks the edge.

    `sign_names` say in the legend what a positive and a negative weight mean. The layers that are each of one time or
    group share a scale of line widths, so that they can be compared.
    """

    weights: np.ndarray
    sign_names: tuple[str, str] = ("positive", "negative")
    is_one_time_or_group: bool = False


@dataclass(frozen=True, kw_only=True)
class PointPlot(Plot):
    """A network or a map.

    Attributes
    ----------
    colourings, layers
        The choices in the page's menus. The first of each is the one shown.
    ends
        The two points of each edge, as an array of 2 x edges.
    origin, axis_names
        Where a map's axes cross, and what they are called.
    name_priority
        For points that may lie on top of each other: only those with the highest priority are named. Without it, as
        many points are named as fit, the largest first.
    is_partial
        Whether some of the result's points are left out.
    """

    macro = "point_plot"
    xy: np.ndarray
    height: float
    radii: np.ndarray
    names: Names
    tooltips: list[list[str]]
    colourings: dict[str, Colouring]
    ends: np.ndarray = field(default_factory=lambda: np.empty((2, 0), int))
    layers: dict[str, EdgeLayer] = field(default_factory=lambda: {"": EdgeLayer(np.empty(0))})
    origin: tuple[float, float] | None = None
    axis_names: tuple[str, str] = ("", "")
    name_priority: np.ndarray | None = None
    is_partial: bool = False
    shows_names: bool = True

    def make_figure(self, with_title: bool = True) -> Figure:
        _, legend_names = self._make_legend()
        title_height = 36.0 if with_title else 0.0
        legend_height = 16 + 22 * np.ceil(len(legend_names) / _count_legend_columns(legend_names, zoom=1))
        total_height = self.height + title_height + legend_height
        figure = Figure((CANVAS_WIDTH / _PIXELS_PER_INCH, total_height / _PIXELS_PER_INCH))
        figure.set_layout_engine("none")
        self.draw(figure.add_axes((0, legend_height / total_height, 1, self.height / total_height)))
        if with_title:
            figure.suptitle(self.title, y=1 - 10 / total_height, **literal_style([self.title]))
        return figure

    def draw(self, ax: Axes) -> None:
        """Draw the plot, with its names placed for the size that the axes have at this moment."""
        zoom = float((np.array(ax.bbox.size) / ax.figure.dpi * _PIXELS_PER_INCH / self._canvas).min())
        ax.set(xlim=(0, CANVAS_WIDTH), ylim=(self.height, 0), aspect="equal")
        ax.set_axis_off()
        self._draw_edges(ax, zoom)
        self._draw_map_axes(ax, zoom)
        self._draw_points(ax, zoom)
        if self.shows_names:
            self._draw_names(ax, zoom)
        handles, names = self._make_legend()
        if handles:
            columns = _count_legend_columns(names, zoom)
            draw_legend(ax, handles, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)

    def make_script_data(self) -> dict[str, object]:
        """Everything that the page's script draws, in a form that can be written as JSON."""
        return {
            "size": self._canvas.tolist(),
            "font": FONT_SIZE,
            "xy": self.xy.round(1).tolist(),
            "radius": self.radii.round(1).tolist(),
            "short": self.names.short,
            "full": self.names.full,
            "tooltips": self.tooltips,
            "colourings": [
                (format_label(name), colouring.groups, colouring.membership.tolist())
                for name, colouring in self.colourings.items()
            ],
            "ends": self.ends.T.tolist(),
            "edges": [(name, layer.sign_names, self._list_edges(layer)) for name, layer in self.layers.items()],
            "edgeColours": (_POSITIVE_COLOUR, _NEGATIVE_COLOUR),
            "levels": [self._describe_zoom_level(zoom) for zoom in _ZOOMS],
            "origin": self.origin,
            "axes": self.axis_names,
            "partial": self.is_partial,
        }

    @property
    def _canvas(self) -> np.ndarray:
        return np.array([CANVAS_WIDTH, self.height])

    @property
    def _shown_layer(self) -> EdgeLayer:
        return next(iter(self.layers.values()))

    def _place_names(self, zoom: float) -> np.ndarray:
        if self.name_priority is None:
            order = np.argsort(-self.radii, kind="stable")
        else:
            order = np.argsort(-self.name_priority, kind="stable")[: int(_MAX_PRIORITY_NAMES * max(zoom, 0.6) ** 2)]
        return place_names(
            self.names.short,
            xy=self.xy * zoom,
            radii=self.radii * _symbol_scale(zoom),
            canvas=self._canvas * zoom,
            order=order,
            other_texts=self._place_axis_names(zoom),
        )

    def _place_axis_names(self, zoom: float) -> np.ndarray:
        if self.origin is None:
            return np.empty((0, 2))
        x, y = zoom * np.array(self.origin)
        right = CANVAS_WIDTH * zoom - 28
        return np.array([(right, y - 9), (min(x + 30, right), 9)])

    def _style_edges(self, layer: EdgeLayer) -> tuple[np.ndarray, np.ndarray]:
        """The width and the opacity of each edge. Both grow with its weight, and are less if there are many edges."""
        alike = [other for other in self.layers.values() if other.is_one_time_or_group == layer.is_one_time_or_group]
        sizes = np.abs(np.concatenate([other.weights for other in alike]))
        full_size = np.quantile(sizes[sizes > 0], 0.98) if sizes.any() else 1
        strength = np.minimum(np.abs(layer.weights) / full_size, 1)
        boldness = np.clip(20 / np.sqrt(np.count_nonzero(layer.weights) or 1), 0.4, 1)
        return (0.6 + 3 * strength) * boldness, (0.4 + 0.55 * strength) * np.sqrt(boldness)

    def _draw_edges(self, ax: Axes, zoom: float) -> None:
        weights = self._shown_layer.weights
        widths, opacities = self._style_edges(self._shown_layer)
        signs = ((weights > 0, _POSITIVE_COLOUR, "solid"), (weights < 0, _NEGATIVE_COLOUR, (0, (3, 2))))
        for has_sign, colour, dashes in signs:
            if has_sign.any():
                lines = LineCollection(
                    self.xy[self.ends.T[has_sign]].tolist(),
                    linestyles=[dashes],
                    colors=to_rgba_array(colour, opacities[has_sign]),
                    linewidths=widths[has_sign] * _symbol_scale(zoom) * _PT_PER_PIXEL,
                )
                ax.add_collection(lines)

    def _draw_map_axes(self, ax: Axes, zoom: float) -> None:
        if self.origin is None:
            return
        ax.axvline(self.origin[0], color=PALE_GREY, linewidth=0.8, zorder=1)
        ax.axhline(self.origin[1], color=PALE_GREY, linewidth=0.8, zorder=1)
        for name, (x, y) in zip(self.axis_names, self._place_axis_names(zoom) / zoom, strict=True):
            ax.text(x, y, name, ha="center", va="center", color=GREY, fontsize=FONT_SIZE * _PT_PER_PIXEL)

    def _draw_points(self, ax: Axes, zoom: float) -> None:
        groups, membership = next(iter(self.colourings.values()))
        for index, group in enumerate(groups):
            marker, width = _MARKERS[group.shape]
            is_member = membership == index
            areas = (width * _symbol_scale(zoom) * _PT_PER_PIXEL * self.radii[is_member]) ** 2
            x, y = self.xy[is_member].T
            ax.scatter(x, y, areas, group.colour, marker=marker, edgecolors="white", linewidths=0.5, zorder=3)

    def _draw_names(self, ax: Axes, zoom: float) -> None:
        offsets = self._place_names(zoom) * (_PT_PER_PIXEL, -_PT_PER_PIXEL)
        style = literal_style(self.names.short)
        style.update(fontsize=FONT_SIZE * _PT_PER_PIXEL, color=TEXT_COLOUR, ha="center", va="center")
        style.update(bbox={"boxstyle": "round,pad=0.05", "facecolor": "white", "alpha": 0.7, "linewidth": 0})
        for point in np.flatnonzero(~np.isnan(offsets[:, 0])).tolist():
            ax.annotate(self.names.short[point], self.xy[point], offsets[point], textcoords="offset points", **style)

    def _make_legend(self) -> tuple[list[Line2D], list[str]]:
        attribute, colouring = next(iter(self.colourings.items()))
        groups = colouring.groups if len(colouring.groups) > 1 else []
        handles = [Line2D([], [], color=group.colour, marker=_MARKERS[group.shape][0], ls="") for group in groups]
        # A number or a letter says little without the attribute's name.
        are_codes = all(len(group.name) < 3 or not group.name[0].isalpha() for group in groups[:-1])
        names = [f"{format_label(attribute, 30)} {group.name}" if are_codes else group.name for group in groups]
        if (self._shown_layer.weights < 0).any():
            handles += [Line2D([], [], color=_POSITIVE_COLOUR), Line2D([], [], color=_NEGATIVE_COLOUR, dashes=(3, 2))]
            names += self._shown_layer.sign_names
        return handles, names

    def _describe_zoom_level(self, zoom: float) -> tuple[object, ...]:
        offsets = [None if np.isnan(x) else (x, y) for x, y in self._place_names(zoom).round(1).tolist()]
        return zoom, _symbol_scale(zoom), offsets, self._place_axis_names(zoom).tolist()

    def _list_edges(self, layer: EdgeLayer) -> list[tuple[int, float, float, float]]:
        """The index, weight, width and opacity of each edge that the layer has."""
        widths, opacities = (values.round(2).tolist() for values in self._style_edges(layer))
        edges = np.flatnonzero(layer.weights).tolist()
        return [(edge, float(f"{layer.weights[edge]:.3g}"), widths[edge], opacities[edge]) for edge in edges]


def _symbol_scale(zoom: float) -> float:
    """The factor on radii and line widths. They grow more slowly than distances, so that zooming in makes room."""
    return min(zoom**0.7, 1.5)


def _count_legend_columns(names: list[str], zoom: float) -> int:
    entry_width = 12.5 * max(map(measure_width, names), default=0) + 62
    return max(1, int(CANVAS_WIDTH * zoom / entry_width))


def fit_to_canvas(
    xy: np.ndarray, *, margins: tuple[float, float], height_range: tuple[float, float], max_stretch: float
) -> tuple[np.ndarray, float]:
    """Move points onto a canvas whose height suits their shape, and return them with that height.

    One axis is scaled by at most `max_stretch` times as much as the other.
    """
    corner = xy.min(axis=0)
    extent = np.ptp(xy, axis=0)
    size = np.maximum(extent, 1e-9 * extent.max() or 1)
    natural_height = (CANVAS_WIDTH - 2 * margins[0]) * size[1] / size[0] + 2 * margins[1]
    height = float(np.clip(natural_height, *height_range).round())
    scales = ((CANVAS_WIDTH, height) - 2 * np.array(margins)) / size
    scales = np.minimum(scales, max_stretch * scales.min())
    return (xy - corner - extent / 2) * scales + (CANVAS_WIDTH / 2, height / 2), height
