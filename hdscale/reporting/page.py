"""A result as one HTML page that needs nothing else."""

import base64
import hashlib
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np
import xarray as xr

from hdscale import __version__
from hdscale.reporting.figures.catalogue import KINDS, contents
from hdscale.reporting.figures.content import Content, Panel, Ranking
from hdscale.reporting.figures.saving import encoded, rendered
from hdscale.reporting.figures.subject import Subject
from hdscale.reporting.figures.text import aligned, number, readable
from hdscale.reporting.summary import summarise

_TITLES = {"svd": "Partial SVD", "pca": "Robust PCA", "truth": "Simulated truth", "matrix": "Stored matrix"}
_MOST_LINES, _MOST_DETAILS = 40, 100


class Bar(NamedTuple):
    """Where a bar and its range begin, and their lengths, in percent."""

    left: float
    width: float
    low: float
    span: float


def page(subject: Subject, item: xr.Dataset | xr.DataArray, name: str) -> str:
    """`item` is what the opening statement describes, and `name` is what the user calls it."""
    environment, fit = _environment(), subject.fit
    script = environment.get_template("scene.js").render()
    return environment.get_template("page.html").render(
        title=_TITLES.get(subject.kind, readable(subject.kind).capitalize()),
        name=readable(name),
        status=_status(fit.attrs),
        statement=_statement(subject, item),
        contents=list(contents(subject)),
        settings=[(readable(key), _setting(value)) for key, value in fit.attrs.items() if key != "notes"][
            :_MOST_DETAILS
        ],
        variables=[(readable(key), _shape(fit[key])) for key in sorted(map(str, fit.variables))][:_MOST_DETAILS],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hdscale.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False, "ensure_ascii": False}
    environment.filters |= {
        "number": number,
        "aligned": aligned,
        "picture": _picture,
        "image": _image,
        "bars": _bars,
    }
    return environment


def _status(attrs: dict[str, Any]) -> tuple[str, str] | None:
    if "converged" not in attrs or attrs["kind"] == "pseudo-likelihood":
        return None
    if not attrs["converged"]:
        return "bad", "Did not converge"
    if attrs["kind"] == "inference" and (attrs["exact"] or not attrs["certified"]):
        return ("good", "Exact") if attrs["exact"] else ("fair", "Converged, approximate")
    return ("good", "Converged, certified optimal") if attrs.get("certified") else ("fair", "Converged, not certified")


def _statement(subject: Subject, item: xr.Dataset | xr.DataArray) -> list[tuple[str, list[str]]]:
    """The summary's sentences, each with the lines that are indented under it."""
    if subject.kind in (*KINDS, "truth", "model", "experiment", "power"):
        lines = summarise(item)
    else:
        lines = [f"A result of the kind \u201c{subject.kind}\u201d, which this release can list but not explain."]
        lines += [f"  {note}" for note in item.attrs.get("notes", ())]
    sentences: list[tuple[str, list[str]]] = []
    for line in lines:
        if not line.startswith(" "):
            sentences.append((readable(line, 600), []))
        elif len(under := sentences[-1][1]) <= _MOST_LINES:
            under.append(readable(line, 600) if len(under) < _MOST_LINES else "\u2026")
    return sentences


def _setting(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else readable(value, 200)


def _shape(variable: xr.DataArray) -> str:
    return " \u00d7 ".join(f"{readable(dim)} ({size:,})" for dim, size in variable.sizes.items())


def _address(form: str, data: bytes) -> str:
    return f"data:image/{form}{'+xml' * (form == 'svg')};base64,{base64.b64encode(data).decode()}"


def _picture(content: Content, form: str) -> str:
    return _address(form, rendered(content, form, on_page=True))


def _image(panel: Panel) -> str:
    return _address(*encoded(panel.scale.paint(panel.values)))


def _bars(ranking: Ranking) -> list[Bar]:
    values = np.asarray(ranking.values, float)
    ranges = np.column_stack([values, values]) if ranking.ranges is None else ranking.ranges
    ends = np.column_stack([np.minimum(values, 0), np.maximum(values, 0), ranges])
    ends = 100 * (ends - ends.min()) / (np.ptp(ends) or 1)
    ends[:, 1::2] -= ends[:, ::2]
    return [Bar(*row) for row in ends.round(1).tolist()]
