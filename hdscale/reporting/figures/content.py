"""The sorts of figure. Each holds its numbers once, and can draw them with matplotlib; the page has its own views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hdscale.errors import InputError
from hdscale.reporting.figures.colours import BLUE, GREY, INK, PALE, RED
from hdscale.reporting.figures.text import plain, readable


@dataclass(frozen=True)
class Content:
    """`view` names the page's macro for it."""

    view: ClassVar[str]
    title: str
    caption: str

    def size(self) -> tuple[float, float]:
        return 5.0, 3.5

    def draw(self, ax: Axes) -> None:
        raise NotImplementedError

    def figure(self, titled: bool = True) -> Figure:
        figure = Figure(self.size(), layout="constrained")
        self.draw(figure.add_subplot())
        if titled:
            figure.suptitle(self.title, **plain([self.title]))
        return figure


@dataclass(frozen=True)
class Chart(Content):
    """Anything on one pair of axes."""

    view = "chart"
    x: str
    y: str
    marks: Callable[[Axes], object]
    whole_x: bool = False

    def draw(self, ax: Axes) -> None:
        _tidy(ax, self.x, self.y, "y")
        if self.whole_x:
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        self.marks(ax)
        if isinstance(dates := ax.xaxis.get_major_locator(), AutoDateLocator):
            ax.xaxis.set_major_formatter(ConciseDateFormatter(dates))
        if (found := ax.get_legend_handles_labels())[0] and not ax.get_legend():
            legend(
                ax,
                *found,
                loc="lower right",
                bbox_to_anchor=(1, 1),
                ncols=min(len(found[0]), 4),
                borderaxespad=0,
                columnspacing=1.2,
            )


@dataclass(frozen=True)
class Ranking(Content):
    """Named values as bars; on the page, a table with `extra` columns. `ranges` has a low and a high for each."""

    view = "ranking"
    what: str
    names: Sequence[str]
    measure: str
    values: np.ndarray
    extra: dict[str, Sequence[Any]] = field(default_factory=dict)
    ranges: np.ndarray | None = None

    def size(self) -> tuple[float, float]:
        return 6.5, 1.2 + 0.24 * len(self.names)

    def draw(self, ax: Axes) -> None:
        rows, names = np.arange(len(self.names)), [readable(name, 48) for name in self.names]
        _tidy(ax, self.measure, "", "x")
        ax.barh(rows, self.values, 0.7, color=np.where(self.values < 0, RED, BLUE))
        if self.ranges is not None:
            ax.hlines(rows, *self.ranges.T, color=INK, linewidth=1)
        ax.set_yticks(rows, names, **plain(names))
        ax.set_ylim(len(rows) - 0.4, -0.6)


class Scale(NamedTuple):
    """How values become colours. NaN is pale grey."""

    name: str
    colours: tuple[str, ...]
    low: float
    high: float

    def colormap(self) -> Colormap:
        return LinearSegmentedColormap.from_list("", self.colours).with_extremes(bad=PALE)

    def paint(self, values: np.ndarray) -> np.ndarray:
        """8-bit RGB. Values with a third axis are RGB already, and are only stretched."""
        share = (np.asarray(values, float) - self.low) / (self.high - self.low or 1)
        if share.ndim == 3:
            return np.rint(255 * np.nan_to_num(share, nan=0.8).clip(0, 1)).astype(np.uint8)
        return self.colormap()(share.clip(0, 1), bytes=True)[..., :3]


class Panel(NamedTuple):
    title: str
    values: np.ndarray
    scale: Scale


@dataclass(frozen=True)
class Gallery(Content):
    """Rows of images, each row under its name. `aspect` is an image's width over its height."""

    view = "gallery"
    rows: dict[str, list[Panel]]
    aspect: float
    keyed: bool = True

    def scales(self) -> list[Scale]:
        return list(dict.fromkeys(panel.scale for row in self.rows.values() for panel in row)) * self.keyed

    def size(self) -> tuple[float, float]:
        across = max(map(len, self.rows.values()))
        side = max(6.0, 3.0 * across) / across
        return side * across + 0.4, len(self.rows) * (min(side / self.aspect, 6) + 0.1) + 0.7 + 0.7 * self.keyed

    def draw(self, ax: Axes) -> None:
        raise InputError(f"the figure {self.title!r} makes its own axes; leave out ax")

    def figure(self, titled: bool = True) -> Figure:
        figure, users = Figure(self.size(), layout="constrained"), {}
        grid = figure.subplots(len(self.rows), max(map(len, self.rows.values())), squeeze=False)
        for at, (axes, (name, row)) in enumerate(zip(grid, self.rows.items(), strict=True)):
            axes[0].set_ylabel(name, **plain([name]))
            for ax, panel in zip(axes, row, strict=True):
                ax.imshow(panel.scale.paint(panel.values), extent=(0, self.aspect, 0, 1), interpolation="nearest")
                ax.set(xticks=[], yticks=[])
                ax.set_title("" if at else panel.title, fontsize=10, **plain([panel.title]))
                users.setdefault(panel.scale, []).append(ax)
        for scale in self.scales():
            key = ScalarMappable(Normalize(scale.low, scale.high), scale.colormap())
            figure.colorbar(key, ax=users[scale], location="bottom", label=scale.name, aspect=20 * len(users[scale]))
        if titled:
            figure.suptitle(self.title, **plain([self.title]))
        return figure


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **placing: Any) -> None:
    # The names go in afterwards, since matplotlib would drop one that begins with an underscore.
    made = ax.legend(handles, ["-"] * len(names), **{"frameon": False, "fontsize": 9} | placing)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=name, **plain([name]))


def _tidy(ax: Axes, x: str, y: str, grid: Any) -> None:
    ax.set_xlabel(x, **plain([x]))
    ax.set_ylabel(y, **plain([y]))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize=9)
    ax.grid(axis=grid, color=PALE, linewidth=0.5, alpha=0.6)
    ax.set_axisbelow(True)
