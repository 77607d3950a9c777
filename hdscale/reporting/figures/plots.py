"""The sorts of plot: a chart, a ranking and a gallery of images. The fourth sort is in `point_plot.py`.

Each holds its numbers once and can draw them with matplotlib. `templates/views.html` shows the same numbers on a page.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hdscale.errors import InputError
from hdscale.reporting.figures.chart_elements import draw_legend
from hdscale.reporting.figures.colours import BLUE, GREY, PALE_GREY, RED, TEXT_COLOUR
from hdscale.reporting.figures.text import format_label, literal_style

# The columns of a table, by heading.
type Columns = Mapping[str, np.ndarray | Sequence[object]]


@dataclass(frozen=True, kw_only=True)
class Plot:
    """What one figure shows. `macro` names the macro in `views.html` that puts it on a page."""

    macro: ClassVar[str]
    title: str
    caption: str

    def size_in_inches(self) -> tuple[float, float]:
        return 5.0, 3.5

    def draw(self, ax: Axes) -> None:
        raise NotImplementedError

    def make_figure(self, with_title: bool = True) -> Figure:
        figure = Figure(self.size_in_inches(), layout="constrained")
        self._fill(figure)
        if with_title:
            figure.suptitle(self.title, **literal_style([self.title]))
        return figure

    def _fill(self, figure: Figure) -> None:
        self.draw(figure.add_subplot())


@dataclass(frozen=True, kw_only=True)
class Chart(Plot):
    """Anything on one pair of axes. `draw_data` draws it, and whatever it labels goes in a legend."""

    macro = "chart"
    x_label: str
    y_label: str
    draw_data: Callable[[Axes], None]
    has_integer_x: bool = False

    def draw(self, ax: Axes) -> None:
        _style_axes(ax, self.x_label, self.y_label, grid="y")
        if self.has_integer_x:
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        self.draw_data(ax)
        locator = ax.xaxis.get_major_locator()
        if isinstance(locator, AutoDateLocator):
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        handles, names = ax.get_legend_handles_labels()
        if handles and not ax.get_legend():
            above_axes = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
            draw_legend(ax, handles, names, ncols=min(len(handles), 4), columnspacing=1.2, **above_axes)


@dataclass(frozen=True, kw_only=True)
class Ranking(Plot):
    """Named values as bars. On a page it is a table, which has the `extra_columns` too.

    `intervals` has a low and a high end for each value.
    """

    macro = "ranking"
    name_heading: str
    names: Sequence[str]
    value_heading: str
    values: np.ndarray
    extra_columns: Columns = field(default_factory=dict)
    intervals: np.ndarray | None = None

    def size_in_inches(self) -> tuple[float, float]:
        return 6.5, 1.2 + 0.24 * len(self.names)

    def draw(self, ax: Axes) -> None:
        rows = np.arange(len(self.names))
        names = [format_label(name, 48) for name in self.names]
        _style_axes(ax, self.value_heading, "", grid="x")
        ax.barh(rows, self.values, 0.7, color=np.where(self.values < 0, RED, BLUE))
        if self.intervals is not None:
            ax.hlines(rows, *self.intervals.T, color=TEXT_COLOUR, linewidth=1)
        ax.set_yticks(rows, names, **literal_style(names))
        ax.set_ylim(len(rows) - 0.4, -0.6)


class ColourScale(NamedTuple):
    """How the values from `low` to `high` become colours. NaN is pale grey."""

    name: str
    colours: tuple[str, ...]
    low: float
    high: float

    def make_colormap(self) -> Colormap:
        return LinearSegmentedColormap.from_list("", self.colours).with_extremes(bad=PALE_GREY)

    def to_rgb(self, values: np.ndarray) -> np.ndarray:
        """An 8-bit image. Values with a third axis are RGB already, and are only stretched."""
        fractions = (np.asarray(values, float) - self.low) / (self.high - self.low or 1)
        if fractions.ndim == 3:
            return np.rint(255 * np.nan_to_num(fractions, nan=0.8).clip(0, 1)).astype(np.uint8)
        return self.make_colormap()(fractions.clip(0, 1), bytes=True)[..., :3]


class Panel(NamedTuple):
    """One image of a gallery."""

    title: str
    values: np.ndarray
    scale: ColourScale


@dataclass(frozen=True, kw_only=True)
class Gallery(Plot):
    """Rows of images, by the name of each row. `aspect` is an image's width divided by its height."""

    macro = "gallery"
    rows: dict[str, list[Panel]]
    aspect: float
    has_colour_bars: bool = True

    def list_colour_bars(self) -> list[ColourScale]:
        if not self.has_colour_bars:
            return []
        return list(dict.fromkeys(panel.scale for row in self.rows.values() for panel in row))

    def size_in_inches(self) -> tuple[float, float]:
        panel_width = max(6.0, 3.0 * self._column_count) / self._column_count
        panel_height = min(panel_width / self.aspect, 6)
        bar_height = 0.7 if self.has_colour_bars else 0
        return panel_width * self._column_count + 0.4, len(self.rows) * (panel_height + 0.1) + 0.7 + bar_height

    def draw(self, ax: Axes) -> None:
        raise InputError(f"the figure {self.title!r} makes its own axes; leave out ax")

    @property
    def _column_count(self) -> int:
        return max(map(len, self.rows.values()))

    def _fill(self, figure: Figure) -> None:
        grid = figure.subplots(len(self.rows), self._column_count, squeeze=False)
        axes_by_scale: dict[ColourScale, list[Axes]] = {}
        for row, (name, panels) in enumerate(self.rows.items()):
            grid[row, 0].set_ylabel(name, **literal_style([name]))
            for ax, panel in zip(grid[row], panels, strict=True):
                ax.imshow(panel.scale.to_rgb(panel.values), extent=(0, self.aspect, 0, 1), interpolation="nearest")
                ax.set(xticks=[], yticks=[])
                ax.set_title(panel.title if row == 0 else "", fontsize=10, **literal_style([panel.title]))
                axes_by_scale.setdefault(panel.scale, []).append(ax)
        for scale in self.list_colour_bars():
            axes = axes_by_scale[scale]
            colours = ScalarMappable(Normalize(scale.low, scale.high), scale.make_colormap())
            figure.colorbar(colours, ax=axes, location="bottom", label=scale.name, aspect=20 * len(axes))


def _style_axes(ax: Axes, x_label: str, y_label: str, grid: Literal["x", "y"]) -> None:
    ax.set_xlabel(x_label, **literal_style([x_label]))
    ax.set_ylabel(y_label, **literal_style([y_label]))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize=9)
    ax.grid(axis=grid, color=PALE_GREY, linewidth=0.5, alpha=0.6)
    ax.set_axisbelow(True)
