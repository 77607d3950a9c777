"""Charts of the sizes of a low-rank model's components."""

import numpy as np
from matplotlib.axes import Axes

from hdscale.reporting.figures.chart_elements import draw_curve
from hdscale.reporting.figures.colours import BLUE
from hdscale.reporting.figures.plots import Chart
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_count
from hdscale.reporting.figures.thinning import pick_evenly

_MAX_BARS = 80
_MAX_LINEAR_RATIO = 50


def build_spectrum(request: FigureRequest) -> Chart | None:
    """The spectrum of a result that holds its singular values as `s`."""
    return chart_singular_values(request.fit["s"].values)


def chart_singular_values(s: np.ndarray) -> Chart | None:
    """The spectrum of a matrix with these singular values."""
    caption = f"The size of {'each of ' if len(s) > 1 else ''}{format_count(len(s), 'component')}."
    return chart_spectrum(s, x_label="Component", y_label="Singular value", caption=caption)


def chart_spectrum(sizes: np.ndarray, *, x_label: str, y_label: str, caption: str) -> Chart | None:
    """The components' sizes as bars, or as a curve if they are many or need a logarithmic scale."""
    if not len(sizes):
        return None
    shown = pick_evenly(len(sizes))
    is_logarithmic = sizes.min() > 0 and sizes.max() > _MAX_LINEAR_RATIO * sizes.min()

    def draw_data(ax: Axes) -> None:
        if is_logarithmic or len(sizes) > _MAX_BARS:
            draw_curve(ax, shown + 1, sizes[shown])
            ax.set_yscale("log" if is_logarithmic else "linear")
        else:
            ax.bar(shown + 1, sizes, color=BLUE)
        ax.set_xlim(0.4, len(sizes) + 0.6)

    if is_logarithmic:
        caption += " The scale is logarithmic."
    return Chart(
        title="The spectrum", caption=caption, x_label=x_label, y_label=y_label, draw_data=draw_data, has_integer_x=True
    )
