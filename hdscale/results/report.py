"""Results as a page or a picture."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.declarations.shared import Size
from hdscale.errors import InputError, listing
from hdscale.execution.executor import Runtime
from hdscale.jobs import as_result, start_job
from hdscale.matrices.api import open_matrix
from hdscale.readers.annotations import with_attributes
from hdscale.reporting.figures.catalogue import content
from hdscale.reporting.figures.names import attributes, with_name
from hdscale.reporting.figures.saving import rendered
from hdscale.reporting.figures.subject import Subject
from hdscale.reporting.files import check_file, replacing
from hdscale.reporting.page import page
from hdscale.results.stores import open_result
from hdscale.store.folder import kind_of
from hdscale.store.locations import is_place
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.views import matrix_behind, shows_matrix

SUFFIXES = (".html", ".png", ".svg", ".pdf")


def report(
    fit: Any,
    out: Any,
    overwrite: bool = False,
    *,
    figure: str | None = None,
    colour_by: str | None = None,
    names: Any = None,
    around: Any = None,
    at: Any = None,
    data: Any = None,
    memory_limit: Size | None = None,
    **reading: Any,
) -> None:
    """Write a result or a stored matrix as one self-contained page (.html), or one figure of it (.png, .svg, .pdf).

    Args:
        figure: Which figure a picture shows. By default the page's first.
        colour_by: The attribute that colours a network or a map, or "community".
        names: A table or file of names and attributes, to join to the nodes or columns.
        around: Draw only the part of a network near this node, or these.
        at: The time or group whose network to show.
        data, reading: The data behind a decomposition and how to read them, to show the original beside the parts.
    """
    path = check_file(out, SUFFIXES, overwrite, (fit, data, names))
    form, item = path.suffix.lower()[1:], opened(fit)
    if form == "html" and figure is not None:
        raise InputError(f"a page has every figure; to get only {figure!r}, write .png, .svg or .pdf")
    if form == "html" and item.attrs.get("kind") in ("graph over time", "graph difference") and item["weight"].ndim < 2:
        raise InputError("a page needs every time or group; give the whole result, and choose one with at")
    choices = {"colour_by": colour_by, "names": names, "around": around, "at": at, "data": data}
    with subject_of(item, memory_limit=memory_limit, **choices, **reading) as subject:
        name = os.path.basename(str(fit).rstrip("/\\")) if is_place(fit) else ""
        made = page(subject, item, name).encode() if form == "html" else rendered(content(subject, figure), form)
    with replacing(path) as draft:
        draft.write_bytes(made)


def opened(fit: Any) -> xr.Dataset | xr.DataArray:
    """A result, a simulation's truth or a stored matrix, from itself or its path."""
    item = (open_matrix if kind_of(fit) == "matrix" else open_result)(fit) if is_place(fit) else fit
    if isinstance(item, xr.DataArray) and shows_matrix(item):
        return item
    if isinstance(item, xr.Dataset) and "kind" in item.attrs:
        return as_result(item)
    if isinstance(item, xr.Dataset) and ({"source", "target", "weight"} <= set(item) or {"left", "right"} <= set(item)):
        return item.assign_attrs(kind="truth", notes=[])
    raise InputError(
        f"expected a result, a stored matrix or the path of one, not this {type(fit).__name__}; fit or ingest it first"
    )


@contextmanager
def subject_of(
    item: xr.Dataset | xr.DataArray,
    *,
    colour_by: str | None = None,
    names: Any = None,
    around: Any = None,
    at: Any = None,
    positions: Any = None,
    labels: bool = True,
    data: Any = None,
    memory_limit: Size | None = None,
    **reading: Any,
) -> Iterator[Subject]:
    """What to draw. `data` can be read only inside the block."""
    if isinstance(item, xr.DataArray):
        fit, matrix = xr.Dataset(attrs={"kind": "matrix", **item.attrs}), matrix_behind(item, Runtime(memory_limit))
    else:
        fit, matrix = _with_nodes(item, positions), None
    graph, mapped = "source" in fit, fit.attrs["kind"] in ("completion", "pca", "svd")
    _refuse(fit, graph, around=around, at=at, positions=positions)
    _refuse(fit, graph or mapped, colour_by=colour_by)
    _refuse(fit, graph or "column" in fit.coords, names=names)
    _refuse(fit, fit.attrs["kind"] == "decomposition", data=data)
    encoding = reading.get("encoding") or "utf-8"
    if data is None and (unused := set(reading) - {"encoding"}):
        raise InputError(
            f"the option {listing(sorted(unused))} is unknown, or says how to read data, which was not given"
        )
    joined = None if names is None else _joined(attributes(fit, "node" if graph else "column"), names, encoding)
    seeds = [] if around is None else list(around) if pd.api.types.is_list_like(around) else [around]
    with ExitStack() as stack:
        if data is not None:
            matrix = stack.enter_context(_original(fit, data, memory_limit, reading))
        yield Subject(fit, matrix, joined, colour_by, seeds, at, dict(positions or {}), labels)


def _refuse(fit: xr.Dataset, allowed: bool, **options: Any) -> None:
    if not allowed and (given := [name for name, value in options.items() if value is not None]):
        raise InputError(f"the option {listing(given)} does not apply to a {fit.attrs['kind']}; leave it out")


def _with_nodes(fit: xr.Dataset, positions: Any) -> xr.Dataset:
    """A true graph lists only its edges. Its nodes are their ends, and any that have a position.

    A model's edges are between the places of its variables.
    """
    if "source" not in fit or "node" in fit.coords:
        return fit
    if "variable" in fit.dims:
        labels = fit.get_index("variable").to_numpy()
        ends = {end: ("edge", labels[fit[end].values]) for end in ("source", "target")}
        return fit.assign(ends).assign_coords(variable=labels).rename(variable="node")
    nodes = pd.Index([*fit["source"].values, *fit["target"].values, *(positions or ())]).unique()
    return fit.assign_coords(node=nodes.to_numpy())


def _joined(table: pd.DataFrame, names: Any, encoding: str) -> pd.DataFrame:
    empty = DenseMatrix(array=np.empty((0, len(table))), rows=pd.DataFrame(), columns=table)
    return with_name(with_attributes(empty, names, encoding).columns)


@contextmanager
def _original(fit: xr.Dataset, data: Any, memory_limit: Size | None, reading: dict[str, Any]) -> Iterator[Matrix]:
    shape = (fit.sizes["row"], *fit.attrs["row_shape"])
    in_colour = any("colour frames" in note for note in fit.attrs["notes"])
    if in_colour and is_place(data) and not kind_of(data):
        reading = {"colour": True} | reading
    with start_job(data, None, memory_limit, reading) as (matrix, _):
        own = (matrix.shape[0], *(getattr(matrix, "row_shape", ()) or matrix.shape[1:]))
        if own != shape:
            raise InputError(
                f"the data have the shape {own} but the decomposition {shape}; "
                "give the data that were fitted, with the same reading options"
            )
        yield matrix
