"""The figure of an inference's answer: images for a grid or a batch of cases, and a chart for a single case."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from hdscale.inference.exports import get_answer
from hdscale.reporting.figures.colours import BLACK_TO_WHITE, BLUE, PALETTE, VIRIDIS
from hdscale.reporting.figures.images import choose_table_scale, pick_pixels
from hdscale.reporting.figures.names import choose_names
from hdscale.reporting.figures.plots import Chart, ColourScale, Gallery, Panel
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_count, format_label, literal_style

_MAX_GRIDS = 3
_MAX_CASES = 100
_MAX_VARIABLES = 200
_MAX_NAMED_VARIABLES = 24
_MAX_STATES = 256


class _Wording(NamedTuple):
    panel_title: str
    chart_title: str
    y_label: str


_WORDING_OF_ANSWER = {
    "marginal": _Wording("Likeliest state", "Marginals", "State"),
    "assignment": _Wording("Most probable states", "Most probable states", "State"),
    "mean": _Wording("Mean", "Conditional means", "Mean"),
}


def build_answers(request: FigureRequest) -> Chart | Gallery:
    """The marginals, the most probable states or the means."""
    fit = request.fit
    if fit.attrs["family"] == "grid":
        return _build_grids(fit)
    return _build_batch(fit) if "row" in fit.dims else _build_one_case(request)


def find_likeliest_states(marginals: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's likeliest state, and that state's probability."""
    # Computed together, so that stored marginals are read once.
    likeliest = xr.Dataset({"index": marginals.argmax("state"), "probability": marginals.max("state")}).compute()
    return likeliest["index"].values, likeliest["probability"].values


def _build_grids(fit: xr.Dataset) -> Gallery:
    answer = get_answer(fit)
    pixels, remark = pick_pixels(fit.attrs["shape"])
    if "row" in fit.dims:
        cases = answer[:_MAX_GRIDS]
        names = [f"case {format_label(label, 24)}" for label in fit["row"].values[:_MAX_GRIDS]]
    else:
        cases = answer.expand_dims("row")
        names = [""]
    caption = f"Each pixel is a variable.{remark}"
    if fit.sizes.get("row", 1) > _MAX_GRIDS:
        caption += f" Shown: the first {_MAX_GRIDS} of {fit.sizes['row']:,} cases."
    return Gallery(
        title="The grid",
        caption=caption,
        rows=dict(zip(names, _make_panels(cases, np.s_[:, pixels]), strict=True)),
        aspect=pixels.shape[1] / pixels.shape[0],
    )


def _build_batch(fit: xr.Dataset) -> Gallery:
    shown = get_answer(fit)[:_MAX_CASES, :_MAX_VARIABLES]
    (panels,) = _make_panels(shown, np.s_[np.newaxis, :])
    return Gallery(
        title="The cases",
        caption=(
            f"A case in each row and a variable in each column: the first {shown.shape[0]:,} of "
            f"{format_count(fit.sizes['row'], 'case')} and {shown.shape[1]:,} of "
            f"{format_count(fit.sizes['variable'], 'variable')}."
        ),
        rows={"": panels},
        aspect=3 / len(panels),
    )


def _make_panels(answer: xr.DataArray, as_images: tuple[slice | np.ndarray | None, ...]) -> list[list[Panel]]:
    """A row of panels for each image, on common scales.

    `as_images` is the index that turns an array of cases x variables into a stack of images.
    """
    title = _WORDING_OF_ANSWER[str(answer.name)].panel_title
    if answer.name == "mean":
        means = answer.values[as_images]
        scale = choose_table_scale(means, "mean")
        return [[Panel(title, image, scale)] for image in means]
    # Past the end of a short sequence the state is -1, and every marginal is 0.
    if answer.name == "assignment":
        states = answer.values[as_images]
        scale = ColourScale("state", BLACK_TO_WHITE, 0, max(int(states.max()), 1))
        return [[Panel(title, image, scale)] for image in np.where(states < 0, np.nan, states)]
    states, probabilities = (values[as_images] for values in find_likeliest_states(answer))
    has_state = probabilities != 0
    scale = ColourScale("state", BLACK_TO_WHITE, 0, max(answer.sizes["state"] - 1, 1))
    lowest = np.floor(10 * float(probabilities[has_state].min(initial=1))) / 10
    probability_scale = ColourScale("probability", VIRIDIS, min(lowest, 0.9), 1)
    images = zip(np.where(has_state, states, np.nan), np.where(has_state, probabilities, np.nan), strict=True)
    return [
        [Panel(title, state_image, scale), Panel("Its probability", probability_image, probability_scale)]
        for state_image, probability_image in images
    ]


def _build_one_case(request: FigureRequest) -> Chart:
    answer = get_answer(request.fit)
    values = answer[:_MAX_VARIABLES].values
    names = choose_names(request.attributes_of("variable").iloc[:_MAX_VARIABLES]).short
    state_count = answer.sizes.get("state", 0)
    has_colour_for_each_state = 0 < state_count <= len(PALETTE)

    def draw_data(ax: Axes) -> None:
        if has_colour_for_each_state:
            _draw_stacked_marginals(ax, values)
        elif state_count:
            _draw_marginal_heat_map(ax, values)
        else:
            _draw_values(ax, values, are_states=answer.name == "assignment")
        if len(names) <= _MAX_NAMED_VARIABLES:
            rotation = 90 if max(map(len, names)) > 2 else 0
            ax.set_xticks(np.arange(len(names)), names, rotation=rotation, **literal_style(names))

    is_partial = len(values) < len(answer)
    caption = f"The first {len(values)} of {len(answer):,} variables." if is_partial else "Every variable, in order."
    if state_count > _MAX_STATES:
        caption += f" The first {_MAX_STATES} states."
    wording = _WORDING_OF_ANSWER[str(answer.name)]
    return Chart(
        title=wording.chart_title,
        caption=caption,
        x_label="Variable",
        y_label="Probability" if has_colour_for_each_state else wording.y_label,
        draw_data=draw_data,
        has_integer_x=True,
    )


def _draw_stacked_marginals(ax: Axes, marginals: np.ndarray) -> None:
    bins = np.arange(len(marginals) + 1) - 0.5
    tops = marginals.cumsum(axis=1)
    bottoms = tops - marginals
    for state, (top, bottom) in enumerate(zip(tops.T, bottoms.T, strict=True)):
        ax.stairs(top, bins, baseline=bottom, fill=True, color=PALETTE[state], label=f"state {state}")
    ax.set(xlim=(bins[0], bins[-1]), ylim=(0, 1))


def _draw_marginal_heat_map(ax: Axes, marginals: np.ndarray) -> None:
    image = ax.imshow(
        marginals.T[:_MAX_STATES], "viridis", aspect="auto", origin="lower", interpolation="nearest", vmin=0
    )
    ax.figure.colorbar(image, ax=ax, label="Probability")
    ax.grid(False)


def _draw_values(ax: Axes, values: np.ndarray, are_states: bool) -> None:
    ax.plot(np.arange(len(values)), values, "o", color=BLUE, markersize=4)
    if are_states:
        ax.set_ylim(min(values.min(), 0) - 0.5, max(values.max(), 1) + 0.5)
        ax.locator_params(axis="y", integer=True)
