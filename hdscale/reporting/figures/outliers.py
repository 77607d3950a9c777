"""The rows, columns and entries that a low-rank part does not explain."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hdscale.reporting.figures.charts import MOST_POINTS, MOST_READ, curve, peaks, top
from hdscale.reporting.figures.colours import BLUE, RED
from hdscale.reporting.figures.content import Chart, Ranking
from hdscale.reporting.figures.images import is_video
from hdscale.reporting.figures.names import names_of
from hdscale.reporting.figures.subject import Subject


def _scored(subject: Subject) -> tuple[str, str, np.ndarray, np.ndarray | None] | None:
    """The dimension that has scores, what one of it is called, its scores, and its flags if the fit gives any."""
    fit, sparsity = subject.fit, subject.fit.attrs.get("sparsity")
    dim = "column" if sparsity == "columns" else "row"
    if f"{dim}_score" not in fit or not (score := fit[f"{dim}_score"].values).any():
        return None
    flags = None if sparsity == "entries" else fit[f"{dim}_flagged"].values if f"{dim}_flagged" in fit else score > 0
    noun = "frame" if dim == "row" and is_video(fit.attrs.get("row_shape", ())) else dim
    return dim, noun, score, fit["outlier"].values if "outlier" in fit else flags


def _meaning(subject: Subject, noun: str) -> str:
    rated = subject.kind == "completion"
    return f"A {noun}'s score is {'the typical size of its residuals' if rated else 'the norm of its sparse part'}."


def outliers(subject: Subject) -> Ranking | None:
    if (scored := _scored(subject)) is None:
        return None
    (dim, noun, score, flags), fit = scored, subject.fit
    at, extra = top(score), dict[str, Any]()
    if f"{dim}_count" in fit:
        extra["Ratings"] = fit[f"{dim}_count"].values[at]
    if flags is not None:
        extra["Flagged"] = flags[at]
    elif "sparse_count" in fit:
        extra["Sparse entries"] = [f"{count / fit.sizes['column']:.1%}" for count in fit["sparse_count"].values[at]]
    caption = _meaning(subject, noun) + ("" if flags is None else f" Flagged: {flags.sum():,} of {len(flags):,}.")
    names = names_of(subject.axis(dim).iloc[at]).full
    return Ranking(f"Most outlying {noun}s", caption, noun.capitalize(), names, "Score", score[at], extra)


def scores(subject: Subject) -> Chart | None:
    if (scored := _scored(subject)) is None:
        return None
    _, noun, score, flags = scored
    at = peaks(score)

    def marks(ax: Axes) -> None:
        if flags is None:
            curve(ax, at, score[at], linewidth=1)
            ax.set_ylim(0)
            return
        for own, name, colour, marker in (
            (at[~flags[at]], "ordinary", BLUE, "."),
            (at[flags[at]], "flagged", RED, "x"),
        ):
            ax.plot(own, score[own], marker, color=colour, markersize=4, label=name)

    caption = _meaning(subject, noun)
    caption += f" Drawn: the highest in each of {MOST_POINTS:,} runs of {noun}s." * (len(at) < len(score))
    return Chart(f"Every {noun}'s score", caption, f"{noun.capitalize()}s in order", "Score", marks, whole_x=True)


def entries(subject: Subject) -> Ranking | None:
    fit = subject.fit
    if not fit.sizes["entry"] or is_video(fit.attrs["row_shape"]):
        return None
    found = []
    for first in range(0, fit.sizes["entry"], MOST_READ):
        run = fit["sparse_value"][first : first + MOST_READ].values
        found += [(first + at, run[at]) for at in top(np.abs(run))]
    places, values = map(np.array, zip(*found, strict=True))
    best = top(np.abs(values))
    rows = np.searchsorted(np.cumsum(fit["sparse_count"].values), places[best], "right")
    columns = fit["sparse_column"][places[best]].values
    ends = (names_of(subject.axis(dim).iloc[at]).short for dim, at in (("row", rows), ("column", columns)))
    names = [f"{row}, {column}" for row, column in zip(*ends, strict=True)]
    caption = f"The largest {len(best)} of the sparse part's {fit.sizes['entry']:,} entries."
    return Ranking("Most outlying entries", caption, "Row, column", names, "Sparse part", values[best])
