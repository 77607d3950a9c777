"""From the arguments of `report` and of `hdscale.plot` to a page or a plot.

The result is opened, its package's `FigureSet` is looked up, and the options are checked against that. Any table of
names and any data are then read into a `FigureRequest`, from which the set builds its figures.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.declarations.shared import Data, Location, Size
from hdscale.errors import InputError, quote_some
from hdscale.execution.runtime import Runtime
from hdscale.jobs import as_result
from hdscale.matrices.api import open_matrix
from hdscale.matrices.result import MATRIX
from hdscale.readers.side_inputs import add_column_attributes
from hdscale.reporting.figures.figure_sets import FigureSet, find_figure_set
from hdscale.reporting.figures.names import attribute_table, guess_name_column
from hdscale.reporting.figures.plots import Plot
from hdscale.reporting.figures.rendering import render_plot
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.files import check_output_file, replace_atomically
from hdscale.reporting.options import FigureOptions
from hdscale.reporting.page import render_page
from hdscale.results.options import Drawable
from hdscale.results.stores import holds_matrix
from hdscale.store.dataarrays import get_viewed_matrix, is_matrix_view
from hdscale.store.files.locations import is_location
from hdscale.store.matrix import DenseMatrix
from hdscale.store.results import read_result

_SUFFIXES = (".html", ".png", ".svg", ".pdf")


@dataclass(frozen=True, kw_only=True)
class ExtraInputs:
    """What a user may give to be read beside a result: a table of names, and the data that were fitted."""

    names: Data | None = None
    data: Data | None = None
    memory_limit: Size | None = None
    reading: Mapping[str, object] = field(default_factory=dict)


def write_report(
    fit: Drawable, out: Location, *, overwrite: bool, figure: str | None, options: FigureOptions, extras: ExtraInputs
) -> None:
    """Write the page, or one figure of it, as the suffix of `out` says."""
    path = check_output_file(out, _SUFFIXES, overwrite, (fit, extras.data, extras.names))
    file_format = path.suffix.lower().removeprefix(".")
    if file_format != "html":
        contents = render_plot(build_plot(fit, figure, options, extras), file_format)
    elif figure is None:
        contents = _build_page(fit, options, extras).encode()
    else:
        raise InputError(f"a page has every figure; to get only {figure!r}, write .png, .svg or .pdf")
    with replace_atomically(path) as draft:
        draft.write_bytes(contents)


def build_plot(fit: Drawable, name: str | None, options: FigureOptions, extras: ExtraInputs) -> Plot:
    """The figure of this name, or with no name the page's first."""
    with _open_request(_open_drawable(fit), options, extras) as (figures, request):
        return figures.build(request, name)


def list_figures(fit: Drawable) -> list[str]:
    """The names of the figures that the result has."""
    with _open_request(_open_drawable(fit), FigureOptions(), ExtraInputs()) as (figures, request):
        return [name for name, _ in figures.build_all(request)]


def _build_page(fit: Drawable, options: FigureOptions, extras: ExtraInputs) -> str:
    item = _open_drawable(fit)
    name = os.path.basename(str(fit).rstrip("/\\")) if is_location(fit) else ""
    with _open_request(item, options, extras) as (figures, request):
        if figures.check_page:
            figures.check_page(request.fit)
        return render_page(item, figures, request, name)


def _open_drawable(fit: Drawable) -> xr.Dataset | xr.DataArray:
    item: object = fit
    if not isinstance(fit, xr.Dataset | xr.DataArray) and is_location(fit):
        item = open_matrix(fit) if holds_matrix(fit) else read_result(fit)
    if isinstance(item, xr.DataArray) and is_matrix_view(item):
        return item
    if isinstance(item, xr.Dataset) and "kind" in item.attrs:
        return as_result(item)
    raise InputError(
        f"expected a result, a stored matrix or the path of one, not this {type(fit).__name__}; fit or ingest it first"
    )


@contextmanager
def _open_request(
    item: xr.Dataset | xr.DataArray, options: FigureOptions, extras: ExtraInputs
) -> Iterator[tuple[FigureSet, FigureRequest]]:
    """Give the item's figures and what to build them from. The user's data can be read only inside the block."""
    if isinstance(item, xr.DataArray):
        fit = xr.Dataset(attrs={"kind": MATRIX.name, **item.attrs})
        matrix = get_viewed_matrix(item, Runtime(extras.memory_limit))
    else:
        fit = item
        matrix = None
    figures = find_figure_set(fit)
    _refuse_unused_options(fit, figures, options, extras)
    if figures.prepare:
        fit = figures.prepare(fit, options)
    joined_attributes = {}
    if extras.names is not None and figures.named_dim:
        encoding = str(extras.reading.get("encoding") or "utf-8")
        attributes = attribute_table(fit, figures.named_dim)
        joined_attributes[figures.named_dim] = _join_names(attributes, extras.names, encoding)
    with ExitStack() as stack:
        if extras.data is not None and figures.open_data:
            matrix = stack.enter_context(figures.open_data(fit, extras.data, extras.memory_limit, extras.reading))
        yield figures, FigureRequest(fit, options, matrix, joined_attributes)


def _refuse_unused_options(fit: xr.Dataset, figures: FigureSet, options: FigureOptions, extras: ExtraInputs) -> None:
    # An option that always has a value, as `labels` does, cannot be told from one that was left out.
    values = {name: getattr(options, name) for name, option in options.declared.items() if option.default is None}
    values |= {"names": extras.names, "data": extras.data}
    refused = [name for name, value in values.items() if value is not None and not figures.accepts(name)]
    if refused:
        raise InputError(f"the option {quote_some(refused)} does not apply to a {fit.attrs['kind']}; leave it out")
    # The encoding is also that of the table of names.
    unused = sorted(set(extras.reading) - {"encoding"})
    if unused and extras.data is None:
        raise InputError(f"the option {quote_some(unused)} is unknown, or says how to read data, which was not given")


def _join_names(attributes: pd.DataFrame, names: Data, encoding: str) -> pd.DataFrame:
    # The readers join a table to the columns of a matrix, so the attributes pose as those of a matrix with no rows.
    empty = DenseMatrix(array=np.empty((0, len(attributes))), rows=pd.DataFrame(), columns=attributes)
    return guess_name_column(add_column_attributes(empty, names, encoding).columns)
