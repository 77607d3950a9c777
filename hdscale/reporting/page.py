"""A result as one HTML page that needs nothing else. The templates are in `templates/`."""

import base64
import hashlib
from functools import cache
from typing import NamedTuple

import jinja2
import numpy as np
import xarray as xr

from hdscale import __version__
from hdscale.reporting.figures.figure_sets import FigureSet
from hdscale.reporting.figures.plots import Panel, Plot, Ranking
from hdscale.reporting.figures.rendering import encode_image, render_plot
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_column, format_label, format_number
from hdscale.reporting.summary import has_summary, summarise

_MAX_LINE_LENGTH = 600
_MAX_DETAIL_LINES = 40
# The most attributes, and the most variables, that the foot of the page lists.
_MAX_LISTED = 100


class _Bar(NamedTuple):
    """Where a ranking's bar and its interval begin, and their lengths, in percent of the table's column."""

    left: float
    width: float
    interval_left: float
    interval_width: float


def render_page(item: xr.Dataset | xr.DataArray, figures: FigureSet, request: FigureRequest, name: str) -> str:
    """The page that opens with the summary of `item`, and goes on to its figures. `name` is what the user calls it."""
    fit = request.fit
    environment = _make_environment()
    script = environment.get_template("point_plot.js").render()
    settings = [(format_label(key), _format_setting(value)) for key, value in fit.attrs.items() if key != "notes"]
    variables = [(format_label(key), _format_shape(fit[key])) for key in sorted(map(str, fit.variables))]
    return environment.get_template("page.html").render(
        title=figures.title or format_label(fit.attrs["kind"]).capitalize(),
        name=format_label(name),
        badge=figures.badge(fit) if figures.badge else None,
        summary=_group_summary(item),
        plots=list(figures.build_all(request)),
        settings=settings[:_MAX_LISTED],
        variables=variables[:_MAX_LISTED],
        script=script,
        # The page's content security policy lets only the script with this hash run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )


@cache
def _make_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hdscale.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False, "ensure_ascii": False}
    environment.filters |= {
        "format_number": format_number,
        "format_column": format_column,
        "plot_url": _make_plot_url,
        "panel_url": _make_panel_url,
        "measure_bars": _measure_bars,
    }
    return environment


def _group_summary(item: xr.Dataset | xr.DataArray) -> list[tuple[str, list[str]]]:
    """The summary's sentences, each with the details that are indented under it."""
    if has_summary(item):
        lines = summarise(item)
    else:
        lines = [f"A result of the kind \u201c{item.attrs['kind']}\u201d, which this release can list but not explain."]
        lines += [f"  {note}" for note in item.attrs.get("notes", ())]
    sentences: list[tuple[str, list[str]]] = []
    for line in lines:
        if not line.startswith(" "):
            sentences.append((format_label(line, _MAX_LINE_LENGTH), []))
            continue
        _, details = sentences[-1]
        if len(details) < _MAX_DETAIL_LINES:
            details.append(format_label(line, _MAX_LINE_LENGTH))
        elif len(details) == _MAX_DETAIL_LINES:
            details.append("\u2026")
    return sentences


def _format_setting(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else format_label(value, 200)


def _format_shape(variable: xr.DataArray) -> str:
    return " \u00d7 ".join(f"{format_label(dim)} ({size:,})" for dim, size in variable.sizes.items())


def _make_data_url(file_format: str, data: bytes) -> str:
    subtype = "svg+xml" if file_format == "svg" else file_format
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"


def _make_plot_url(plot: Plot, file_format: str) -> str:
    return _make_data_url(file_format, render_plot(plot, file_format, is_for_page=True))


def _make_panel_url(panel: Panel) -> str:
    return _make_data_url(*encode_image(panel.scale.to_rgb(panel.values)))


def _measure_bars(ranking: Ranking) -> list[_Bar]:
    values = np.asarray(ranking.values, float)
    intervals = np.column_stack([values, values]) if ranking.intervals is None else ranking.intervals
    ends = np.column_stack([np.minimum(values, 0), np.maximum(values, 0), intervals])
    percentages = 100 * (ends - ends.min()) / (np.ptp(ends) or 1)
    # Each right end becomes a length.
    percentages[:, 1::2] -= percentages[:, ::2]
    return [_Bar(*row) for row in percentages.round(1).tolist()]
