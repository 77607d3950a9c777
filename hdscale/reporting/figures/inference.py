"""What was inferred from a model: each variable's state, and how sure that is."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from hdscale.reporting.figures.charts import MOST_ROWS, mark, top
from hdscale.reporting.figures.colours import BLUE, GREYS, PALETTE, RED, RISING
from hdscale.reporting.figures.content import Chart, Gallery, Panel, Ranking, Scale
from hdscale.reporting.figures.images import pixels, table_scale
from hdscale.reporting.figures.names import names_of
from hdscale.reporting.figures.subject import Subject
from hdscale.reporting.figures.text import counted, plain, readable

_IMAGES, _CASES, _VARIABLES, _NAMED, _STATES = 3, 100, 200, 24, 256


def _answer(fit: xr.Dataset) -> xr.DataArray:
    return next(fit[name] for name in ("marginal", "assignment", "mean") if name in fit)


def _likeliest(answer: xr.DataArray) -> tuple[np.ndarray, np.ndarray | None]:
    """Each variable's state or mean; and, from marginals, that state's probability."""
    if "state" not in answer.dims:
        return answer.values, None
    found = xr.Dataset({"state": answer.argmax("state"), "chance": answer.max("state")}).compute()
    return found["state"].values, found["chance"].values


def _panels(fit: xr.Dataset, states: np.ndarray, chances: np.ndarray | None) -> list[list[Panel]]:
    """The panels for each of some images, on common scales."""
    title = {"marginal": "Likeliest state", "assignment": "Most probable states", "mean": "Mean"}[
        str(_answer(fit).name)
    ]
    highest = max(fit.sizes.get("state", 0) - 1, int(states.max()), 1)
    scale = table_scale(states, "mean") if "mean" in fit else Scale("state", GREYS, 0, highest)
    # Past the end of a short sequence there is no state.
    past = (states < 0) & ("mean" not in fit) if chances is None else chances == 0
    rows = [[Panel(title, image, scale)] for image in np.where(past, np.nan, states)]
    if chances is not None:
        sure = Scale("probability", RISING, min(np.floor(10 * float(chances[~past].min(initial=1))) / 10, 0.9), 1)
        chances = np.where(past, np.nan, chances)
        rows = [[*row, Panel("Its probability", image, sure)] for row, image in zip(rows, chances, strict=True)]
    return rows


def answers(subject: Subject) -> Chart | Gallery:
    fit = subject.fit
    if fit.attrs["family"] == "grid":
        return _grid(fit)
    return _batch(fit) if "row" in fit.dims else _one_case(subject)


def _grid(fit: xr.Dataset) -> Gallery:
    answer, (shown, note), batch = _answer(fit), pixels(fit.attrs["shape"]), "row" in fit.dims
    states, chances = _likeliest(answer[:_IMAGES] if batch else answer.expand_dims("row"))
    rows = _panels(fit, states[:, shown], None if chances is None else chances[:, shown])
    names = [f"case {readable(label, 24)}" for label in fit["row"].values[:_IMAGES]] if batch else [""]
    caption = "Each pixel is a variable." + note
    caption += f" Shown: the first {_IMAGES} of {fit.sizes.get('row', 1):,} cases." * (
        fit.sizes.get("row", 1) > _IMAGES
    )
    return Gallery("The grid", caption, dict(zip(names, rows, strict=True)), shown.shape[1] / shown.shape[0])


def _batch(fit: xr.Dataset) -> Gallery:
    states, chances = _likeliest(_answer(fit)[:_CASES, :_VARIABLES])
    (row,) = _panels(fit, states[None], None if chances is None else chances[None])
    caption = (
        f"A case in each row and a variable in each column: the first {len(states):,} of "
        f"{counted(fit.sizes['row'], 'case')} and {states.shape[1]:,} of {counted(fit.sizes['variable'], 'variable')}."
    )
    return Gallery("The cases", caption, {"": row}, 3 / len(row))


def _one_case(subject: Subject) -> Chart:
    answer, total = _answer(subject.fit), subject.fit.sizes["variable"]
    values = answer[:_VARIABLES].values
    at, names = np.arange(len(values)), names_of(subject.axis("variable").iloc[:_VARIABLES]).short
    stacked = values.ndim == 2 and values.shape[1] <= len(PALETTE)

    def marks(ax: Axes) -> None:
        if stacked:
            tops, cuts = values.cumsum(axis=1).T, np.arange(len(values) + 1) - 0.5
            for state, (high, own) in enumerate(zip(tops, values.T, strict=True)):
                ax.stairs(high, cuts, baseline=high - own, fill=True, color=PALETTE[state], label=f"state {state}")
            ax.set(xlim=(cuts[0], cuts[-1]), ylim=(0, 1))
        elif values.ndim == 2:
            image = ax.imshow(
                values.T[:_STATES], "viridis", aspect="auto", origin="lower", interpolation="nearest", vmin=0
            )
            ax.figure.colorbar(image, ax=ax, label="Probability")
            ax.grid(False)
        else:
            ax.plot(at, values, "o", color=BLUE, markersize=4)
            if answer.name == "assignment":
                ax.set_ylim(min(values.min(), 0) - 0.5, max(values.max(), 1) + 0.5)
                ax.locator_params(axis="y", integer=True)
        if len(names) <= _NAMED:
            ax.set_xticks(at, names, rotation=90 * (max(map(len, names)) > 2), **plain(names))

    title, y = {
        "marginal": ("Marginals", "Probability" if stacked else "State"),
        "assignment": ("Most probable states", "State"),
        "mean": ("Conditional means", "Mean"),
    }[str(answer.name)]
    caption = f"The first {len(values)} of {total:,} variables." if len(values) < total else "Every variable, in order."
    caption += f" The first {_STATES} states." * (answer.sizes.get("state", 0) > _STATES)
    return Chart(title, caption, "Variable", y, marks, whole_x=True)


def doubts(subject: Subject) -> Ranking | None:
    if "marginal" not in (fit := subject.fit) or "row" in fit.dims or fit.attrs["family"] == "grid":
        return None
    states, chances = _likeliest(fit["marginal"])
    if chances is None or not len(at := top(1 - 1e-9 - chances)):
        return None
    caption = f"Of {counted(len(chances), 'variable')}, {(chances > 0.95).sum():,} have a state over 95% likely."
    names, extra = names_of(subject.axis("variable").iloc[at]).short, {"Likeliest state": states[at].tolist()}
    return Ranking("Least certain variables", caption, "Variable", names, "Probability", chances[at], extra)


def iterations(subject: Subject) -> Chart | None:
    if "row_iterations" not in (fit := subject.fit):
        return None
    taken, met = fit["row_iterations"].values, fit["row_converged"].values
    cuts = np.arange(0, taken.max() + 1 + (step := 1 + taken.max() // 60), step) - 0.5

    def marks(ax: Axes) -> None:
        ax.hist(
            [taken[met], taken[~met]], cuts.tolist(), stacked=True, color=[BLUE, RED], label=["converged", "did not"]
        )
        if not met.all():
            mark(ax, "limit", x=fit.attrs["max_iter"])

    caption = f"Of {counted(len(met), 'case')}, {met.sum():,} converged."
    return Chart("Convergence", caption, "Iterations", "Cases", marks, whole_x=True)


def likelihoods(subject: Subject) -> Ranking:
    value, count = (subject.fit[name].values for name in ("log_likelihood", "count"))
    at = np.lexsort((value, count == 0))[: min(MOST_ROWS, np.count_nonzero(count))]
    names, extra = names_of(subject.axis("variable").iloc[at]).short, {"Values": count[at].tolist()}
    caption = "The mean log likelihood of a node's values, given the rest of each row. Lower is harder to predict."
    return Ranking("Least predictable nodes", caption, "Node", names, "Log likelihood", value[at], extra)
