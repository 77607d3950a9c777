"""What a low-rank model found: its spectrum, its penalty, and a map of things on its first two factors."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from hdscale.reporting.figures.charts import curve, log_x, mark, spaced, top
from hdscale.reporting.figures.colours import BLUE, GREY, RED, Colouring, Group, colouring, colourings
from hdscale.reporting.figures.content import Chart, Ranking
from hdscale.reporting.figures.names import facts_of, names_of
from hdscale.reporting.figures.scene import Scene, fitted
from hdscale.reporting.figures.subject import Subject
from hdscale.reporting.figures.text import counted

MOST_MAPPED = 500


def spectrum(subject: Subject) -> Chart | None:
    values, x, y, caption = _sizes(subject.fit)
    if not len(values):
        return None
    at, steep = spaced(len(values)), values.min() > 0 and values.max() > 50 * values.min()

    def marks(ax: Axes) -> None:
        if steep or len(values) > 80:
            curve(ax, at + 1, values[at])
            ax.set_yscale("log" if steep else "linear")
        else:
            ax.bar(at + 1, values, color=BLUE)
        ax.set_xlim(0.4, len(values) + 0.6)

    return Chart("The spectrum", caption + " The scale is logarithmic." * bool(steep), x, y, marks, whole_x=True)


def _sizes(fit: xr.Dataset) -> tuple[np.ndarray, str, str, str]:
    if "explained_variance_ratio" in fit:
        shares = 100 * fit["explained_variance_ratio"].values
        return (
            shares,
            "Component",
            "Variance explained (%)",
            f"Together they explain {shares.sum():.1f}% of the variance.",
        )
    if "loadings" in fit:
        return (
            np.square(fit["loadings"].values).sum(axis=0),
            "Hidden factor",
            "Eigenvalue",
            "How much each hidden factor takes out of the precision matrix.",
        )
    if "left" in fit:
        left, right = (np.asarray(np.linalg.qr(fit[name].values, "r")) for name in ("left", "right"))
        s = np.linalg.svd(left @ right.T, compute_uv=False)
    else:
        s = fit["s"].values
    return s, "Component", "Singular value", f"The size of {'each of ' * (len(s) > 1)}{counted(len(s), 'component')}."


def validation(subject: Subject) -> Chart | None:
    if "path_rmse" not in (fit := subject.fit):
        return None
    penalty, error, rank = (fit[f"path_{name}"].values for name in ("penalty", "rmse", "rank"))
    best = int(error.argmin())

    def marks(ax: Axes) -> None:
        curve(ax, penalty, error)
        mark(ax, "offsets alone" if fit.attrs["offsets"] else "no model", y=error[0])
        ax.plot(penalty[best], error[best], "D", color=RED, label=f"best: {error[best]:.4g} at rank {rank[best]}")
        log_x(ax, penalty)
        ax.invert_xaxis()

    caption = (
        f"The error on {fit.attrs['held_out']:,} held-out entries as the penalty falls. The final penalty, "
        f"{fit.attrs['penalty']:.3g}, is the best one scaled up for fitting all the entries."
    )
    return Chart("Validation", caption, "Penalty", "Held-out RMSE", marks)


def offsets(subject: Subject) -> Ranking | None:
    fit = subject.fit
    if not (offset := fit["column_offset"].values).any():
        return None
    at = np.append(top(offset, 8), top(-offset, 7)[::-1])
    names, extra = names_of(subject.axis("column").iloc[at]).full, {"Ratings": fit["column_count"].values[at].tolist()}
    caption = f"How far a column's ratings lie from the mean of {fit.attrs['mean']:.3g}, allowing for who gave them."
    return Ranking("Highest and lowest rated", caption, "Column", names, "Offset", offset[at], extra)


def loadings(subject: Subject) -> Ranking | None:
    if not subject.fit.sizes["component"]:
        return None
    components = subject.fit["components"][:3].values
    at = top(np.abs(components[0]))
    extra: dict[str, Any] = {f"PC{number}": own[at] for number, own in enumerate(components[1:], 2)}
    names, caption = (
        names_of(subject.axis("column").iloc[at]).full,
        "The columns that weigh most in the first principal component.",
    )
    return Ranking("Loadings", caption, "Column", names, "PC1", components[0, at], extra)


def factor_map(subject: Subject) -> Scene | None:
    fit = subject.fit
    vectors = fit[next(name for name in ("scores", "loadings", "v") if name in fit)]
    if vectors.shape[1] < 2:
        return None
    dim, xy = str(vectors.dims[0]), vectors[:, :2].values * (fit["s"].values[:2] if "s" in fit else 1)
    at, how = _mapped(fit, xy)
    table, figures = subject.axis(dim).iloc[at], {"factor 1": xy[at, 0], "factor 2": xy[at, 1]}
    radius = np.full(len(at), np.clip(70 / np.sqrt(len(at)), 3.5, 8))
    own = {"nothing": Colouring([Group(dim, BLUE)], np.zeros(len(at), int))}
    if "column_count" in fit:
        figures |= {"ratings": fit["column_count"].values[at], "offset": fit["column_offset"].values[at]}
        radius *= 0.5 + 1.5 * np.sqrt(figures["ratings"] / figures["ratings"].max())
        own = {"offset": colouring(pd.Series(figures["offset"].round(2)))} if fit.attrs["offsets"] else own
    elif "outlier" in fit:
        own = {
            "outlier": Colouring(
                [Group("ordinary", GREY), Group("outlying", RED, "square")], fit["outlier"].values[at] * 1
            )
        }
    points, height = fitted(np.vstack([xy[at], (0, 0)]) * (1, -1), np.array([45, 35]), (640, 640), np.inf)
    caption = (
        f"Each {dim} is placed by the first two factors, so neighbours behave alike. The axes have their own scales."
    )
    caption += " Larger points have more ratings." * ("ratings" in figures)
    caption += f" Drawn: {len(at):,} of {len(xy):,} ({how})." * (len(at) < len(xy))
    if dim != "row" and table.columns.empty and all(str(label).isdigit() for label in table.index):
        caption += " A table given as --names replaces the ids with titles."
    share, noun = f"{len(at):,} of " * (len(at) < len(xy)), "item" if "ratings" in figures else dim
    return Scene(
        f"Map of {share}the {len(xy):,} {noun}s",
        caption,
        points[:-1],
        height,
        radius,
        names_of(table),
        facts_of(table, figures),
        colourings(subject.axis(dim), at, own, subject.colour_by),
        origin=tuple(points[-1].tolist()),
        axes=("factor 1", "factor 2"),
        priority=radius * np.hypot(*((points[:-1] - points[:-1].mean(axis=0)) / (points.std(axis=0) + 1)).T),
        partial=len(at) < len(xy),
        labelled=subject.labels,
    )


def _mapped(fit: xr.Dataset, xy: np.ndarray) -> tuple[np.ndarray, str]:
    """The points to draw, those first whose names matter most; and how they were chosen."""
    if "column_count" in fit:
        return top(fit["column_count"].values, MOST_MAPPED), "the most rated"
    far = np.argsort(-np.square(xy / np.maximum(xy.std(axis=0), 1e-300)).sum(axis=1), kind="stable")
    lead = MOST_MAPPED // 5
    rest = far[lead:][spaced(max(len(far) - lead, 0), MOST_MAPPED - lead)]
    return np.append(far[:lead], rest), f"the {lead} furthest out, and an even sample of the rest"
