"""Figures of the rows or columns that a low-rank part does not explain."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from hdscale.reporting.figures.chart_elements import draw_curve
from hdscale.reporting.figures.colours import BLUE, RED
from hdscale.reporting.figures.names import choose_names
from hdscale.reporting.figures.plots import Chart, Columns, Ranking
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.thinning import MAX_POINTS, pick_largest, pick_peaks


@dataclass(frozen=True, kw_only=True)
class OutlierScores:
    """How outlying each row is, or each column.

    Attributes
    ----------
    dim, noun
        The dimension that has scores, and what one of it is called.
    flags
        Which ones are outliers, if the fit says so.
    meaning
        What a score is, as the end of a sentence that begins "A row's score is".
    make_columns
        Gives more columns of the ranking, for the indices that it shows.
    """

    dim: str
    noun: str
    values: np.ndarray
    flags: np.ndarray | None
    meaning: str
    make_columns: Callable[[np.ndarray], Columns] | None = None

    @property
    def explanation(self) -> str:
        return f"A {self.noun}'s score is {self.meaning}."


def rank_outliers(request: FigureRequest, scores: OutlierScores | None) -> Ranking | None:
    """The highest scores, if any is above zero."""
    if scores is None or not scores.values.any():
        return None
    highest = pick_largest(scores.values)
    columns = dict(scores.make_columns(highest)) if scores.make_columns else {}
    caption = scores.explanation
    if scores.flags is not None:
        columns["Flagged"] = scores.flags[highest]
        caption += f" Flagged: {scores.flags.sum():,} of {len(scores.flags):,}."
    return Ranking(
        title=f"Most outlying {scores.noun}s",
        caption=caption,
        name_heading=scores.noun.capitalize(),
        names=choose_names(request.attributes_of(scores.dim).iloc[highest]).full,
        value_heading="Score",
        values=scores.values[highest],
        extra_columns=columns,
    )


def chart_scores(scores: OutlierScores | None) -> Chart | None:
    """Every score in order, if any is above zero."""
    if scores is None or not scores.values.any():
        return None
    shown = pick_peaks(scores.values)

    def draw_data(ax: Axes) -> None:
        if scores.flags is None:
            draw_curve(ax, shown, scores.values[shown], linewidth=1)
            ax.set_ylim(0)
            return
        ordinary = shown[~scores.flags[shown]]
        flagged = shown[scores.flags[shown]]
        ax.plot(ordinary, scores.values[ordinary], ".", color=BLUE, markersize=4, label="ordinary")
        ax.plot(flagged, scores.values[flagged], "x", color=RED, markersize=4, label="flagged")

    caption = scores.explanation
    if len(shown) < len(scores.values):
        caption += f" Drawn: the highest in each of {MAX_POINTS:,} runs of {scores.noun}s."
    return Chart(
        title=f"Every {scores.noun}'s score",
        caption=caption,
        x_label=f"{scores.noun.capitalize()}s in order",
        y_label="Score",
        draw_data=draw_data,
        has_integer_x=True,
    )
